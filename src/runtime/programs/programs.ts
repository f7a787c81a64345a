import { accessSync, constants, existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { attempt } from "../../core/errors.ts";
import { childOf } from "../../core/paths.ts";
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

/**
 * The paths under `root` that match, the highest version first. A `*` stands for any part of one name.
 * A glob library would add a tenth to the start of every session.
 */
export function findPaths(root: string, patterns: string | string[]): string[] {
  const found = [patterns]
    .flat()
    .flatMap((pattern) =>
      pattern
        .split("/")
        .reduce((folders, name) => folders.flatMap((folder) => matchesIn(folder, name)), [resolve(root)]),
    );
  // Folder by folder and by number. The first call of localeCompare takes longer than a sandbox's start.
  const keyOf = (path: string) =>
    path.replaceAll("/", "\0").replace(/\d+/g, (digits) => digits.padStart(10, "0"));
  return [...new Set(found)].sort((a, b) => (keyOf(a) < keyOf(b) ? 1 : -1));
}

function matchesIn(folder: string, pattern: string): string[] {
  if (!pattern.includes("*")) {
    const path = childOf(folder, pattern);
    return attempt(() => lstatSync(path, { throwIfNoEntry: false })) ? [path] : [];
  }
  const wanted = new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`, "s");
  const names = attempt(() => readdirSync(folder)) ?? [];
  return names.filter((name) => wanted.test(name)).map((name) => childOf(folder, name));
}
