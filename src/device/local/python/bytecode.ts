import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import type { Installation } from "./installations.ts";
import { WITHOUT_SITE } from "./own-pythons.ts";

/** The sandbox sees the runtime read-only, so it could never cache its own bytecode. Without any, it only starts later. */
export async function compileRuntime(runtime: string, python: Installation | undefined): Promise<void> {
  const sources = join(runtime, "_sessionwell");
  const done = join(sources, "__pycache__", `done.${basename(python?.library ?? "")}`);
  if (!python || existsSync(done)) return;
  // A runtime never changes, so its bytecode needs no check, and stays good in a copy.
  const args = [...WITHOUT_SITE, "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash", sources];
  await promisify(execFile)(python.program, args, { cwd: "/", env: {} })
    .then(() => writeFileSync(done, ""))
    .catch(() => {});
}
