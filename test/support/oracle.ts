/**
 * The oracle for "the same, or said". It runs cells in a session that nothing interrupts, and in one that is restored
 * between each two of them, and compares every answer.
 */

import { kill, treeOf } from "./processes.ts";
import { fork, rollingBack, snapshot } from "./snapshots.ts";

export const WAYS = ["roll-back", "fork", "crash"];

/** Each takes a session, and gives the restored one with what the restore named. */
const RESTORES = {
  async "roll-back"(session) {
    const { skipped_variables } = await snapshot(session, rollingBack(await snapshot(session)));
    return { session, named: skipped_variables };
  },
  /** The parent is stopped, so that a path into its folder cannot pass for the fork's own. */
  async fork(session) {
    const forked = await fork(session.agent, await snapshot(session));
    await session.call("session_stop");
    return { session: forked, named: forked.started.skipped_variables };
  },
  /** Saving a snapshot makes a checkpoint at once. The next run names what the crash cost. */
  async crash(session, world) {
    await snapshot(session);
    for (const pid of treeOf(world.supervisorOf(session))) kill(pid);
    return { session, named: [] };
  },
};

/**
 * `cells` and `probe` are code in `language`, or `{ code, language }`. `probe` may be a list, which runs with no restore
 * in between, so one session can answer many questions. `by` is one of `WAYS`, or a list that is used in turn.
 * `restores: "once"` restores only before the probe, which is much cheaper.
 *
 * `verdict` is "same" (nothing differs), "named" (something differs, and a restore named something before that) or
 * "silent". `named` has every entry of `skipped_variables`, with `cells`: its `runs` as indexes into `cells`.
 * `differences` has `{ code, expected, got }`, and `answers` the uninterrupted session's answers to the probe.
 */
export async function compare(
  { world, agent },
  { language = "python3", cells, probe, by = "roll-back", restores = "each" },
) {
  const steps = [...cells, probe]
    .flat()
    .map((step) => (typeof step === "string" ? { code: step, language } : step));
  const isRestoredBefore = (index) =>
    index === cells.length || (restores === "each" && index > 0 && index < cells.length);
  const ways = [by].flat();
  const [plain, restored] = await Promise.all([
    play(agent, steps, () => undefined),
    play(agent, steps, (session, index) =>
      isRestoredBefore(index)
        ? RESTORES[ways[(index + ways.length - 1) % ways.length]](session, world)
        : undefined,
    ),
  ]);
  const differing = [...steps.keys()].filter((index) => plain.answers[index] !== restored.answers[index]);
  const isNamed = restored.named.some(({ before }) => before <= differing[0]);
  return {
    verdict: differing.length === 0 ? "same" : isNamed ? "named" : "silent",
    named: restored.named.map(({ before, ...entry }) => entry),
    differences: differing.map((index) => ({
      code: steps[index].code,
      expected: plain.answers[index],
      got: restored.answers[index],
    })),
    answers: plain.answers.slice(cells.length),
    /** The cells that fail even when nothing interrupts them, which is usually a mistake in the test. */
    failures: plain.failures.filter(({ index }) => index < cells.length).map(({ text }) => text),
  };
}

/** For `toMatchObject`: every cell ran, every answer is the same, and nothing is named. */
export const CARRIED = { failures: [], differences: [], named: [] };

async function play(agent, steps, restore) {
  let session = await agent.start({ language: steps[0].language });
  const [answers, named, failures, runIds] = [[], [], [], []];
  try {
    for (const [index, { code, language }] of steps.entries()) {
      const restored = await restore(session, index);
      session = restored?.session ?? session;
      const run = await session.run(code, { language, timeout: 300 });
      if (!run.run_id) throw new Error(`${code}\nwas refused: ${run.error}`);
      if (run.recovered?.lost_run_count) throw new Error(`${code}\nfollows a loss: ${run.recovered.why}`);
      for (const entry of [...(restored?.named ?? []), ...(run.recovered?.skipped_variables ?? [])])
        named.push({ ...entry, cells: entry.runs?.map((id) => runIds.indexOf(id)), before: index });
      runIds.push(run.run_id);
      answers.push(answerOf(run));
      if (!run.ok) failures.push({ index, text: `${code}\nfailed: ${run.stderr}` });
    }
  } finally {
    await session.call("session_stop");
  }
  return { answers, named, failures };
}

/** What was printed, then the result or the failure's last line. Two sessions' ids and addresses differ by right. */
function answerOf({ ok, stdout = "", stderr = "", result, exit_code }) {
  const lines = stderr.trim().split("\n");
  const error = lines.findLast((line) => /^[\w.]*(Error|Exception|Warning)\b/.test(line)) ?? lines.at(-1);
  return `${stdout}${ok ? (result ?? "") : `failed with ${exit_code}: ${error}`}`
    .replaceAll(/\bses_[0-9a-z]+/g, "SESSION")
    .replaceAll(/\b0x[0-9a-f]{8,}/g, "ADDRESS")
    .trimEnd();
}
