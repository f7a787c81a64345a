import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { holdNextSave, SAVE_GATE, WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { Chat } from "./support/chats.ts";
import { DAMAGED, HARMS } from "./support/damage.ts";
import { kill, processesMentioning } from "./support/processes.ts";
import { fork, rollingBack, snapshot } from "./support/snapshots.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const inSession = (session, ...names) => join(session.workdir, "..", ...names);
const history = (session, input = {}) => session.call("session_history", input);
const oneRun = async (session, { run_id }) => (await history(session, { run_id })).runs[0];
const rollBack = (session, saved) => session.call("session_snapshot", rollingBack(saved));

/** Oldest first, each run's code with its fate. */
async function story(session) {
  const { runs } = await history(session, { page_size: 200 });
  return runs.reverse().map(({ code, fate }) => (fate ? `${code} (${fate})` : code));
}

async function crash(session) {
  for (const { pid } of processesMentioning(session.id)) kill(pid);
  await expect.poll(() => processesMentioning(session.id)).toEqual([]);
}

test("a run is kept whole, with its outputs in order, and a list shows little of it", async () => {
  const session = await shared.agent.start();
  const code = `# ${"long ".repeat(1000)}
import sys
class Page:
  def _repr_html_(self): return "<b>bold</b>"
  def __repr__(self): return "a page"
print(input(), flush=True); display(Page()); print("after", flush=True)
open("made.txt", "w").close()
1 / 0`;
  const ran = await session.run(code, { stdin: "typed\n" });
  await session.run("6 * 7");
  const [last, first] = (await history(session)).runs;
  expect(last).toMatchObject({ code: "6 * 7", number: 2, verdict: "OK", last_words: "42" });
  expect(first).toMatchObject({ run_id: ran.run_id, code_truncated: true, files: ["made.txt"] });
  expect(first.last_words).toBe("ZeroDivisionError: division by zero");
  expect(await oneRun(session, ran)).toMatchObject({
    code,
    stdin: "typed\n",
    language: "python3",
    verdict: "RTE",
    by: { via: "mcp", person: "local" },
    outputs: [
      { kind: "stdout", text: "typed\n" },
      { kind: "display", text: "a page", data: { "text/html": "<b>bold</b>" } },
      { kind: "stdout", text: "after\n" },
      { kind: "error", text: expect.stringMatching(/^Traceback.*ZeroDivisionError/s) },
    ],
  });
  const printed = await shared.world.cli(["history", session.id]);
  expect(printed.stdout).toContain(code);
  expect(printed.stdout.indexOf("6 * 7")).toBeLessThan(printed.stdout.indexOf(code));
});

test("an update in a later run replaces a display, until that run is undone", async () => {
  const session = await shared.agent.start();
  const shown = await session.run("handle = display('first', display_id=True)");
  const saved = await snapshot(session);
  await session.run("handle.update('second')");
  const text = async () => (await oneRun(session, shown)).outputs.map(({ text }) => text);
  expect(await text()).toEqual(["'second'"]);
  await rollBack(session, saved);
  expect(await text()).toEqual(["'first'"]);
});

test("pages give every run once, a search and a variable narrow them, and a long output is paged", async () => {
  const session = await shared.agent.start();
  const codes = ["a = 1", "B = 2", "c = a + 1", "b = 4", "ΟΔΟΣΑ = 5", "print('é😀\\n' * 4000)"];
  const runs = [];
  for (const code of codes) runs.push(await session.run(code));
  async function all(input) {
    const found = [];
    for (let page = {}; page.next_cursor !== null; ) {
      page = await history(session, { ...input, cursor: page.next_cursor });
      expect(page.error).toBeUndefined();
      expect(JSON.stringify(page).length).toBeLessThan(10_000);
      found.push(...page.runs);
    }
    return found;
  }
  const codeOf = async (input) => (await all(input)).map(({ code }) => code);
  expect(await codeOf({ page_size: 2 })).toEqual(codes.toReversed());
  expect(await codeOf({ page_size: 1, query: "b =" })).toEqual(["b = 4", "B = 2"]);
  expect(await codeOf({ query: "ΟΔΟΣ" })).toEqual(["ΟΔΟΣΑ = 5"]);
  expect(await codeOf({ page_size: 1, variable: "c" })).toEqual(["c = a + 1", "a = 1"]);
  const pages = await all({ run_id: runs.at(-1).run_id });
  expect(pages.length).toBeGreaterThan(1);
  expect(pages.map(({ outputs }) => outputs[0].text).join("")).toBe(`${"é😀\n".repeat(4000)}\n`);
  expect(await history(session, { run_id: "run_none" })).toMatchObject({ code: "not_found" });
  expect(await history(session, { cursor: "12" })).toMatchObject({ code: "validation" });
});

test("roll-backs mark runs as undone, back and forth, and across a fork", async () => {
  const session = await shared.agent.start();
  await session.run("a = 1");
  const early = await snapshot(session);
  await session.run("b = 2");
  const late = await snapshot(session);
  await rollBack(session, early);
  await session.run("c = 3");
  expect(await story(session)).toEqual(["a = 1", "b = 2 (undone)", "c = 3"]);
  await rollBack(session, late);
  expect(await story(session)).toEqual(["a = 1", "b = 2", "c = 3 (undone)"]);

  const copy = await fork(shared.agent, early);
  const printing = await copy.run("print('in the fork')");
  expect((await history(copy)).runs.map(({ number }) => number)).toEqual([2, 1]);
  await rollBack(session, await snapshot(copy));
  await crash(session);
  expect((await session.run("a")).stdout).toBe("");
  expect(await story(session)).toEqual([
    "a = 1",
    "b = 2 (undone)",
    "c = 3 (undone)",
    "print('in the fork')",
    "a",
  ]);
  expect((await oneRun(session, printing)).outputs).toEqual([{ kind: "stdout", text: "in the fork\n" }]);
});

test("an export carries the history, with outputs and fates, to another home", async () => {
  const session = await shared.agent.start();
  const printing = await session.run("print('kept')");
  const saved = await snapshot(session);
  await session.run("gone = 1");
  await rollBack(session, saved);
  const archive = join(shared.world.root, "history.tar");
  await shared.world.json("export", (await snapshot(session)).snapshot_id, archive);
  const other = newWorld();
  const copy = await fork(await other.agent(), await other.json("import", archive));
  expect((await copy.run("1")).stdout).toBe("");
  expect(await story(copy)).toEqual(["print('kept')", "gone = 1 (undone)", "1"]);
  expect((await oneRun(copy, printing)).outputs).toEqual([{ kind: "stdout", text: "kept\n" }]);
});

test("a resume gives the latest runs' code within one reply, also of a copy, and points to the history", async () => {
  const chat = new Chat(shared.agent);
  const session = await chat.start();
  const codes = [1, 2, 3, 4, 5].map((n) => `v${n} = "${"x".repeat(2000)}"`);
  for (const code of codes) await session.run(code);
  const handoff = await chat.handOff();
  for (const input of [{ preview: true }, { fork: true }]) {
    const resumed = await new Chat(shared.agent).resume(handoff, input);
    const { runs } = resumed.sessions[0];
    expect(runs.slice(0, 3).map(({ code }) => code)).toEqual(codes.toReversed().slice(0, 3));
    expect(runs.at(-1).code_truncated).toBe(true);
    expect(resumed.note).toContain("session_history");
    expect(JSON.stringify(resumed).length).toBeLessThan(10_000);
  }
});

test("a snapshot of a busy session marks the runs that its variables lack", async () => {
  const chat = new Chat(shared.agent);
  const session = await chat.start();
  await session.run(SAVE_GATE);
  await snapshot(session);
  holdNextSave(session);
  await session.run("unsaved = 1");
  await session.run(WAIT_FOR_GO, { background: true });
  await whenBegun(session);
  const resumed = await new Chat(shared.agent).resume(await chat.handOff(), { fork: true });
  const copy = shared.agent.attach({ started: resumed.sessions[0] });
  expect(await story(copy)).toEqual([SAVE_GATE, "unsaved = 1 (lost)", `${WAIT_FOR_GO} (lost)`]);
  expect(await story(session)).toEqual([SAVE_GATE, "unsaved = 1", WAIT_FOR_GO]);
  await session.call("session_stop");
});

test("a worker's death loses only its own unsaved runs, and a restart loses none", async () => {
  const session = await shared.agent.start();
  await session.run("old = 0");
  await session.run(SAVE_GATE, { restart: true });
  await snapshot(session);
  holdNextSave(session);
  await session.run("x = 1");
  await session.run("y=2", { language: "bash" });
  await session.run("os._exit(1)");
  const expected = ["old = 0", SAVE_GATE, "x = 1 (lost)", "y=2", "os._exit(1) (lost)"];
  expect(await story(session)).toEqual(expected);
  const { recovered } = await session.run("1");
  expect(recovered).toMatchObject({ lost_run_count: 2, history: expect.stringContaining("session_history") });
  expect(await story(session)).toEqual([...expected, "1"]);
});

test("a crash keeps the code of running and queued runs, and reading it starts no sandbox", async () => {
  const session = await shared.agent.start();
  await session.run("x = 1");
  await snapshot(session);
  const running = await session.run(WAIT_FOR_GO, { background: true });
  await whenBegun(session);
  const queued = `y = "${"y".repeat(300)}"`;
  await session.run(queued, { background: true });
  expect((await history(session)).runs.map(({ state }) => state)).toEqual(["running", "running", "finished"]);
  await expect
    .poll(async () => (await session.agent.call("run_inspect", { run_id: running.run_id })).stdout)
    .toBe("waiting\n");
  await crash(session);
  const expected = ["x = 1", `${WAIT_FOR_GO} (lost)`, `${queued} (lost)`];
  expect(await story(session)).toEqual(expected);
  expect((await oneRun(session, running)).outputs[0]).toEqual({ kind: "stdout", text: "waiting\n" });
  await expect.poll(() => processesMentioning(session.id), { timeout: 20_000 }).toEqual([]);
  expect(await story(session)).toEqual(expected);
  expect(processesMentioning(session.id)).toEqual([]);
});

test.for(Object.keys(HARMS))("a log that is %s is named, and such an index costs nothing", async (harm) => {
  const session = await shared.agent.start();
  const codes = ["a = 1", "b = 2", "c = 3"];
  for (const code of codes) await session.run(code);
  await snapshot(session);
  HARMS[harm](inSession(session, "runs.index"));
  expect(await story(session)).toEqual(codes);
  await crash(session);
  appendFileSync(inSession(session, "runs/0"), '{"checked" :true,"place":3,"ru');
  await session.run("d = 4");
  expect(await history(session)).not.toHaveProperty("note");
  await crash(session);
  HARMS[harm](inSession(session, "runs/0"));
  await session.run("e = 5");
  const { runs, note } = await history(session);
  expect([runs[0].code, note]).toEqual(["e = 5", DAMAGED]);
  for (const { run_id } of runs.filter(({ cut }) => cut))
    expect((await history(session, { run_id })).note).toEqual(DAMAGED);
});

test("a damaged line that undid a run is named, in a list and for that run", async () => {
  const session = await shared.agent.start();
  const saved = await snapshot(session);
  const { run_id } = await session.run("a = 1");
  await rollBack(session, saved);
  await session.run("b = 2");
  await crash(session);
  const log = inSession(session, "runs/0");
  writeFileSync(log, readFileSync(log, "utf8").replace('"undone"', '"unDone"'));
  for (const input of [{}, { run_id }]) expect((await history(session, input)).note).toEqual(DAMAGED);
});

test("a granted value is masked in code, stdin and displays, on the disk too, and cannot be searched for", async () => {
  const value = "hunter2-correct-horse-battery";
  const world = newWorld({ TOKEN: value });
  const session = await world.session();
  await session.run("1");
  await world.cli(["allow", "env", "TOKEN", "--yes"]);
  const code = `display({"text/html": "<i>${value}</i>", "text/plain": input()}, raw=True)`;
  const ran = await session.run(code, { stdin: `${value}\n` });
  expect(await oneRun(session, ran)).toMatchObject({
    code: code.replace(value, "[masked TOKEN]"),
    stdin: "[masked TOKEN]\n",
    outputs: [{ text: "[masked TOKEN]", data: { "text/html": "<i>[masked TOKEN]</i>" } }],
  });
  expect((await history(session, { query: "hunter2" })).runs).toEqual([]);
  for (const name of ["runs/0", "journal.jsonl", "output/0", "pictures/0"])
    expect(readFileSync(inSession(session, name), "latin1"), name).not.toContain("hunter2");
});

test("a damaged checkpoint loses its language's runs back to a restart, inherited ones too", async () => {
  const parent = await shared.agent.start();
  await parent.run("old = 0");
  const inherited = await parent.run("a = 1", { restart: true });
  await parent.run("y=2", { language: "bash" });
  const session = await fork(shared.agent, await snapshot(parent));
  const own = await session.run("b = 2");
  const whole = await snapshot(session);
  await crash(session);
  for (const name of readdirSync(inSession(session, "checkpoints")))
    if (name.includes("python3")) HARMS.missing(inSession(session, "checkpoints", name, "summary.json"));
  const expected = ["old = 0", "a = 1 (lost)", "y=2", "b = 2 (lost)"];
  expect(await story(await fork(shared.agent, await snapshot(session)))).toEqual(expected);
  const { recovered } = await session.run("c = 3");
  expect(recovered).toMatchObject({ lost_runs: [inherited.run_id, own.run_id], lost_run_count: 2 });
  expect(await story(session)).toEqual([...expected, "c = 3"]);
  await rollBack(session, whole);
  expect(await story(session)).toEqual(["old = 0", "a = 1", "y=2", "b = 2", "c = 3 (undone)"]);
});

test("an export is refused for a secret that only its history holds, and not for a masked one", async () => {
  const token = ["ghp", "u8Jz3Kq9Lm2Xv7Bn4Rt6Yw1Pc5Hd0Fg8SaEe"].join("_");
  const world = newWorld({ DB_PASS: "q7\\w9\\z", GRANTED: "Zk4-mV8q-Tr2x-Lp9d" });
  const archive = join(world.root, "out.tar");
  await world.cli(["allow", "env", "GRANTED", "--yes"]);
  const cases = [
    ["print('postgres://me:Zk4-mV8q-Tr2x-Lp9d@db.test/app?token=Zk4-mV8q-Tr2x-Lp9d')", undefined],
    [`# first line\n# ${token}`, "a credential (GitHub token), in the code"],
    [`print("gh" + "${token.slice(2, 15)}" + "${token.slice(15)}")`, "(GitHub token), in the output"],
    ["len('postgres://me:Vb7xq2Lk9@db.test/app')", "a credential"],
    [String.raw`len("q7\\w9\\z")`, "DB_PASS, in a run from before it was granted"],
  ];
  for (const [code, error] of cases) {
    const session = await world.session();
    await session.run("1");
    await session.run(code);
    if (error?.includes("DB_PASS")) {
      await world.cli(["allow", "env", "DB_PASS", "--yes"]);
      await session.run("1", { restart: true });
    }
    const { snapshot_id } = await snapshot(session);
    const exported = await world.json("export", snapshot_id, `${archive}${snapshot_id}`);
    expect(exported, code).toMatchObject(error ? { error: expect.stringContaining(error) } : { ok: true });
    expect(existsSync(`${archive}${snapshot_id}`)).toBe(!error);
    expect((await world.json("export", snapshot_id, archive, "--force", "--with-secrets")).ok).toBe(true);
    await session.call("session_stop");
  }
});
