import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "../../core/build.ts";
import { bundled } from "../../core/bundled.ts";
import { unless } from "../../core/errors.ts";

/** Workers run from a copy in the home, so that an upgrade changes nothing under a live session. */
export function installRuntime(home: string): string {
  const runtimes = join(home, "runtime");
  const runtime = join(runtimes, build.runtimeHash);
  if (existsSync(runtime)) return runtime;
  mkdirSync(runtimes, { recursive: true });
  const draft = mkdtempSync(join(runtimes, "draft-"));
  try {
    cpSync(bundled(`runtime-${build.runtimeHash}`), draft, { recursive: true });
    unless(["ENOTEMPTY", "EEXIST"], () => renameSync(draft, runtime));
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return runtime;
}
