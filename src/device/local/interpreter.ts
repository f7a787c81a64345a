import { execFile } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf, Refusal, unless } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings.ts";
import { shorten } from "../../core/text.ts";
import type { Interpreter, SessionDetails } from "../device.ts";
import { installRuntime } from "./installation.ts";
import { findProgram, isProgram } from "./programs.ts";
import { OwnServices } from "./sandbox/own-services.ts";

const PROBE_MS = 20_000;
const REMEDY = "Install Python 3.9 or later, or set SESSIONWELL_PYTHON to one.";

/** Asks Python itself where it lives, which sees through pyenv's shims, venvs and conda. */
export class PythonFinder {
  private known: { interpreter: Interpreter; stamp: string } | undefined;

  constructor(private readonly settings: Settings) {}

  async find(): Promise<Interpreter> {
    const command = this.command();
    if (this.known && this.known.stamp === this.stamp(command, this.known.interpreter)) {
      return this.known.interpreter;
    }
    const interpreter = await this.probe(command);
    this.known = { interpreter, stamp: this.stamp(command, interpreter) };
    return interpreter;
  }

  /** The same interpreter, unless it has since been replaced or removed. */
  async renew(known: Interpreter): Promise<Interpreter> {
    if (!isProgram(known.path)) return this.find();
    return canonical(known.path) === known.realPath ? known : this.probe(known.path);
  }

  private command(): string {
    const { python, project } = this.settings;
    const inProject = project && join(project, ".venv/bin/python");
    const name = python ?? (inProject && isProgram(inProject) ? inProject : "python3");
    const command = findProgram(name);
    if (command) return command;
    throw new Refusal("dependency_missing", `The Python interpreter ${name} was not found.`, REMEDY);
  }

  /** Changes when a package is installed or another version is chosen. */
  private stamp(command: string, { path, importPaths }: Interpreter): string {
    const watched = [command, path, ...importPaths, join(this.settings.project ?? "/", ".python-version")];
    return watched.map((file) => `${file}@${statSync(file, { throwIfNoEntry: false })?.mtimeMs}`).join();
  }

  private async probe(command: string): Promise<Interpreter> {
    const script = join(installRuntime(this.settings.home), "probe.py");
    try {
      // -E: the sandbox will not have this process's PYTHONPATH either.
      const { stdout } = await promisify(execFile)(command, ["-E", script], {
        cwd: this.settings.project ?? "/",
        // It runs whatever a package has put in a .pth file.
        env: new OwnServices(this.settings, process.env).withoutOwnVariables(),
        timeout: PROBE_MS,
      });
      return JSON.parse(stdout.trimEnd().split("\n").at(-1) ?? "");
    } catch (error) {
      const why = (error as { stderr?: string }).stderr?.trim().split("\n").at(-1) || messageOf(error);
      throw new Refusal(
        "dependency_missing",
        `${command} cannot be used: ${shorten(why.trim(), 300)}`,
        REMEDY,
      );
    }
  }
}

export function installedPackages({ importPaths }: Interpreter): SessionDetails["packages"] {
  const versions = new Map<string, string>();
  for (const folder of importPaths) {
    for (const entry of unless(["ENOENT", "ENOTDIR", "EACCES"], () => readdirSync(folder)) ?? []) {
      const [, name, version] = /^([^-]+)-([^-]+)(?:-py[\d.]+)?\.(?:dist|egg)-info$/.exec(entry) ?? [];
      if (name && version && !versions.has(name.toLowerCase())) versions.set(name.toLowerCase(), version);
    }
  }
  return [...versions].sort().map(([name, version]) => ({ name, version }));
}
