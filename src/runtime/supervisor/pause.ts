import { attempt } from "../../core/errors.ts";
import { ProcessTree } from "../../infra/processes/processes.ts";
import { hasLeaseLapsed } from "../files/lease-file.ts";
import type { SessionFolder } from "../files/session-folder.ts";

const LOOK_EVERY_MS = 100;

/**
 * Stands still, with every process of the session, while the device has no lease. It blocks on purpose:
 * nothing can start or be answered, and to deadlines and idleness the pause is like the machine's sleep.
 */
export function pauseWithoutLease(folder: SessionFolder): void {
  if (!hasLeaseLapsed(folder.home) || folder.isStandalone()) return;
  const tree = new ProcessTree(process.pid);
  const below = () => tree.list().flatMap(({ pid }) => (pid === process.pid ? [] : [pid]));
  const signal = (pids: number[], name: NodeJS.Signals) => {
    for (const pid of pids) attempt(() => process.kill(pid, name));
  };
  const nap = new Int32Array(new SharedArrayBuffer(4));
  // Parents stop first and go on last, so that no shell sees a job of its own stop.
  for (let isPaused = true; isPaused; ) {
    signal(below(), "SIGSTOP");
    Atomics.wait(nap, 0, 0, LOOK_EVERY_MS);
    isPaused = hasLeaseLapsed(folder.home);
    if (folder.exists) continue;
    signal(below(), "SIGKILL");
    process.exit(0);
  }
  signal(below().reverse(), "SIGCONT");
}
