/** Reads objects without running their getters or a proxy's traps. */
import { types } from "node:util";

export function isObject(value: unknown): value is object {
  return (typeof value === "object" && value !== null) || typeof value === "function";
}

export function ownValue(holder: unknown, key: PropertyKey): unknown {
  if (!isObject(holder) || types.isProxy(holder)) return undefined;
  return Reflect.getOwnPropertyDescriptor(holder, key)?.value;
}

const { toString: functionText } = Function.prototype;

export function sourceOf(fn: object): string {
  return functionText.call(fn);
}

export function isNative(fn: object): boolean {
  return sourceOf(fn).endsWith("{ [native code] }");
}

/** The function whose `prototype` this is. */
export function constructorOf(prototype: unknown): object | undefined {
  const maker = ownValue(prototype, "constructor");
  return typeof maker === "function" && ownValue(maker, "prototype") === prototype ? maker : undefined;
}

export function classNameOf(prototype: unknown): string {
  const name = ownValue(constructorOf(prototype), "name") || ownValue(prototype, Symbol.toStringTag);
  return typeof name === "string" ? name : "a class without a name";
}

/** A built-in getter, as it was before any cell could replace or hide it. */
export function builtInGetter<T>(prototype: object, key: PropertyKey): (target: object) => T {
  const getter = Reflect.getOwnPropertyDescriptor(prototype, key)?.get;
  return (target) => getter?.call(target) as T;
}

/** The functions among an object's own values, getters and setters. */
export function ownFunctions(holder: object): object[] {
  return Reflect.ownKeys(holder).flatMap((key) => {
    const { value, get, set } = Reflect.getOwnPropertyDescriptor(holder, key) ?? {};
    return [value, get, set].filter((each) => typeof each === "function" && !types.isProxy(each));
  });
}
