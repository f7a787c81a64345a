import { existsSync, readFileSync } from "node:fs";
import Module, { createRequire, register } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { registerInThisThread, searchOnlyWherePresent } from "./resolution.ts";
import { StaleModules } from "./stale.ts";
import { withTransformer } from "./transformer.ts";
import type { LoadedModule, ModuleRequest } from "./variables/scope.ts";

type Attributes = Record<string, string | undefined>;
type Compilable = Module & { _compile(code: string, filename: string): void };

/** Imports and requires as a file in the workdir would. */
export class Modules {
  readonly filename: string;
  readonly require: NodeJS.Require;
  readonly module: Module;
  readonly stale: StaleModules;
  private readonly loaded = new Map<string, LoadedModule>();
  private readonly importHere: (specifier: string, options: object) => Promise<object>;
  private readonly failures = new Map<string, number>();
  private hasTypeScriptHooks = false;

  constructor(workdir: string) {
    this.filename = join(workdir, "cell.js");
    const importer = new Module(this.filename) as Compilable;
    importer._compile("module.exports = (specifier, options) => import(specifier, options)", this.filename);
    this.importHere = importer.exports;
    const requireHere = createRequire(this.filename);
    this.stale = new StaleModules(requireHere);
    const require = (specifier: string) => {
      this.stale.expect(specifier);
      return this.note({ how: "require", specifier }, requireHere(specifier));
    };
    // A pasted script's `require.main === module` should hold.
    this.module = new Module(this.filename);
    this.require = Object.assign(require, requireHere, { main: this.module });
    for (const extension of [".ts", ".cts"]) requireHere.extensions[extension] = requireTypeScript;
    searchOnlyWherePresent();
  }

  list(): LoadedModule[] {
    return [...this.loaded.values()];
  }

  async load({ how, specifier }: ModuleRequest): Promise<unknown> {
    return how === "require" ? this.require(specifier) : this.import(specifier);
  }

  async import(specifier: string, attributes: Attributes = {}): Promise<object> {
    const isFile = /^(\.\.?\/|\/|file:)/.test(specifier);
    if (isFile && this.mayBeTypeScript(specifier)) this.useTypeScriptHooks();
    this.stale.expect(specifier);
    const options = {
      with: specifier.endsWith(".json") ? { type: "json", ...attributes } : { ...attributes },
    };
    // Node remembers that a file failed, even once it is mended or its missing package is installed.
    const failures = this.failures.get(specifier) ?? 0;
    try {
      const value = await this.importHere(failures ? `${specifier}?attempt=${failures}` : specifier, options);
      if (isFile && specifier.endsWith(".json")) this.stale.noteJson(this.urlOf(specifier));
      return this.note({ how: "import", specifier }, value);
    } catch (error) {
      if (isFile && !specifier.includes("?") && existsSync(this.urlOf(specifier)))
        this.failures.set(specifier, failures + 1);
      throw error;
    }
  }

  private note<T>(request: ModuleRequest, value: T): T {
    this.loaded.set(`${request.how} ${request.specifier}`, { ...request, value });
    return value;
  }

  private urlOf(specifier: string): URL {
    return new URL(specifier, pathToFileURL(this.filename));
  }

  private mayBeTypeScript(specifier: string): boolean {
    return !/\.([cm]?js|json)$/.test(specifier) || !existsSync(this.urlOf(specifier));
  }

  /** The hooks are registered on first need, since they slow every import. */
  private useTypeScriptHooks(): void {
    if (this.hasTypeScriptHooks) return;
    this.hasTypeScriptHooks = true;
    process.setSourceMapsEnabled(true);
    // Node 26 warns of `register`, and its thread would take 512 MB of the memory limit.
    if (Number.parseInt(process.versions.node, 10) >= 26) registerInThisThread();
    else register(pathToFileURL(join(__dirname, "import-hooks.cjs")));
  }
}

function requireTypeScript(module: Module, filename: string): void {
  process.setSourceMapsEnabled(true);
  (module as Compilable)._compile(
    withTransformer(({ transformFile }) => transformFile(readFileSync(filename, "utf8"), filename)),
    filename,
  );
}
