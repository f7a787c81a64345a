import { cpSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { build } from "../../core/build.ts";
import { bundled } from "../../core/bundled.ts";
import { unless } from "../../core/errors.ts";
import { type Release, releaseAt } from "./releases.ts";

export function runtimeOf(home: string, { runtimeHash }: { runtimeHash: string }): string {
  return join(home, "runtime", runtimeHash);
}

export function installRelease(home: string): Release {
  return releaseAt(installRuntime(home), build.version);
}

/** Supervisors and workers run from a copy in the home, so that an upgrade changes nothing under a session. */
export function installRuntime(home: string): string {
  const runtime = runtimeOf(home, build);
  const runtimes = dirname(runtime);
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
