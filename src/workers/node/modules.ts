import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import Module, { createRequire, isBuiltin, register } from "node:module";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { types } from "node:util";
import { attempt } from "../../core/errors.ts";
import { Reloads } from "./reloads.ts";
import { otherNamesFor, packageOf, registerInThisThread, searchOnlyWherePresent } from "./resolution.ts";
import { Baseline, type Before } from "./saving/baseline.ts";
import type { LoadedModule, ModuleRequest } from "./saving/format.ts";
import type { Owner } from "./saving/watches.ts";
import { isTheUsers, StaleModules } from "./stale.ts";
import { withTransformer } from "./transformer.ts";

type Attributes = Record<string, string | undefined>;
type Compilable = Module & { _compile(code: string, filename: string): void };

const RESOLVER = "data:text/javascript,export default import.meta.resolve";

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
  private readonly reloads: Reloads;
  /** The `require` calls in files of the user's that the baseline has heard of. */
  private readonly followed = new Set<string>();
  private hasHooks = false;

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
    this.reloads = new Reloads(this.stale, {
      cache: requireHere.cache,
      reachHooks: async () => {
        this.useHooks();
        return Reflect.get(await this.importHere(RESOLVER, {}), "default");
      },
      onOutdated: (paths) => {
        this.baseline.outdate(paths);
        this.followed.clear();
      },
    });
    const require = (specifier: string) => {
      if (this.mayBeEdited("require", specifier)) this.reloads.beforeRequire();
      return this.required(
        specifier,
        () => requireHere(specifier),
        () => requireHere.resolve(specifier),
      );
    };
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
    if (isFile && this.mayBeTypeScript(specifier)) this.useHooks();
    this.stale.expect(specifier);
    const renewing = this.mayBeEdited("import", specifier) && this.reloads.beforeImport(specifier);
    if (renewing) await renewing;
    const options = {
      with: specifier.endsWith(".json") ? { type: "json", ...attributes } : { ...attributes },
    };
    const { mark } = this.stale;
    const request: ModuleRequest = { how: "import", specifier };
    const before = this.before(request);
    this.imports.add(request);
    try {
      const value = await this.importHere(specifier, options);
      if (isFile && specifier.endsWith(".json")) this.stale.noteJson(this.urlOf(specifier));
      return this.note(request, value, before, () => this.fileOf(specifier, isFile));
    } catch (error) {
      const file = attempt(() => this.fileOf(specifier, isFile));
      if (file) this.reloads.noteFailure(pathToFileURL(file).href, mark);
      throw error;
    } finally {
      this.imports.delete(request);
    }
  }

  /** A loop may ask for a package many times, and must not look at the user's files each time. */
  private mayBeEdited(how: ModuleRequest["how"], specifier: string): boolean {
    const known = this.baseline.imported.get(`${how} ${specifier}`);
    return !isBuiltin(specifier) && !known?.file?.includes("/node_modules/");
  }

  /** The file behind an import. A package has one only if it is the user's own, as in a workspace. */
  private fileOf(specifier: string, isFile: boolean): string | undefined {
    if (!isFile) return [this.require.resolve(specifier)].find(isTheUsers);
    const urls = [specifier, ...otherNamesFor(specifier)].map((name) => this.urlOf(name));
    const url = urls.find((each) => attempt(() => statSync(each).isFile()));
    return url && realpathSync(url);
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
    const seen = this.followed;
    const fileOf = (id: string, parent: Module): string =>
      Reflect.get(Module, "_resolveFilename")(id, parent);
    const current = (value: unknown, id: string, parent: Module) => {
      const { renewed } = this.reloads;
      if (renewed.size === 0 || !types.isModuleNamespaceObject(value) || !renewed.has(fileOf(id, parent)))
        return value;
      throw new Error(
        `${id} is an ES module that has changed, and require() would give its old code. Use import, or pass restart.`,
      );
    };
    const follow = (parent: Module, id: string) => {
      const key = `${parent.filename}\0${id}`;
      if (this.imports.size > 0 || seen.has(key) || !isTheUsers(parent.filename ?? ""))
        return plain.call(parent, id);
      const file = fileOf(id, parent);
      seen.add(key);
      return this.required(
        file,
        () => plain.call(parent, id),
        () => file,
      );
    };
    Module.prototype.require = function (this: Module, id: string) {
      return current(follow(this, id), id, this);
    };
  }

  /** An `import()` inside a function of the project's. Importing the module here too gives it to the baseline. */
  private followOtherImport(url: string): void {
    if (this.imports.size > 0 || this.baseline.imported.get(`import ${url}`)?.isOutdated === false) return;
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
    const known = this.baseline.imported.get(`${request.how} ${request.specifier}`);
    return known && !known.isOutdated ? undefined : this.baseline.before(request);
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
  private useHooks(): void {
    if (this.hasHooks) return;
    this.hasHooks = true;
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
