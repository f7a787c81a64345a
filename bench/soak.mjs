import assert from "node:assert/strict";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { childrenOf, proc, sum, treeOf } from "./processes.mjs";
import {
  boundRow,
  countRow,
  median,
  options,
  plainRow,
  printTable,
  ratioRow,
  withServer,
} from "./support.mjs";

const MB = 2 ** 20;
const CALLS = Number(options.calls ?? 100_000);
const CALLS_PER_ROUND = 1000;
const AT_ONCE = 5;
const LANGUAGES = ["python3", "node"];
const PRINTING = {
  python3: (n, size) => `x = ${n}; print(str(x).rjust(${size}, "-"))`,
  node: (n, size) => `var x = ${n}; console.log(String(x).padStart(${size}, "-"))`,
};
// Enough to take each session's output past what is kept of it.
const FLOOD_BYTES = 4 * MB;
// docs/storage.md: 256 MB of output and the segment being written; a journal is cut back at 20,000 lines.
const KEPT = { outputMb: 256 + 16, journalLines: 20_001 };

function orNothing(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const memoryMb = (pid) => Number(/RssAnon:\s+(\d+)/.exec(proc(pid, "status"))?.[1] ?? 0) / 1024;
const descriptors = (pid) => orNothing(() => readdirSync(`/proc/${pid}/fd`).length) ?? 0;

function diskMb(path) {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return (stats?.size ?? 0) / MB;
  return sum((orNothing(() => readdirSync(path)) ?? []).map((name) => diskMb(join(path, name))));
}

/** Supervisors are found by their command, so one that outlives its session is counted too. */
function sample(server, home, sessions) {
  const supervisors = readdirSync("/proc").filter((pid) => {
    const command = /^\d+$/.test(pid) ? proc(pid, "cmdline") : "";
    return command.includes(join(home, "runtime")) && command.includes("supervisor.cjs");
  });
  const groups = {
    server: treeOf(server),
    supervisors,
    workers: supervisors.flatMap(childrenOf).flatMap(treeOf),
  };
  const ofSessions = (name) => sessions.map((id) => join(home, "sessions", id, name));
  const database = diskMb(join(home, "sessionwell.db")) + diskMb(join(home, "sessionwell.db-wal"));
  return {
    ...Object.fromEntries(
      Object.entries(groups).map(([name, pids]) => [
        name,
        { memory: sum(pids.map(memoryMb)), descriptors: sum(pids.map(descriptors)) },
      ]),
    ),
    processes: Object.values(groups).flat().length,
    output: Math.max(...ofSessions("output").map(diskMb)),
    journal: Math.max(
      ...ofSessions("journal.jsonl").map((path) => readFileSync(path, "latin1").split("\n").length - 1),
    ),
    database,
    rest:
      diskMb(home) -
      database -
      sum(["output", "journal.jsonl", "runs", "runs.index"].flatMap(ofSessions).map(diskMb)),
  };
}

await withServer(async ({ call: callOnce, env, pid }) => {
  let calls = 0;
  let keyed = 0;
  const { conversation_id } = await callOnce("get_ai_session_status");
  const call = (name, input) => {
    calls++;
    return callOnce(name, { conversation_id, ...input });
  };
  const sessions = [];
  for (const language of LANGUAGES) sessions.push((await call("session_start", { language })).session_id);

  async function shortLife() {
    const { session_id } = await call("session_start");
    await call("execute_code", { session_id, code: `kept = ${calls}; open("f", "w").write(str(kept))` });
    await call("session_snapshot", { session_id });
    await call("session_snapshot", { action: "list" });
    assert.equal((await call("session_stop", { session_id })).snapshots_deleted, 1);
  }

  async function errands(session_id, run_id) {
    const content = String(calls);
    await call("session_write_file", { session_id, path: "note.txt", content });
    assert.equal((await call("session_read_file", { session_id, path: "note.txt" })).content, content);
    await call("session_files", { session_id });
    await call("run_inspect", { run_id });
    await call("session_list");
    await call("well_list_claude_code_sessions");
    await call("get_ai_session_status");
  }

  async function print(session_id, language) {
    const n = calls;
    const idempotency_key = n % 20 === 0 ? `key ${keyed++}` : undefined;
    const code = PRINTING[language](n, 200);
    const { stdout, run_id } = await call("execute_code", { session_id, code, idempotency_key });
    assert.equal(stdout, `${String(n).padStart(200, "-")}\n`);
    return run_id;
  }

  async function work(session_id, language, until) {
    for (let step = 1; calls < until; step++) {
      const [run_id] = await Promise.all(Array.from({ length: AT_ONCE }, () => print(session_id, language)));
      if (step % 20 === 0) await errands(session_id, run_id);
    }
  }

  async function round(until) {
    await shortLife();
    for (const [which, session_id] of sessions.entries()) {
      await call("execute_code", { session_id, code: PRINTING[LANGUAGES[which]](0, FLOOD_BYTES) });
      await call("session_inspect", { session_id });
    }
    await Promise.all(sessions.map((session_id, which) => work(session_id, LANGUAGES[which], until)));
  }

  const samples = [];
  while (calls < CALLS) {
    await round(Math.min(CALLS, (samples.length + 1) * CALLS_PER_ROUND));
    samples.push(sample(pid, env.SESSIONWELL_HOME, sessions));
  }
  for (const session_id of sessions) await call("session_stop", { session_id });
  const left = readdirSync(env.SESSIONWELL_HOME)
    .filter((name) => ["sessions", "snapshots", "blobs", "trash", "scratch"].includes(name))
    .flatMap((name) => readdirSync(join(env.SESSIONWELL_HOME, name)));

  // The first quarter fills the journals and lets the heaps reach their size.
  const quarter = (which) =>
    samples.slice(Math.floor((which * samples.length) / 4), Math.ceil(((which + 1) * samples.length) / 4));
  const level = (what, pick, most, unit) =>
    ratioRow(
      what,
      median(quarter(3).map(pick)),
      "the second quarter",
      median(quarter(1).map(pick)),
      most,
      unit,
    );
  const peak = (name) => Math.max(...samples.map((one) => one[name]));
  const owners = { server: "the server", supervisors: "the supervisors", workers: "the sandboxes" };
  console.log(`A soak of ${CALLS.toLocaleString("en")} calls\n`);
  printTable([
    ...Object.entries(owners).flatMap(([group, owner]) => [
      level(`memory of ${owner}`, (one) => one[group].memory, 1.1, "MB"),
      level(`descriptors of ${owner}`, (one) => one[group].descriptors, 1, "open"),
    ]),
    level("processes", (one) => one.processes, 1, "live"),
    boundRow("a session's output on disk, at its most", peak("output"), KEPT.outputMb, "MB"),
    boundRow("its journal, at its most", peak("journal"), KEPT.journalLines, "lines"),
    plainRow(`the database and its log, with ${keyed} keys`, samples.at(-1).database, "MB"),
    level("the rest of the home", (one) => one.rest, 1.1, "MB"),
    countRow("sessions and snapshots left on disk after stopping", left.length, 2 * samples.length + 2, 0),
  ]);
});
