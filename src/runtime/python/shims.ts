import { execFile } from "node:child_process";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { smallText } from "../../core/paths.ts";
import { WITHOUT_SITE } from "./trusted-pythons.ts";

const SHIM_MS = 20_000;
/** For each file that pins a version: how it names one, and the variables that tell its readers the same. */
const PINS: [file: string, version: RegExp, variables: string[]][] = [
  [".python-version", /^\s*([^\s#]+)/gm, ["PYENV_VERSION"]],
  [".tool-versions", /^python\s+(\S+)/gm, ["ASDF_PYTHON_VERSION", "MISE_PYTHON_VERSION"]],
  ["mise.toml", /^python\s*=\s*\[?\s*["']([^"']+)/gm, ["MISE_PYTHON_VERSION"]],
  [".mise.toml", /^python\s*=\s*\[?\s*["']([^"']+)/gm, ["MISE_PYTHON_VERSION"]],
];
const PLAIN_VERSION = /^(?!.*\.\.)\w[\w.+-]*(?:\/envs\/[\w.+-]+)?$/;

/**
 * The Python behind one of the person's own shims, such as pyenv's. A shim obeys the files of the folder that it starts
 * in, which can name a program by its path. So it starts elsewhere, and is told only the project's version.
 */
export async function behindShim(
  shim: string,
  project: string | null,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const { stdout } = await promisify(execFile)(
    shim,
    [...WITHOUT_SITE, "-c", "import sys; print(); print(sys.executable)"],
    { cwd: "/", env: { ...pinnedVersions(project), ...env, PWD: "/" }, timeout: SHIM_MS },
  );
  return stdout.trimEnd().split("\n").at(-1) ?? "";
}

/** The Python version that the project pins, as variables for the shims. The nearest file wins. */
export function pinnedVersions(project: string | null): Record<string, string> {
  const pinned: Record<string, string> = {};
  for (let folder = project ?? "/"; folder !== "/"; folder = dirname(folder)) {
    for (const [file, pattern, variables] of PINS) {
      const named = [...smallText(join(folder, file)).matchAll(pattern)].map(([, version = ""]) => version);
      const versions = named.filter((version) => PLAIN_VERSION.test(version));
      // pyenv takes several, and uses the first that has the command.
      if (versions.length > 0) for (const name of variables) pinned[name] ??= versions.join(":");
    }
  }
  return pinned;
}
