/** Says how each object is to be made again, or why it cannot be. */
import { Buffer } from "node:buffer";
import { types } from "node:util";
import type { Scope } from "../variables/scope.ts";
import type { Writer } from "./container.ts";
import { type Place, Refused } from "./format.ts";
import { Functions, type Plan } from "./functions.ts";
import type { Internals } from "./internals.ts";
import { isInSideTable, Lineages } from "./lineage.ts";
import { isNodes, Owners } from "./owners.ts";
import { builtInGetter, classNameOf, constructorOf, ownFunctions } from "./reflection.ts";

const LONGEST_INLINE_BUFFER = 1024;
const TYPED_ARRAY: object = Object.getPrototypeOf(Uint8Array.prototype);
const typedArrayName = builtInGetter<string | undefined>(TYPED_ARRAY, Symbol.toStringTag);
const hrefOf = builtInGetter<string>(URL.prototype, "href");
const REGEXP_FLAGS = Object.entries({
  d: "hasIndices",
  g: "global",
  i: "ignoreCase",
  m: "multiline",
  s: "dotAll",
  u: "unicode",
  v: "unicodeSets",
  y: "sticky",
});
const BOXES = [
  [types.isNumberObject, Number],
  [types.isStringObject, String],
  [types.isBooleanObject, Boolean],
  [types.isSymbolObject, Symbol],
] as const;
const NEVER_SAVED: [(value: object) => boolean, string][] = [
  [types.isPromise, "a promise"],
  [types.isGeneratorObject, "a generator"],
  [types.isWeakMap, "a WeakMap"],
  [types.isWeakSet, "a WeakSet"],
  [types.isArgumentsObject, "an arguments object"],
  [(value) => Reflect.get(JSON, "isRawJSON")?.(value) === true, "raw JSON"],
  [types.isExternal, "a native handle"],
  [types.isModuleNamespaceObject, "a module that no cell imported"],
];

export class Planner {
  readonly functions: Functions;
  private readonly owners: Owners;
  private readonly lineages: Lineages;

  constructor(
    scope: Scope,
    private readonly internals: Internals,
    private readonly writer: Writer,
    tick: () => void,
  ) {
    this.functions = new Functions(scope.compiled(), internals);
    this.owners = new Owners(scope, (fn) => this.functions.isFromCell(fn), tick);
    this.lineages = new Lineages(this.owners, this.functions, internals);
  }

  planSymbol(symbol: symbol): Plan {
    const key = Symbol.keyFor(symbol);
    const place = key === undefined && this.owners.placeOf(symbol);
    return place
      ? { kind: "owned", data: place }
      : { kind: "symbol", data: { key, description: symbol.description } };
  }

  plan(value: object): Plan & { home?: Place } {
    const place = this.owners.placeOf(value);
    // A cell may have changed a module's data, such as a JSON file that it required.
    if (place && !isNodes(place.module)) {
      if (isData(value, this.functions)) return { ...this.planInstance(value), home: place };
      if (isCopied(value)) return this.planInstance(value);
    }
    if (place) return { kind: "owned", data: place };
    if (types.isProxy(value)) throw new Refused("a Proxy");
    if (typeof value === "function") return this.functions.plan(value);
    const maker = constructorOf(value);
    if (this.functions.isClass(maker)) return { kind: "prototype", parts: [maker] };
    return this.planInstance(value);
  }

  private planInstance(value: object): Plan {
    const prototype = Object.getPrototypeOf(value);
    const lineage = this.lineages.of(prototype);
    const refuse = (why: string) => new Refused(`an instance of ${classNameOf(prototype)}, ${why}`);
    if (lineage.isPrivate) throw refuse("which has #private members");
    if (lineage.library && (isInSideTable(lineage, value) || this.hasUnknownSymbol(value)))
      throw refuse("whose module keeps its state private");
    if (Array.isArray(value)) return { kind: "array" };
    if (lineage.kind === "url") return { kind: "url", data: hrefOf(value) };
    if (lineage.kind === "query") return this.planQuery(value);
    const plan = this.planBuiltIn(value);
    if (plan) return plan;
    for (const [is, what] of NEVER_SAVED) if (is(value)) throw new Refused(what);
    if (lineage.opaque) throw refuse("whose state is inside Node or a module");
    if (prototype && !constructorOf(prototype) && classNameOf(prototype).endsWith("Iterator"))
      throw new Refused("an iterator");
    return { kind: "object" };
  }

  private hasUnknownSymbol(value: object): boolean {
    return Object.getOwnPropertySymbols(value).some(
      (key) => !Symbol.keyFor(key) && !this.owners.placeOf(key),
    );
  }

  private planBuiltIn(value: object): Plan | undefined {
    if (types.isMap(value)) return { kind: "map", items: flattened(Map.prototype.entries.call(value)) };
    if (types.isSet(value)) return { kind: "set", items: Set.prototype.values.call(value) };
    if (types.isDate(value)) return { kind: "date", parts: [Date.prototype.getTime.call(value)] };
    if (types.isNativeError(value)) return { kind: "error" };
    if (ArrayBuffer.isView(value)) return planView(value);
    if (types.isAnyArrayBuffer(value)) return this.planBuffer(value);
    if (types.isRegExp(value)) {
      const flags = REGEXP_FLAGS.map(([flag, name]) =>
        Reflect.get(RegExp.prototype, name, value) ? flag : "",
      );
      return { kind: "regexp", parts: [Reflect.get(RegExp.prototype, "source", value), flags.join("")] };
    }
    if (!types.isBoxedPrimitive(value)) return undefined;
    const box = BOXES.find(([is]) => is(value))?.[1] ?? BigInt;
    return { kind: "boxed", parts: [Reflect.apply(box.prototype.valueOf, value, [])] };
  }

  /** A URL's `searchParams` must go on changing that URL. */
  private planQuery(value: object): Plan {
    const url = this.internals.slotsOf(value).get("#context");
    return { kind: "query", parts: [url ?? URLSearchParams.prototype.toString.call(value)] };
  }

  private planBuffer(buffer: ArrayBufferLike): Plan {
    const isShared = types.isSharedArrayBuffer(buffer);
    const { prototype } = isShared ? SharedArrayBuffer : ArrayBuffer;
    // Nothing tells whether a view of a resizable buffer follows the buffer's length.
    if (Reflect.get(prototype, isShared ? "growable" : "resizable", buffer))
      throw new Refused("a resizable buffer");
    const size: number = Reflect.get(prototype, "byteLength", buffer);
    const content =
      size > LONGEST_INLINE_BUFFER
        ? this.writer.putBuffer(buffer, size)
        : Buffer.from(new Uint8Array(buffer, 0, size)).toString("base64");
    return { kind: "buffer", data: { size, isShared, content } };
  }
}

function planView(view: ArrayBufferView): Plan {
  const name = typedArrayName(view);
  const read = (key: string) => Reflect.get(name ? TYPED_ARRAY : DataView.prototype, key, view);
  const parts = [read("buffer"), read("byteOffset"), read(name ? "length" : "byteLength")];
  return { kind: "view", data: name ?? "DataView", parts };
}

const DATA_PROTOTYPES = new Set<object>([Object.prototype, Array.prototype, Map.prototype, Set.prototype]);

function isData(value: object, functions: Functions): boolean {
  if (types.isProxy(value) || !DATA_PROTOTYPES.has(Object.getPrototypeOf(value))) return false;
  if (Array.isArray(value)) return true;
  return !Object.hasOwn(value, "__esModule") && ownFunctions(value).every((fn) => functions.isFromCell(fn));
}

/** Whether a module's value is saved by copy: a cell may have put it there, and a new worker lacks it. */
function isCopied(value: object): boolean {
  return [types.isDate, types.isRegExp, types.isAnyArrayBuffer, ArrayBuffer.isView].some((is) => is(value));
}

function* flattened(entries: Iterable<[unknown, unknown]>): Generator<unknown> {
  for (const [key, value] of entries) {
    yield key;
    yield value;
  }
}
