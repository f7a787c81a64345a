import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";

/** Makes the file `begun`, and goes on once there is a file `go`. */
export const WAIT_FOR_GO =
  'import os, time\nprint("waiting")\nopen("begun", "w").close()\nwhile not os.path.exists("go"): time.sleep(0.01)\n';

export function whenBegun(session) {
  return expect.poll(() => existsSync(join(session.workdir, "begun"))).toBe(true);
}

/** Runs code, and waits until the session has checkpointed it by itself. */
export async function runAndCheckpoint(session, code) {
  await session.value(code);
  const ranAt = new Date().toISOString();
  const checkpointAt = async () => (await session.call("session_inspect")).checkpoint_at ?? "";
  await expect
    .poll(async () => (await checkpointAt()) >= ranAt, { interval: 100, timeout: 40_000 })
    .toBe(true);
  return checkpointAt();
}
