import { release } from "node:os";

/** Whether the kernel is WSL's, which Docker Desktop's containers on Windows share. */
export function isWsl(): boolean {
  return /microsoft/i.test(release());
}

/** WSL adds Windows's PATH to its own. Those folders are slow, and their `npm` or `python3` starts a Windows program. */
export function isWindowsProgramFolder(folder: string): boolean {
  return /^\/mnt\/[a-z]\//.test(folder) && !/\/\.?bin\/?$/.test(folder) && isWsl();
}
