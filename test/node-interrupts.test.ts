import { beforeAll, expect, test } from "vitest";
import type { Session } from "./support/agent.ts";
import { has } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
let session: Session;
beforeAll(async () => {
  session = await shared.agent.start({ language: "node" });
  await session.value(`import { setTimeout as sleep } from "node:timers/promises"
    import { spawnSync } from "node:child_process"
    const pid = process.pid, begin = () => console.log("begun"), regex = () => /(a+)+b/.test("a".repeat(99))
    let steps = 0`);
});

test.each([
  ["a loop", "begin(); while (true);"],
  ["a loop that prints", "for (;;) if (++steps % 1e5 === 0) begin()"],
  ["a regular expression", "begin(); regex()"],
  ["a loop after an await", "await sleep(1); begin(); for (;;) try { while (true); } catch {}"],
  ["a loop of awaits", "begin(); while (true) await null"],
  ["a loop in a timer", "await new Promise(() => setTimeout(() => { begin(); do {} while (true) }))"],
  [
    "a function that keeps waiting",
    "await (async () => { begin(); a: for (;;) { await sleep(1); steps++; continue a } })()",
  ],
  ["a wait", "begin(); await sleep(1e5)"],
  ["a blocking child", 'spawnSync("echo begun; sleep 99", { shell: true, stdio: "inherit" })'],
  [
    "a blocking child after an await",
    'await 0; spawnSync("echo begun; sleep 99", { shell: true, stdio: "inherit" })',
  ],
  ["a regular expression after an await", "await sleep(1); begin(); regex()"],
  [
    "code that listens for SIGINT",
    'process.on("SIGINT", begin).off("SIGINT", begin).on("SIGINT", () => {}); begin(); regex()',
  ],
  [
    "a loop in an async context",
    'await new (require("async_hooks").AsyncLocalStorage)().run(1, async () => { await sleep(1); begin(); for (;;); })',
  ],
])("an interrupt stops %s and keeps the variables", async (_name, code) => {
  const run_id = await session.begin(`${code}\n;console.log("went on")`);
  await shared.agent.call("run_cancel", { run_id });
  const { verdict, stdout, stderr } = await session.finish(run_id);
  expect({ verdict, stderr }).toEqual({ verdict: "CANCELLED", stderr: "Interrupted.\n" });
  expect(stdout).not.toContain("went on");
  const next = await session.run("await sleep(5); steps = 0; await sleep(10); [pid === process.pid, steps]");
  expect(next).toMatchObject({ result: "[ true, 0 ]", stdout: "", stderr: "" });
  expect(next.recovered).toBeUndefined();
});

test("a timeout runs finally blocks, and spares what earlier runs started", async () => {
  await session.value(
    "let beats = 0, beating = true; void (async () => { while (beating) beats += await sleep(1, 1) })()",
  );
  const run = await session.run("try { await sleep(1e5) } finally { console.log('tidied') }", { timeout: 1 });
  expect(run).toMatchObject({ verdict: "TLE", stdout: "tidied\n" });
  expect(await session.value("beats = 0; while (!beats) await sleep(1); beating = false")).toBe("false");
});

test("running out of memory is MLE", async () => {
  const own = await (await newWorld({ SESSIONWELL_MEMORY_MB: "400" }).agent()).start({ language: "node" });
  await own.value("const kept = 1");
  for (const code of [
    // Elsewhere, memory that is never touched is not counted.
    ...(has("linux") ? ["Buffer.alloc(1e9)"] : []),
    "{ const all = []; for (;;) all.push(new Array(1000).fill(0.5)) }",
  ]) {
    const run = await own.run(code);
    expect(run.verdict, run.stderr).toBe("MLE");
    const next = await own.run("kept");
    expect([next.result, next.recovered]).toEqual(["1", undefined]);
  }
  const beyondGuards = await own.run("Array.from({ length: 1e6 }, () => new Array(1e4).fill(0.5)).length");
  expect(beyondGuards.verdict, beyondGuards.stderr).toBe("MLE");
});
