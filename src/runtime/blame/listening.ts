import type { Blocked } from "../../device/device.ts";
import type { Evidence } from "./evidence.ts";

const REFUSED_IN_NODE = /\blisten E(?:ACCES|PERM)\b.*?(?::(\d+))?\s*$/m;
const REFUSED_ELSEWHERE = /\b(?:server_)?bind\b[^\n]*(?:\n[^\n]*){0,6}?(?:permission denied|not permitted)/i;
const PORT_IN_CODE = /(?:http\.server|port['"]?\s*[=: ]|['"],)\s*(\d{2,5})\b/i;

/** For a sandbox with no loopback of its own, where a server may listen only on a forwarded port. */
export function blockedListening({
  session,
  sandbox,
  code,
  output,
  hasFailed,
}: Evidence): Blocked | undefined {
  if (sandbox.backEnd.hasOwnNetwork || session.grants.network) return undefined;
  const refused = sandbox.takeRefusedPorts();
  const inNode = REFUSED_IN_NODE.exec(output);
  // Libraries bind port 0 to see whether IPv6 works, so that alone says nothing.
  const isSaid =
    inNode !== null || (hasFailed && REFUSED_ELSEWHERE.test(output) && !output.includes("AF_UNIX"));
  const named = isSaid && refused.length === 0 ? (inNode?.[1] ?? PORT_IN_CODE.exec(code)?.[1]) : undefined;
  const port = refused.find(Boolean) ?? Number(named ?? 0);
  if (port ? sandbox.granted.ports.includes(port) : !(isSaid && (inNode || refused.length > 0)))
    return undefined;
  const line = `sessionwell forward ${session.throwAway ? "SESSION" : session.sessionId} ${port || "PORT"}`;
  const first = session.throwAway ? "Use a session. " : port ? "" : "Give the server a fixed port. ";
  return {
    what: `listening on ${port ? `port ${port}` : "a port"}, since ${sandbox.backEnd.title} has no loopback of its own`,
    remedy: `${first}Ask the person to run: ${line}\nWhile that runs, start the server again. The person can then open it, and code cannot connect to it.`,
  };
}
