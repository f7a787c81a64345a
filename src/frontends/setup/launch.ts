import { createHash } from "node:crypto";
import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { dirname, isAbsolute, join, relative } from "node:path";
import { makeFolderWhole } from "../../core/durable.ts";
import { attempt, unless } from "../../core/errors.ts";
import { canonical, isWithin, namesIn } from "../../core/paths.ts";

export const PROGRAM_FOLDER = "program";
/** A link to the latest copy. Clients name this, so an upgrade changes none of their files, and Codex keeps its trust. */
const CURRENT = "current";

// The caches of npx, pnpm dlx and bunx.
const CACHED_PACKAGES = /^.*?\/(?:_npx|dlx|dlx-\d+|bunx-[^/]+)\/(?:[^/]+\/)*?node_modules(?=\/)/;
export const PASSING_FOLDER =
  /fnm_multishells|\/node_modules\/|\/_npx\/|^\/(?:private\/)?(?:tmp|var\/folders|run\/user)\//;

export interface LastingProgram {
  main: string;
  /** Whether `main` is a copy in the home. */
  isCopy: boolean;
  /** Present when the program must first be copied to `main`. Earlier copies go, unless `isNamed` in a client's file. */
  copy?: (isNamed: (folder: string) => boolean) => void;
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
  const copies = join(home, PROGRAM_FOLDER);
  const packages = isWithin(main, copies)
    ? join(copies, relative(copies, main).split("/")[0] ?? "", "node_modules")
    : CACHED_PACKAGES.exec(main)?.[0];
  if (!packages) return { main, isCopy: false };
  const name = hashOf(dirname(main));
  const link = join(copies, CURRENT);
  const lasting = { main: join(link, "node_modules", relative(packages, main)), isCopy: true };
  const previous = attempt(() => readlinkSync(link));
  if (previous === name && existsSync(lasting.main)) return lasting;
  const copy = (isNamed: (folder: string) => boolean) => {
    if (!existsSync(join(copies, name, "node_modules", relative(packages, main)))) {
      rmSync(join(copies, name), { recursive: true, force: true });
      makeFolderWhole(join(copies, name), (draft) =>
        cpSync(packages, join(draft, "node_modules"), { recursive: true, verbatimSymlinks: true }),
      );
    }
    const draft = `${link}-${process.pid}`;
    symlinkSync(name, draft);
    renameSync(draft, link);
    // Servers that are running still load files from the previous copy.
    const earlier = namesIn(copies).filter(
      (one) => /^[0-9a-f]{16}$/.test(one) && one !== name && one !== previous,
    );
    for (const folder of earlier.map((one) => join(copies, one)))
      if (!isNamed(folder)) rmSync(folder, { recursive: true, force: true });
  };
  return { ...lasting, copy };
}

function hashOf(folder: string): string {
  const hash = createHash("sha256");
  for (const name of readdirSync(folder, { recursive: true, encoding: "utf8" }).sort())
    hash.update(name).update(unless(["EISDIR"], () => readFileSync(join(folder, name))) ?? "");
  return hash.digest("hex").slice(0, 16);
}
