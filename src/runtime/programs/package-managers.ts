/** Finds the package managers that a project's commands go through, such as `uv run` and `pnpm test`. */
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { canonical } from "../../core/paths.ts";
import type { Supplied } from "../../core/supplied.ts";
import { findTrustedProgram } from "./programs.ts";

const PNPM_HOMES = ["Library/pnpm", ".local/share/pnpm"].flatMap((home) => [home, `${home}/bin`]);

/** `underHome` is where each one's own installer puts it. A desktop client's PATH has none of those folders. */
const MANAGERS = [
  { name: "uv", lockFiles: ["uv.lock"], underHome: [".local/bin", ".cargo/bin"] },
  { name: "pnpm", lockFiles: ["pnpm-lock.yaml"], underHome: PNPM_HOMES },
  { name: "yarn", lockFiles: ["yarn.lock"], underHome: [] },
  { name: "bun", lockFiles: ["bun.lock", "bun.lockb"], underHome: [".bun/bin"] },
];

export function findPackageManagers(project: string | null, userHome: string, supplied: Supplied): string[] {
  return MANAGERS.flatMap(({ name, lockFiles, underHome }) => {
    if (!project || !lockFiles.some((file) => existsSync(join(project, file)))) return [];
    const folders = underHome.map((folder) => join(userHome, folder));
    return findTrustedProgram(name, supplied, folders) ?? [];
  });
}

/** The program, the npm package that it belongs to, and the folder to which pnpm's script hands over. */
export function packageManagerPaths(program: string): string[] {
  const inPackage = /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(canonical(program));
  return [program, ...(inPackage ? [inPackage[0]] : []), join(dirname(program), ".tools")];
}
