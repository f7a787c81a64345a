/** Reads each kind of state that an object of Node's or of a module's has, to see later what changed. */
import { Buffer } from "node:buffer";
import type { EventEmitter } from "node:events";
import { types } from "node:util";
import { attempt } from "../../../core/errors.ts";
import { bare } from "../variables/bare.ts";
import type { ModuleRequest, Step } from "./format.ts";
import type { Internals } from "./internals.ts";

/** A `setting` is a property of Node's that hides its value behind a getter and a setter. */
export type Aspect = "property" | "setting" | "variable" | "field" | "contents" | "listeners";
export type Slots = Map<PropertyKey, PropertyDescriptor>;

export interface Owner {
  /** As in `module NAME`. */
  name: string;
  kind: "node" | "package" | "own";
}

export interface Way {
  /** Only a first step has it. */
  module?: ModuleRequest | undefined;
  from?: Way | undefined;
  step?: Step | undefined;
  depth: number;
  owner: Owner;
  /** Whether it leads through a closure or a #private field. */
  isHidden?: boolean;
  /** Whether it leads into a package's cache or Node's bookkeeping, where changes do not matter. */
  isQuiet?: boolean;
}

export interface Watch {
  aspect: Aspect;
  /** For variables, a function that they lie around. */
  holder: object;
  way: Way;
  first: Slots;
  /** For variables, the functions through which they can be set. */
  witnesses?: object[];
}

export interface Change {
  watch: Watch;
  key: PropertyKey;
  /** Undefined for what was deleted. */
  now: PropertyDescriptor | undefined;
}

/** Stands for a first value that a new import may not give again, so that the slot always counts as changed. */
export const UNKNOWN: PropertyDescriptor = { value: Symbol("unknown") };
/** Among an object's properties, these stand for its prototype, whether it takes new ones, and their order. */
export const [PROTOTYPE, IS_OPEN, ORDER] = [-1, -2, -3];
/** Settings that Node offers as a pair of functions. */
export const GETS_SETTING = /^getDefault(ResultOrder|AutoSelectFamily(AttemptTimeout)?)$/;

const { ownKeys, getOwnPropertyDescriptor, getPrototypeOf, isExtensible } = Reflect;
const { is } = Object;
const { forEach: eachOfMap } = Map.prototype;
const { forEach: eachOfSet } = Set.prototype;
const { getTime } = Date.prototype;

export function read({ aspect, holder, first }: Omit<Watch, "way">, internals: Internals): Slots {
  if (aspect === "property") return propertiesOf(holder);
  const slots: Slots = new Map();
  if (aspect === "contents") slots.set("", { value: contentsOf(holder, internals) });
  if (aspect === "field") for (const [name, value] of internals.fieldsOf(holder)) slots.set(name, { value });
  if (aspect === "setting")
    for (const key of first.keys())
      slots.set(
        key,
        GETS_SETTING.test(String(key)) || getOwnPropertyDescriptor(holder, key)?.set
          ? settingOf(holder, key)
          : UNKNOWN,
      );
  if (aspect === "variable") {
    const { scopes } = internals.closureOf(holder);
    for (const name of first.keys() as Iterable<string>)
      slots.set(name, { value: scopes.find((scope) => name in scope)?.[name] });
  }
  if (aspect === "listeners")
    for (const event of (holder as EventEmitter).eventNames())
      slots.set(event, { value: (holder as EventEmitter).rawListeners(event) });
  return slots;
}

export function settingOf(holder: object, key: PropertyKey): PropertyDescriptor {
  const value = attempt(() => Reflect.get(holder, key));
  return { value: GETS_SETTING.test(String(key)) ? attempt(value) : value };
}

export function setSetting(holder: object, key: PropertyKey, value: unknown): boolean {
  if (!GETS_SETTING.test(String(key))) return Reflect.set(holder, key, value);
  Reflect.get(holder, String(key).replace("get", "set"))(value);
  return true;
}

export function isUrl(holder: object): holder is URL {
  return getPrototypeOf(holder) === URL.prototype;
}

export function changesOf(watch: Watch, internals: Internals, changes: Change[]): void {
  const { first, aspect } = watch;
  if (aspect === "property" && looksUnchanged(watch)) return;
  const slots = read(watch, internals);
  if (aspect === "property" && watch.way.owner.kind === "own" && isReordered(first, slots)) {
    const names = [...slots.keys()].filter((key) => typeof key === "string");
    changes.push({ watch, key: ORDER, now: { value: JSON.stringify(bare(names)) } });
  }
  let known = 0;
  slots.forEach((now, key) => {
    const old = first.get(key);
    if (old) known++;
    // A setting that is no longer one shows among the properties.
    if (now !== UNKNOWN && !isSame(aspect, old, now)) changes.push({ watch, key, now: kept(aspect, now) });
  });
  if (known < first.size)
    for (const key of first.keys()) if (!slots.has(key)) changes.push({ watch, key, now: undefined });
}

/** Whether setting and deleting properties would leave them in another order. */
function isReordered(first: Slots, slots: Slots): boolean {
  const names = (of: Slots) => [...of.keys()].filter((key) => typeof key === "string" && !/^\d+$/.test(key));
  const now = names(slots);
  return names(first)
    .filter((key) => slots.has(key))
    .some((key, at) => key !== now[at]);
}

/** The usual case, told without building anything. */
function looksUnchanged({ holder, first }: Watch): boolean {
  const keys = ownKeys(holder);
  let count = 2;
  for (let at = 0; at < keys.length; at++) {
    const key = keys[at] as PropertyKey;
    if (!isWatched(holder, key)) continue;
    if (!isSame("property", first.get(key), getOwnPropertyDescriptor(holder, key))) return false;
    count++;
  }
  return (
    count === first.size &&
    first.get(PROTOTYPE)?.value === getPrototypeOf(holder) &&
    first.get(IS_OPEN)?.value === isExtensible(holder)
  );
}

function isWatched(holder: object, key: PropertyKey): boolean {
  // V8 looks through the stack for these.
  if (typeof holder === "function") return key !== "arguments" && key !== "caller";
  return !Array.isArray(holder) || typeof key !== "string" || !/^(\d+|length)$/.test(key);
}

export function isSame(aspect: Aspect, one?: PropertyDescriptor, other?: PropertyDescriptor): boolean {
  if (!one || !other) return one === other;
  if (aspect === "contents" || aspect === "listeners") return haveSameItems(one.value, other.value);
  return (
    is(one.value, other.value) &&
    one.get === other.get &&
    one.set === other.set &&
    one.writable === other.writable &&
    one.enumerable === other.enumerable &&
    one.configurable === other.configurable
  );
}

/** Bytes are read in place, so a slot that is to last needs a copy. */
export function kept(aspect: Aspect, slot: PropertyDescriptor): PropertyDescriptor {
  return aspect === "contents" && types.isUint8Array(slot.value)
    ? { value: new Uint8Array(slot.value) }
    : slot;
}

export function hasContents(holder: object): boolean {
  return (
    Array.isArray(holder) ||
    ArrayBuffer.isView(holder) ||
    [types.isMap, types.isSet, types.isDate, types.isAnyArrayBuffer, isWeak, isUrl].some((test) =>
      test(holder),
    )
  );
}

export function isWeak(holder: object): boolean {
  return types.isWeakMap(holder) || types.isWeakSet(holder);
}

/** A Map's keys and values in turn, or a Set's or an array's values. */
export function entriesOf(holder: object): unknown[] | undefined {
  const entries: unknown[] = [];
  if (Array.isArray(holder)) for (let at = 0; at < holder.length; at++) entries[at] = holder[at];
  else if (types.isMap(holder)) eachOfMap.call(holder, (value, key) => entries.push(key, value));
  else if (types.isSet(holder)) eachOfSet.call(holder, (value) => entries.push(value));
  else return undefined;
  return entries;
}

export function bytesOf(holder: object): Uint8Array | undefined {
  if (ArrayBuffer.isView(holder)) return new Uint8Array(holder.buffer, holder.byteOffset, holder.byteLength);
  return types.isAnyArrayBuffer(holder) ? new Uint8Array(holder) : undefined;
}

function contentsOf(holder: object, internals: Internals): unknown {
  if (isUrl(holder)) return [attempt(() => holder.href)];
  if (types.isDate(holder)) return [getTime.call(holder)];
  if (isWeak(holder)) return internals.weakEntriesOf(holder);
  // A buffer may have been detached.
  return entriesOf(holder) ?? attempt(() => bytesOf(holder)) ?? new Uint8Array();
}

function haveSameItems(one: unknown, other: unknown): boolean {
  if (types.isUint8Array(one) && types.isUint8Array(other)) return Buffer.compare(one, other) === 0;
  if (!Array.isArray(one) || !Array.isArray(other) || one.length !== other.length) return false;
  for (let at = 0; at < one.length; at++) if (!is(one[at], other[at])) return false;
  return true;
}

function propertiesOf(holder: object): Slots {
  const slots: Slots = new Map();
  for (const key of ownKeys(holder)) {
    if (!isWatched(holder, key)) continue;
    try {
      slots.set(key, getOwnPropertyDescriptor(holder, key) as PropertyDescriptor);
    } catch {
      // A namespace throws for an export that is not set yet.
    }
  }
  return slots
    .set(PROTOTYPE, { value: getPrototypeOf(holder) })
    .set(IS_OPEN, { value: isExtensible(holder) });
}
