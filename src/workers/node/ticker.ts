/** A thread that tells guarded loops when to look for an interrupt, and breaks code that has no guard. */

import { parentPort, workerData } from "node:worker_threads";
import { awakeMs } from "../../core/awake.ts";
import { forgetSignal, wasSignalled } from "./signals.ts";

const TICK_MS = 25;
const IDLE_MS = 250;
const PATIENCE_MS = 1000;

const { due, unanswered, resting } = workerData as Record<"due" | "unanswered" | "resting", Int32Array>;
let askedAt = 0;

function tick(): void {
  Atomics.store(due, 0, 1);
  if (wasSignalled()) {
    forgetSignal();
    if (Atomics.exchange(unanswered, 0, 1) === 0) askedAt = awakeMs();
    parentPort?.postMessage("Is the event loop turning?");
  }
  if (awakeMs() - askedAt > PATIENCE_MS && Atomics.exchange(unanswered, 0, 0)) void terminate();
  // While no loop is running, nobody takes the flag down.
  Atomics.wait(due, 0, 1, IDLE_MS);
  if (!unanswered[0]) Atomics.wait(resting, 0, 1);
  setTimeout(tick, TICK_MS);
}

tick();

/** Breaks the running code. This can crash Node 20, but the worker is about to be killed anyway. */
async function terminate(): Promise<void> {
  const session = new (await import("node:inspector")).Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
}
