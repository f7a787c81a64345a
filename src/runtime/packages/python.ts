import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { namesIn, smallText } from "../../core/paths.ts";
import type { Interpreter } from "../../device/device.ts";
import { packagesIn } from "../../device/runs.ts";
import { Folder } from "../../infra/files/folder.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { makeBelow } from "../files/session-folder.ts";
import { releaseOf } from "../python/installations.ts";
import { WITHOUT_SITE } from "../python/trusted-pythons.ts";
import {
  type Distribution,
  distributionsAmong,
  normalName,
  PYTHON_FOLDER,
  pythonPackagesIn,
} from "./listing.ts";
import { merge, openToWrite } from "./placing.ts";
import { adaptScripts, recordedFiles, standardVersion, uninstall } from "./python-files.ts";
import { type InstallOrder, type Staged, type Staging, thereAlready } from "./staging.ts";

const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EISDIR"];
const STAND_IN_MARK = "STAND-IN";
// Python reads no .pth file on PYTHONPATH, which is how one that is started from a shell finds the folder.
const READ_PTH_FILES = "import os\nimport site\n\nsite.addsitedir(os.path.dirname(__file__))\n";

interface Present extends Distribution {
  /** Lines of the package's metadata. They never come from the workdir, where code could write any. */
  needs: string[];
}

/** Installs wheels into an empty environment, in which stand-ins tell the installer what is there already. */
export class PythonInstall {
  private readonly venv: string;
  private readonly site: string;

  constructor(
    private readonly order: InstallOrder,
    private readonly staging: Staging,
    private readonly interpreter: Interpreter,
    private readonly workdir: string,
    private readonly runtime: string,
  ) {
    this.venv = join(staging.path, "venv");
    this.site = join(this.venv, `lib/python${releaseOf(interpreter.version)}/site-packages`);
  }

  async stage(): Promise<Staged> {
    const wanted = packagesIn(this.order).map((one) => ({ ...one, name: normalName(one.name) }));
    const own = pythonPackagesIn(this.workdir);
    const present = new Map(
      [...this.interpreterHas().reverse(), ...own.map((one) => ({ ...one, needs: [] }))].map((one) => [
        one.name,
        one,
      ]),
    );
    const hidden = new Set(wanted.filter(({ version }) => version === "latest").map(({ name }) => name));
    // A stand-in for one of the session's own packages has no extras, so that package is fetched again.
    const hideOwn = (names: string[]) =>
      names.filter((one) => !hidden.has(one) && own.some((has) => has.name === one) && hidden.add(one))
        .length;
    hideOwn(wanted.filter(({ extras }) => extras.length > 0).map(({ name }) => name));
    let fresh: Distribution[];
    do fresh = await this.fetch([...present.values()].filter((one) => !hidden.has(one.name)));
    while (hideOwn(fresh.flatMap((one) => this.neededWithExtras(one))) > 0);

    if (this.order.installer === "pip") this.gatherFromEnvironment();
    adaptScripts(join(this.site, "bin"), basename(this.interpreter.path));
    const entries = namesIn(this.site);
    if (entries.some((entry) => entry.endsWith(".pth")) && !entries.includes("sitecustomize.py"))
      writeFileSync(join(this.site, "sitecustomize.py"), READ_PTH_FILES);
    const installed = fresh.map(({ name, version }) => {
      const old = present.get(name)?.version;
      return { name, version, replaced: old === version ? undefined : old };
    });
    const kept = wanted.map(({ name }) => name).filter((name) => !fresh.some((one) => one.name === name));
    const missing = kept.filter((name) => !present.has(name));
    if (missing.length > 0) {
      throw new Refusal(
        "not_found",
        `${this.order.installer} ended without installing ${missing.join(", ")}, and nothing was changed.`,
        "Ask the person to check its settings, such as dry-run or root.",
      );
    }
    return {
      installed,
      notes: kept.map((name) => thereAlready(name, present.get(name)?.version)),
      folders: [this.site],
      destinations: [join(...PYTHON_FOLDER)],
      modules: installed.some(({ replaced }) => replaced) ? this.modulesOf(fresh, present) : [],
      place: () => this.place(own.filter((old) => fresh.some((one) => one.name === old.name))),
    };
  }

  private interpreterHas(): Present[] {
    return this.interpreter.importPaths.flatMap((folder) =>
      distributionsAmong(unless(UNREADABLE, () => namesIn(folder)) ?? []).map((one) => ({
        ...one,
        needs: requirementLines(join(folder, one.entry)),
      })),
    );
  }

  private neededWithExtras({ name, entry }: Distribution): string[] {
    const hasExtras = packagesIn(this.order).some(
      (one) => name === normalName(one.name) && one.extras.length > 0,
    );
    return requirementLines(join(this.site, entry))
      .filter((line) => hasExtras || !/\bextra *==/.test(line))
      .flatMap((line) => /^Requires-Dist: *([\w.-]+) *\[/.exec(line)?.[1] ?? [])
      .map(normalName);
  }

  private async fetch(present: Present[]): Promise<Distribution[]> {
    await removeTree(this.venv);
    makeBelow(this.staging.path, this.site);
    for (const one of present) this.writeStandIn(one);
    const { installer } = this.order;
    const requirements = packagesIn(this.order).map(
      ({ name, extras, version = "" }) =>
        `${name}${extras.length > 0 ? `[${extras}]` : ""}${version === "latest" ? "" : version}`,
    );
    if (!(await (installer === "uv" ? this.runUv(requirements) : this.runPip(requirements)))) {
      throw new Refusal(
        "not_found",
        `${installer} could not install ${requirements.join(" ")}, and nothing was changed.`,
        "Check the name and version, and that the index can be reached. Only wheels from the index are taken: no source is built, and no dependency on a URL or path is followed.",
      );
    }
    for (const entry of namesIn(this.site)) {
      const isOurs = entry === ".lock" || existsSync(join(this.site, entry, STAND_IN_MARK));
      if (isOurs) await removeTree(join(this.site, entry));
    }
    return distributionsAmong(namesIn(this.site));
  }

  private writeStandIn({ name, version: written, needs }: Present): void {
    const version = standardVersion(written);
    const entry = `${name.replaceAll("-", "_")}-${version}.dist-info`;
    const files = {
      METADATA: ["Metadata-Version: 2.1", `Name: ${name}`, `Version: ${version}`, ...needs],
      WHEEL: ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
      RECORD: ["METADATA", "WHEEL", "RECORD", STAND_IN_MARK].map((file) => `${entry}/${file},,`),
      [STAND_IN_MARK]: [],
    };
    mkdirSync(join(this.site, entry));
    for (const [file, lines] of Object.entries(files))
      writeFileSync(join(this.site, entry, file), `${lines.join("\n")}\n`);
  }

  /** uv itself refuses a registry package's dependency on a URL. */
  private async runUv(requirements: string[]): Promise<boolean> {
    const empty = join(this.staging.path, "empty");
    if (!(await this.makeEnvironment(empty))) return false;
    // Without a uv.toml here, uv would take the settings of any folder above, which may be a project.
    writeFileSync(join(this.staging.path, "uv.toml"), "");
    return this.staging.run(this.order.path, [
      ...["pip", "install", "--python", join(empty, "bin/python"), "--target", this.site],
      ...["--python-version", this.interpreter.version],
      // Building a source distribution runs its code, and compiling starts a Python beside its .pth files.
      ...["--only-binary=:all:", "--no-compile-bytecode"],
      ...[
        "--no-cache",
        "--link-mode=hardlink",
        "--no-progress",
        "--no-python-downloads",
        "--",
        ...requirements,
      ],
    ]);
  }

  private async runPip(requirements: string[]): Promise<boolean> {
    if (!(await this.makeEnvironment(this.venv))) return false;
    if (this.order.pipConfig) symlinkSync(this.order.pipConfig, join(this.venv, "pip.conf"));
    return this.staging.run(join(this.venv, "bin/python"), [
      ...["-I", "-B", "-u", join(this.runtime, "guarded_pip.py"), this.order.path, "install"],
      ...["--only-binary=:all:", "--no-compile", "--no-cache-dir", "--no-input", "--progress-bar=off"],
      // The user's settings choose where packages come from, and not where they go.
      ...[
        "--no-user",
        "--target=",
        `--prefix=${this.venv}`,
        "--no-warn-script-location",
        "--no-warn-conflicts",
      ],
      ...["--disable-pip-version-check", "--", ...requirements],
    ]);
  }

  /** An installer starts its Python with the .pth files, and an empty environment has none. */
  private makeEnvironment(folder: string): Promise<boolean> {
    const python = this.order.python?.program ?? "";
    return this.staging.run(python, [...WITHOUT_SITE, "-m", "venv", "--without-pip", folder]);
  }

  /** pip puts scripts and data beside the library, and a session has them within it. */
  private gatherFromEnvironment(): void {
    for (const { entry } of distributionsAmong(namesIn(this.site))) {
      const record = readFileSync(join(this.site, entry, "RECORD"), "utf8");
      for (const file of recordedFiles(record)) {
        const [, inVenv] = /^(?:\.\.\/){3}(?!.*\.\.\/)(.+)/.exec(file) ?? [];
        if (!inVenv) continue;
        makeBelow(this.site, join(this.site, inVenv, ".."));
        unless(["ENOENT"], () => renameSync(join(this.venv, inVenv), join(this.site, inVenv)));
      }
    }
  }

  private modulesOf(fresh: Distribution[], before: Map<string, Present>): string[] {
    const files = fresh
      .filter(({ name, version }) => (before.get(name)?.version ?? version) !== version)
      .flatMap(({ entry }) => recordedFiles(readFileSync(join(this.site, entry, "RECORD"), "utf8")));
    return [...new Set(files.flatMap((file) => /^\w+(?=[/.])/.exec(file) ?? []))];
  }

  private place(replaced: Distribution[]): void {
    openToWrite(this.workdir, PYTHON_FOLDER).use((target) => {
      for (const { entry } of replaced) uninstall(target, entry, this.staging.path);
      Folder.open(this.site).use((source) => merge(source, target, this.staging.path));
    });
  }
}

function requirementLines(metadataFolder: string): string[] {
  const [headers = ""] = smallText(join(metadataFolder, "METADATA")).split(/\r?\n\r?\n/, 1);
  return headers.match(/^(?:Requires-Dist|Provides-Extra):[^@\r\n]*$/gm) ?? [];
}
