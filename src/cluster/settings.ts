import { hostname, totalmem } from "node:os";
import { SettingError } from "../core/errors.ts";
import type { Read } from "../core/settings/sources.ts";
import { MOST_SECONDS, type Parse, wholeNumber } from "../core/settings/sources.ts";
import { MB } from "../core/text.ts";

declare module "../core/settings/settings.ts" {
  interface Settings {
    /** Set when sessions run on devices, and not in this home. */
    cluster: ClusterSettings | undefined;
  }
}

export const CLUSTER_SETTINGS = {
  nats_url: "the NATS servers that carry calls to devices, separated by commas",
  nats_creds: "a NATS credentials file, or one with an NKey seed",
  nats_ca: "the certificate authority of the NATS servers",
  nats_cert: "a client certificate for NATS",
  nats_key: "that certificate's key",
  s3_url: "s3://BUCKET or s3://BUCKET/PREFIX, for snapshots and checkpoints",
  gc_grace_seconds: "how long S3 keeps a blob that nothing needs any more",
  cache_mb: "device: the most disk for its copies of blobs in S3",
  device_name: "device: what it is called in lists",
  lease_seconds: "device: how long after it falls silent its sessions may move",
  device_sessions: "device: the most live sessions that it takes",
  drain_seconds: "device: how long a drain waits for runs",
} as const;

const MOST_DEVICE_SESSIONS = 2_000_000;
const MEMORY_PER_SESSION = 64 * MB;
const NATS_FORM = "it must look like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222";

export interface ClusterSettings {
  /** The URLs may hold a user and password, or a token. The rest are paths. */
  nats: { urls: string[] } & Record<"creds" | "ca" | "cert" | "key", string | undefined>;
  /** A prefix that is not empty ends with a slash. */
  s3: { bucket: string; prefix: string };
  graceSeconds: number;
  cacheMb: number;
  deviceName: string;
  leaseSeconds: number;
  mostSessions: number;
  drainSeconds: number;
}

export function readClusterSettings(
  read: Read<keyof typeof CLUSTER_SETTINGS>,
  path: Parse<string>,
  hasPostgres: boolean,
): ClusterSettings | undefined {
  const [urls, s3] = [read("nats_url", natsUrls), read("s3_url", bucketOf)];
  if (!urls && !s3) return undefined;
  if (!urls || !s3 || !hasPostgres) {
    const missing = [!urls && "NATS", !s3 && "S3", !hasPostgres && "DATABASE"].filter(Boolean);
    throw new SettingError(
      `Many machines need NATS, PostgreSQL and S3 together. Set ${missing.map((name) => `SESSIONWELL_${name}_URL`).join(" and ")} too.`,
    );
  }
  const [cert, key] = [read("nats_cert", path), read("nats_key", path)];
  if (!cert !== !key) throw new SettingError("SESSIONWELL_NATS_CERT and SESSIONWELL_NATS_KEY go together.");
  return {
    nats: { urls, creds: read("nats_creds", path), ca: read("nats_ca", path), cert, key },
    s3,
    graceSeconds: read("gc_grace_seconds", wholeNumber(1, 90 * 24 * 3600)) ?? 3600,
    cacheMb: read("cache_mb", wholeNumber(0, 2 ** 30)) ?? 2048,
    deviceName: read("device_name", deviceName) ?? hostname(),
    leaseSeconds: read("lease_seconds", wholeNumber(1, 3600)) ?? 10,
    mostSessions:
      read("device_sessions", wholeNumber(1, MOST_DEVICE_SESSIONS)) ??
      Math.ceil(totalmem() / MEMORY_PER_SESSION),
    drainSeconds: read("drain_seconds", wholeNumber(1, MOST_SECONDS)) ?? 600,
  };
}

function natsUrls(value: unknown): string[] {
  const urls = String(value)
    .split(",")
    .map((url) => url.trim());
  if (urls.every((url) => /^(nats|tls):\/\/([^/?#]*@)?[^@/?#]+\/?$/.test(url) && URL.canParse(url)))
    return urls;
  throw new Error(NATS_FORM);
}

function bucketOf(value: unknown): ClusterSettings["s3"] {
  const [, bucket, prefix = ""] =
    /^s3:\/\/([\w.-]{3,255})(?:\/([\w./-]*?)\/*)?$/.exec(String(value).trim()) ?? [];
  if (bucket) return { bucket, prefix: prefix && `${prefix}/` };
  throw new Error("it must look like s3://BUCKET or s3://BUCKET/PREFIX. The server goes in AWS_ENDPOINT_URL");
}

function deviceName(value: unknown): string {
  const name = String(value).trim();
  if (/^[\w.-]{1,80}$/.test(name)) return name;
  throw new Error("it must be up to 80 letters, digits, dots, dashes and underscores");
}
