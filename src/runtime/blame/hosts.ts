import { hostname } from "node:os";
import type { Blocked } from "../../device/device.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { allowCommand, type Endpoint, formatEndpoint, parseEndpoint } from "../grants/grants.ts";
import { routesFor } from "../sandbox/relay.ts";
import { type Evidence, linesMatching } from "./evidence.ts";

const NO_ROUTE =
  /network is unreachable|ENETUNREACH|EAI_AGAIN|\bENOTFOUND|name or service not known|failure in name resolution|could not (resolve|translate) host|unable to resolve host|UnknownHostException|nodename nor servname|unknown (MySQL )?server host|dial (tcp|udp)|connect EACCES|could not create socket/i;
const REFUSED =
  /connection refused|ECONNREFUSED|(couldn't|could not|can't|failed to) connect|connect call failed|\d - no response/i;
const EITHER = new RegExp(`${NO_ROUTE.source}|${REFUSED.source}`, "i");

const HOST = String.raw`(\[[\da-f:]+\]|[\w.-]{1,253})`;
// How libpq, curl, urllib3, MySQL, Python, and then most others say where they were going.
const HOST_AND_PORT = [
  `server at "${HOST}".{0,60}? port (\\d+)`,
  `to ${HOST} port (\\d+)`,
  `host='${HOST}', port=(\\d+)`,
  `\\(['"]${HOST}['"], ?(\\d+)`,
  `/dev/tcp/${HOST}/(\\d+)`,
  String.raw`(?:^|[\s'"(])(\[[\da-f:]+\]|localhost|(?:[\w-]{1,63}\.){1,8}[\w-]{1,63}):(\d+)`,
].map((source) => new RegExp(source, "i"));
const HOST_ALONE = new RegExp(
  `(?:resolve host(?:name| address)?:?|translate host name|server host|server on|EAI_AGAIN|ENOTFOUND|UnknownHostException:|lookup(?! address information)) ['"‘]?${HOST}`,
  "i",
);
const URL_PARTS = new RegExp(
  `\\b([a-z]{2,12})(?:\\+\\w{1,20})?://(?:[^\\s/'"]{0,300}@)?${HOST}(?::(\\d+))?`,
  "gi",
);
const USUAL_PORTS: Record<string, number> = {
  ...{ http: 80, ws: 80, https: 443, wss: 443, ssh: 22, ftp: 21 },
  ...{ postgres: 5432, postgresql: 5432, mysql: 3306, redis: 6379, mongodb: 27_017, amqp: 5672 },
};
const TURNED_AWAY = /connection refused|ECONNREFUSED/i;
const LOCAL = /^(localhost|127\.[\d.]+|\[?::1\]?)$|\.localhost$/;
const QUIET_FETCH = /\b(curl\b.{0,300} (-[a-zA-Z]*s|--silent)|wget\b.{0,300} (-q|--quiet))/;
const INSTALLER = /\b(pip3?|uv|npm|npx|pnpm|yarn)\b.{0,20}\b(install|add|i)\b/;

export function blockedHost(evidence: Evidence): Blocked | undefined {
  const { session, sandbox, code, output, unreached } = evidence;
  const lines = linesMatching(output, EITHER);
  if (session.grants.network) return undefined;
  const endpoint =
    endpointOf(unreached) ??
    lines.flatMap((line) => failedIn(line, evidence) ?? [])[0] ??
    fetchedQuietly(evidence);
  if (!endpoint && !(evidence.hasFailed && NO_ROUTE.test(output))) return undefined;
  const { obstacle } = sandbox.relay;
  if (endpoint && wouldFailAnyway(endpoint, evidence)) return undefined;
  const name = endpoint ? formatEndpoint(endpoint) : "HOST:PORT";
  const what = endpoint
    ? `the service ${name}, which code may not reach`
    : "the network, which code may not reach";
  const remedy = obstacle
    ? `It cannot be granted here: ${obstacle}. The person can run \`sessionwell doctor\`, or open the whole network to new sessions with SESSIONWELL_NETWORK=on.`
    : `Ask the person to run: ${allowCommand("net", name, session.project)}`;
  return {
    what,
    remedy: INSTALLER.test(code) ? `For a package, use install_package. Otherwise: ${remedy}` : remedy,
  };
}

/** Whether the connection would have failed without a sandbox too. */
function wouldFailAnyway({ host, port }: Endpoint, { sandbox, isRemote }: Evidence): boolean {
  const routes = sandbox.relay.obstacle ? [] : routesFor(sandbox.granted.grants.net);
  const address = host === "localhost" ? "127.0.0.1" : host;
  if (routes.some((route) => route.to.port === port && (route.to.host === host || route.address === address)))
    return true;
  // On a loopback of its own, code may be calling its own server before that is up.
  return LOCAL.test(host) && sandbox.backEnd.hasOwnNetwork && (isRemote || !processTable.hasListenerOn(port));
}

/** A host that code has no way to cannot refuse it, so such a line is data, as from a log. */
function failedIn(line: string, evidence: Evidence): Endpoint | undefined {
  const wanted = wantedIn(line, evidence);
  if (!wanted || !TURNED_AWAY.test(line) || LOCAL.test(wanted.host)) return wanted;
  const granted = evidence.sandbox.granted.grants.net.map((one) => parseEndpoint(one).host);
  return [...granted, hostname().toLowerCase()].includes(wanted.host) ? wanted : undefined;
}

/** `curl -s` says nothing of a failure, and in a pipe has no status either. */
function fetchedQuietly({ code, output, hasFailed }: Evidence): Endpoint | undefined {
  if (!hasFailed && output.trim() !== "") return undefined;
  return linesMatching(code, QUIET_FETCH).flatMap((line) => (/^\s*#/.test(line) ? [] : urlsIn(line)))[0];
}

function wantedIn(line: string, { code, output }: Evidence): Endpoint | undefined {
  const host = HOST_ALONE.exec(line)?.[1]?.toLowerCase();
  // Node writes an IPv6 address without brackets.
  const said = line.replace(/ ::1:(\d+)/, " localhost:$1");
  const inLine = pairsIn(said).find((pair) => !host || pair.host === host);
  if (inLine) return inLine;
  const elsewhere = [...urlsIn(line), ...urlsIn(code), ...pairsIn(code)];
  if (!host) return elsewhere[0];
  const port = /(?:port['"]?\s*[=:]\s*['"]?|\s-p\s*)(\d+)/i.exec(code)?.[1];
  const usual = /translate host/.test(line)
    ? 5432
    : /mysql/i.test(line)
      ? 3306
      : /^ssh/.test(line)
        ? 22
        : 443;
  return (
    [...elsewhere, ...urlsIn(output)].find((one) => one.host === host) ??
    endpointOf(`${host}:${port ?? usual}`)
  );
}

function pairsIn(text: string): Endpoint[] {
  return HOST_AND_PORT.flatMap((pattern) => endpointOf(pattern.exec(text)?.slice(1).join(":")) ?? []);
}

function urlsIn(text: string): Endpoint[] {
  return [...text.matchAll(URL_PARTS)].flatMap(
    ([, scheme = "", host, port]) => endpointOf(`${host}:${port ?? USUAL_PORTS[scheme.toLowerCase()]}`) ?? [],
  );
}

function endpointOf(text: string | undefined): Endpoint | undefined {
  try {
    // Every run passes through here, and an exception costs a tenth of a millisecond.
    return text ? parseEndpoint(text) : undefined;
  } catch {
    return undefined;
  }
}
