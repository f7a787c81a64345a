/**
 * Finds the values that belong to Node or to a module, before a cell can change them. Such a value is saved as the way
 * to it, and is watched for changes.
 */
import { EventEmitter } from "node:events";
import { Module } from "node:module";
import { promisify, types } from "node:util";
import { attempt } from "../../../core/errors.ts";
import type { ModuleRequest, Place, Step } from "./format.ts";
import type { Closure, Internals } from "./internals.ts";
import { BUILT_INS, GLOBAL } from "./places.ts";
import { constructorOf, isNative, isObject, ownValue, sourceOf } from "./reflection.ts";
import {
  type Aspect,
  bytesOf,
  entriesOf,
  GETS_SETTING,
  hasContents,
  isUrl,
  isWeak,
  kept,
  type Owner,
  PROTOTYPE,
  read,
  type Slots,
  settingOf,
  UNKNOWN,
  type Watch,
  type Way,
} from "./watches.ts";

// Past these, the state of a project's module is saved whole each time, and a package's is not watched.
const MOST_OBJECTS = 20_000; // @limit watchedObjects
const MOST_STEPS = { node: 8, package: 12, own: 40 };
const LONGEST_LIST = 2000; // @limit watchedList
const MOST_BYTES = 1_000_000;
// A look at a function's variables takes the inspector about 0.1 ms.
const MOST_CLOSURES = { node: 0, package: 800, own: 4000 }; // @limit watchedClosures
const MOST_WITNESSES = 4;
const MOST_ALIKE = 3;
const FEW_VARIABLES = 12;
// Node's other getters load a library, open a stream or print a warning.
const HARMLESS_GETTERS = new Set(
  `process Buffer performance crypto subtle promises stdout stderr defaultOptions defaultMaxListeners globalAgent`.split(
    " ",
  ),
);
// These properties lead to what cells have loaded or registered, which a new worker lacks.
const DEAD_ENDS = new Set<PropertyKey>(["mainModule", "_cache", "cache", "_events", "main", "children"]);
// Node changes what lies behind these in the course of ordinary work.
const NODES_OWN =
  /^(_(?!maxListeners)|(env|moduleLoadList|sockets|freeSockets|requests|stdin|workers|paths)$)/;
const CACHE = /cache|memo(?!ry)|lru|pool/i;
const OPAQUE = new Set<unknown>(
  [[].values(), new Map().keys(), new Set().keys(), new URLSearchParams()].map(Object.getPrototypeOf),
);
// How compilers export a name from a CommonJS module.
const FORWARDING_GETTER = /^(\(\)\s*=>\s*[\w$.]+|(function|get)\s*\(\)\s*\{\s*return [\w$.]+;?\s*\})$/;
// What Node's own files call the built-ins.
const PRIMORDIAL =
  /^((Object|Array|String|Function)Prototype[A-Z]|ReflectApply$|internalBinding$|Safe(Map|Set)$)/;
const PLAIN = new Set<unknown>([Object, Function, EventEmitter, RegExp].map((maker) => maker.prototype));
const RETIRED: ModuleRequest = { how: "import", specifier: "" };

export interface Surveyor {
  internals: Internals;
  ownerOfScript(scriptId: string): Owner | undefined;
  ownerOfExports(value: object): Owner | undefined;
  /** What cells made. A module that holds such a value will not have it again. */
  foreign: Set<unknown>;
}

export class Owners {
  readonly ways = new Map<unknown, Way>();
  watches: Watch[] = [];
  /** The watched variables, by their script and names. */
  readonly scopes = new Map<string, Watch[]>();
  /** The same, by each function that was seen to lie within them. */
  readonly scopesAround = new WeakMap<object, Watch[]>();

  placeOf(value: unknown): Place | undefined {
    let way = this.ways.get(value);
    if (!way) return undefined;
    const { module } = rootOf(way);
    const steps: Step[] = [];
    for (; way?.step; way = way.from) steps.unshift(way.step);
    return { module, steps, type: typeof value };
  }

  explore(value: unknown, way: Way, surveyor: Surveyor): void {
    new Survey(this, surveyor).run(value, way);
  }

  /** For imports that were loaded anew, named as by `importOf`: their old ways would lead to the new module. */
  retire(imports: string[]): void {
    for (const way of this.ways.values())
      if (!way.from && imports.includes(importOf(way))) way.module = RETIRED;
  }

  forgetRetired(): void {
    for (const [value, way] of this.ways) if (isRetired(way)) this.ways.delete(value);
    const isLive = ({ way }: Watch) => !isRetired(way);
    this.watches = this.watches.filter(isLive);
    for (const [key, all] of this.scopes) this.scopes.set(key, all.filter(isLive));
  }
}

export function isRetired(way: Way): boolean {
  return rootOf(way).module === RETIRED;
}

/** Changes a way in place, so that the ways and watches beyond it follow. */
export function rehome(
  known: Way,
  { module, from, step, depth, isHidden = false }: Omit<Way, "owner">,
): void {
  Object.assign(known, { module, from, step, depth, isHidden });
}

export function rootOf(way: Way): Way {
  let root = way;
  while (root.from) root = root.from;
  return root;
}

/** The import that a way starts from, as `Baseline.imported` names it. */
export function importOf(way: Way): string {
  const { module } = rootOf(way);
  return module ? `${module.how} ${module.specifier}` : "";
}

export function isQuietKey({ kind }: Owner, key: PropertyKey): boolean {
  if (kind === "node")
    return typeof key === "symbol" ? !key.description?.startsWith("Symbol.") : NODES_OWN.test(key as string);
  return kind === "package" && (CACHE.test(String(key)) || key === "lastIndex");
}

export function wayOn(from: Way, how: Step[0], key: PropertyKey): Way {
  const step: Step = typeof key === "symbol" ? [how, key.description ?? "", true] : [how, String(key)];
  return {
    from,
    step,
    depth: from.depth + 1,
    owner: from.owner,
    isHidden: from.isHidden || how === "variable" || how === "field",
    isQuiet: from.isQuiet || isQuietKey(from.owner, key),
  };
}

/** Searches breadth first, and closures last, since the shortest public path is the likeliest to last. */
class Survey {
  private readonly queue: [object, Way][] = [];
  private readonly functions: [object, Way][] = [];
  private readonly closures = new Map<object, Closure>();
  /** Functions that are known to lie in a scope which has been read. */
  private readonly neighbours = new Set<unknown>();
  private readonly unwatched = new Set<Watch>();
  private readonly texts = new Map<string, number>();
  private readonly looks = { node: 0, package: 0, own: 0 };
  private objects = 0;

  constructor(
    private readonly owners: Owners,
    private readonly surveyor: Surveyor,
  ) {}

  run(value: unknown, way: Way): void {
    this.reach(value, way);
    this.drain();
    for (const [fn, from] of this.functions) {
      this.readClosure(fn, from);
      this.drain();
    }
  }

  /** A new import does not make a cell's value, and no look shows how far one of the project's iterators has got. */
  private isSavedWhole(value: unknown, { owner }: Way): boolean {
    return this.surveyor.foreign.has(value) || (owner.kind === "own" && changesUnseen(value));
  }

  private drain(): void {
    for (const [holder, way] of this.queue) this.visit(holder, way);
    this.queue.length = 0;
  }

  private reach(value: unknown, way: Way): void {
    if ((!isObject(value) && typeof value !== "symbol") || this.isSavedWhole(value, way)) return;
    const known = this.owners.ways.get(value);
    if (known) {
      if (isRetired(known)) rehome(known, way);
      // An export should not need the module that happened to import it first.
      const isNearer = way.depth <= 1 && !way.isHidden && known.isHidden && rootOf(way).module;
      if (isNearer && rootOf(way) !== known)
        Object.assign(known, { module: way.module, from: way.from, step: way.step, isHidden: false });
      return;
    }
    this.owners.ways.set(value, way);
    if (isObject(value) && !types.isProxy(value)) this.queue.push([value, way]);
  }

  private visit(holder: object, way: Way): void {
    const prototype = Object.getPrototypeOf(holder);
    if (way.owner.kind !== "node") {
      way.owner = this.surveyor.ownerOfExports(holder) ?? this.ownerOfInstance(prototype, way);
      if (prototype === Module.prototype || holder === Reflect.get(Module, "_cache")) return;
    }
    const { kind } = way.owner;
    const isFar = way.depth >= MOST_STEPS[kind] || ++this.objects > MOST_OBJECTS;
    if (isFar && kind !== "own") return;
    if (hasContents(holder) && !this.visitContents(holder, way, isFar)) return;
    if (kind !== "node" && this.isNodesInstance(holder)) return;
    const isWhole = isFar || (kind === "own" && !Array.isArray(holder) && isWide(holder));
    const slots = this.watch("property", holder, way, isWhole && !constructorOf(holder));
    if (isWhole) return;
    for (const [key, slot] of slots) this.visitProperty(holder, way, key, slot);
    if (kind === "node" || way.isQuiet) return;
    if (typeof holder === "function" && !isNative(holder)) this.functions.push([holder, way]);
    if (!mayHaveFields(holder)) return;
    for (const [name, { value }] of this.watch("field", holder, way, false))
      this.reach(value, wayOn(way, "field", name));
  }

  /** Returns whether the properties are to be read too. */
  private visitContents(holder: object, way: Way, isFar: boolean): boolean {
    const isOwn = way.owner.kind === "own";
    if (way.owner.kind === "node" && holder !== process.argv) return !Array.isArray(holder) || way.depth <= 2;
    if (ArrayBuffer.isView(holder) && holder.byteLength === holder.buffer.byteLength) {
      this.reach(holder.buffer, wayOn(way, "call", "buffer"));
      return false;
    }
    const entries = entriesOf(holder);
    const bytes = attempt(() => bytesOf(holder));
    const isLarge = isFar || (entries?.length ?? 0) > LONGEST_LIST || (bytes?.length ?? 0) > MOST_BYTES;
    if (isOwn || !(isLarge || isWeak(holder))) this.watch("contents", holder, way, isLarge);
    if (isLarge || bytes || isUrl(holder)) return false;
    const how = Array.isArray(holder) ? "value" : "entry";
    for (const [at, entry] of (entries ?? []).entries())
      if (isObject(entry)) this.reach(entry, wayOn(way, how, at));
    return true;
  }

  private visitProperty(holder: object, way: Way, key: PropertyKey, slot: PropertyDescriptor): void {
    const { value, get, set } = slot;
    const isInNode = way.owner.kind === "node";
    if (key === PROTOTYPE) this.reach(value, wayOn(way, "prototype", ""));
    if (typeof key === "number" || (isInNode && DEAD_ENDS.has(key))) return;
    if (typeof key === "symbol") this.reach(key, wayOn(way, "key", key));
    const isGlobal = holder === BUILT_INS || holder === GLOBAL;
    if (isObject(value) || typeof value === "symbol") {
      const next = wayOn(way, "value", key);
      if (isGlobal) next.owner = { name: String(key), kind: "node" };
      this.reach(value, next);
    }
    if (isGlobal) return;
    if (isInNode && way.depth === 0 && GETS_SETTING.test(String(key))) this.watchSetting(holder, way, key);
    if (set) this.reach(set, wayOn(way, "set", key));
    if (!get || types.isProxy(get)) return;
    this.reach(get, wayOn(way, "get", key));
    const isHarmless = isInNode
      ? HARMLESS_GETTERS.has(key as string) || key === promisify.custom
      : FORWARDING_GETTER.test(sourceOf(get));
    if (!isHarmless || isNative(get) || constructorOf(holder)) return;
    const setting = settingOf(holder, key);
    this.reach(setting.value, wayOn(way, "call", key));
    if (isInNode && set) this.watchSetting(holder, way, key);
  }

  private watchSetting(holder: object, way: Way, key: PropertyKey): void {
    this.owners.watches.push({
      aspect: "setting",
      holder,
      way,
      first: new Map([[key, settingOf(holder, key)]]),
    });
  }

  private watch(aspect: Aspect, holder: object, way: Way, isUnknown: boolean): Slots {
    const watch: Watch = { aspect, holder, way, first: new Map() };
    const slots: Slots =
      isUnknown && aspect === "contents" ? new Map([["", UNKNOWN]]) : read(watch, this.surveyor.internals);
    const isFixed = holder === BUILT_INS || types.isModuleNamespaceObject(holder);
    if (way.isQuiet || isFixed || slots.size === 0) return slots;
    for (const [key, slot] of slots)
      watch.first.set(key, isUnknown || this.isSavedWhole(slot.value, way) ? UNKNOWN : kept(aspect, slot));
    this.owners.watches.push(watch);
    return slots;
  }

  private readClosure(fn: object, from: Way): void {
    const { kind } = from.owner;
    if (this.neighbours.has(fn) || this.isOneOfMany(fn, from) || ++this.looks[kind] > MOST_CLOSURES[kind])
      return;
    const { scopes, scriptId, isInModule } = this.closureOf(fn);
    from.owner = this.ownerOfFunction(fn) ?? from.owner;
    if (from.owner.kind === "node") return;
    const hidden = new Set<string>();
    const around: Watch[] = [];
    this.owners.scopesAround.set(fn, around);
    for (const [at, scope] of scopes.entries()) {
      const isOutermost = at === scopes.length - 1;
      const names = Object.keys(scope).filter((name) => !hidden.has(name));
      for (const name of names) hidden.add(name);
      const key = `${scriptId} ${scopes.length - at} ${names}`;
      const similar = this.owners.scopes.get(key) ?? [];
      // Two closures from one factory may only look alike, so the project's are each watched.
      const mayBeOne = ({ first }: Watch) =>
        isOutermost ||
        (from.owner.kind !== "own" && names.every((name) => Object.is(first.get(name)?.value, scope[name])));
      let watch = similar.find(mayBeOne);
      if (!watch) {
        watch = this.watchScope(fn, from, names, scope, isOutermost && isInModule);
        this.owners.scopes.set(key, [...similar.slice(-20), watch]);
      }
      around.push(watch);
      // Most small closures never change, and each that is watched costs every checkpoint a look.
      const mayChange =
        from.owner.kind === "own" || isOutermost || names.length > FEW_VARIABLES || assignsAny(fn, names);
      if (mayChange && this.unwatched.delete(watch)) this.owners.watches.push(watch);
      if ((watch.witnesses as object[]).length < MOST_WITNESSES) watch.witnesses?.push(fn);
    }
  }

  /** A package may make hundreds of wrappers from one text. */
  private isOneOfMany(fn: object, { owner }: Way): boolean {
    const count = (this.texts.get(sourceOf(fn)) ?? 0) + 1;
    this.texts.set(sourceOf(fn), count);
    return owner.kind === "package" && count > MOST_ALIKE;
  }

  private watchScope(
    fn: object,
    way: Way,
    names: string[],
    scope: Record<string, unknown>,
    mayBeImported: boolean,
  ): Watch {
    const watch: Watch = { aspect: "variable", holder: fn, way, first: new Map(), witnesses: [] };
    let hasState = way.owner.kind === "own";
    for (const name of names) {
      const value = scope[name];
      watch.first.set(name, this.isSavedWhole(value, way) ? UNKNOWN : { value });
      hasState ||= typeof value !== "function" && !this.owners.ways.has(value);
      this.reach(value, wayOn(way, "variable", name));
      const isDeclaredHere =
        typeof value === "function" &&
        !types.isProxy(value) &&
        sourceOf(value).startsWith(`function ${name}(`);
      // Without this, each of lodash's functions would cost a look at its hundreds of neighbours.
      if (isDeclaredHere && !mayBeImported && names.length > 100) this.neighbours.add(value);
    }
    if (hasState && names.length > 0) this.unwatched.add(watch);
    return watch;
  }

  private closureOf(fn: object): Closure {
    const closure = this.closures.get(fn) ?? this.surveyor.internals.closureOf(fn);
    this.closures.set(fn, closure);
    return closure;
  }

  private ownerOfFunction(fn: object): Owner | undefined {
    const { scopes, scriptId = "" } = this.closureOf(fn);
    const isNodes = Object.keys(scopes.at(-1) ?? {}).some((name) => PRIMORDIAL.test(name));
    return this.surveyor.ownerOfScript(scriptId) ?? (isNodes ? { name: "node", kind: "node" } : undefined);
  }

  /** What a package made for the project, such as a logger or a schema, changes as the package's own state does. */
  private ownerOfInstance(prototype: object | null, { owner }: Way): Owner {
    const maker = owner.kind === "own" && !PLAIN.has(prototype) && constructorOf(prototype);
    const isPackages = maker && !isNative(maker) && this.ownerOfFunction(maker)?.kind === "package";
    return isPackages ? { name: owner.name, kind: "package" } : owner;
  }

  /** A socket, a timer or a stream changes by itself. */
  private isNodesInstance(holder: object): boolean {
    if (typeof holder === "function" || constructorOf(holder) || hasContents(holder)) return false;
    for (let link = Object.getPrototypeOf(holder); link; link = Object.getPrototypeOf(link)) {
      if (PLAIN.has(link)) return false;
      if (types.isProxy(link) || this.owners.ways.get(link)?.owner.kind === "node") return true;
      if (ownValue(constructorOf(link), "name") === "Timeout") return true;
    }
    return false;
  }
}

function changesUnseen(value: unknown): boolean {
  if (!isObject(value) || types.isProxy(value)) return false;
  return types.isGeneratorObject(value) || OPAQUE.has(Object.getPrototypeOf(value));
}

function isWide(holder: object): boolean {
  return !types.isModuleNamespaceObject(holder) && Reflect.ownKeys(holder).length > LONGEST_LIST;
}

function assignsAny(fn: object, names: string[]): boolean {
  const name = `(?<![\\w$.])(${names.join("|").replaceAll("$", "\\$")})(?![\\w$])`;
  return new RegExp(`${name}\\s*([-+*/%|&^?]*=(?![=>])|\\+\\+|--)|(\\+\\+|--)${name}`).test(sourceOf(fn));
}

const usesFields = new WeakMap<object, boolean>();

function mayHaveFields(holder: object): boolean {
  if (typeof holder === "function") return /^class\b[\s\S]*\bstatic\s+#/.test(sourceOf(holder));
  if (constructorOf(holder)) return false;
  for (let link = Object.getPrototypeOf(holder); link && !types.isProxy(link); ) {
    const maker = constructorOf(link);
    if (maker && !usesFields.has(maker)) usesFields.set(maker, /^class\b[\s\S]*\.#/.test(sourceOf(maker)));
    if (maker && usesFields.get(maker)) return true;
    link = Object.getPrototypeOf(link);
  }
  return false;
}
