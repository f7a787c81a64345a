import type { App } from "../../app.ts";
import { within } from "../../core/timing.ts";
import type { Database } from "../../infra/db/schema.ts";
import { Fleet } from "../../team/devices/fleet.ts";
import type { ListedDevice } from "../../team/devices/shapes.ts";

const WAIT_MS = 2000;
const KEPT_MS = 1000;

/** Anyone may ask for the server's health, so all who ask at one time share one query. */
export function databaseProbe(db: Database): () => Promise<boolean> {
  let asking: Promise<boolean> | undefined;
  return () => {
    asking ??= within(WAIT_MS, db.selectFrom("tokens").select("token_id").limit(1).execute())
      .then(Boolean, () => false)
      .finally(() => {
        asking = undefined;
      });
    return asking;
  };
}

export interface ClusterHealth {
  nats: boolean;
  s3: boolean;
  /** The list is empty while the database is away. */
  devices: ListedDevice[];
}

/**
 * All who ask at one time share one check, and its answer is reused for a moment, since S3 charges for each
 * request.
 */
export function clusterProbe({ db, checks }: App): (() => Promise<ClusterHealth>) | undefined {
  if (!checks) return undefined;
  const fleet = new Fleet(db, true);
  const passes = (check: () => Promise<unknown>) =>
    within(
      WAIT_MS,
      check().then(() => true),
    ).then(Boolean, () => false);
  const ask = async () => {
    const [nats, s3, devices = []] = await Promise.all([
      passes(checks.nats),
      passes(checks.s3),
      within(WAIT_MS, fleet.devices()).catch(() => []),
    ]);
    setTimeout(() => {
      asking = undefined;
    }, KEPT_MS).unref();
    return { nats, s3, devices };
  };
  let asking: Promise<ClusterHealth> | undefined;
  return () => {
    asking ??= ask();
    return asking;
  };
}
