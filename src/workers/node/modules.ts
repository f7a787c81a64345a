import { existsSync, readFileSync, realpathSync } from "node:fs";
import Module, { createRequire, isBuiltin, register } from "node:module";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { attempt } from "../../core/errors.ts";
import { packageOf, registerInThisThread, searchOnlyWherePresent } from "./resolution.ts";
import { Baseline, type Before } from "./saving/baseline.ts";
import type { LoadedModule, ModuleRequest } from "./saving/format.ts";
import type { Owner } from "./saving/watches.ts";
import { isTheUsers, StaleModules } from "./stale.ts";
import { withTransformer } from "./transformer.ts";

type Attributes = Record<string, string | undefined>;
type Compilable = Module & { _compile(code: string, filename: string): void };

/** Imports and requires as a file in the workdir would. */
export class Modules {
  readonly filename: string;
  readonly require: NodeJS.Require;
  readonly module: Module;
  readonly stale: StaleModules;
  readonly baseline: Baseline;
  private readonly folders: string[];
  /** The imports that are under way. What they load, the baseline finds through them. */
  private readonly imports = new Set<ModuleRequest>();
  private readonly importHere: (specifier: string, options: object) => Promise<object>;
  private readonly failures = new Map<string, number>();
  private hasTypeScriptHooks = false;

  constructor(workdir: string, variableNames: () => string[]) {
    const { PROJECT } = process.env;
    this.folders = [workdir, ...(PROJECT ? [PROJECT, attempt(() => realpathSync(PROJECT)) ?? PROJECT] : [])];
    this.baseline = new Baseline({
      variableNames,
      fileOfScript: (scriptId) => this.stale.files.get(scriptId),
      ownerOfFile: (path) => this.ownerOf(path),
    });
    this.filename = join(workdir, "cell.js");
    const importer = new Module(this.filename) as Compilable;
    importer._compile("module.exports = (specifier, options) => import(specifier, options)", this.filename);
    this.importHere = importer.exports;
    const requireHere = createRequire(this.filename);
    this.stale = new StaleModules(requireHere, (url) => this.followOtherImport(url));
    const require = (specifier: string) =>
      this.required(
        specifier,
        () => requireHere(specifier),
        () => requireHere.resolve(specifier),
      );
    // A pasted script's `require.main === module` should hold.
    this.module = new Module(this.filename);
    this.require = Object.assign(require, requireHere, { main: this.module });
    for (const extension of [".ts", ".cts"]) requireHere.extensions[extension] = requireTypeScript;
    searchOnlyWherePresent();
    this.followOtherRequires();
  }

  /** Call this before a cell runs. */
  expect(code: string): void {
    // An import that was interrupted never ends.
    this.imports.clear();
    this.baseline.expect(code);
  }

  list(): LoadedModule[] {
    return [...this.baseline.imported.values()];
  }

  ownerOf(path: string): Owner {
    if (isBuiltin(path) || path.startsWith("node:") || path.startsWith(`${__dirname}/`))
      return { name: path, kind: "node" };
    if (!isTheUsers(path))
      return {
        name: packageOf(path.split("/node_modules/").at(-1) ?? "") ?? path.slice(0, 80),
        kind: "package",
      };
    const folder = this.folders.find((each) => path.startsWith(`${each}/`));
    return { name: folder ? path.slice(folder.length + 1) : path, kind: "own" };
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
    const request: ModuleRequest = { how: "import", specifier };
    const before = this.before(request);
    this.imports.add(request);
    try {
      const value = await this.importHere(failures ? `${specifier}?attempt=${failures}` : specifier, options);
      if (isFile && specifier.endsWith(".json")) this.stale.noteJson(this.urlOf(specifier));
      return this.note(request, value, before, () =>
        isFile ? realpathSync(fileURLToPath(this.urlOf(specifier))) : undefined,
      );
    } catch (error) {
      if (isFile && !specifier.includes("?") && existsSync(this.urlOf(specifier)))
        this.failures.set(specifier, failures + 1);
      throw error;
    } finally {
      this.imports.delete(request);
    }
  }

  private required(specifier: string, load: () => unknown, resolve: () => string): unknown {
    const request: ModuleRequest = { how: "require", specifier };
    this.stale.expect(specifier);
    const before = this.before(request);
    this.imports.add(request);
    try {
      return this.note(request, load(), before, resolve);
    } finally {
      this.imports.delete(request);
    }
  }

  /** A `require` from `createRequire`, or one inside a function of the project's, also loads state that can change. */
  private followOtherRequires(): void {
    const { require: plain } = Module.prototype;
    const seen = new Set<string>();
    const follow = (parent: Module, id: string) => {
      const key = `${parent.filename}\0${id}`;
      if (this.imports.size > 0 || seen.has(key) || !isTheUsers(parent.filename ?? ""))
        return plain.call(parent, id);
      const file: string = Reflect.get(Module, "_resolveFilename")(id, parent);
      seen.add(key);
      return this.required(
        file,
        () => plain.call(parent, id),
        () => file,
      );
    };
    Module.prototype.require = function (this: Module, id: string) {
      return follow(this, id);
    };
  }

  /** An `import()` inside a function of the project's. Importing the module here too gives it to the baseline. */
  private followOtherImport(url: string): void {
    if (this.imports.size > 0 || this.baseline.imported.has(`import ${url}`)) return;
    const follow = async () => {
      // The inspector is in the middle of an event.
      await undefined;
      // Cells run on meanwhile, so what changes is not taken for the import's doing.
      this.note({ how: "import", specifier: url }, await this.importHere(url, {}), undefined, () =>
        fileURLToPath(url),
      );
      // The function may have used the module before the baseline saw it. Importing it at a restore lets that show.
      Object.assign(this.baseline.imported.get(`import ${url}`) ?? {}, { hasEffects: true });
    };
    // The function hears of a failure itself.
    follow().catch(() => {});
  }

  private before(request: ModuleRequest): Before | undefined {
    const isKnown = this.baseline.imported.has(`${request.how} ${request.specifier}`);
    return isKnown ? undefined : this.baseline.before(request);
  }

  private note<T>(
    request: ModuleRequest,
    value: T,
    before: Before | undefined,
    resolve: () => string | undefined,
  ): T {
    const known = this.baseline.imported.get(`${request.how} ${request.specifier}`);
    if (known && Object.is(known.value, value)) return value;
    const isRelative = request.specifier.startsWith(".");
    const file = attempt(resolve) ?? (isRelative ? fileURLToPath(this.urlOf(request.specifier)) : undefined);
    this.baseline.add({ ...request, value }, file, before);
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
