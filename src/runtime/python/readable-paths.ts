/**
 * Which of the paths that an interpreter names are opened to its code. The project can make an interpreter name any path,
 * so each is judged by what is there, and again for every sandbox.
 */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Interpreter, SessionSetup } from "../../device/device.ts";
import { isLinkTree, isPackagesFolder, pathsNamedIn } from "./import-paths.ts";
import { environmentOf, isEnvironment, librariesIn, PYTHON_NAME } from "./installations.ts";
import { isPackageSource } from "./package-source.ts";
import type { TrustedPythons } from "./trusted-pythons.ts";

const PARTS = ["bin", "lib", "lib64", "include", "share", "pyvenv.cfg"];
const SHARED_PARTS = ["bin", "lib", "lib64", "pyvenv.cfg"];

export type UserFolders = Pick<SessionSetup, "project" | "userHome" | "privateFolders">;
export type ReportedPaths = Pick<Interpreter, "path" | "prefixes" | "importPaths">;

/** All paths but `unresolved` are free of links. */
export interface ReadablePaths {
  /** The interpreter's own files. */
  interpreter: string[];
  /** Packages that are installed elsewhere. */
  packages: string[];
  /** The sources of editable installs, which may have secrets beside them. */
  sources: string[];
  /** The rest of the import path, which code cannot read. */
  closed: string[];
  /** The paths as they were named, whose links must lead to the same places in the sandbox. */
  unresolved: string[];
}

export function readablePaths(named: ReportedPaths, around: UserFolders, own: TrustedPythons): ReadablePaths {
  const { project, userHome, privateFolders } = around;
  const { supplied } = own;
  const ownEnvironment = own.isChosenOwn ? environmentOf(named.path) : undefined;
  const ownPrefixes = [ownEnvironment, own.base()?.prefix].flatMap((path) => (path ? [canonical(path)] : []));
  const userPrefixes = [".local/lib", "Library/Python"].map((name) => canonical(join(userHome, name)));
  const isOwn = (path: string) => [...ownPrefixes, ...userPrefixes].some((prefix) => isWithin(path, prefix));
  // Codex keeps its worktrees in its own folder, and such a project is open all the same.
  const isClosedBy = (folder: string, path: string) =>
    isWithin(path, folder) &&
    !(project && project !== folder && isWithin(project, folder) && isWithin(path, project));
  const isPrivate = (path: string) =>
    isWithin(userHome, path) ||
    (privateFolders.some((folder) => isClosedBy(folder, path)) &&
      !ownPrefixes.some((prefix) => isWithin(path, prefix)));

  function partsOf(prefix: string): string[] {
    const isInstallation = librariesIn(prefix).some((one) => supplied.has(prefix) || !supplied.has(one));
    if (!isInstallation && !isEnvironment(prefix)) return [];
    // A prefix such as ~/.local, or a project that is its own environment, holds much besides Python.
    const isShared =
      isWithin(userHome, prefix) || basename(prefix) === ".local" || (project && isWithin(project, prefix));
    const isWhole = ownPrefixes.includes(prefix) || (isInstallation && !supplied.has(prefix));
    if (isWhole && !isShared) return [prefix];
    return (isShared ? SHARED_PARTS : PARTS)
      .map((name) => join(prefix, name))
      .filter((part) => existsSync(part) && (!supplied.has(prefix) || isWithin(canonical(part), prefix)));
  }

  const program = canonical(named.path);
  const prefixes = [...new Set(named.prefixes)].map((given) => ({ given, parts: partsOf(canonical(given)) }));
  const parts = prefixes.flatMap((prefix) => prefix.parts);
  const isPython = !supplied.has(named.path) || PYTHON_NAME.test(basename(program));
  const interpreter = [...(isPython ? [program] : []), ...parts.map(canonical)].filter(
    (one) => !isPrivate(one),
  );
  const readable: ReadablePaths = {
    interpreter,
    packages: [],
    sources: [],
    closed: [],
    unresolved: [
      named.path,
      ...prefixes.flatMap(({ given, parts }) => (parts.length > 0 ? [given, ...parts] : [])),
    ],
  };

  const paths = named.importPaths.filter(existsSync).map((given) => ({ given, path: canonical(given) }));
  const ownFolders = paths.filter(({ path }) => isPackagesFolder(path) && isOwn(path) && !supplied.has(path));
  const namedByPerson = (given: string) =>
    !supplied.has(given) && ownFolders.some(({ path }) => pathsNamedIn(path).includes(given));
  function kindOf(given: string, path: string): keyof ReadablePaths {
    if (isPrivate(path)) return "closed";
    if (isPackagesFolder(path)) return isOwn(path) ? "interpreter" : "packages";
    if (isLinkTree(path)) return "packages";
    return isPackageSource(path, userHome) || namedByPerson(given) ? "sources" : "closed";
  }
  for (const { given, path } of paths) {
    const kind = interpreter.some((open) => isWithin(path, open)) ? undefined : kindOf(given, path);
    if (kind) readable[kind].push(path);
    if (kind !== "closed") readable.unresolved.push(given);
  }
  return readable;
}
