/** Makes each kind of node, as yet without its properties. */
import { Buffer } from "node:buffer";
import { promisify } from "node:util";
import type { Scope } from "../variables/scope.ts";
import type { Reader } from "./container.ts";
import { type FunctionData, type Head, type Piece, Refused } from "./format.ts";
import { valueAt } from "./owners.ts";
import { ownFunctions, ownValue, sourceOf } from "./reflection.ts";

type Maker = new (...parts: unknown[]) => object;
type Wrapper = (...given: unknown[]) => Generator<object, void, unknown[]>;

export class Shells {
  /** A closure's wrapper waits here for the variables, which may hold the closure itself. */
  private readonly waiting = new Map<unknown, Generator<object, void, unknown[]>>();
  private readonly wrappers = new Map<string, Wrapper>();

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
        return new (valueAt({ steps: [["value", data as string]], type: "function" }, undefined) as Maker)(
          ...parts,
        );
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

  private makeFunction({ expression, given, captured, isStrict }: FunctionData, parts: unknown[]): unknown {
    const body = `${isStrict ? '"use strict"; ' : ""}const [${captured}] = yield (${expression}\n)`;
    const text = `function* (${given}) { ${body} }`;
    const wrapper = this.wrappers.get(text) ?? (this.scope.evaluate(text) as Wrapper);
    this.wrappers.set(text, wrapper);
    const running = wrapper(...parts);
    const made = running.next().value as object;
    // A method is written inside an object.
    const fn = typeof made === "function" ? made : ownFunctions(made)[0];
    this.waiting.set(fn, running);
    return fn;
  }
}

function refuse(reason: string): never {
  throw new Refused(reason);
}
