/** A thread that tells guarded loops when to look for an interrupt, and breaks code that has no guard. */
import { parentPort, workerData } from "node:worker_threads";
import { forgetSignal, wasSignalled } from "./signals.ts";

const TICK_MS = 25;
const PATIENCE_MS = 1000;

const { due, unanswered } = workerData as Record<"due" | "unanswered", Int32Array>;
let askedAt = 0;

setInterval(() => {
  Atomics.store(due, 0, 1);
  if (wasSignalled()) {
    forgetSignal();
    if (Atomics.exchange(unanswered, 0, 1) === 0) askedAt = performance.now();
    parentPort?.postMessage("Is the event loop turning?");
  }
  if (performance.now() - askedAt > PATIENCE_MS && Atomics.exchange(unanswered, 0, 0)) void terminate();
}, TICK_MS);

/** The last resort: it can crash Node 20 under AsyncLocalStorage, but the worker is about to be killed anyway. */
async function terminate(): Promise<void> {
  const session = new (await import("node:inspector")).Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
}
