/** Node and each module as they were before cells could change them, which is how a new worker has them. */
import { builtinModules, isBuiltin, Module } from "node:module";
import { attempt } from "../../../core/errors.ts";
import { isNodeGlobal, variableNamed } from "../variables/shadows.ts";
import type { LoadedModule, ModuleRequest } from "./format.ts";
import { Internals } from "./internals.ts";
import { isQuietKey, Owners, type Surveyor, wayOn } from "./owners.ts";
import { BUILT_INS, GLOBAL, LAZY_GLOBALS } from "./places.ts";
import { isObject, ownValue } from "./reflection.ts";
import { rehomeShared } from "./rehoming.ts";
import {
  type Change,
  changesOf,
  isSame,
  type Owner,
  read,
  settingOf,
  type Watch,
  type Way,
} from "./watches.ts";

// Code changes nothing of Node's without one of these, an assignment to a member, or one to a global's name.
const MAY_CHANGE_NODE =
  /\b(process|delete|eval|Function|Reflect|prototype|constructor|__\w+|assign|define\w+|freeze|seal|preventExtensions|setPrototypeOf|with|require|module|exports)\b/;
const ASSIGNS_TO_MEMBER =
  /(\.\s*[\w$\u0080-\u{10ffff}]+|[\]})])\s*([-+*/%&|^?]*=(?![=>])|\+\+|--)|(\+\+|--)[\w$]+[.[]/u;
const ASSIGNED_NAMES = /[\w$]+(?=\s*[|&?]*=(?![=>]))/g;
const LONGEST_SEARCHED = 5000;
const SCRIPT_GLOBALS = ["require", "module", "exports"];
const { getBuiltinModule } = process;

export interface Imported extends LoadedModule {
  file: string | undefined;
  /** Whether importing it changed Node or another module, as a polyfill or a plugin does. */
  hasEffects: boolean;
  /** Whether its file, or one that it imports, has been edited since. */
  isOutdated: boolean;
}

export interface Host {
  variableNames(): string[];
  fileOfScript(scriptId: string): string | undefined;
  /** Whose a file is. */
  ownerOfFile(path: string): Owner;
}

/** What had changed when an import began. */
export interface Before {
  changes: Change[];
  foreign: Set<unknown>;
}

export class Baseline {
  readonly owners = new Owners();
  /** In the order of their first import. */
  readonly imported = new Map<string, Imported>();
  /** The lazy globals that cells have mentioned. */
  readonly woken = new Set<string>();
  /** The files of the imports that are out of date. */
  outdatedFiles: string[] = [];
  private readonly asleep = new Set(LAZY_GLOBALS);
  private readonly nodesModules = new Set<string>();
  private globals: Watch | undefined;
  private mentionsLazy: RegExp | undefined;

  constructor(private readonly host: Host) {}

  /** Call this before a cell runs. The survey of Node takes milliseconds, so it waits until it is needed. */
  expect(code: string): void {
    this.mentionsLazy ??= new RegExp(`\\b(?:${[...this.asleep, "getBuiltinModule"].join("|")})\\b`, "g");
    const mentioned = code.match(this.mentionsLazy) ?? [];
    if (!this.globals && (mentioned.length > 0 || mayChangeNode(code))) this.start();
    for (const name of mentioned) {
      if (name !== "getBuiltinModule") this.wake(name);
      else for (const [, id = ""] of code.matchAll(/getBuiltinModule\(["'`](.+?)["'`]/g)) this.addNodes(id);
    }
  }

  start(): void {
    if (this.globals) return;
    const owner: Owner = { name: "globalThis", kind: "node" };
    const way: Way = { depth: 1, step: ["value", "globalThis"], owner };
    this.owners.ways.set(GLOBAL, way);
    this.survey((surveyor) => {
      this.owners.explore(BUILT_INS, { depth: 0, owner }, surveyor);
      const watchOf = (aspect: Watch["aspect"], holder: object, at: Way) => {
        const watch: Watch = { aspect, holder, way: at, first: new Map() };
        watch.first = read(watch, surveyor.internals);
        this.owners.watches.push(watch);
        return watch;
      };
      this.globals = watchOf("property", GLOBAL, way);
      watchOf("listeners", process, this.owners.ways.get(process) as Way);
      for (const name of this.globals.first.keys())
        if (typeof name === "string" && !(name in BUILT_INS)) this.globals.first.delete(name);
      // Cells have these as a script would.
      for (const name of SCRIPT_GLOBALS.filter((each) => !this.host.variableNames().includes(each)))
        this.owners.explore(ownValue(GLOBAL, name), wayOn(way, "value", name), surveyor);
    });
  }

  /** Loads one of Node's lazy globals, so that it is known before a cell changes it. */
  wake(name: string): void {
    const { globals } = this;
    if (!globals || !this.asleep.delete(name)) return;
    this.woken.add(name);
    this.mentionsLazy = undefined;
    const setting = settingOf(GLOBAL, name);
    const slot = Reflect.getOwnPropertyDescriptor(GLOBAL, name);
    if (slot) globals.first.set(name, slot);
    if (slot?.set)
      this.owners.watches.push({ ...globals, aspect: "setting", first: new Map([[name, setting]]) });
    const way: Way = { depth: 1, step: ["call", name], owner: { name, kind: "node" } };
    this.survey((surveyor) => this.owners.explore(setting.value, way, surveyor));
  }

  /** Call this before a module's first import, and `add` after it. */
  before({ specifier }: ModuleRequest): Before | undefined {
    this.start();
    if (isBuiltin(specifier)) return undefined;
    const changes = this.survey(({ internals }) => this.changes(internals));
    const variables = this.host.variableNames().map((name) => variableNamed(name)?.value);
    const values = [...variables, ...changes.flatMap(valuesOf)];
    return {
      changes,
      foreign: new Set(values.filter((each) => isObject(each) && !this.owners.ways.has(each))),
    };
  }

  add(module: LoadedModule, file: string | undefined, before: Before | undefined): void {
    const { how, specifier, value } = module;
    const key = `${how} ${specifier}`;
    const replaced = [...this.imported]
      .filter(([name, old]) => name === key || (old.isOutdated && old.file === file))
      .map(([name]) => name);
    for (const name of replaced) this.imported.delete(name);
    if (replaced.length > 0) this.owners.retire(replaced);
    const imported: Imported = { ...module, file, hasEffects: false, isOutdated: false };
    this.imported.set(key, imported);
    this.outdate(new Set());
    if (isBuiltin(specifier)) this.addNodes(specifier);
    // What the module took from Node must not pass for its own.
    else for (const id of loadedByNode()) this.addNodes(id);
    const owner = isBuiltin(specifier) ? nodesOwner(specifier) : this.host.ownerOfFile(file ?? specifier);
    this.survey((surveyor) => {
      if (before) surveyor.foreign = before.foreign;
      const since = before ? without(this.changes(surveyor.internals), before.changes) : [];
      this.owners.explore(value, { module: { how, specifier }, depth: 0, owner }, surveyor);
      // Importing it again will make these changes again. Those to plain values are simply carried.
      for (const change of since.filter((each) => valuesOf(each).some(isObject))) {
        this.accept(change, surveyor, owner);
        imported.hasEffects ||= change.watch.aspect !== "listeners" && typeof change.key !== "symbol";
      }
    });
    if (replaced.length > 0) rehomeShared(this.owners, this.imported.values());
  }

  outdate(files: Set<string>): void {
    const all = [...this.imported.values()];
    for (const each of all) each.isOutdated ||= files.has(each.file ?? "");
    this.outdatedFiles = all.flatMap(({ isOutdated, file }) => (isOutdated && file ? [file] : []));
  }

  /** What differs from the baseline, apart from variables, caches and what Node loads lazily. */
  changes(internals: Internals, poll?: () => void): Change[] {
    const all: Change[] = [];
    const { watches } = this.owners;
    for (let at = 0; at < watches.length; at++) {
      changesOf(watches[at] as Watch, internals, all);
      if (at % 512 === 511) poll?.();
    }
    const variables = new Set<PropertyKey>(this.host.variableNames());
    return all.filter((change) => {
      const { watch, key, now } = change;
      const old = watch.first.get(key);
      if (watch.holder === GLOBAL) {
        if (typeof key === "symbol") return !/undici|nodejs/.test(String(key));
        if (variables.has(key) || (!old && typeof key === "string")) return false;
        if (this.asleep.has(key as string) && now) return false;
        // A variable of that name has come and gone.
        return !(now?.value !== undefined && this.owners.ways.get(now.value)?.step?.[1] === key);
      }
      return watch.way.owner.kind === "node" || !isQuietKey(watch.way.owner, key);
    });
  }

  /** Makes a change part of the baseline. */
  accept({ watch, key, now }: Change, surveyor: Surveyor, owner = watch.way.owner): void {
    if (now) watch.first.set(key, now);
    else watch.first.delete(key);
    if (!now || typeof key === "number" || watch.aspect === "listeners") return;
    const explore = (value: unknown, how: Parameters<typeof wayOn>[1], at: PropertyKey) =>
      this.owners.explore(value, { ...wayOn(watch.way, how, at), owner }, surveyor);
    const { aspect, holder } = watch;
    if (aspect !== "contents") {
      explore(now.value, aspect === "variable" || aspect === "field" ? aspect : "value", key);
      if (typeof key === "symbol") explore(key, "key", key);
    } else if (Array.isArray(now.value))
      for (const [at, entry] of now.value.entries())
        explore(entry, Array.isArray(holder) ? "value" : "entry", at);
  }

  survey<T>(work: (surveyor: Surveyor) => T): T {
    const internals = new Internals();
    let files: Map<unknown, string> | undefined;
    const ownerOf = (path: string | undefined) => (path ? this.host.ownerOfFile(path) : undefined);
    try {
      return work({
        internals,
        foreign: new Set(),
        ownerOfScript: (scriptId) => ownerOf(this.host.fileOfScript(scriptId)),
        ownerOfExports: (value) => {
          const cache: Record<string, Module> = Reflect.get(Module, "_cache");
          // The first to finish loading made the object, and the others pass it on.
          files ??= new Map(Object.entries(cache).map(([path, module]) => [module?.exports, path]));
          return ownerOf(files.get(value));
        },
      });
    } finally {
      internals.close();
    }
  }

  private addNodes(id: string): void {
    const owner = nodesOwner(id);
    if (!isBuiltin(id) || this.nodesModules.has(owner.name)) return;
    this.nodesModules.add(owner.name);
    const way: Way = { module: { how: "require", specifier: owner.name }, depth: 0, owner };
    const value = attempt(() => getBuiltinModule(owner.name));
    this.survey((surveyor) => this.owners.explore(value, way, surveyor));
  }
}

function mayChangeNode(code: string): boolean {
  // The patterns are slow on a long text.
  if (code.length > LONGEST_SEARCHED) return true;
  return (
    MAY_CHANGE_NODE.test(code) ||
    ASSIGNS_TO_MEMBER.test(code) ||
    (code.match(ASSIGNED_NAMES) ?? []).some(isNodeGlobal)
  );
}

function nodesOwner(id: string): Owner {
  return { name: `node:${id.replace(/^node:/, "")}`, kind: "node" };
}

function loadedByNode(): string[] {
  const loaded = new Set<string>(Reflect.get(process, "moduleLoadList"));
  return builtinModules.filter((id) => !id.startsWith("_") && loaded.has(`NativeModule ${id}`));
}

/** The values that a change brings in. */
export function valuesOf({ watch, key, now }: Change): unknown[] {
  if (watch.aspect !== "contents" && watch.aspect !== "listeners") return [now?.value, now?.get, now?.set];
  const old = watch.first.get(key)?.value;
  const known = new Set(Array.isArray(old) ? old : []);
  return Array.isArray(now?.value) ? now.value.filter((each) => !known.has(each)) : [];
}

/** The changes to slots that `earlier` does not touch, or with `evenIfTouched`, that differ from those. */
export function without(changes: Change[], earlier: Change[], evenIfTouched = false): Change[] {
  const known = new Map<Watch, Map<PropertyKey, Change>>();
  for (const each of earlier) known.set(each.watch, (known.get(each.watch) ?? new Map()).set(each.key, each));
  return changes.filter(({ watch, key, now }) => {
    const old = known.get(watch)?.get(key);
    return !old || (evenIfTouched && !isSame(watch.aspect, old.now, now));
  });
}
