import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt, messageOf, Refusal, unless } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import { ownEnvironment, Supplied } from "../../core/supplied.ts";
import { shorten } from "../../core/text.ts";
import { lazy } from "../../core/timing.ts";
import type { Interpreter, SessionDetails, SessionSetup } from "../../device/device.ts";
import { privateFoldersOf } from "../../infra/home/home.ts";
import { OwnServices } from "../grants/own-services.ts";
import { installRuntime } from "../link/installation.ts";
import { findProgram, isProgram } from "../programs/programs.ts";
import { compileRuntime } from "../python/bytecode.ts";
import { installationOf, isScript } from "../python/installations.ts";
import { behindShim, pinnedVersions } from "../python/shims.ts";
import { type Chosen, TrustedPythons } from "../python/trusted-pythons.ts";
import type { Helpers, Host } from "../sandbox/back-ends/back-end.ts";
import { chooseSandbox } from "../sandbox/back-ends/registry.ts";
import { probe } from "./python-probe.ts";

const REMEDY =
  "Install Python 3.9 or later, or set SESSIONWELL_PYTHON to one, and not to a script that starts one.";

type Place = Pick<SessionSetup, "sandbox" | "project">;

/** Finds the interpreter for new sessions, and the sandbox in which it may be asked where it lives. */
export class PythonFinder implements Host {
  readonly sandbox: () => Promise<SandboxName>;
  private known: { interpreter: Interpreter; project: string | null; stamp: string } | undefined;
  private shim: { target: string; stamp: string } | undefined;

  constructor(private readonly settings: Settings) {
    this.sandbox = lazy(() => chooseSandbox(settings.sandbox, this));
  }

  async find(): Promise<Interpreter> {
    const [chosen, sandbox] = await Promise.all([this.choose(), this.sandbox()]);
    const { project } = this.settings;
    if (this.known?.project === project && this.known.stamp === stampOf(chosen, this.known.interpreter))
      return this.known.interpreter;
    const interpreter = await this.probe(chosen, { sandbox, project });
    this.known = { interpreter, project, stamp: stampOf(chosen, interpreter) };
    return interpreter;
  }

  /** Gives a session's own interpreter, unless that has since been replaced or removed. */
  async renew({ interpreter: known, sandbox, project }: SessionSetup): Promise<Interpreter> {
    if (!isProgram(known.path)) return this.find();
    return canonical(known.path) === known.realPath ? known : this.probe(known, { sandbox, project });
  }

  /** Chooses the interpreter without running anything of the project's. */
  private async choose(): Promise<Chosen> {
    const { python, project } = this.settings;
    const inProject = project && join(project, ".venv/bin/python");
    const name = python ?? (inProject && isProgram(inProject) ? inProject : "python3");
    const path = findProgram(name);
    if (!path)
      throw new Refusal("dependency_missing", `The Python interpreter ${name} was not found.`, REMEDY);
    const supplied = new Supplied(this.settings);
    if (supplied.has(path)) return { path, isProjects: true };
    if (installationOf(path)) return { path, isProjects: false };
    // A script of the person's may well start the project's Python, so it too runs only inside the sandbox.
    if (isScript(path) && basename(dirname(path)) !== "shims") return { path, isProjects: true };
    const target = await this.behind(path);
    return { path: target, isProjects: supplied.has(target) };
  }

  /** Gives a Python that may run outside the sandbox: the chosen one, unless that is the project's. */
  async ownPython(): Promise<string> {
    const chosen = await this.choose();
    return chosen.isProjects ? this.trustedPythons(chosen).require("run").program : chosen.path;
  }

  async helpers(): Promise<Helpers> {
    return { runtime: installRuntime(this.settings.home), pythons: this.trustedPythons(await this.choose()) };
  }

  private trustedPythons(chosen: Chosen, project = this.settings.project): TrustedPythons {
    const { userHome } = this.settings;
    return new TrustedPythons(chosen, userHome, new Supplied(this.settings, { project, userHome }));
  }

  private async behind(shim: string): Promise<string> {
    const { project } = this.settings;
    const stamp = JSON.stringify([shim, changedAt(shim), pinnedVersions(project)]);
    if (this.shim?.stamp === stamp && isProgram(this.shim.target)) return this.shim.target;
    const env = new OwnServices(this.settings, ownEnvironment()).withoutOwnVariables();
    const target = await behindShim(shim, project, env).catch(refuse(shim));
    this.shim = { target, stamp };
    return target;
  }

  private async probe(chosen: Chosen, { sandbox, project }: Place): Promise<Interpreter> {
    const { home, userHome, allowRead } = this.settings;
    const runtime = installRuntime(home);
    const own = this.trustedPythons(chosen, project);
    const setting = {
      sandbox,
      project,
      userHome,
      privateFolders: privateFoldersOf(this.settings),
      runtime,
      allowRead,
    };
    const release = installationOf(chosen.path)?.release;
    const compiled = compileRuntime(
      runtime,
      own.find((python) => python.release === (release ?? python.release), release),
    );
    // A refusal waits too, or the compiler would go on writing in the home after the command has ended.
    return probe(chosen, setting, own)
      .catch(refuse(chosen.path))
      .finally(() => compiled);
  }
}

/** The stamp changes when a package is installed or another version is chosen. */
function stampOf(chosen: Chosen, { path, importPaths }: Interpreter): string {
  return [chosen.path, path, ...importPaths].map((file) => `${file}@${changedAt(file)}`).join();
}

function changedAt(path: string): number | undefined {
  return attempt(() => statSync(path).mtimeMs);
}

function refuse(command: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof Refusal) throw error;
    const why = (error as { stderr?: string }).stderr?.trim().split("\n").at(-1) || messageOf(error);
    throw new Refusal("dependency_missing", `${command} cannot be used: ${shorten(why.trim(), 300)}`, REMEDY);
  };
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
