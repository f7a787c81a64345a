import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { addTurn, fillPast, prepareHandoff } from "./past.mjs";
import { median, openServer, printTable, ratioRow, repeat, temporaryHome, timed } from "./support.mjs";

const USUAL = { runs: 10_000, sessions: 100, watched: 1000 };
const TENFOLD = { runs: 100_000, sessions: 1000, watched: 10_000 };
const LEVEL = 1.5;
const [FEW, SOME, MANY] = [7, 21, 201];

const timedCall =
  (name, inputOf = () => ({})) =>
  async (side, n) => {
    const input = await inputOf(side, n);
    return timed(() => side.call(name, input));
  };
const inSession =
  (more = () => ({})) =>
  ({ longSessions }, n) => ({ session_id: longSessions[0], ...more(n) });
/** The chat that calls has always just written to its transcript. */
const afterATurn =
  (more = () => ({})) =>
  ({ chat }, n) => {
    addTurn(chat, `And now part${n}.`);
    return more(chat, n);
  };
const ofChat = ({ sessionId }) => ({ claude_code_session_id: sessionId });
const timedList = (input) =>
  timedCall(
    "well_list_claude_code_sessions",
    afterATurn(() => input),
  );

/** What, how often, and the milliseconds that one takes. Later ones use what earlier ones made. */
const KINDS = [
  [
    "a server's start and first call",
    FEW,
    async ({ home }) => {
      let server;
      const ms = await timed(async () => {
        server = await openServer(home);
        await server.call("get_ai_session_status");
      });
      await server.close();
      return ms;
    },
  ],
  [
    "waking a long session",
    FEW,
    ({ run, longSessions, woken }, n) => {
      woken.push(longSessions[n]);
      return timed(async () => assert.equal(await run(longSessions[n], "x"), "42"));
    },
  ],
  [
    "`execute_code`",
    MANY,
    timedCall(
      "execute_code",
      inSession(() => ({ code: "print(x)" })),
    ),
  ],
  [
    "the same with a key",
    MANY,
    timedCall(
      "execute_code",
      inSession((n) => ({ code: "print(x)", idempotency_key: `key ${n}` })),
    ),
  ],
  [
    "`run_inspect`",
    MANY,
    timedCall("run_inspect", async ({ call, longSessions }) => ({
      run_id: (await call("execute_code", { session_id: longSessions[0], code: "1" })).run_id,
    })),
  ],
  [
    "`session_write_file`",
    SOME,
    timedCall(
      "session_write_file",
      inSession((n) => ({ path: "n", content: `${n}` })),
    ),
  ],
  [
    "`session_read_file`",
    SOME,
    timedCall(
      "session_read_file",
      inSession(() => ({ path: "n" })),
    ),
  ],
  ["`session_files`", SOME, timedCall("session_files", inSession())],
  ["`session_inspect`", SOME, timedCall("session_inspect", inSession())],
  ["`session_list`, 20 rows", SOME, timedCall("session_list", () => ({ page_size: 20 }))],
  [
    "`session_start`",
    FEW,
    ({ call, started }) => timed(async () => started.push((await call("session_start")).session_id)),
  ],
  ["`session_stop`", FEW, timedCall("session_stop", ({ started }) => ({ session_id: started.pop() }))],
  ["saving a snapshot", FEW, timedCall("session_snapshot", inSession())],
  ["listing 10 snapshots", SOME, timedCall("session_snapshot", () => ({ action: "list", page_size: 10 }))],
  ["`get_ai_session_status`", SOME, timedCall("get_ai_session_status")],
  [
    "`session_handoff`",
    FEW,
    async ({ call, handoffs }) => {
      const input = await prepareHandoff(call);
      return timed(async () => handoffs.push((await call("session_handoff", input)).handoff_id));
    },
  ],
  ["`session_resume`", FEW, timedCall("session_resume", ({ handoffs }) => ({ handoff_id: handoffs.pop() }))],
  ["`well_get_claude_code_session`", SOME, timedCall("well_get_claude_code_session", afterATurn(ofChat))],
  [
    "`well_update_claude_code_session`",
    SOME,
    timedCall(
      "well_update_claude_code_session",
      afterATurn((chat, n) => ({ ...ofChat(chat), title: `Part ${n}` })),
    ),
  ],
  ["`well_list_claude_code_sessions`", SOME, timedList({})],
  [
    "the same after a new chat",
    SOME,
    timedCall("well_list_claude_code_sessions", ({ chat }) => {
      const sessionId = randomUUID();
      addTurn({ ...chat, sessionId, file: join(dirname(chat.file), `${sessionId}.jsonl`) }, "Hello.");
      return {};
    }),
  ],
  ["the same with a query", SOME, timedList({ query: "ticket1000" })],
  ["with a rare and a common word", SOME, timedList({ query: "cart ticket1000" })],
  ["with a project", SOME, timedList({ project: "project7" })],
  ["with a word that every session has", FEW, timedList({ query: "cart" })],
  [
    "a server's first list",
    FEW,
    async ({ home }) => {
      const { call, close } = await openServer(home);
      return timed(() => call("well_list_claude_code_sessions")).finally(close);
    },
  ],
];

async function open(side, size) {
  Object.assign(side, await fillPast(side.home, size), await openServer(side.home));
  for (;;) {
    const { indexing, totals } = await side.call("well_list_claude_code_sessions");
    if (!indexing) return assert.equal(totals.sessions, size.watched);
  }
}

const sides = [USUAL, TENFOLD].map(() => ({ home: temporaryHome(), woken: [], started: [], handoffs: [] }));
try {
  await open(sides[0], USUAL);
  await open(sides[1], TENFOLD);
  const rows = [];
  for (const [what, times, measure] of KINDS) {
    // Taking turns spreads the machine's other load over both sides.
    const pairs = await repeat(times, (n) => repeat(2, (which) => measure(sides[which], n)));
    const [usual, tenfold] = [0, 1].map((which) => median(pairs.map((pair) => pair[which])));
    rows.push(ratioRow(what, tenfold, "the usual history", usual, LEVEL));
  }
  console.log("Ten times the history\n");
  printTable(rows);
} finally {
  for (const { call, close, home, woken, started } of sides) {
    for (const session_id of [...woken, ...started]) await call("session_stop", { session_id });
    await close?.();
    rmSync(home.root, { recursive: true, force: true });
  }
}
