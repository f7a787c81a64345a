import { accessSync, constants, existsSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { globSync } from "glob";
import { Supplied, searchPath } from "../../core/supplied.ts";

export function isProgram(path: string): boolean {
  try {
    if (!existsSync(path) || !statSync(path).isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Finds a program that the project may have supplied, and that only a sandbox may run. */
export function findProgram(name: string): string | undefined {
  return (isAbsolute(name) ? [name] : searchPath().map((folder) => join(folder, name))).find(isProgram);
}

/** Finds a program that may run outside a sandbox. `alsoIn` are folders to try after the PATH. */
export function findTrustedProgram(
  name: string,
  supplied = new Supplied(),
  alsoIn: string[] = [],
): string | undefined {
  return [...searchPath(), ...alsoIn]
    .map((folder) => join(folder, name))
    .find((path) => isProgram(path) && !supplied.has(path));
}

/** The paths under `root` that match, the highest version first. */
export function findPaths(root: string, patterns: string | string[]): string[] {
  const options = { cwd: root, absolute: true, dot: true, nocase: false, nobrace: true, noext: true };
  // Folder by folder and by number. The first call of localeCompare takes longer than a sandbox's start.
  const keyOf = (path: string) =>
    path.replaceAll("/", "\0").replace(/\d+/g, (digits) => digits.padStart(10, "0"));
  return globSync(patterns, options).sort((a, b) => (keyOf(a) < keyOf(b) ? 1 : -1));
}
