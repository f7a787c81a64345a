import { accessSync, constants, existsSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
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

/** The project may have supplied it, so it is for a sandbox to run. */
export function findProgram(name: string): string | undefined {
  return (isAbsolute(name) ? [name] : searchPath().map((folder) => join(folder, name))).find(isProgram);
}

/** One that may run outside a sandbox. `alsoIn` are folders to try after the PATH. */
export function findOwnProgram(
  name: string,
  supplied = new Supplied(),
  alsoIn: string[] = [],
): string | undefined {
  return [...searchPath(), ...alsoIn]
    .map((folder) => join(folder, name))
    .find((path) => isProgram(path) && !supplied.has(path));
}
