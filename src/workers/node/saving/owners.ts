/** Finds the values that belong to Node or to a module. They are saved as the way to them. */

import { EventEmitter } from "node:events";
import { isBuiltin } from "node:module";
import { promisify, types } from "node:util";
import { attempt } from "../../../core/errors.ts";
import type { ModuleRequest, Scope } from "../variables/scope.ts";
import { type Place, Refused, type Step } from "./format.ts";
import { constructorOf, isNative, isObject, ownValue, sourceOf } from "./reflection.ts";

const MOST_VALUES = 100_000;
const MOST_STEPS = 8;
const LONGEST_ARRAY = 1000;
// Node's other getters load a library, open a stream or print a warning.
const HARMLESS_GETTERS = new Set(
  "process Buffer performance crypto subtle promises stdout stderr".split(" "),
);
// These properties lead to what cells have loaded or registered, which a new worker lacks.
const DEAD_ENDS = new Set<PropertyKey>(["mainModule", "_cache", "_events"]);
// How compilers export a name from a CommonJS module.
const FORWARDING_GETTER = /^(\(\)\s*=>\s*[\w$.]+|(function|get)\s*\(\)\s*\{\s*return [\w$.]+;?\s*\})$/;

/** The globals as they were before a cell could take their names, and prototypes that have no name. */
const BUILT_INS: object = Object.create(null, Object.getOwnPropertyDescriptors(globalThis));
Object.assign(BUILT_INS, {
  EventEmitter,
  "async function": Object.getPrototypeOf(async () => {}),
  generator: Object.getPrototypeOf(function* () {}),
  "async generator": Object.getPrototypeOf(async function* () {}),
});
// Reading one of the lazy ones would put it back over a variable of that name.
for (const name of ["process", "Buffer", "performance"])
  Object.defineProperty(BUILT_INS, name, { value: Reflect.get(globalThis, name) });
const GLOBAL = globalThis;

interface Way {
  module?: ModuleRequest | undefined;
  from?: Way;
  step?: Step;
  depth: number;
}

export class Owners {
  private readonly ways = new Map<unknown, Way>();

  constructor(
    scope: Scope,
    private readonly isFromCell: (fn: object) => boolean,
    private readonly tick: () => void,
  ) {
    const modules = scope.modules();
    const variables = new Set(scope.names());
    this.ways.set(GLOBAL, { depth: 1, step: ["value", "globalThis"] });
    this.explore([[BUILT_INS, undefined]]);
    // A lazy global becomes a plain value once it is used.
    for (const name of Object.getOwnPropertyNames(BUILT_INS)) {
      const value = variables.has(name) ? undefined : ownValue(GLOBAL, name);
      const isLazy = Reflect.getOwnPropertyDescriptor(BUILT_INS, name)?.get;
      if (isLazy && value) this.explore([[value, undefined]], ["call", name]);
    }
    for (const isNodes of [true, false]) {
      const chosen = modules.filter(({ specifier }) => isBuiltin(specifier) === isNodes);
      this.explore(chosen.map(({ how, specifier, value }) => [value, { how, specifier }]));
    }
  }

  placeOf(value: unknown): Place | undefined {
    const way = this.ways.get(value);
    if (!way || this.isCellsOwn(value)) return undefined;
    const steps: Step[] = [];
    for (let at: Way | undefined = way; at?.step; at = at.from) steps.unshift(at.step);
    return { module: way.module, steps, type: typeof value };
  }

  /** A cell may have put its function, class or instance into a module, which will not have it again. */
  private isCellsOwn(value: unknown): boolean {
    if (!isObject(value) || types.isProxy(value)) return false;
    const maker =
      typeof value === "function"
        ? value
        : (constructorOf(value) ?? constructorOf(Object.getPrototypeOf(value)));
    return maker !== undefined && this.isFromCell(maker);
  }

  /** Searches breadth first, since the shortest path is the likeliest to be public and to last. */
  private explore(roots: [unknown, ModuleRequest | undefined][], firstStep?: Step): void {
    const queue: [object, Way][] = [];
    const reach = (value: unknown, way: Way) => {
      if ((!isObject(value) && typeof value !== "symbol") || this.ways.has(value)) return;
      this.ways.set(value, way);
      if (isObject(value) && !types.isProxy(value) && way.depth < MOST_STEPS) queue.push([value, way]);
    };
    for (const [value, module] of roots) reach(value, { module, step: firstStep, depth: 0 });
    for (const [holder, from] of queue) {
      if (this.ways.size > MOST_VALUES) return;
      const { module, depth } = from;
      for (const [step, value] of stepsFrom(holder, isNodes(module))) {
        this.tick();
        reach(value, { module, from, step, depth: depth + 1 });
      }
    }
  }
}

export function isNodes(module: ModuleRequest | undefined): boolean {
  return module === undefined || isBuiltin(module.specifier);
}

function* stepsFrom(holder: object, isInNode: boolean): Generator<[Step, unknown]> {
  if (ArrayBuffer.isView(holder) || (Array.isArray(holder) && holder.length > LONGEST_ARRAY)) return;
  for (const key of Reflect.ownKeys(holder)) {
    if (DEAD_ENDS.has(key)) continue;
    const step = (how: Step[0]): Step =>
      typeof key === "string" ? [how, key] : [how, key.description ?? "", true];
    const { value, get, set } = describe(holder, key) ?? {};
    if (typeof key === "symbol") yield [step("key"), key];
    if (value) yield [step("value"), value];
    if (holder === BUILT_INS) continue;
    if (set) yield [step("set"), set];
    if (!get || types.isProxy(get)) continue;
    yield [step("get"), get];
    const isHarmless = isInNode
      ? HARMLESS_GETTERS.has(key as string) || key === promisify.custom
      : FORWARDING_GETTER.test(sourceOf(get));
    if (isHarmless && !isNative(get) && !constructorOf(holder))
      yield [step("call"), attempt(() => get.call(holder))];
  }
  yield [["prototype", ""], Object.getPrototypeOf(holder)];
}

/** A namespace throws for an export that is not set yet. */
function describe(holder: object, key: PropertyKey): PropertyDescriptor | undefined {
  return attempt(() => Reflect.getOwnPropertyDescriptor(holder, key));
}

/** `root` is the place's module, if it has one. */
export function valueAt({ module, steps, type }: Place, root: unknown): unknown {
  let value = module ? root : BUILT_INS;
  for (const step of steps) value = isObject(value) ? follow(value, step) : undefined;
  if (typeof value === type && value !== null) return value;
  const path = steps.map(([how, key]) => key || how).join(".");
  throw new Refused(`${module?.specifier ?? "Node"} no longer has ${path || "what it exported"}`);
}

function follow(holder: object, [how, name, isSymbol]: Step): unknown {
  if (how === "prototype") return Object.getPrototypeOf(holder);
  const key = isSymbol
    ? Object.getOwnPropertySymbols(holder).find((each) => (each.description ?? "") === name)
    : name;
  if (key === undefined || how === "key") return key;
  if (how === "get" || how === "set") return describe(holder, key)?.[how];
  return Reflect.get(holder, key, holder === BUILT_INS ? GLOBAL : holder);
}
