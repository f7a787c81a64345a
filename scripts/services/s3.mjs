import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePorts, Service } from "./programs.mjs";

const KEYS = { AWS_ACCESS_KEY_ID: "team", AWS_SECRET_ACCESS_KEY: "otter-Stone-5150" };
const PORTS = ["master", "volume", "filer", "s3"].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);
const Bucket = "sessionwell";

/** A real SeaweedFS on loopback, with one bucket. `env` is what a client needs. */
export async function startS3() {
  // Loading the SDK takes seconds under Vitest, and most tests that import this file start no S3.
  const { CreateBucketCommand, PutObjectCommand, S3Client } = createRequire(import.meta.url)(
    "@aws-sdk/client-s3",
  );
  const folder = mkdtempSync(join(tmpdir(), "sw-test-s3-"));
  const ports = await freePorts(PORTS.length);
  const port = ports[PORTS.indexOf("s3.port")];
  const [endpoint, region] = [`http://127.0.0.1:${port}`, "us-east-1"];
  const credentials = { accessKeyId: KEYS.AWS_ACCESS_KEY_ID, secretAccessKey: KEYS.AWS_SECRET_ACCESS_KEY };
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const client = new S3Client({ endpoint, region, credentials, forcePathStyle: true, maxAttempts: 1 });
  async function takesWrites() {
    await client.send(new CreateBucketCommand({ Bucket })).catch(() => {});
    return client.send(new PutObjectCommand({ Bucket, Key: "ready", Body: "x".repeat(4096) })).then(
      () => true,
      () => false,
    );
  }
  const args = [
    ...["server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", `-dir=${folder}`],
    // With no peers it holds no election.
    ...["-s3.port.iceberg=0", "-master.peers=none", "-master.volumeSizeLimitMB=1024", "-volume.max=64"],
    // Its sockets would stay behind in /tmp, where another user's run cannot replace them.
    ...["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"],
    ...PORTS.map((name, index) => `-${name}=${ports[index]}`),
  ];
  const s3 = new Service(
    "weed",
    args,
    { cwd: folder, env: { ...KEYS, HOME: folder, TMPDIR: folder } },
    takesWrites,
  );
  return Object.assign(await s3.resume(), {
    port,
    client,
    bucket: Bucket,
    env: { ...KEYS, AWS_ENDPOINT_URL: endpoint, AWS_REGION: region, AWS_EC2_METADATA_DISABLED: "true" },
    async dispose() {
      client.destroy();
      await s3.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  });
}
