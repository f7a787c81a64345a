import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { Newcomers } from "../../src/features/conversations/newcomers.ts";
import { Bodies } from "../../src/frontends/http/bodies.ts";
import { Audit } from "../../src/team/access/audit.ts";
import { auditEntries } from "../../src/team/access/audit-list.ts";
import { LOOK_MS } from "../support/clock.ts";
import { answerTo, begin, send } from "../support/http.ts";
import { containing, KB, MB, several } from "./rig.ts";

const PING = { jsonrpc: "2.0", id: 1, method: "ping" };
const ENTRIES = "| entries from one `sessionwell audit` | 100, or `--limit` up to 1,000,000 |";
const HTTP = "| one request over HTTP | 64 MB, sent within 5 minutes; the page's, 64 KB |";

function padded(message, bytes) {
  const padding = Buffer.alloc(bytes, " ");
  padding.write(JSON.stringify(message));
  return padding;
}

/** It does not state its length, so the server must count. */
export function upload({ team, token }, path, message, bytes) {
  const request = begin(team.url + path, { token });
  onTestFinished(() => void request.destroy());
  request.write(padded(message, bytes));
  return answerTo(request.end());
}

async function personWithTrail(rig, details) {
  const { team, name, personId, workspaceId } = await rig.person();
  const audit = new Audit(team.db, true);
  const deed = { personId, workspaceId, via: "mcp", action: "write", subject: "session" };
  await Promise.all(details.map((detail) => audit.record({ ...deed, detail })));
  return { team, name };
}

async function listed(rig, count, ...flags) {
  const { team, name } = await personWithTrail(rig, several(count, String));
  const { stdout, status } = await team.world.cli(["audit", "--json", "--user", name, ...flags]);
  const { entries, truncated } = status === 0 ? JSON.parse(stdout) : {};
  return { status, count: entries?.length, truncated };
}

export const ON_REQUESTS = [
  {
    name: "workspaces to choose from",
    says: "| `choices` in a `workspace_required` refusal | 50 workspaces |",
    probe: async (count, rig) => (await (await rig.person(count)).connect()).call("session_start"),
    under: [50, { choices: Array(50).fill({}), choices_truncated: false }],
    over: [51, { choices: Array(50).fill({}), choices_truncated: true }],
  },
  {
    name: "characters of a path in the audit trail",
    says: "| a path or name in the audit trail | 300 characters |",
    async probe(length, rig) {
      const { team, name } = await personWithTrail(rig, ["p".repeat(length)]);
      return (await auditEntries(team.db, { user: name }, 1))[0];
    },
    under: [300, { detail: "p".repeat(300) }],
    over: [301, { detail: `${"p".repeat(299)}…` }],
  },
  {
    name: "entries of the audit trail",
    says: ENTRIES,
    probe: (count, rig) => listed(rig, count),
    under: [100, { count: 100, truncated: false }],
    over: [101, { count: 100, truncated: true }],
  },
  {
    name: "audit's --limit",
    says: ENTRIES,
    probe: (limit, rig) => listed(rig, 101, "--limit", String(limit)),
    under: [1_000_000, { count: 101, truncated: false }],
    over: [1_000_001, { status: 2 }],
  },
  {
    name: "bytes of a message on stdio, with its newline",
    says: "| one message on stdio | 128 MB |",
    async probe(bytes, rig) {
      const server = rig.world().spawn(["mcp"]);
      onTestFinished(() => void server.kill("SIGKILL"));
      server.stdin.on("error", () => {}).write(padded(PING, bytes).fill("\n", bytes - 1));
      return Promise.race([
        once(server.stdout, "data").then(([line]) => JSON.parse(line)),
        once(server, "close").then(() => ({ isClosed: true })),
      ]);
    },
    under: [128 * MB, { id: 1, result: {} }],
    over: [128 * MB + 1, { isClosed: true }],
  },
  {
    name: "bytes of a request",
    says: HTTP,
    probe: async (bytes, rig) => upload(await rig.person(), "/mcp", PING, bytes),
    under: [64 * MB, { status: 200 }],
    over: ["serve.test.ts", "the largest file fits a request", '"content-length": 64 * MB + 1'],
  },
  {
    name: "seconds to send a request",
    says: HTTP,
    async probe(seconds, rig) {
      const { team, token } = await rig.person();
      const request = begin(`${team.url}/mcp`, { token, headers: { expect: "100-continue" } });
      const answer = answerTo(request);
      await once(request, "continue");
      request.write(JSON.stringify(PING));
      rig.ageRequestsBy(seconds * 1000);
      onTestFinished(() => rig.ageRequestsBy(0));
      if (seconds < 300) await sleep(3 * LOOK_MS).then(() => request.end());
      return answer;
    },
    under: [295, { status: 200 }],
    over: [300, { status: 408 }],
  },
  {
    name: "bytes of a request of the page",
    says: HTTP,
    probe: async (bytes, rig) => upload(await rig.person(), "/api/tools/session_list", {}, bytes),
    under: [64 * KB, { status: 200 }],
    over: [64 * KB + 1, { status: 413 }],
  },
  {
    name: "values in a request",
    says: "| values in one request's JSON over HTTP, however long each text is | 500,000 |",
    async probe(count, rig) {
      const { team, token } = await rig.person();
      // The envelope holds five.
      return send(`${team.url}/mcp`, {
        token,
        body: { ...PING, params: { many: Array(count - 5).fill(0) } },
      });
    },
    under: [500_000, { status: 200 }],
    over: [500_001, { status: 413 }],
  },
  {
    name: "levels of a request",
    says: "| levels of that JSON | 64 |",
    async probe(levels, rig) {
      const { team, token } = await rig.person();
      const params = { deep: JSON.parse("[".repeat(levels - 2) + "]".repeat(levels - 2)) };
      return send(`${team.url}/mcp`, { token, body: { ...PING, params } });
    },
    under: [64, { status: 200 }],
    over: [65, { status: 400 }],
  },
  {
    name: "names in newly_connected",
    says: "| names in one `newly_connected` | 20 |",
    async probe(count, rig) {
      const { team, workspaceId, connect } = await rig.person();
      for (const name of several(count, String)) await new Newcomers(team.db).note([workspaceId], name);
      const agent = await connect();
      const told = async () => (await agent.call("well_list_workspaces")).newly_connected?.length ?? 0;
      return [await told(), await told()];
    },
    under: [20, [20, 0]],
    over: [21, [20, 1]],
  },
  {
    name: "bytes of one person's unanswered requests",
    says: "| one person's unanswered requests over HTTP | 256 MB together |",
    probe(bytes) {
      const [bodies, largest] = [new Bodies(), Buffer.allocUnsafe(64 * MB)];
      function arrive(chunk) {
        const incoming = Object.assign(new EventEmitter(), { headers: {} });
        const outgoing = Object.assign(new EventEmitter(), { socket: {} });
        const body = bodies.json({ incoming, outgoing }, "person", 64 * MB);
        incoming.emit("data", chunk);
        return { incoming, body };
      }
      for (let left = bytes - KB; left > 0; left -= largest.length) arrive(largest.subarray(0, left));
      const { incoming, body } = arrive(padded(PING, KB));
      incoming.emit("end");
      return body.catch(({ message }) => ({ message }));
    },
    under: [256 * MB, PING],
    over: [256 * MB + 1, { message: containing("over 256 MB together") }],
  },
];
