import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";

/** Makes the file `begun`, and goes on once there is a file `go`. */
export const WAIT_FOR_GO =
  'import os, time\nprint("waiting")\nopen("begun", "w").close()\nwhile not os.path.exists("go"): time.sleep(0.01)\n';

export function whenBegun(session) {
  return expect.poll(() => existsSync(join(session.workdir, "begun"))).toBe(true);
}

/** Defines a variable `gate`, at which `holdNextSave` can hold a save of the session's variables. */
export const SAVE_GATE = `import os, time
class Gate:
  def __reduce__(self):
    if os.path.exists("hold"): open("held", "w").close()
    while os.path.exists("hold"): time.sleep(0.01)
    return Gate, ()
gate = Gate()`;

/** `reached` waits until a save has come to the gate, where that save stays until `release`. */
export function holdNextSave(session) {
  const [hold, held] = ["hold", "held"].map((name) => join(session.workdir, name));
  rmSync(held, { force: true });
  writeFileSync(hold, "");
  return {
    reached: () => vi.waitUntil(() => existsSync(held), { timeout: 30_000, interval: 10 }),
    release: () => rmSync(hold),
  };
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
