import { AwakeTimer } from "../../core/awake.ts";
import { errnoOf } from "../../core/errors.ts";
import type { VariableNames } from "../../device/snapshot-device.ts";
import { type Checkpoints, lostWith } from "./checkpoints.ts";
import type { Answer, Worker } from "./worker.ts";
import { readFailure, readNames } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

const MOST_ATTEMPTS = 5;
// For one variable to make any progress. Importing a large library is a single step.
const STALL_SECONDS = 30;
const STALL_GRACE_MS = 2000;
const MOST_MS = 600_000;
const KILLED_FROM_OUTSIDE = 128 + 9;

export interface Loaded extends VariableNames {
  /** Set when nothing was loaded, because the checkpoint is not as it was stored. */
  damage?: string;
}

/**
 * Starts a worker with a checkpoint's variables. Loading runs code, so it can crash or hang the
 * worker; the next one then leaves out the variable that did it.
 */
export async function startFromCheckpoint(
  workers: Workers,
  checkpoints: Checkpoints,
  workerName: string,
  checkpoint: string,
): Promise<Loaded> {
  const saved = checkpoints.summaryOf(workerName);
  const damage = await checkpoints.damageOf(workerName);
  if (damage)
    return { variables: [], skipped_variables: lostWith(saved, "its checkpoint is damaged"), damage };
  const skip = new Map<string, string>();
  let reason = "";
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const worker = await workers.start(workerName);
    const { answer, step } = await load(worker, checkpoints, checkpoint, Object.fromEntries(skip));
    const failure = answer.reply && readFailure(answer.reply);
    if (answer.reply && !failure) {
      // Its end can arrive together with its reply, and an empty worker must not pass for this one.
      reason = "the worker ended as soon as it had loaded them";
      if (workers.find(workerName) !== worker) continue;
      const { variables, skipped_variables } = readNames(answer.reply);
      return { variables, skipped_variables: [...(saved?.skipped_variables ?? []), ...skipped_variables] };
    }
    reason = answer.death
      ? `while loading, the worker ${answer.death.why}`
      : `loading failed: ${failure?.detail || "it took too long"}`;
    // What it has loaded so far may be half-built.
    if (answer.reply) await worker.kill("could not load its variables");
    // Killed from outside before it reached a variable, which says nothing against the checkpoint.
    if (!step && answer.death?.exitCode === KILLED_FROM_OUTSIDE) continue;
    if (!step || skip.has(step)) break;
    skip.set(step, reason);
  }
  return { variables: [], skipped_variables: lostWith(saved, reason) };
}

async function load(
  worker: Worker,
  checkpoints: Checkpoints,
  checkpoint: string,
  skip: Record<string, string>,
): Promise<{ answer: Answer; step: string }> {
  let step = "";
  const giveUp = () => worker.interrupt("the time for loading a variable");
  const stall = new AwakeTimer(giveUp, STALL_SECONDS * 1000 + STALL_GRACE_MS);
  const deadline = new AwakeTimer(giveUp, MOST_MS);
  try {
    const answer = await checkpoints.withTransfer((transfer) => {
      checkpoints.lend(checkpoint, transfer);
      return worker.ask({ op: "load", file: transfer.file, stallSeconds: STALL_SECONDS, skip }, (name) => {
        step = name;
        stall.restart();
      });
    });
    return { answer, step };
  } catch (error) {
    // Anything but a missing checkpoint, such as a full disk, may pass. The checkpoint must stand until then.
    if (errnoOf(error) !== "ENOENT") throw error;
    return {
      answer: { reply: { failure: "missing", detail: "the checkpoint is damaged, since its file is gone" } },
      step,
    };
  } finally {
    stall.clear();
    deadline.clear();
  }
}
