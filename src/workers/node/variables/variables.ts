import { types } from "node:util";
import type { AnyNode } from "acorn";
import type { DescribeReply } from "../../protocol.ts";
import { defineShadow, isNodeGlobal, removeShadow, variableNamed } from "./shadows.ts";

const MOST_DESCRIBED = 5000;
// A longer value is left out and never cut, since a cut granted value would escape its mask.
const LONGEST_VALUE = 100;
/** The last result. It is saved with the variables, but is not listed, because no code assigned it. */
export const LAST_RESULT = "_";
const globals = globalThis as Record<string, unknown>;
const { getOwnPropertyDescriptor: descriptorOf, getOwnPropertyNames, getPrototypeOf } = Object;
const { stringify } = JSON;

/** The names that cells have put on `globalThis`. */
export class Variables {
  private readonly builtIn = new Set(getOwnPropertyNames(globals));
  private lastResult: unknown;
  private told = new Set<string>();

  names(): string[] {
    return getOwnPropertyNames(globals).filter((name) => !this.builtIn.has(name));
  }

  /** The names that have appeared since the last call. */
  takeNewNames(): string[] {
    const { told } = this;
    this.told = new Set(this.names());
    return [...this.told].filter((name) => !told.has(name));
  }

  define(name: string, value: unknown): void {
    const configurable = descriptorOf(globals, name)?.configurable ?? true;
    if (configurable && isNodeGlobal(name)) defineShadow(name, value);
    else Object.defineProperty(globals, name, { value, writable: true, enumerable: true, configurable });
    this.builtIn.delete(name);
  }

  remove(name: string): void {
    if (isNodeGlobal(name)) {
      removeShadow(name);
      this.builtIn.add(name);
    } else Reflect.deleteProperty(globals, name);
  }

  /** A name keeps its old value until it is assigned. Returns what removes those that never were. */
  declare(names: string[]): () => void {
    const fresh = names.filter((name) => !descriptorOf(globals, name));
    for (const name of names) {
      const old = variableNamed(name);
      this.define(name, old?.get ? globals[name] : old?.value);
    }
    return () => {
      for (const name of fresh) if (globals[name] === undefined) Reflect.deleteProperty(globals, name);
    };
  }

  /** `_` is the last result, unless the code has its own use for the name, as lodash has. */
  rememberResult(value: unknown): void {
    const own = descriptorOf(globals, LAST_RESULT);
    const isOurs = !own || (this.builtIn.has(LAST_RESULT) && Object.is(own.value, this.lastResult));
    this.lastResult = isOurs ? value : undefined;
    if (isOurs) {
      this.define(LAST_RESULT, value);
      this.builtIn.add(LAST_RESULT);
    } else this.builtIn.delete(LAST_RESULT);
  }

  /** Runs none of the user's code: no getter, and no trap of a proxy. */
  describe(modules: Set<unknown>): DescribeReply {
    const shown = this.names().flatMap((name) => {
      const { value, get } = variableNamed(name) ?? {};
      const isModule = typeof value === "object" && modules.has(value);
      return name.startsWith("_") || isModule ? [] : [{ name, value, get }];
    });
    const variables = shown
      .slice(0, MOST_DESCRIBED)
      .map(({ name, value, get }) =>
        get
          ? { name, type: "getter" }
          : { name, type: typeOf(value), ...sizeOf(value), ...shortValueOf(value) },
      );
    return { variables, total: shown.length };
  }
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (types.isProxy(value)) return "Proxy";
  if (typeof value === "function")
    return /^class\b/.test(Function.prototype.toString.call(value)) ? "class" : "function";
  if (typeof value !== "object") return typeof value;
  const name = plainProperty(plainProperty(getPrototypeOf(value), "constructor"), "name");
  return typeof name === "string" && name ? name : "Object";
}

function shortValueOf(value: unknown): { value?: string } {
  const isLong = typeof value === "string" && value.length > LONGEST_VALUE;
  if (isLong || !["string", "number", "bigint", "boolean"].includes(typeof value)) return {};
  const text = typeof value === "string" ? stringify(value) : `${value}`;
  return text.length <= LONGEST_VALUE ? { value: text } : {};
}

function plainProperty(owner: unknown, key: string): unknown {
  return owner && !types.isProxy(owner) ? descriptorOf(owner, key)?.value : undefined;
}

function sizeOf(value: unknown): { size?: number; bytes?: number } {
  if (typeof value === "string") return { size: value.length };
  if (typeof value !== "object" || value === null || types.isProxy(value)) return {};
  const ask = (prototype: object, key: string): number => Reflect.get(prototype, key, value);
  if (Array.isArray(value)) return { size: value.length };
  if (types.isMap(value)) return { size: ask(Map.prototype, "size") };
  if (types.isSet(value)) return { size: ask(Set.prototype, "size") };
  if (types.isArrayBuffer(value)) return { bytes: ask(ArrayBuffer.prototype, "byteLength") };
  if (types.isTypedArray(value))
    return { size: ask(Uint8Array.prototype, "length"), bytes: ask(Uint8Array.prototype, "byteLength") };
  return getPrototypeOf(value) === Object.prototype ? { size: Object.keys(value).length } : {};
}

/** The names that a declaration's pattern gives values to. */
export function namesBoundBy(pattern: AnyNode | null): string[] {
  if (pattern?.type === "Identifier") return [pattern.name];
  if (pattern?.type === "ArrayPattern") return pattern.elements.flatMap(namesBoundBy);
  if (pattern?.type === "ObjectPattern") return pattern.properties.flatMap(namesBoundBy);
  if (pattern?.type === "Property") return namesBoundBy(pattern.value);
  if (pattern?.type === "RestElement") return namesBoundBy(pattern.argument);
  return pattern?.type === "AssignmentPattern" ? namesBoundBy(pattern.left) : [];
}
