/** Each release freezes a home with `npm run freeze`, and every later build must open all of them. */

import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { namesIn } from "../src/core/paths.ts";
import { HookFiles, KINDS } from "../src/features/conversations/hook-files.ts";
import { OUR_NAMES } from "../src/frontends/setup/purge.ts";
import { UndoNotes } from "../src/frontends/setup/undo-notes.ts";
import { openHomeSqlite } from "../src/infra/db/records/home-database.ts";
import { KINDS as RECORD_KINDS } from "../src/infra/db/records/kinds.ts";
import { auditEntries } from "../src/team/access/audit-list.ts";
import { Tokens } from "../src/team/access/tokens.ts";
import { Session } from "./support/agent.ts";
import { Chat, PROMPT } from "./support/chats.ts";
import { shiftableClock } from "./support/clock.ts";
import { scratchFolder } from "./support/folders.ts";
import { CLUSTERS, HOMES } from "./support/frozen.ts";
import { kindsInCluster } from "./support/full-cluster.ts";
import {
  COUNTING,
  command,
  fillHome,
  freeze,
  hook,
  PROJECT_FILES,
  PYTHON_CELL,
  RULE,
  UNDONE,
} from "./support/full-home.ts";
import { needs } from "./support/programs.ts";
import { fork } from "./support/snapshots.ts";
import { Team } from "./support/team.ts";
import { idsOf, tokensOf, toolsOf } from "./support/transcripts.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

const NEVER_FROZEN = {
  "copies of the program": ["runtime", "program"],
  "which machine a home is on, and the whole homes of others": ["machine-v1", "machines"],
  "what holds only for the release that wrote it": ["doctor.json"],
  "work under way": [
    ...["locks", "scratch", "trash", "table laptop_questions", ".DS_Store"],
    ...["wal", "shm", "journal"].map((ending) => `sessionwell.db-${ending}`),
    ...["sessions/*/supervisor.pid", "sessions/*/socket.N", "hooks-v1/processes"],
  ],
};
const OF_A_CLUSTER = [
  ...["database.json", "device", "cache"],
  ...[
    "devices",
    "placements",
    "placed_runs",
    "blobs",
    "snapshot_bytes",
    "blob_store",
    "blob_refs",
    "shared_snapshots",
  ].map((name) => `table ${name}`),
];

/** Its names, those in its sessions and hook files, and its tables: all of them, or those with rows. */
function kindsIn(home, { evenEmpty }) {
  const inSessions = namesIn(join(home, "sessions")).flatMap((id) => namesIn(join(home, "sessions", id)));
  const inHooks = namesIn(join(home, "hooks-v1"));
  const db = new DatabaseSync(join(home, "sessionwell.db"));
  const tables = db
    .prepare(
      "select name from pragma_table_list where type in ('table', 'virtual') and name not like 'sqlite%'",
    )
    .all()
    .filter(({ name }) => evenEmpty || db.prepare(`select 1 from ${name}`).get());
  db.close();
  return [
    ...namesIn(home),
    ...inSessions.map((name) => `sessions/*/${name.replace(/\d+$/, "N")}`),
    ...inHooks.map((name) => `hooks-v1/${name}`),
    ...namesIn(join(home, "records")).map((name) => `records/${name.split(".")[0]}`),
    ...tables.map(({ name }) => `table ${name}`),
  ];
}

test("every kind of thing that today's build stores is in a frozen home", async (context) => {
  needs(context, "linux");
  const world = newWorld(ON_SQLITE);
  const facts = await fillHome(world);
  const known = [
    ...OUR_NAMES,
    ...KINDS.map((kind) => `hooks-v1/${kind}`),
    ...RECORD_KINDS.map(({ table }) => `records/${table}`),
    ...kindsIn(world.home, { evenEmpty: true }),
  ];
  const excused = [...Object.values(NEVER_FROZEN).flat(), ...OF_A_CLUSTER];
  const missingFrom = (kinds) => [...new Set(known)].filter((kind) => ![...kinds, ...excused].includes(kind));
  expect(missingFrom(kindsIn(world.home, { evenEmpty: false })), "make these in fillHome").toEqual([]);
  if (process.env.SESSIONWELL_TEST_FREEZE) freeze(world, facts);
  const frozen = HOMES.names().flatMap((name) => {
    const folder = scratchFolder();
    HOMES.unpack(name, folder);
    return kindsIn(join(folder, "state"), { evenEmpty: false });
  });
  expect(missingFrom(frozen), "run `npm run freeze` for these").toEqual([]);
});

test("every kind of thing that only a cluster stores is in a frozen cluster", () => {
  const frozen = CLUSTERS.names().flatMap((name) => {
    const folder = scratchFolder();
    CLUSTERS.unpack(name, folder);
    return kindsInCluster(folder);
  });
  const missing = OF_A_CLUSTER.filter((kind) => !frozen.includes(kind));
  expect(missing, "make these in fillCluster, and run `npm run freeze`").toEqual([]);
});

test.for(HOMES.names())(
  "the home of %s opens in another place, with another Python",
  async (name, context) => {
    needs(context, "linux", "bubblewrap");
    const world = newWorld(ON_SQLITE);
    const facts = HOMES.unpack(name, world.root);
    // Keys and open handoffs expire, so it is opened on the day that it was made.
    shiftableClock(world)(facts.at - Date.now());
    const agent = await world.agent();
    await Promise.all([
      expectWork(world, agent, facts),
      expectChats(world, agent, facts),
      expectTeam(world, facts),
    ]);
    expect((await command(world, ["allow", "list"])).grants).toMatchObject([
      { kind: "read", value: expect.stringMatching(/granted$/) },
    ]);
    expect(new UndoNotes(world.home).originalOf(...UNDONE)).toBe("{}");
    await expectRecords(world, agent, facts);
  },
);

async function expectState(session, { count, notes }) {
  const { result } = await session.run("count, table, open('data/notes').read(), len(open('link').read())");
  expect(result).toBe(`(${count}, {'sales': [1, 2.5, 'é'], 'seen': {3}}, '${notes}', 200000)`);
}

/** Release 0.1.0 kept only the start of a run's code, and none of it in a snapshot. */
async function expectDrawing(session, { runs, hasHistory }) {
  const { runs: found, images } = await session.call("session_history", { run_id: runs.drawing });
  const code = hasHistory ? { code: PYTHON_CELL } : { code: `${PYTHON_CELL.slice(0, 199)}…`, cut: true };
  expect(found).toMatchObject([{ ...code, verdict: "OK" }]);
  expect([found[0].outputs[0], images.length]).toEqual([{ kind: "stdout", text: "drawn\n" }, 1]);
}

async function expectInherited(session, facts) {
  if (facts.hasHistory) await expectDrawing(session, facts);
  else expect((await session.call("session_history")).note).toContain("0.1.0");
}

/** Release 0.1.0 had no views, and its sessions get none. */
async function expectView(session, { hasView }) {
  const found = await session.value(
    "[open(name).read() for name in ('prices.txt', 'old.txt', 'kept.txt') if os.path.exists(name)]",
  );
  expect(found).toBe(hasView ? "['tea 4\\n', 'kept\\n']" : "[]");
  if (hasView)
    expect((await session.call("session_changes", { path: "prices.txt" })).diff).toContain(
      "-tea 3\n+tea 4\n",
    );
}

async function expectWork(world, agent, facts) {
  const { author, session_id, runs, snapshot_id, handoffs, granted } = facts;
  const chat = new Chat(agent, author.threadId);
  const { ai_session_id, task_count, workflow_id } = author.status;
  expect(await chat.status()).toMatchObject({
    ai_session_id,
    task_count,
    workflow_id,
    handoff_threshold: 77,
  });
  expect((await chat.call("session_list")).sessions).toMatchObject([
    { session_id, name: "sales", state: "hibernated", mine: true },
  ]);
  const drawing = await agent.call("run_inspect", { run_id: runs.drawing });
  expect([drawing.verdict, drawing.stdout, drawing.images.length]).toEqual(["OK", "drawn\n", 1]);
  expect((await agent.call("run_inspect", { run_id: runs.throwAway })).stdout).toBe("thrown away\n");

  const session = new Session(chat, { session_id });
  await expectDrawing(session, facts);
  expect(await session.call("execute_code", COUNTING)).toMatchObject({ run_id: runs.counted, result: "1" });
  // A function's bytecode belongs to one minor version of Python.
  const doubled = await session.run("double(21)");
  const wasSkipped = doubled.recovered.skipped_variables.some(({ name }) => name === "double");
  expect(doubled.result).toBe(wasSkipped ? undefined : "42");
  await expectState(session, { count: 1, notes: "changed" });
  if (facts.hasView) expect(await session.value("open('prices.txt').read()")).toBe("'tea 4\\n'");
  if (granted) expect((await session.run(`print("${granted}")`)).stdout).toBe("[masked DB_PASS]\n");
  expect((await session.run("triple(Number(prices.get('tea')))", { language: "node" })).result).toBe("9");
  expect((await session.run("greet $shop; cat notes", { language: "bash" })).stdout).toBe(
    "hello corner\nchanged",
  );

  expect((await session.call("session_snapshot", { action: "list" })).snapshots).toMatchObject([
    { snapshot_id, label: "before counting" },
  ]);
  await expectState(await fork(agent, { snapshot_id }), { count: 0, notes: "saved" });
  if (facts.wayBack) {
    await expectState(await fork(agent, { before_run: runs.undone }), { count: 1, notes: "changed" });
    await expectState(await fork(agent, { snapshot_id: facts.wayBack }), { count: 9, notes: "undone" });
  }
  expect(await new Chat(agent).resume({ handoff_id: handoffs.claimed })).toMatchObject({ code: "conflict" });
  const handedOver = { handoff_prompt: PROMPT, summary_title: "Sales", rules: [RULE] };
  expect(await new Chat(agent).resume({ handoff_id: handoffs.open })).toMatchObject({
    ...handedOver,
    sessions: [{ session_id }],
  });

  const elsewhere = newWorld();
  for (const [path, content] of Object.entries(PROJECT_FILES)) elsewhere.write(`project/${path}`, content);
  const [imported, , there] = await Promise.all([
    command(elsewhere, ["import", join(world.root, "snapshot.tar")]),
    command(elsewhere, ["import", join(world.root, "handoff.tar")]),
    elsewhere.agent(),
  ]);
  const importedCopy = await fork(there, imported);
  await expectState(importedCopy, { count: 0, notes: "saved" });
  await expectInherited(importedCopy, facts);
  await expectView(importedCopy, facts);
  const resumed = await new Chat(there).resume({ handoff_id: handoffs.open });
  expect(resumed).toMatchObject(handedOver);
  await expectState(new Session(there, resumed.sessions[0]), { count: 1, notes: "changed" });
  await expectInherited(new Session(there, resumed.sessions[0]), facts);
  await expectView(new Session(there, resumed.sessions[0]), facts);
}

async function expectChats(world, agent, { watched, removed }) {
  const tools = toolsOf(agent);
  const listed = idsOf(await tools.list());
  expect([watched, removed].map(({ id }) => listed.includes(id))).toEqual([true, false]);
  expect(await tools.get(watched)).toMatchObject({
    title: "Birds",
    tokens: tokensOf(1, 2, 3, 4),
    context_window: { tokens: 200_000 },
  });
  const files = new HookFiles(world.home);
  expect(files.read("waits", "asking")).toMatchObject({ kind: "permission prompt", detail: "ls" });
  expect(files.read("ends", "ended")).toEqual({ at: expect.any(String) });
  expect(files.takeCall("unanswered")).toBe(watched.id);
  expect(files.said(watched.id)[0]).toMatch(/^compacted /);
  expect(
    (await hook(world, watched, "SessionStart", { source: "compact", prompt_id: "next" })).stdout,
  ).toContain(RULE);
}

async function expectTeam(world, { token, workspace_id, watched }) {
  const team = await Team.start(world);
  const member = await team.agent(token);
  expect(JSON.stringify((await member.call("well_list_workspaces")).workspaces)).toMatch(
    new RegExp(`${workspace_id}.*Research`),
  );
  const found = await toolsOf(member).list({ query: "pelicans" });
  expect(idsOf(found)).toEqual([watched.id]);
  expect(found.sessions).toMatchObject([
    { title: "Reported birds", device: "laptop", tokens: tokensOf(1, 2, 3, 4), cost_usd: null },
  ]);
  const { laptop_id } = await team.db.selectFrom("laptops").select("laptop_id").executeTakeFirstOrThrow();
  expect(readFileSync(join(world.home, "laptop-v1"), "utf8")).toContain(laptop_id);
  expect((await command(world, ["audit", "--subject", watched.id])).entries).toMatchObject([
    { workspace_id },
  ]);
}

/** What an earlier release had only in its database is in files by now. */
async function expectRecords(world, agent, { author, watched, handoffs, workspace_id, token }) {
  await agent.client.close();
  for (const ending of ["", "-wal", "-shm"])
    rmSync(join(world.home, `sessionwell.db${ending}`), { force: true });
  const next = await world.agent();
  expect((await new Chat(next, author.threadId).status()).rules).toEqual([RULE]);
  expect(await new Chat(next).resume({ handoff_id: handoffs.claimed })).toMatchObject({ code: "conflict" });
  expect((await toolsOf(next).get(watched)).title).toBe("Birds");
  const db = await openHomeSqlite(world.home);
  onTestFinished(() => db.destroy());
  expect((await new Tokens(db).callerOf(token)).workspaces).toMatchObject([{ id: workspace_id }]);
  expect(await auditEntries(db, { subject: watched.id }, 1)).toMatchObject([{ workspace_id }]);
}
