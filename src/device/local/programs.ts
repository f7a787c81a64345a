import { accessSync, constants, existsSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";

export const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

export function isProgram(path: string): boolean {
  try {
    if (!existsSync(path) || !statSync(path).isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Desktop clients start a server with a short PATH or none, so the usual folders are tried too. */
export function searchPath(): string[] {
  return [...(process.env.PATH ?? "").split(":").filter(isAbsolute), ...SYSTEM_PATH];
}

export function findProgram(name: string): string | undefined {
  return (isAbsolute(name) ? [name] : searchPath().map((folder) => join(folder, name))).find(isProgram);
}
