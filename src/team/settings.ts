import { SettingError } from "../core/errors.ts";
import type { Read } from "../core/settings/sources.ts";
import { listOf, oneOf, wholeNumber } from "../core/settings/sources.ts";

declare module "../core/settings/settings.ts" {
  interface Settings {
    serve: ServeSettings;
    personLimits: PersonLimits;
  }
}

export const SERVE_SETTINGS = {
  public_url: "serve: the address at which people reach it, behind a proxy",
  oidc_issuer: "serve: the OpenID provider whose JWTs it accepts",
  oidc_audience: "serve: the audience that a JWT must have",
  oidc_claim: "serve: the claim of a JWT that names the person",
  oidc_scopes: "serve: the scopes that a client is told to ask the provider for",
  oidc_write_scope: "serve: the scope without which a JWT is read-only",
  metrics_token: "serve: a secret that opens /metrics and nothing else",
  log_level: "serve: debug, info, warn or error",
} as const;

const LOG_LEVELS = ["debug", "info", "warn", "error"];
const SHORTEST_SECRET = 16;

export interface OpenIdSettings {
  issuer: string;
  audience: string;
  claim: string;
  scopes: string[] | undefined;
  writeScope: string | undefined;
}

export interface ServeSettings {
  publicUrl: string | undefined;
  openId: OpenIdSettings | undefined;
  metricsToken: string | undefined;
  logLevel: string;
}

export function readServeSettings(read: Read<keyof typeof SERVE_SETTINGS>): ServeSettings {
  const publicUrl = read("public_url", origin);
  const issuer = read("oidc_issuer", issuerUrl);
  const audience = read("oidc_audience", String) ?? (publicUrl && `${publicUrl}/mcp`);
  const claim = read("oidc_claim", String) ?? "sub";
  const scopes = read("oidc_scopes", scopeList);
  const writeScope = read("oidc_write_scope", scope);
  const metricsToken = read("metrics_token", String);
  if (issuer && !audience)
    throw new SettingError(
      "SESSIONWELL_OIDC_ISSUER needs SESSIONWELL_OIDC_AUDIENCE or SESSIONWELL_PUBLIC_URL.",
    );
  // Checked here, since the message about a value that does not parse would quote it.
  if (metricsToken && (metricsToken.length < SHORTEST_SECRET || /[^!-~]/.test(metricsToken)))
    throw new SettingError(
      `SESSIONWELL_METRICS_TOKEN must have at least ${SHORTEST_SECRET} ASCII characters, and no space.`,
    );
  const openId = issuer && audience ? { issuer, audience, claim, scopes, writeScope } : undefined;
  return { publicUrl, openId, metricsToken, logLevel: read("log_level", oneOf(...LOG_LEVELS)) ?? "info" };
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}

export function isSecureUrl({ protocol, hostname }: URL): boolean {
  return protocol === "https:" || (protocol === "http:" && isLoopback(hostname));
}

function origin(value: unknown): string {
  const url = URL.parse(String(value));
  if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/`) return url.origin;
  throw new Error("it must be an address with no path, such as https://sessionwell.example.com");
}

/** Kept as it was typed, since a token's issuer is compared letter for letter. */
function issuerUrl(value: unknown): string {
  const url = URL.parse(String(value));
  if (url && isSecureUrl(url)) return String(value).trim();
  throw new Error("it must be an https address, or one on this machine");
}

/** RFC 6749's characters, which are safe between the quotes of a challenge, less the comma that parts a list. */
function scope(value: unknown): string {
  const name = String(value).trim();
  if (/^[!-~]+$/.test(name) && !/["\\,]/.test(name)) return name;
  throw new Error("a scope is one word of ASCII, with no quote, backslash or comma");
}

function scopeList(value: unknown): string[] {
  const scopes = listOf(scope)(value);
  if (scopes.length > 0) return scopes;
  throw new Error("it must name at least one scope, such as openid");
}

export const PERSON_SETTINGS = {
  person_calls_per_minute: "serve: each person's calls a minute",
  person_calls_at_once: "serve: each person's calls in flight",
  person_sessions: "serve: each person's live sessions",
  person_memory_mb: "serve: memory for all of a person's sessions",
  person_disk_mb: "serve: disk for all of a person's sessions and snapshots",
} as const;

/** What one person may take of a team server, over all their tokens and workspaces. */
export interface PersonLimits {
  callsPerMinute: number;
  callsAtOnce: number;
  sessions: number;
  memoryMb: number;
  diskMb: number;
}

export function readPersonLimits(
  read: Read<keyof typeof PERSON_SETTINGS>,
  halfTheMemoryMb: number,
): PersonLimits {
  const atLeast = (least: number) => wholeNumber(least, 2 ** 30);
  return {
    callsPerMinute: read("person_calls_per_minute", atLeast(1)) ?? 12_000, // @limit personCallsPerMinute
    callsAtOnce: read("person_calls_at_once", atLeast(1)) ?? 128, // @limit personCalls
    sessions: read("person_sessions", atLeast(1)) ?? 64, // @limit personSessions
    memoryMb: read("person_memory_mb", atLeast(32)) ?? halfTheMemoryMb,
    // Half of the usual quota for all snapshots, so that one person cannot fill it.
    diskMb: read("person_disk_mb", atLeast(1)) ?? 25_600, // @limit personDiskMb
  };
}
