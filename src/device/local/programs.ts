import { accessSync, constants, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";

export const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Desktop clients start a server with a short PATH or none, so the usual folders are tried too. */
export function findProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(":").filter(isAbsolute), ...SYSTEM_PATH];
  return (isAbsolute(name) ? [name] : folders.map((folder) => join(folder, name))).find(isProgram);
}
