import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import { makeFolderWhole } from "../../core/durable.ts";
import { unless } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";

export const PROGRAM_FOLDER = "program";

// The caches of npx, pnpm dlx and bunx.
const CACHED_PACKAGES = /^.*?\/(?:_npx|dlx|dlx-\d+|bunx-[^/]+)\/(?:[^/]+\/)*?node_modules(?=\/)/;
const PASSING_FOLDER =
  /fnm_multishells|\/node_modules\/|\/_npx\/|^\/(?:private\/)?(?:tmp|var\/folders|run\/user)\//;

export interface LastingProgram {
  main: string;
  /** Present when the program must first be copied to `main`. */
  copy?: () => void;
}

/** A link on PATH, such as Homebrew's, outlasts the versioned folder that it points into. */
export function lastingNode(execPath: string, path = ""): string {
  if (!isVersioned(execPath)) return execPath;
  const real = canonical(execPath);
  const links = path
    .split(":")
    .filter(isAbsolute)
    .map((folder) => join(folder, "node"));
  return (
    links.find((node) => node !== real && !PASSING_FOLDER.test(node) && canonical(node) === real) ?? execPath
  );
}

export function isVersioned(node: string): boolean {
  return /\d+\.\d+\.\d+/.test(node);
}

/** A package runner may empty its cache at any time, so a program that runs from one is copied into the home. */
export function lastingProgram(main: string, home: string): LastingProgram {
  const packages = CACHED_PACKAGES.exec(main)?.[0];
  if (!packages) return { main };
  const hash = createHash("sha256");
  for (const name of readdirSync(dirname(main), { recursive: true, encoding: "utf8" }).sort())
    hash.update(name).update(unless(["EISDIR"], () => readFileSync(join(dirname(main), name))) ?? "");
  const folder = join(home, PROGRAM_FOLDER, hash.digest("hex").slice(0, 16));
  const copied = join(folder, "node_modules", relative(packages, main));
  if (existsSync(copied)) return { main: copied };
  const copy = () =>
    makeFolderWhole(folder, (draft) =>
      cpSync(packages, join(draft, "node_modules"), { recursive: true, verbatimSymlinks: true }),
    );
  return { main: copied, copy };
}
