/** A device's supervisors outlive it, so it tells them through a file until when their sessions are theirs. */

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import { ProcessTree } from "../../infra/processes/processes.ts";
import type { SessionControls } from "../../runtime/supervisor/extension.ts";

type Folder = SessionControls["folder"];

export const DEVICE_FOLDER = "device";
const LEASE_FILE = "lease-v1";
const LOOK_EVERY_MS = 100;

/** Uptime is the same in every process, cannot be set, and counts the time that the machine was suspended. */
export function leaseClockMs(): number {
  return uptime() * 1000;
}

export function writeLease(home: string, untilMs: number): void {
  const path = join(home, DEVICE_FOLDER, LEASE_FILE);
  withReserve(home, () => writeFileSync(`${path}.draft`, String(untilMs)));
  renameSync(`${path}.draft`, path);
}

/** A home that is no device's has no lease file, so its sessions never pause. */
function hasLeaseLapsed(home: string): boolean {
  const path = join(home, DEVICE_FOLDER, LEASE_FILE);
  return existsSync(path) && !(Number(attempt(() => readFileSync(path, "latin1"))) > leaseClockMs());
}

/** Whether the session was made without a cluster, and no device has taken it in. No lease or placement applies to it. */
export function isStandalone(folder: Pick<Folder, "readRecord">): boolean {
  const record = attempt(() => folder.readRecord());
  return record !== undefined && !record.workdirs;
}

/**
 * Stops the supervisor and the session's processes while the device has no lease. It blocks on purpose:
 * nothing can start or be answered, and to deadlines and idleness the pause is like the machine's sleep.
 */
export function pauseWithoutLease(folder: Folder): void {
  if (!hasLeaseLapsed(folder.home) || isStandalone(folder)) return;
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
