/** Says how each object is to be made again, or why it cannot be. */
import { Buffer } from "node:buffer";
import { isDeepStrictEqual, types } from "node:util";
import type { Writer } from "./container.ts";
import { Refused } from "./format.ts";
import type { Functions, Plan } from "./functions.ts";
import type { Internals } from "./internals.ts";
import { isInSideTable, Lineages } from "./lineage.ts";
import type { Owners } from "./owners.ts";
import { builtInGetter, classNameOf, constructorOf } from "./reflection.ts";
import type { Scope } from "./scope.ts";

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
  [types.isGeneratorObject, "a generator"],
  [types.isArgumentsObject, "an arguments object"],
  [(value) => Reflect.get(JSON, "isRawJSON")?.(value) === true, "raw JSON"],
  [types.isExternal, "a native handle"],
  [types.isModuleNamespaceObject, "a module that no cell imported"],
];

export class Planner {
  /** The imports that saved values lead through, and those of the value being saved. */
  readonly modulesUsed = new Set<string>();
  readonly modulesPending = new Set<string>();
  private readonly owners: Owners;
  private readonly lineages: Lineages;

  constructor(
    scope: Scope,
    readonly functions: Functions,
    private readonly internals: Internals,
    private readonly writer: Writer,
  ) {
    this.owners = scope.baseline.owners;
    this.lineages = new Lineages(this.owners, functions, internals);
  }

  planSymbol(symbol: symbol): Plan {
    const key = Symbol.keyFor(symbol);
    const owned = key === undefined && this.planOwned(symbol);
    return owned || { kind: "symbol", data: { key, description: symbol.description } };
  }

  plan(value: object): Plan {
    const known = this.planOwned(value) ?? this.functions.plans.get(value);
    if (known) return known;
    if (types.isProxy(value)) return this.planProxy(value);
    if (typeof value === "function") return this.functions.plan(value);
    const maker = constructorOf(value);
    if (this.functions.isClass(maker)) return { kind: "prototype", parts: [maker] };
    const { classes } = this.lineages.of(Object.getPrototypeOf(value));
    const plan = this.planInstance(value);
    return classes ? { ...plan, ...this.functions.fieldsOf(value, classes) } : plan;
  }

  private planOwned(value: unknown): Plan | undefined {
    const place = this.owners.placeOf(value);
    if (place?.module) this.modulesPending.add(`${place.module.how} ${place.module.specifier}`);
    return place && { kind: "owned", data: place };
  }

  private planProxy(proxy: object): Plan {
    const slots = this.internals.slotsOf(proxy);
    if (!slots.get("[[Handler]]")) throw new Refused("a revoked Proxy");
    return { kind: "proxy", parts: [slots.get("[[Target]]"), slots.get("[[Handler]]")] };
  }

  private planPromise(promise: object): Plan {
    const slots = this.internals.slotsOf(promise);
    const state = slots.get("[[PromiseState]]");
    if (state === "pending") throw new Refused("a pending promise");
    if (Object.getPrototypeOf(promise) !== Promise.prototype || Object.keys(promise).length > 0)
      throw new Refused("a promise with members of its own");
    return { kind: "promise", data: state, parts: [slots.get("[[PromiseResult]]")] };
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
    const plan = this.planBuiltIn(value) ?? (lineage.opaque && planOpaque(value, prototype));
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
    if (types.isPromise(value)) return this.planPromise(value);
    if (types.isWeakMap(value)) return { kind: "weakMap", items: this.internals.weakEntriesOf(value) };
    if (types.isWeakSet(value)) return { kind: "weakSet", items: this.internals.weakEntriesOf(value) };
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
    const url = new Map(this.internals.fieldsOf(value)).get("#context");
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

const { deref } = WeakRef.prototype;
const WEAK_REF: object = WeakRef.prototype;
const INTL = globalThis.Intl as unknown as Record<string, typeof Intl.Collator> | undefined;

/** A WeakRef is made from its target, and one of Intl's formats from its options. */
function planOpaque(value: object, prototype: object): Plan | undefined {
  if (prototype === WEAK_REF) return { kind: "weakRef", parts: [deref.call(value)] };
  const name = classNameOf(prototype);
  const Format = INTL?.[name];
  if (Format?.prototype !== prototype || !("resolvedOptions" in prototype)) return undefined;
  const options = Format.prototype.resolvedOptions.call(value);
  const isAlike = isDeepStrictEqual(new Format(options.locale, options).resolvedOptions(), options);
  // A date's options are resolved to a pattern's fields, which may not lead back to that pattern.
  const shows = (format: object) => Reflect.get(prototype, "formatToParts").call(format, 1e12);
  const looksAlike =
    name !== "DateTimeFormat" || isDeepStrictEqual(shows(new Format(options.locale, options)), shows(value));
  return isAlike && looksAlike ? { kind: "intl", data: { name, options } } : undefined;
}

function* flattened(entries: Iterable<[unknown, unknown]>): Generator<unknown> {
  for (const [key, value] of entries) {
    yield key;
    yield value;
  }
}
