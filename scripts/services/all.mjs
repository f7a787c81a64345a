import { randomUUID } from "node:crypto";
import { startNats } from "./nats.mjs";
import { newDatabase, Postgres } from "./postgres.mjs";
import { startS3 } from "./s3.mjs";

/** The three services of a cluster, on loopback and in temporary folders. */
export async function startServices() {
  const outcomes = await Promise.allSettled([startS3(), startNats(), Postgres.start()]);
  const [s3, nats, postgres] = outcomes.map(({ value }) => value);
  const dispose = () => Promise.all([s3?.dispose(), nats?.stop(), postgres?.dispose()]);
  const failure = outcomes.find(({ status }) => status === "rejected");
  if (failure) {
    await dispose();
    throw failure.reason;
  }
  const addresses = { postgres: postgres.url, nats: nats.url, bucket: s3.bucket, aws: s3.env };
  return { s3, nats, postgres, addresses, dispose };
}

/** The settings of a new, empty cluster. Any number can share the services. */
export function newClusterSettings({ postgres, nats, bucket, aws }) {
  return {
    SESSIONWELL_DATABASE_URL: newDatabase(postgres),
    SESSIONWELL_NATS_URL: nats,
    SESSIONWELL_S3_URL: `s3://${bucket}/${randomUUID()}`,
    ...aws,
  };
}
