/** How a device tells its supervisors, which outlive it, until when their sessions are theirs. */
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { withReserve } from "../../infra/home/reserve.ts";

export const DEVICE_FOLDER = "device";
const LEASE_FILE = "lease-v1";

/** The same in every process, never set, and it counts the time that the machine was suspended. */
export function leaseClockMs(): number {
  return uptime() * 1000;
}

export function writeLease(home: string, untilMs: number): void {
  const path = join(home, DEVICE_FOLDER, LEASE_FILE);
  withReserve(home, () => writeFileSync(`${path}.draft`, String(untilMs)));
  renameSync(`${path}.draft`, path);
}

/** Never, in a home that is no device's. */
export function hasLeaseLapsed(home: string): boolean {
  const path = join(home, DEVICE_FOLDER, LEASE_FILE);
  return existsSync(path) && !(Number(attempt(() => readFileSync(path, "latin1"))) > leaseClockMs());
}
