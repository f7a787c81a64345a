import { EventEmitter, once } from "node:events";
import { onTestFinished } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { NewConnections } from "../../src/features/conversations/new-connections.ts";
import { NotebookViews } from "../../src/features/notebooks/page/notebook-views.ts";
import { BodyReader } from "../../src/frontends/http/bodies.ts";
import { OutputStore } from "../../src/runtime/output/output-store.ts";
import { outputsSoFar } from "../../src/runtime/supervisor/reports.ts";
import { Audit } from "../../src/team/access/audit.ts";
import { auditEntries } from "../../src/team/access/audit-list.ts";
import { answerTo, begin, send } from "../support/http.ts";
import { newWorld } from "../support/world.ts";
import { containing, KB, MB, several } from "./rig.ts";

const PING = { jsonrpc: "2.0", id: 1, method: "ping" };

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
    probe: async (count, rig) => (await (await rig.person(count)).connect()).call("session_start"),
    under: [
      LIMITS.workspaceChoices,
      { choices: Array(LIMITS.workspaceChoices).fill({}), choices_truncated: false },
    ],
    over: [
      LIMITS.workspaceChoices + 1,
      { choices: Array(LIMITS.workspaceChoices).fill({}), choices_truncated: true },
    ],
  },
  {
    name: "characters of a path in the audit trail",
    async probe(length, rig) {
      const { team, name } = await personWithTrail(rig, ["p".repeat(length)]);
      return (await auditEntries(team.db, { user: name }, 1))[0];
    },
    under: [LIMITS.auditCharacters, { detail: "p".repeat(LIMITS.auditCharacters) }],
    over: [LIMITS.auditCharacters + 1, { detail: `${"p".repeat(LIMITS.auditCharacters - 1)}…` }],
  },
  {
    name: "entries of the audit trail",
    probe: (count, rig) => listed(rig, count),
    under: [LIMITS.usualAuditEntries, { count: LIMITS.usualAuditEntries, truncated: false }],
    over: [LIMITS.usualAuditEntries + 1, { count: LIMITS.usualAuditEntries, truncated: true }],
  },
  {
    name: "audit's --limit",
    probe: (limit, rig) => listed(rig, LIMITS.usualAuditEntries + 1, "--limit", String(limit)),
    under: [LIMITS.auditEntries, { count: LIMITS.usualAuditEntries + 1, truncated: false }],
    over: [LIMITS.auditEntries + 1, { status: 2 }],
  },
  {
    name: "bytes of a message on stdio, with its newline",
    async probe(bytes, rig) {
      const server = rig.world().spawn(["mcp"]);
      onTestFinished(() => void server.kill("SIGKILL"));
      server.stdin.on("error", () => {}).write(padded(PING, bytes).fill("\n", bytes - 1));
      return Promise.race([
        once(server.stdout, "data").then(([line]) => JSON.parse(line)),
        once(server, "close").then(() => ({ isClosed: true })),
      ]);
    },
    under: [LIMITS.stdioMessageBytes, { id: 1, result: {} }],
    over: [LIMITS.stdioMessageBytes + 1, { isClosed: true }],
  },
  {
    name: "bytes of a request",
    probe: async (bytes, rig) => upload(await rig.person(), "/mcp", PING, bytes),
    // serve.test.ts sends one byte more.
    under: [LIMITS.requestBytes, { status: 200 }],
  },
  {
    name: "seconds to send a request",
    async probe(seconds, rig) {
      const { team, token } = await rig.person();
      const request = begin(`${team.url}/mcp`, { token, headers: { expect: "100-continue" } });
      const answer = answerTo(request);
      await once(request, "continue");
      request.write(JSON.stringify(PING));
      await rig.ageRequestsBy(seconds * 1000);
      onTestFinished(() => rig.ageRequestsBy(0));
      if (seconds < LIMITS.requestSendingMs / 1000) request.end();
      return answer;
    },
    under: [LIMITS.requestSendingMs / 1000 - 5, { status: 200 }],
    over: [LIMITS.requestSendingMs / 1000, { status: 408 }],
  },
  {
    name: "bytes of a request of the page",
    probe: async (bytes, rig) => upload(await rig.person(), "/api/tools/session_list", {}, bytes),
    under: [LIMITS.pageRequestBytes, { status: 200 }],
    over: [LIMITS.pageRequestBytes + 1, { status: 413 }],
  },
  {
    name: "bytes of a notebook that the page downloads",
    probe(bytes) {
      const megabyte = "é".repeat(MB / 2);
      const text = [...Array(Math.floor(bytes / MB)).fill(megabyte), "x".repeat(bytes % MB)];
      const views = new NotebookViews(undefined, { open: async () => ({ text, summary: {} }) });
      return views.download({}, { session_id: "sales", extension: "py" }).then(
        (file) => ({ characters: file.text.length }),
        ({ code, remedy }) => ({ code, remedy }),
      );
    },
    under: [LIMITS.notebookDownloadBytes, { characters: LIMITS.notebookDownloadBytes / 2 }],
    over: [
      LIMITS.notebookDownloadBytes + 1,
      { code: "resource_exhausted", remedy: containing("sessionwell notebook export sales") },
    ],
  },
  {
    name: "bytes of a running cell's outputs on the page",
    probe(bytes) {
      const store = new OutputStore(newWorld().root, bytes);
      store.logs.text.append(Buffer.alloc(bytes, "x"));
      return { isShown: Boolean(outputsSoFar({ record: { output: {} } }, store)) };
    },
    under: [LIMITS.watchedOutputBytes, { isShown: true }],
    over: [LIMITS.watchedOutputBytes + 1, { isShown: false }],
  },
  {
    name: "values in a request",
    async probe(count, rig) {
      const { team, token } = await rig.person();
      // The envelope holds five.
      return send(`${team.url}/mcp`, {
        token,
        body: { ...PING, params: { many: Array(count - 5).fill(0) } },
      });
    },
    under: [LIMITS.requestValues, { status: 200 }],
    over: [LIMITS.requestValues + 1, { status: 413 }],
  },
  {
    name: "levels of a request",
    async probe(levels, rig) {
      const { team, token } = await rig.person();
      const params = { deep: JSON.parse("[".repeat(levels - 2) + "]".repeat(levels - 2)) };
      return send(`${team.url}/mcp`, { token, body: { ...PING, params } });
    },
    under: [LIMITS.requestLevels, { status: 200 }],
    over: [LIMITS.requestLevels + 1, { status: 400 }],
  },
  {
    name: "names in newly_connected",
    async probe(count, rig) {
      const { team, workspaceId, connect } = await rig.person();
      for (const name of several(count, String)) await new NewConnections(team.db).note([workspaceId], name);
      const agent = await connect();
      const told = async () => (await agent.call("well_list_workspaces")).newly_connected?.length ?? 0;
      return [await told(), await told()];
    },
    under: [LIMITS.newlyConnected, [LIMITS.newlyConnected, 0]],
    over: [LIMITS.newlyConnected + 1, [LIMITS.newlyConnected, 1]],
  },
  {
    name: "bytes of one person's unanswered requests",
    probe(bytes) {
      const [bodies, largest] = [new BodyReader(), Buffer.allocUnsafe(LIMITS.requestBytes)];
      function arrive(chunk) {
        const incoming = Object.assign(new EventEmitter(), { headers: {} });
        const outgoing = Object.assign(new EventEmitter(), { socket: {} });
        const body = bodies.json({ incoming, outgoing }, "person", LIMITS.requestBytes);
        incoming.emit("data", chunk);
        return { incoming, body };
      }
      for (let left = bytes - KB; left > 0; left -= largest.length) arrive(largest.subarray(0, left));
      const { incoming, body } = arrive(padded(PING, KB));
      incoming.emit("end");
      return body.catch(({ message }) => ({ message }));
    },
    under: [LIMITS.unansweredBytes, PING],
    over: [
      LIMITS.unansweredBytes + 1,
      { message: containing(`over ${LIMITS.unansweredBytes / MB} MB together`) },
    ],
  },
];
