/** A change to Node or a module, as a value that can be saved and applied to a new worker. */
import type { EventEmitter } from "node:events";
import { types } from "node:util";
import { type ClassExpression, parseExpressionAt } from "acorn";
import { attempt } from "../../../core/errors.ts";
import { descriptorOf, flagsOf, ORDINARY, Refused } from "./format.ts";
import type { Internals } from "./internals.ts";
import { ownValue, sourceOf } from "./reflection.ts";
import { OPTIONS } from "./syntax.ts";
import {
  type Aspect,
  bytesOf,
  type Change,
  IS_OPEN,
  isUrl,
  ORDER,
  PROTOTYPE,
  setSetting,
} from "./watches.ts";

/** For a variable, the holders are functions that it lies around. */
type Patch = [aspect: Aspect, holders: object[], key: PropertyKey, slot?: PropertyDescriptor];

const PATCH_LENGTH = 6;

/** One flat list, since a large JSON file is thousands of patches. */
export function listOf(changes: Change[]): unknown[] {
  return changes.map(patchOf).flatMap(([aspect, holders, key, slot]) => {
    const content = slot?.get || slot?.set ? [slot.get, slot.set] : [slot?.value, null];
    const flags = slot && (slot.configurable === undefined ? ORDINARY : flagsOf(slot));
    return [aspect, aspect === "variable" ? holders : holders[0], key, flags, ...content];
  });
}

function patchesIn(list: unknown[]): Patch[] {
  return Array.from({ length: list.length / PATCH_LENGTH }, (_, at) => {
    const [aspect, holder, key, flags, first, second] = list.slice(
      at * PATCH_LENGTH,
      (at + 1) * PATCH_LENGTH,
    );
    const slot = typeof flags === "number" ? descriptorOf(flags, first, second) : undefined;
    return [aspect, aspect === "variable" ? holder : [holder], key, slot] as Patch;
  });
}

function patchOf({ watch, key, now }: Change): Patch {
  const { aspect, holder, witnesses } = watch;
  if (aspect !== "listeners") return [aspect, witnesses?.length ? witnesses : [holder], key, now];
  // Node wraps what `once` is given.
  const listeners = (now?.value ?? []).map((raw: object) => [
    ownValue(raw, "listener") ?? raw,
    "listener" in raw,
  ]);
  return [aspect, [holder], key, { value: listeners }];
}

export function apply(list: unknown[], internals: Internals): void {
  // An import shows another module's variable and cannot be set, so a variable's patch is judged only at the end.
  const doubtful = patchesIn(list).filter((patch) => !applyOne(patch, internals));
  const failed = doubtful.find((patch) => !applyOne(patch, internals));
  if (failed) throw new Refused(`its ${String(failed[2]) || "contents"} cannot be set again`);
}

function applyOne([aspect, holders, key, slot]: Patch, internals: Internals): boolean {
  const holder = holders[0] as object;
  const value = slot?.value;
  if (aspect === "property") return setProperty(holder, key, slot);
  if (aspect === "setting") return setSetting(holder, key, value);
  if (aspect === "field") return internals.setField(holder, key as string, value);
  if (aspect === "contents") return setContents(holder, value);
  if (aspect === "variable")
    return (
      Object.is(internals.scopeOf(holder).get(key as string), value) ||
      holders.filter(canBePausedAtOnce).some((fn) => internals.setVariable(fn, key as string, value))
    );
  for (const [listener, isOnce] of value)
    (holder as EventEmitter)[isOnce ? "once" : "on"](key as string, listener);
  return true;
}

/** A class without a parent runs its fields' initialisers before its constructor. */
function canBePausedAtOnce(fn: object): boolean {
  if (!sourceOf(fn).startsWith("class")) return true;
  const tree = attempt(() => parseExpressionAt(sourceOf(fn), 0, OPTIONS)) as ClassExpression | undefined;
  const members = tree?.body?.body ?? [];
  const hasInitialisers = members.some(
    (each) => each.type === "PropertyDefinition" && !each.static && each.value,
  );
  return (
    members.some((each) => "kind" in each && each.kind === "constructor") &&
    (!!tree?.superClass || !hasInitialisers)
  );
}

export function setProperty(holder: object, key: PropertyKey, slot: PropertyDescriptor | undefined): boolean {
  if (!slot) return Reflect.deleteProperty(holder, key);
  if (key === ORDER) {
    for (const each of JSON.parse(slot.value)) {
      const old = Reflect.getOwnPropertyDescriptor(holder, each) ?? { configurable: true };
      if (Reflect.deleteProperty(holder, each)) setProperty(holder, each, old);
    }
    return true;
  }
  if (key === PROTOTYPE) return Reflect.setPrototypeOf(holder, slot.value);
  if (key === IS_OPEN) return slot.value || Reflect.preventExtensions(holder);
  // A cell may have given every object a `get` or a `value`.
  return Reflect.defineProperty(holder, key, Object.assign(Object.create(null), slot));
}

function setContents(holder: object, contents: unknown[] | Uint8Array): boolean {
  if (!Array.isArray(contents)) {
    const bytes = bytesOf(holder);
    if (bytes?.length === contents.length) bytes.set(contents);
    return bytes?.length === contents.length;
  }
  if (Array.isArray(holder)) {
    Reflect.set(holder, "length", contents.length);
    return contents.every((item, at) => Reflect.set(holder, at, item) || Object.isFrozen(holder));
  }
  if (isUrl(holder)) holder.href = contents[0] as string;
  else if (types.isDate(holder)) Date.prototype.setTime.call(holder, contents[0] as number);
  else if (types.isMap(holder) || types.isWeakMap(holder)) {
    if (types.isMap(holder)) Map.prototype.clear.call(holder);
    const { set } = (types.isMap(holder) ? Map : WeakMap).prototype;
    for (let at = 0; at < contents.length; at += 2)
      Reflect.apply(set, holder, [contents[at], contents[at + 1]]);
  } else {
    if (types.isSet(holder)) Set.prototype.clear.call(holder);
    const { add } = (types.isSet(holder) ? Set : WeakSet).prototype;
    for (const item of contents) Reflect.apply(add, holder, [item]);
  }
  return true;
}
