/** Where a Python's files are, read from the disk without running it. */
import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { canonical, smallText } from "../../core/paths.ts";
import { findPaths, isProgram } from "../programs/programs.ts";

export const PYTHON_NAME = /^(?:python|pypy)[\d.]*t?$/i;

export interface Installation {
  /** The real binary, and no link or script. */
  program: string;
  prefix: string;
  /** The folder of its standard library. */
  library: string;
  /** Such as 3.12. */
  release: string;
}

export function releaseOf(version: string): string {
  return version.split(".", 2).join(".");
}

/** The standard libraries under a prefix, known by their os.py as Python itself knows them. */
export function librariesIn(prefix: string): string[] {
  return findPaths(prefix, "lib*/py*").filter(
    (library) => /^(?:python|pypy)3\.\d+t?$/.test(basename(library)) && existsSync(join(library, "os.py")),
  );
}

export function isEnvironment(prefix: string): boolean {
  return existsSync(join(prefix, "pyvenv.cfg"));
}

/** The virtual environment that a command belongs to. */
export function environmentOf(command: string): string | undefined {
  const prefix = dirname(dirname(command));
  return isEnvironment(prefix) ? prefix : undefined;
}

/** The installation behind a command. Undefined for a shim or a script, which would have to be run to tell. */
export function installationOf(command: string): Installation | undefined {
  if (isScript(command)) return undefined;
  return [command, ...originalsOf(command)].map(installationAt).find(Boolean);
}

/** The Pythons that a wrapper script names by their full paths. */
export function pythonsNamedIn(script: string, userHome: string): string[] {
  const text = isScript(script)
    ? smallText(script).replace(/(?:~|\$HOME|\$\{HOME\})(?=\/)/g, () => userHome)
    : "";
  const paths = text.match(/(?<=["'])\/[^"'\n]+|\/[^\s"';]+/g) ?? [];
  return paths.filter((path) => PYTHON_NAME.test(basename(path)) && isProgram(path));
}

export function isScript(path: string): boolean {
  const start = Buffer.alloc(2);
  const fd = isProgram(path) ? attempt(() => openSync(path, "r")) : undefined;
  if (fd === undefined) return false;
  try {
    readSync(fd, start);
    return start.toString() === "#!";
  } finally {
    closeSync(fd);
  }
}

function installationAt(command: string): Installation | undefined {
  const program = canonical(command);
  if (!PYTHON_NAME.test(basename(program)) || !isProgram(program) || isScript(program)) return undefined;
  const prefix = dirname(dirname(program));
  const named = join(prefix, "lib", basename(program));
  const libraries = existsSync(join(named, "os.py")) ? [named] : librariesIn(prefix);
  const library = libraries.find((one) => basename(one) === basename(program)) ?? libraries[0];
  const release = /3\.\d+/.exec(basename(library ?? ""))?.[0];
  return library && release ? { program, prefix, library, release } : undefined;
}

/** A virtual environment may hold a copy of the binary, and then only its settings name the original. */
function originalsOf(command: string): string[] {
  const environment = environmentOf(command);
  const settings = environment ? smallText(join(environment, "pyvenv.cfg")) : "";
  const home = /^home *= *(.*\S)/m.exec(settings)?.[1] ?? "";
  const release = /^version(?:_info)? *= *(3\.\d+)/m.exec(settings)?.[1] ?? "3";
  return isAbsolute(home) ? [`python${release}`, "python3"].map((name) => join(home, name)) : [];
}
