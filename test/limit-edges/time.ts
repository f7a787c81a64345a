import { onTestFinished, vi } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { openApp } from "../../src/app.ts";
import { executeCode, runInspect } from "../../src/features/sessions/run-tools.ts";
import { ValueMask } from "../../src/infra/masking/value-mask.ts";
import { SessionFolder } from "../../src/runtime/files/session-folder.ts";
import { OutputStore } from "../../src/runtime/output/output-store.ts";
import { RunQueue } from "../../src/runtime/supervisor/run-queue.ts";
import { Runner } from "../../src/runtime/supervisor/runner.ts";
import { Worker } from "../../src/runtime/supervisor/worker.ts";
import { scratchFolder } from "../support/folders.ts";
import { stopTheClock } from "./rig.ts";

/** What the real queue, runner and worker handle have told the sandbox, `ms` into a run that never ends. */
async function signalsAfter(ms, input, max_run_seconds = 86_400) {
  stopTheClock();
  const [home, sent, nothing] = [scratchFolder(), [], () => {}];
  const worker = new Worker({ send: (kind) => sent.push(kind) }, "python3");
  const limits = { max_run_seconds };
  const journal = { runs: new Map(), lastNumber: 0, outputTaken: 0, addRun: nothing, updateRun: nothing };
  const runner = new Runner(
    { limits },
    new SessionFolder(home, "ses_0000000000000000"),
    { secrets: { takeNote: nothing } },
    journal,
    new OutputStore(home, 1),
    { beginRun: nothing },
    { workerFor: () => worker, untold: nothing },
  );
  const history = { noteSubmitted() {}, noteFinished() {} };
  const queue = new RunQueue(
    home,
    limits,
    journal,
    history,
    () => new ValueMask(),
    (run) => runner.execute(run),
  );
  const timeoutSeconds = executeCode.withDefaults(input).timeout;
  await queue.submit({ runId: "run", language: "python3", code: "", timeoutSeconds }, async () => {});
  await vi.advanceTimersByTimeAsync(0);
  await vi.advanceTimersByTimeAsync(ms);
  return { last: sent.at(-1) };
}

/** The real dispatcher's answer, as it stands a second after it is due, where the tool takes `ms`. */
async function answerOfSlowTool(ms, rig) {
  const { dispatcher, caller, db } = await openApp(rig.defaults());
  onTestFinished(() => db.destroy());
  stopTheClock();
  let answer = {};
  await new Promise((begun) => {
    async function run(_, call) {
      await new Promise((resolve) => begun(setTimeout(resolve, ms)));
      return { mayWait: call.msLeft() > 0 };
    }
    const request = { tool: { ...runInspect, run }, arguments: { run_id: "run" }, caller, via: "mcp" };
    void dispatcher.dispatch(request).then(({ result }) => {
      answer = result;
      begun();
    });
  });
  await vi.advanceTimersByTimeAsync(LIMITS.answerMs + 1000);
  return answer;
}

export const ON_TIME = [
  {
    name: "ms of a run",
    probe: (ms) => signalsAfter(ms, {}),
    under: [LIMITS.timeoutSeconds * 1000 - 1, { last: "request" }],
    over: [LIMITS.timeoutSeconds * 1000, { last: "interrupt" }],
  },
  {
    name: "ms of a background run, where the most is 400 s",
    probe: (ms) => signalsAfter(ms, { background: true }, 400),
    under: [399_999, { last: "request" }],
    over: [400_000, { last: "interrupt" }],
  },
  {
    name: "ms until the second interrupt",
    probe: (ms) => signalsAfter(1000 + ms, { timeout: 1 }),
    under: [LIMITS.secondInterruptMs - 1, { last: "interrupt" }],
    over: [LIMITS.secondInterruptMs, { last: "insist" }],
  },
  {
    name: "ms until an interrupted worker is killed",
    probe: (ms) => signalsAfter(1000 + ms, { timeout: 1 }),
    under: [LIMITS.killWorkerMs - 1, { last: "insist" }],
    over: [LIMITS.killWorkerMs, { last: "kill" }],
  },
  {
    name: "ms that a call waits",
    probe: answerOfSlowTool,
    under: [LIMITS.callWaitMs - 1, { mayWait: true }],
    over: [LIMITS.callWaitMs, { mayWait: false }],
  },
  {
    name: "ms until a call is answered, whatever its tool does",
    probe: answerOfSlowTool,
    under: [LIMITS.answerMs - 1, { ok: true }],
    over: [LIMITS.answerMs + 1, { code: "timeout" }],
  },
];
