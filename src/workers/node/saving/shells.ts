/** Makes each kind of node, as yet without its properties. */
import { Buffer } from "node:buffer";
import { promisify } from "node:util";
import { markerFor, THIS_MARKER } from "../variables/markers.ts";
import type { Reader } from "./container.ts";
import { type FunctionData, type Head, type Piece, Refused } from "./format.ts";
import { BUILT_INS } from "./places.ts";
import { type Evaluator, OPENING, Opening, withOpening } from "./private-fields.ts";
import { ownFunctions, ownValue, sourceOf } from "./reflection.ts";
import type { Scope } from "./scope.ts";

type Maker = new (...parts: unknown[]) => object;
type Wrapper = (...given: unknown[]) => Generator<object, void, unknown[]>;

/** A variable that closures share. */
interface Binding {
  evaluate: Evaluator;
  set(value: unknown): void;
}

export class Shells {
  readonly openings = new Map<unknown, Opening>();
  /** A closure's wrapper waits here for the variables, which may hold the closure itself. */
  private readonly waiting = new Map<unknown, Generator<object, void, unknown[]>>();
  private readonly wrappers = new Map<string, Wrapper>();
  private readonly opened = new Map<string, string | undefined>();

  constructor(
    private readonly scope: Scope,
    private readonly reader: Reader,
  ) {}

  make({ kind, data }: Head, parts: unknown[]): unknown {
    const [first, ...rest] = parts;
    switch (kind) {
      case "object":
        return {};
      case "array":
        return [];
      case "map":
        return new Map();
      case "set":
        return new Set();
      case "error":
        return new Error();
      case "date":
        return new Date(first as number);
      case "regexp":
        return new RegExp(first as string, rest[0] as string);
      case "boxed":
        return Object(first);
      case "url":
        return new URL(data as string);
      case "query":
        return typeof first === "string"
          ? new URLSearchParams(first)
          : Reflect.get(URL.prototype, "searchParams", first);
      case "buffer":
        return this.makeBuffer(data as { size: number; isShared: boolean; content: string | Piece });
      case "view":
        return new (ownValue(BUILT_INS, data as string) as Maker)(...parts);
      case "weakMap":
        return new WeakMap();
      case "weakSet":
        return new WeakSet();
      case "weakRef":
        return new WeakRef((first ?? {}) as object);
      case "proxy":
        return new (ownValue(BUILT_INS, "Proxy") as Maker)(...parts);
      case "promise":
        return settled(data === "fulfilled", first);
      case "intl": {
        const { name, options } = data as { name: string; options: { locale: string } };
        return new (ownValue(ownValue(BUILT_INS, "Intl"), name) as Maker)(options.locale, options);
      }
      case "binding":
        return this.makeBinding(data as string, first as Binding | undefined);
      case "variable":
        return first;
      case "symbol": {
        const { key, description } = data as { key?: string; description?: string };
        return key === undefined ? Symbol(description) : Symbol.for(key);
      }
      case "function":
        return this.makeFunction(data as FunctionData, parts);
      case "bound":
        return Reflect.apply(Function.prototype.bind, first, rest);
      case "promisified":
        return promisify(first as () => void);
      case "prototype":
        return ownValue(first, "prototype");
      case "member":
        return (
          ownFunctions(first as object).find((method) => sourceOf(method) === data) ??
          refuse("a method is gone")
        );
      default:
        return refuse(`its kind, ${kind}, is unknown`);
    }
  }

  giveVariables(fn: unknown, values: unknown[]): void {
    this.waiting.get(fn)?.next(values);
  }

  setShared(binding: unknown, value: unknown): void {
    (binding as Binding).set(value);
  }

  /** Closures are made one by one, and only `eval` can put them among variables that exist already. */
  private makeBinding(name: string, outer: Binding | undefined): Binding {
    const members = `evaluate: function () { return eval(arguments[0]) }, set: function () { ${name} = arguments[0] }`;
    const text = `function () { let ${name}${markerFor(name)}; return { ${members} } }`;
    return (this.compiled(text, outer?.evaluate) as unknown as () => Binding)();
  }

  private compiled(text: string, within: Evaluator | undefined): Wrapper {
    if (within) return this.scope.evaluate(text, within) as Wrapper;
    const wrapper = this.wrappers.get(text) ?? (this.scope.evaluate(text) as Wrapper);
    this.wrappers.set(text, wrapper);
    return wrapper;
  }

  private makeBuffer({
    size,
    isShared,
    content,
  }: {
    size: number;
    isShared: boolean;
    content: string | Piece;
  }) {
    const buffer = isShared ? new SharedArrayBuffer(size) : new ArrayBuffer(size);
    if (typeof content === "string") Buffer.from(buffer).write(content, "base64");
    else this.reader.readInto(buffer, content);
    return buffer;
  }

  private makeFunction(
    { expression, given, captured, isStrict, usesThis }: FunctionData,
    parts: unknown[],
  ): unknown {
    const [around, self] = parts.slice(given.length);
    if (!this.opened.has(expression)) this.opened.set(expression, withOpening(expression));
    const opened = this.opened.get(expression);
    const opening = opened === undefined ? undefined : new Opening();
    const start = `${isStrict ? '"use strict"; ' : ""}${usesThis ? THIS_MARKER : ""}`;
    const body = `${start}const [${captured}] = yield (${opened ?? expression}\n)`;
    const within = (this.openings.get(around) ?? (around as Binding | undefined))?.evaluate;
    const wrapper = this.compiled(`function* (${[...given, OPENING]}) { ${body} }`, within);
    const running = Reflect.apply(wrapper, self, [...parts.slice(0, given.length), opening]);
    const made = running.next().value as object;
    // A method is written inside an object.
    const fn = typeof made === "function" ? made : ownFunctions(made)[0];
    this.waiting.set(fn, running);
    if (opening) this.openings.set(fn, opening);
    return fn;
  }
}

function settled(isFulfilled: boolean, result: unknown): Promise<unknown> {
  const promise = isFulfilled ? Promise.resolve(result) : Promise.reject(result);
  // The rejection was reported when it happened.
  promise.catch(() => {});
  return promise;
}

function refuse(reason: string): never {
  throw new Refused(reason);
}
