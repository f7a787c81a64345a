import {
  accessSync,
  constants,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { build, bundled, isPackageIntact, packagesCodeCaches } from "../../core/build.ts";
import { makeFolderWhole } from "../../core/durable.ts";
import { attempt } from "../../core/errors.ts";
import { dropDamagedBytecode } from "../python/bytecode.ts";
import type { Release } from "./protocol.ts";
import { releaseAt } from "./releases.ts";

/** The runtimes that this process has compared with the original, which it does once. */
const checked = new Set<string>();

export function runtimeOf(home: string, { runtimeHash }: { runtimeHash: string }): string {
  return join(home, "runtime", runtimeHash);
}

/**
 * The supervisors of all homes share one code cache beside the server's, which is as trusted as the package.
 * Where the package cannot be written, they keep one in their runtime.
 */
export function sharedCodeCache({ runtimeHash }: Release): string[] {
  if (runtimeHash !== build.runtimeHash) return [];
  const folder = packagesCodeCaches();
  try {
    accessSync(existsSync(folder) ? folder : dirname(folder), constants.W_OK);
    return [join(folder, `supervisor-${runtimeHash}`)];
  } catch {
    return [];
  }
}

export function installRelease(home: string): Release {
  return releaseAt(installRuntime(home), build.version);
}

/** Supervisors and workers run from a copy in the home, so that an upgrade changes nothing under a session. */
export function installRuntime(home: string): string {
  const runtime = runtimeOf(home, build);
  const original = () => bundled(`runtime-${build.runtimeHash}`);
  if (existsSync(runtime)) {
    // Once an upgrade has replaced the package, there is nothing to compare with.
    if (!checked.has(runtime) && isPackageIntact()) mendRuntime(runtime, original());
    checked.add(runtime);
    return runtime;
  }
  const fill = (draft: string) => copyFiles(original(), draft);
  makeFolderWhole(runtime, fill, join(dirname(runtime), "draft-"));
  checked.add(runtime);
  return runtime;
}

/** On Node 20, `cpSync` checks so much about each file that it takes twice as long. */
function copyFiles(from: string, to: string): void {
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, copy] = [`${from}/${entry.name}`, `${to}/${entry.name}`];
    if (entry.isDirectory()) {
      mkdirSync(copy);
      copyFiles(source, copy);
    } else copyFileSync(source, copy);
  }
}

/** Replaces the files that differ from the package's, since a damaged file would run as code. */
function mendRuntime(runtime: string, original: string): void {
  for (const name of attempt(() => readdirSync(original, { recursive: true, encoding: "utf8" })) ?? []) {
    const [from, to] = [join(original, name), join(runtime, name)];
    const sound = name.includes("__pycache__") ? undefined : attempt(() => readFileSync(from));
    if (!sound || attempt(() => readFileSync(to))?.equals(sound)) continue;
    const draft = `${to}.${process.pid}`;
    cpSync(from, draft);
    renameSync(draft, to);
  }
  dropDamagedBytecode(runtime);
}
