/** Tells the person's own programs from those that a project supplies, which may run only inside a sandbox. */

import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { canonical, isWithin } from "./paths.ts";
import { isWindowsProgramFolder } from "./wsl.ts";

// A client that is started from the Dock does not have Homebrew on its PATH.
export const SYSTEM_PATH = [
  ...["/opt/homebrew/bin"].filter(existsSync),
  "/usr/local/bin",
  "/usr/bin",
  "/bin",
];

/** The places that a project or a session's code fills. `Settings` is one. */
export interface Suppliers {
  project: string | null;
  userHome: string;
  home?: string;
  allowWrite?: string[];
}

let ofThisProcess: Suppliers[] = [];

/** Sets the places that the whole process distrusts, since any part of it may start a program. */
export function distrust<T extends Suppliers>(suppliers: T): T {
  ofThisProcess = [suppliers];
  return suppliers;
}

/** Adds a project that the process has come to know since it started. */
export function distrustAlso(project: string, userHome: string): void {
  if (!ofThisProcess.slice(1).some((known) => known.project === project))
    ofThisProcess.push({ project, userHome });
}

/** Desktop clients start a server with a short PATH or none, so the usual folders are tried too. */
export function searchPath(): string[] {
  const folders = (process.env.PATH ?? "").split(":").filter(isAbsolute);
  return [...folders.filter((folder) => !isWindowsProgramFolder(folder)), ...SYSTEM_PATH];
}

/** The folders that this process distrusts, and those that one session's project supplies. */
export class Supplied {
  private readonly folders: string[];

  constructor(...more: Suppliers[]) {
    this.folders = [...ofThisProcess, ...more].flatMap(foldersOf);
  }

  /** Whether the path lies in such a folder, or only passes through one, where a link could lead anywhere. */
  has(path: string, { anyPackages = true } = {}): boolean {
    const isInside = (one: string) =>
      (anyPackages && one.includes("/node_modules/.bin")) ||
      this.folders.some((folder) => isWithin(one, folder));
    for (let way = resolve(path); way !== "/"; way = dirname(way))
      if (isInside(way) || isInside(canonical(way))) return true;
    return false;
  }

  /** The folders in which to look for a program that runs outside the sandbox. */
  ownPath(): string[] {
    return [...new Set(searchPath())].filter((folder) => SYSTEM_PATH.includes(folder) || !this.has(folder));
  }
}

/** The environment for a program that is started by its name, or that starts others by theirs. */
export function ownEnvironment(): NodeJS.ProcessEnv {
  return { ...process.env, PATH: new Supplied().ownPath().join(":") };
}

/** A supervisor knows to distrust its own session's project, and no other. */
export function pathForSession(project: string | null): string[] {
  const isSameProject = ofThisProcess.every((suppliers) => suppliers.project === project);
  const own = new Supplied().ownPath();
  return searchPath().filter(
    (folder) => isSameProject || own.includes(folder) || (project !== null && isWithin(folder, project)),
  );
}

function foldersOf({ project, userHome, home, allowWrite = [] }: Suppliers): string[] {
  const folders = [
    ...(project ? [outermostRepository(project, userHome)] : []),
    ...allowWrite,
    ...(home ? [home] : []),
  ];
  // In a folder that holds the system's programs, such as /, only the `.venv` is taken to be a project's.
  const holdsSystem = (folder: string) => SYSTEM_PATH.some((system) => isWithin(system, folder));
  return [...folders.map((folder) => (holdsSystem(folder) ? join(folder, ".venv") : folder)), "/dev"];
}

/** Whoever supplies a project supplies the rest of its repository too. */
function outermostRepository(project: string, userHome: string): string {
  let outermost = project;
  for (let path = project; !isWithin(userHome, path); path = dirname(path))
    if (existsSync(join(path, ".git"))) outermost = path;
  return outermost;
}
