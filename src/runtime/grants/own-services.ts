/** The services that the server itself uses: where they are, and what lets it in. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { percentDecoded } from "../../core/text.ts";
import { withStandInHost } from "../../infra/db/url.ts";
import type { Endpoint } from "./grants.ts";

const THIS_MACHINE = /^(|localhost|.*\.localhost|127\.[\d.]+|::1?|0\.0\.0\.0|::ffff:127\.[\d.]+)$/;
const AMAZON_S3 = /(^|\.)s3([.-].*)?\.amazonaws\.com(\.cn)?$/;
// Where a cloud's machine or container is handed its role's keys.
const ROLE_KEYS = /^(169\.254\.[\d.]+|fd00:ec2:.*)$/;
const PORTS: Record<string, number> = { "nats:": 4222, "tls:": 4222, "http:": 80, "https:": 443 };
const POSTGRESQL_PORT = 5432;
// A shorter secret turns up in other values by chance.
const SHORTEST_SECRET = 8;

export class OwnServices {
  constructor(
    private readonly settings: Settings,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** Where PostgreSQL listens. For a Unix socket, the host is the socket's folder. */
  get database(): Endpoint | undefined {
    if (this.settings.databaseUrl === undefined) return undefined;
    const url = this.databaseUrl;
    const host = url?.searchParams.get("host") ?? decodeURIComponent(url?.hostname ?? "");
    const port = Number(url?.searchParams.get("port") ?? url?.port) || POSTGRESQL_PORT;
    return { host: host.startsWith("/") ? host : plainHost(host), port };
  }

  /** The name of the server's own service at an endpoint, if there is one. */
  serviceAt(endpoint: Endpoint): string | undefined {
    const isThere = (own: Endpoint | undefined) =>
      own?.port === endpoint.port &&
      (`.${endpoint.host}`.endsWith(`.${own.host}`) ||
        (THIS_MACHINE.test(endpoint.host) && THIS_MACHINE.test(own.host)));
    if (isThere(this.database)) return "database";
    const { cluster } = this.settings;
    if (!cluster) return undefined;
    if (cluster.nats.urls.map(endpointOf).some(isThere)) return "NATS";
    const stores = this.s3Urls();
    if (stores.length > 0 ? stores.map(endpointOf).some(isThere) : AMAZON_S3.test(endpoint.host)) return "S3";
    const { AWS_CONTAINER_CREDENTIALS_FULL_URI: container, AWS_EC2_METADATA_SERVICE_ENDPOINT: machine } =
      this.env;
    const givesKeys = ROLE_KEYS.test(endpoint.host) || [container, machine].map(endpointOf).some(isThere);
    return givesKeys ? "keys for S3" : undefined;
  }

  /** Whether a variable is the server's own: by its name, or because its value holds one of the server's credentials. */
  isOwnVariable(name: string, value = this.env[name]): boolean {
    const { cluster, databaseUrl } = this.settings;
    if (name.startsWith("SESSIONWELL_") || (cluster && /^(AWS|NATS)_/.test(name))) return true;
    if (!value || databaseUrl === undefined) return false;
    if (value === databaseUrl || (name === "PGPASSWORD" && !this.databaseUrl?.password)) return true;
    return this.secrets().some((secret) => value.includes(secret));
  }

  withoutOwnVariables(): NodeJS.ProcessEnv {
    return Object.fromEntries(Object.entries(this.env).filter(([name]) => !this.isOwnVariable(name)));
  }

  /** The files that hold the server's credentials. Those in the server's home folder count whether or not they exist. */
  files(): string[] {
    const { cluster, userHome } = this.settings;
    if (!cluster) return [];
    const { env, databaseUrl } = this;
    return [
      ...[cluster.nats.creds, cluster.nats.key, env.AWS_CONFIG_FILE, env.AWS_SHARED_CREDENTIALS_FILE],
      ...[env.AWS_WEB_IDENTITY_TOKEN_FILE, env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE],
      ...[env.PGPASSFILE, databaseUrl?.searchParams.get("sslkey")],
      ...[join(userHome, ".aws"), join(userHome, ".pgpass")],
    ].flatMap((path) => (path ? [canonical(path)] : []));
  }

  /** A URL for a socket may name a user and no host, which is more than `URL` takes. */
  private get databaseUrl(): URL | null {
    const { databaseUrl = "" } = this.settings;
    return URL.parse(databaseUrl) ?? URL.parse(withStandInHost(databaseUrl));
  }

  private s3Urls(): string[] {
    const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3, AWS_CONFIG_FILE } = this.env;
    const file = AWS_CONFIG_FILE ?? join(this.settings.userHome, ".aws/config");
    const config = unless(["ENOENT", "ENOTDIR", "EACCES", "EISDIR"], () => readFileSync(file, "utf8")) ?? "";
    const configured = config.match(/(?<=^\s*endpoint_url\s*=\s*)\S+/gm) ?? [];
    return [AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3, ...configured].flatMap((url) => url || []);
  }

  private secrets(): string[] {
    const { cluster } = this.settings;
    if (!cluster) return [];
    // A NATS token stands where a user would.
    const inUrls = [
      this.databaseUrl?.password,
      ...cluster.nats.urls.map((text) => new URL(text)).map((url) => url.password || url.username),
    ];
    return [
      ...inUrls,
      ...inUrls.map((secret = "") => percentDecoded(secret)),
      this.env.AWS_SECRET_ACCESS_KEY,
      this.env.AWS_SESSION_TOKEN,
    ].flatMap((secret) => (secret && secret.length >= SHORTEST_SECRET ? [secret] : []));
  }
}

function endpointOf(text: string | undefined): Endpoint | undefined {
  const url = URL.parse(text ?? "");
  return url
    ? { host: plainHost(url.hostname), port: Number(url.port) || (PORTS[url.protocol] ?? 0) }
    : undefined;
}

function plainHost(host: string): string {
  return host.toLowerCase().replace(/^\[|\]$|\.$/g, "");
}
