/** What the file says: each object is a numbered node, so nothing recurses and nothing is saved twice. */
import { messageOf } from "../../../core/errors.ts";
import type { Transferred } from "../../protocol.ts";

/** JSON's own primitives, a node's number in brackets, or what JSON lacks. `{}` is undefined. */
export type Encoded = null | boolean | number | string | [number] | { number?: string; bigint?: string };

/** How to make a node's empty shell. `parts` must exist first. */
export interface Recipe<Value> {
  kind: Kind;
  data?: unknown;
  parts?: Value[];
}

export type Kind =
  | "object"
  | "array"
  | "map"
  | "set"
  | "date"
  | "regexp"
  | "error"
  | "boxed"
  | "url"
  | "query"
  | "buffer"
  | "view"
  | "text"
  | "symbol"
  | "function"
  | "bound"
  | "promisified"
  | "member"
  | "prototype"
  | "owned"
  | "binding"
  | "variable"
  | "proxy"
  | "promise"
  | "weakMap"
  | "weakSet"
  | "weakRef"
  | "intl";

export interface Head extends Recipe<Encoded> {
  /** The prototype is absent for an object that stays as its module made it. */
  prototype?: Encoded;
  isClosed?: true;
  /** The classes that give the object #private fields, a parent first. */
  classes?: Encoded[];
  /** Only in files of 0.1.0: the contents go into the module's own object. */
  home?: Place;
}

/**
 * A large node takes many rows, and only its first has the head. `properties` holds key, flags and
 * value, or key, flags, getter and setter. `items` holds elements, entries or a closure's variables.
 * For an ordinary object, the head is just the number of its prototype.
 */
export type Row = [id: number, head: Head | number | null, properties: Encoded[], items: Encoded[]];

export const FLAGS = { writable: 1, enumerable: 2, configurable: 4, accessor: 8, field: 16 };
/** A #private field's flags hold, from this bit on, which of the head's classes declares it. */
export const CLASS_BIT = 5;
export const ORDINARY = FLAGS.writable | FLAGS.enumerable | FLAGS.configurable;

export type Step = [
  how: "value" | "get" | "set" | "call" | "key" | "prototype" | "variable" | "field" | "entry",
  key: string,
  isSymbol?: true,
];

export interface ModuleRequest {
  how: "import" | "require";
  specifier: string;
}

export interface ImportedSource {
  name: string;
  path: string;
  /** Of the content that was imported. */
  digest: string;
  isEdited: boolean;
}

export interface LoadedModule extends ModuleRequest {
  value: unknown;
}

/** The way to a value from a module, or from Node's globals. */
export interface Place {
  module?: ModuleRequest;
  steps: Step[];
  type: string;
}

export interface FunctionData {
  /** An expression that gives the function, and runs none of the user's code. */
  expression: string;
  /** The names that the first `parts` have in the expression. Then come the binding or class around it, and `this`. */
  given: string[];
  /** The names that `items` have in the expression. */
  captured: string[];
  isStrict: boolean;
  usesThis?: boolean;
}

export type Piece = [start: number, size: number];

export interface Surroundings {
  workdirs: string[];
  /** Release 0.1.0 did not save it. */
  temp?: string | undefined;
  folder: string | undefined;
  changed: Record<string, string>;
  unset: string[];
  umask?: number | undefined;
}

export type Skipped = Transferred["skipped"][number];

/** What cells imported, and what they changed in it and in Node. */
export interface ModuleState {
  /** The lazy globals that were in use. */
  woken: string[];
  imports: (ModuleRequest & { file: string | undefined; fingerprint: number | undefined })[];
  /** Each `patches` is what `listOf` made. */
  changes: { name: string; cells: number[]; patches: Encoded; isNodes: boolean }[];
  constants?: Encoded;
  sources: ImportedSource[];
}

export interface Index {
  variables: [name: string, value: Encoded][];
  rows: Piece[];
  surroundings: Surroundings;
  /** Files of 0.1.0 lack it. */
  modules?: ModuleState;
}

/** A value that cannot be saved. Only the variables that hold it are left out. */
export class Refused extends Error {}
/** A variable that is too large as a whole, though each value in it could be saved. */
export class TooLarge extends Refused {}
export class Unreadable extends Error {}
export class Abandoned extends Error {}

export function flagsOf(found: PropertyDescriptor): number {
  return (
    (found.writable ? FLAGS.writable : 0) |
    (found.enumerable ? FLAGS.enumerable : 0) |
    (found.configurable ? FLAGS.configurable : 0) |
    (found.writable === undefined ? FLAGS.accessor : 0)
  );
}

/** `first` is the value, or the getter. */
export function descriptorOf(flags: number, first: unknown, setter: unknown): PropertyDescriptor {
  const content =
    flags & FLAGS.accessor
      ? { get: first, set: setter }
      : { value: first, writable: !!(flags & FLAGS.writable) };
  const attributes = {
    enumerable: !!(flags & FLAGS.enumerable),
    configurable: !!(flags & FLAGS.configurable),
  };
  return { ...content, ...attributes } as PropertyDescriptor;
}

/** Whether an error ends the whole save, and not only one value's. */
export function isFatal(error: unknown): boolean {
  return error instanceof Abandoned || (error instanceof Error && "syscall" in error);
}

export function reasonForLoading(error: unknown): string {
  return error instanceof Refused ? error.message : `loading it failed: ${messageOf(error).split("\n")[0]}`;
}

export function encodePrimitive(value: unknown): Encoded {
  if (value === undefined) return {};
  if (typeof value === "bigint") return { bigint: value.toString(16) };
  if (Object.is(value, -0)) return { number: "-0" };
  if (typeof value === "number" && !Number.isFinite(value)) return { number: String(value) };
  return value as Encoded;
}

export function decodePrimitive(value: Exclude<Encoded, [number]>): unknown {
  if (typeof value !== "object" || value === null) return value;
  const { number, bigint } = value;
  if (bigint !== undefined)
    return bigint.startsWith("-") ? -BigInt(`0x${bigint.slice(1)}`) : BigInt(`0x${bigint}`);
  return number === undefined ? undefined : Number(number);
}

/** The parameter that tells an edited module's URL from its earlier ones. A new worker needs none. */
export const EDITION = "sessionwell-edition";
const EDITIONS = new RegExp(`[?&]${EDITION}=\\d+`, "g");

export function withoutEdition(text: string): string {
  return text.replace(EDITIONS, "");
}
