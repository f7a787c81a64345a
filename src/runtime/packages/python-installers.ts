/** Finds a pip and a uv that the project did not supply, since an installer runs outside the sandbox. */
import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Refusal } from "../../core/errors.ts";
import type { Interpreter } from "../../device/device.ts";
import { findPaths, findTrustedProgram } from "../programs/programs.ts";
import { environmentOf, type Installation, releaseOf } from "../python/installations.ts";
import type { TrustedPythons } from "../python/trusted-pythons.ts";

interface Installers {
  python: Installation;
  pip: string | undefined;
  uv: string | undefined;
}

export function findInstallers(
  interpreter: Interpreter,
  pythons: TrustedPythons,
  userHome: string,
): Installers {
  const release = releaseOf(interpreter.version);
  const alike = pythons.find((python) => python.release === release, release);
  const beside = pythons.isChosenOwn ? [dirname(interpreter.path)] : [];
  const usual = [".local/bin", ".cargo/bin"].map((name) => join(userHome, name));
  return {
    python: alike ?? pythons.require("install packages"),
    // Unlike uv, pip chooses wheels for the Python that runs it.
    pip: alike && hasPip(interpreter) ? ownPip(alike, interpreter, pythons, userHome) : undefined,
    uv: findTrustedProgram("uv", pythons.supplied, [...beside, ...usual]),
  };
}

export function noInstaller(interpreter: Interpreter): Refusal {
  const { path, version } = interpreter;
  return hasPip(interpreter)
    ? new Refusal(
        "dependency_missing",
        `Neither uv nor a Python ${releaseOf(version)} with pip was found outside the project, whose own programs may run only inside the sandbox.`,
        "Ask the person to install uv, or a Python of that version on the PATH.",
      )
    : new Refusal(
        "dependency_missing",
        `${path} has no pip, and uv was not found.`,
        `Ask the person to install uv, or to run \`${path} -m ensurepip\`.`,
      );
}

function hasPip({ importPaths }: Interpreter): boolean {
  return importPaths.some((folder) => existsSync(join(folder, "pip/__main__.py")));
}

/** Finds the interpreter's own pip, but not on the import path, since the project's code can add to that. */
function ownPip(
  { prefix, library, release }: Installation,
  interpreter: Interpreter,
  pythons: TrustedPythons,
  userHome: string,
): string | undefined {
  const environment = pythons.isChosenOwn ? environmentOf(interpreter.path) : undefined;
  const name = basename(library);
  const installed = [
    ...(environment ? [join(environment, "lib", name, "site-packages")] : []),
    join(userHome, ".local/lib", name, "site-packages"),
    join(userHome, "Library/Python", release, "lib/python/site-packages"),
    join(library, "site-packages"),
    join(prefix, "local/lib", name, "dist-packages"),
    join(prefix, "lib/python3/dist-packages"),
  ].map((folder) => join(folder, "pip"));
  // These are the wheels from which `python -m venv` fills a new environment.
  const wheels = [
    ...findPaths(library, "ensurepip/_bundled/pip-*"),
    ...findPaths(prefix, "share/python-wheels/pip-*"),
  ];
  return [...installed.filter((pip) => existsSync(join(pip, "__main__.py"))), ...wheels].find(
    (pip) => !pythons.supplied.has(pip),
  );
}
