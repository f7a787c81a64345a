import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import {
  AuthorizationError,
  type ConnectionOptions,
  connect,
  credsAuthenticator,
  type NatsConnection,
  nkeyAuthenticator,
} from "@nats-io/transport-node";
import { attempt, errnoOf, messageOf, Refusal } from "../../core/errors.ts";
import { percentDecoded } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { ClusterSettings } from "../settings.ts";

type NatsSettings = ClusterSettings["nats"];

const CONNECT_MS = 2500;
const HEAD_START_MS = 200;
const WRONG_TLS = /tls|ssl|certificate|altnames|PEM/i;
const SEED = /^\s*(SU[A-Z2-7]{56})\s*$/m;

/** NATS is away, and the same request may succeed once it is back. */
export class NatsDown extends Refusal {
  constructor(place: string, reason: string) {
    super(
      "dependency_missing",
      `NATS at ${place} is not available: ${reason}.`,
      "Try again in a moment. Sessions and their runs go on meanwhile, and a call with an idempotency_key is safe to repeat. If it lasts, the operator should check NATS and SESSIONWELL_NATS_URL.",
    );
  }
}

/** Connects to the first server that answers. Each has a head start on the next, so silent ones do not add up their waits. */
export async function dialAny(servers: URL[], settings: NatsSettings): Promise<NatsConnection> {
  const tries: Promise<NatsConnection>[] = [];
  for (const server of servers) {
    tries.push(dial(server, settings));
    const any = Promise.any(tries).catch(() => undefined);
    if (await within(HEAD_START_MS, any)) break;
  }
  const first = await Promise.any(tries).catch(({ errors }: AggregateError) => {
    // A server's refusal says more than another server's absence.
    throw errors.find((error) => !(error instanceof NatsDown)) ?? errors[0];
  });
  for (const other of tries)
    other.then((late) => (late === first ? undefined : late.close())).catch(() => {});
  return first;
}

/** One try at one server. The files are read each time, so renewed credentials need no restart. */
async function dial(url: URL, settings: NatsSettings): Promise<NatsConnection> {
  const options = { ...(await signIn(url, settings.creds)), ...(await tlsFor(url, settings)) };
  try {
    return inBackground(
      await connect({
        ...options,
        servers: url.host,
        name: "sessionwell",
        timeout: CONNECT_MS,
        // The library's own retries share one password among all servers, and keep a finished command alive.
        reconnect: false,
        ignoreClusterUpdates: true,
        noAsyncTraces: true,
      }),
    );
  } catch (error) {
    throw explain(error, url.host);
  }
}

async function signIn(url: URL, credsFile: string | undefined): Promise<ConnectionOptions> {
  if (credsFile) {
    const text = await readSetting("CREDS", credsFile);
    const seed = SEED.exec(text)?.[1];
    const authenticator = text.includes("JWT-")
      ? credsAuthenticator(Buffer.from(text))
      : nkeyAuthenticator(Buffer.from(seed ?? ""));
    if (seed && attempt(() => authenticator("trial"))) return { authenticator };
    throw badFile("CREDS", credsFile, "it holds neither a user's credentials nor an NKey seed");
  }

  const [user, pass] = [percentDecoded(url.username), percentDecoded(url.password)];
  if (pass) return { user, pass };
  return user ? { token: user } : {};
}

/** With these options, the library sends nothing to a server that offers no TLS. */
async function tlsFor(url: URL, { ca, cert, key }: NatsSettings): Promise<ConnectionOptions> {
  if (url.protocol !== "tls:" && !ca && !cert) return {};
  const tls = {
    // Without `host`, a certificate for an IP address would be checked against "localhost".
    host: url.hostname.replace(/^\[|\]$/g, ""),
    ...(ca && { ca: await readSetting("CA", ca) }),
    ...(cert && key && { cert: await readSetting("CERT", cert), key: await readSetting("KEY", key) }),
  };
  return { tls };
}

function readSetting(name: string, path: string): Promise<string> {
  return readFile(path, "utf8").catch((error: unknown) => {
    throw badFile(name, path, `it cannot be read (${errnoOf(error)})`);
  });
}

function badFile(name: string, path: string, fault: string): Refusal {
  return new Refusal(
    "dependency_missing",
    `SESSIONWELL_NATS_${name} names ${path}, but ${fault}.`,
    "The operator should correct the setting or the file.",
  );
}

function explain(error: unknown, place: string): Refusal {
  // NATS also reports it as an authorisation error when a busy client is too slow to sign in.
  if (error instanceof AuthorizationError && !/timeout/i.test(error.message)) {
    return new Refusal(
      "permission_denied",
      `NATS at ${place} refused the credentials.`,
      "The operator should check the user, password or token in SESSIONWELL_NATS_URL, or SESSIONWELL_NATS_CREDS.",
    );
  }
  const reason = (error as { reason?: string } | undefined)?.reason ?? messageOf(error);
  if (!WRONG_TLS.test(`${errnoOf(error)} ${reason}`)) return new NatsDown(place, reason);
  return new Refusal(
    "dependency_missing",
    `No secure connection can be made to NATS at ${place}: ${reason}.`,
    "The operator should check SESSIONWELL_NATS_CA, SESSIONWELL_NATS_CERT and SESSIONWELL_NATS_KEY, and that the server has TLS.",
  );
}

interface Internals {
  protocol: { transport: { socket: Socket }; heartbeats: { cancel(): void } };
}

/** An idle connection must not keep a command alive, and the library has no option for that. */
function inBackground(connection: NatsConnection): NatsConnection {
  const { transport, heartbeats } = (connection as unknown as Internals).protocol;
  transport.socket.unref();
  heartbeats.cancel();
  return connection;
}
