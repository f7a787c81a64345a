/** Follows the way to a value that belongs to Node or to a module. */
import { EventEmitter } from "node:events";
import { attempt } from "../../../core/errors.ts";
import { type Place, Refused, type Step } from "./format.ts";
import type { Internals } from "./internals.ts";
import { isObject } from "./reflection.ts";
import { entriesOf } from "./watches.ts";

export const GLOBAL = globalThis;
/** The globals as they were before a cell could take their names, and prototypes that have no name. */
export const BUILT_INS: object = Object.create(null, Object.getOwnPropertyDescriptors(GLOBAL));
Object.assign(BUILT_INS, {
  EventEmitter,
  "async function": Object.getPrototypeOf(async () => {}),
  generator: Object.getPrototypeOf(function* () {}),
  "async generator": Object.getPrototypeOf(async function* () {}),
});
/** The globals behind getters, most of which load a part of Node. */
export const LAZY_GLOBALS = Object.getOwnPropertyNames(BUILT_INS).filter(
  (name) => Reflect.getOwnPropertyDescriptor(BUILT_INS, name)?.get,
);
// Reading one of the lazy ones would put it back over a variable of that name.
for (const name of ["process", "Buffer", "performance"])
  Object.defineProperty(BUILT_INS, name, { value: Reflect.get(GLOBAL, name) });

/** `root` is the place's module, if it has one. */
export function valueAt({ module, steps, type }: Place, root: unknown, internals: Internals): unknown {
  let value = module ? root : BUILT_INS;
  for (const step of steps) value = isObject(value) ? follow(value, step, internals) : undefined;
  if (typeof value === type && value !== null) return value;
  const path = steps.map(([how, key]) => key || how).join(".");
  throw new Refused(`${module?.specifier ?? "Node"} no longer has ${path || "what it exported"}`);
}

function follow(holder: object, [how, name, isSymbol]: Step, internals: Internals): unknown {
  if (how === "prototype") return Object.getPrototypeOf(holder);
  if (how === "variable") return internals.scopeOf(holder).get(name);
  if (how === "field") return new Map(internals.fieldsOf(holder)).get(name);
  if (how === "entry") return entriesOf(holder)?.[Number(name)];
  const key = isSymbol
    ? Object.getOwnPropertySymbols(holder).find((each) => (each.description ?? "") === name)
    : name;
  if (key === undefined || how === "key") return key;
  if (how === "get" || how === "set")
    return attempt(() => Reflect.getOwnPropertyDescriptor(holder, key))?.[how];
  return Reflect.get(holder, key, holder === BUILT_INS ? GLOBAL : holder);
}
