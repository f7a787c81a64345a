/** Recipes for the functions and classes of cells. */
import { promisify, types } from "node:util";
import { type CellFacts, liesInAny, positionOf, readCell } from "./cell-facts.ts";
import { type FunctionData, type Recipe, Refused } from "./format.ts";
import type { Internals } from "./internals.ts";
import { constructorOf, isNative, ownFunctions, ownValue, sourceOf } from "./reflection.ts";
import { type Definition, readDefinition } from "./syntax.ts";

const PROMISIFIED = sourceOf(promisify(() => {}));

export interface Plan extends Recipe<unknown> {
  items?: Iterable<unknown>;
}

export class Functions {
  private readonly definitions = new Map<string, Definition>();
  private readonly cellsBySource = new Map<string, string[]>();
  private readonly cellFacts = new Map<string, CellFacts>();
  /** A method comes back with its class, which gives it `super` and its private names. */
  private readonly methods = new Map<object, Plan>();

  constructor(
    private readonly compiled: readonly string[],
    private readonly internals: Internals,
  ) {}

  isFromCell(fn: object): boolean {
    return !isNative(fn) && this.cellsWith(sourceOf(fn)).length > 0;
  }

  isClass(fn: unknown): fn is object {
    if (typeof fn !== "function" || types.isProxy(fn)) return false;
    return sourceOf(fn).startsWith("class") && this.definitionOf(fn).class !== undefined;
  }

  hasPrivateMembers(prototype: object): boolean {
    const maker = constructorOf(prototype);
    if (!maker || !sourceOf(maker).includes("#") || !this.isClass(maker)) return false;
    return this.definitionOf(maker).class?.hasPrivateMembers === true;
  }

  plan(fn: object): Plan {
    const method = this.methods.get(fn);
    if (method) return method;
    if (isNative(fn)) return this.planBound(fn);
    const source = sourceOf(fn);
    if (this.cellsWith(source).length === 0) return this.planPromisified(fn);
    const { expression, borrowed, class: asClass } = this.definitionOf(fn);
    if (borrowed)
      throw new Refused(`${titleOf(fn)}, which uses the ${borrowed} of the place where it was made`);
    if (asClass?.refusal) throw new Refused(asClass.refusal);
    const captured = this.capturedBy(fn);
    const given = asClass?.parent ? [asClass.parent] : [];
    const data: FunctionData = {
      expression,
      given,
      captured: [...captured.keys()],
      isStrict: this.isStrict(source),
    };
    const parent = Object.getPrototypeOf(fn);
    if (asClass) this.noteMethods(fn, asClass.methods);
    const parts = given.map(() => (parent === Function.prototype ? null : parent));
    return { kind: "function", data, parts, items: captured.values() };
  }

  private planBound(fn: object): Plan {
    const slots = this.internals.slotsOf(fn);
    if (!slots.has("[[TargetFunction]]")) throw new Refused(`${titleOf(fn)}, which is native code`);
    const given = Array.from(slots.get("[[BoundArgs]]") as unknown[]);
    return { kind: "bound", parts: [slots.get("[[TargetFunction]]"), slots.get("[[BoundThis]]"), ...given] };
  }

  private planPromisified(fn: object): Plan {
    const isPromisified = ownValue(fn, promisify.custom) === fn && sourceOf(fn) === PROMISIFIED;
    const original = isPromisified && this.internals.scopeOf(fn).get("original");
    if (!original) throw new Refused(`${titleOf(fn)}, which a module made and does not export`);
    return { kind: "promisified", parts: [original] };
  }

  private noteMethods(fn: object, texts: Map<string, string>): void {
    for (const holder of [fn, ownValue(fn, "prototype") as object]) {
      for (const method of ownFunctions(holder)) {
        const text = texts.get(sourceOf(method));
        if (text) this.methods.set(method, { kind: "member", data: text, parts: [holder] });
      }
    }
  }

  /**
   * Each closure gets its own copy of the variables around it. That is right only while none can
   * change, since the inspector does not say which closures share one.
   */
  private capturedBy(fn: object): Map<string, unknown> {
    const { names } = this.definitionOf(fn);
    const around = this.internals.scopeOf(fn);
    const captured = new Map([...around].filter(([name]) => names.has(name) || names.has("eval")));
    for (const name of captured.keys()) {
      const isChangeable = this.cellsWith(sourceOf(fn)).some((cell) =>
        this.factsOf(cell).changeable.has(name),
      );
      if (isChangeable || names.has("eval"))
        throw new Refused(`${titleOf(fn)}, a closure over the changing variable ${name}`);
    }
    return captured;
  }

  private isStrict(source: string): boolean {
    const cell = this.cellsWith(source).at(-1) ?? "";
    if (!/use strict|class\b/.test(cell)) return false;
    const facts = this.factsOf(cell);
    return liesInAny(facts.strict, positionOf(source, cell, facts));
  }

  private definitionOf(fn: object): Definition {
    return remembered(this.definitions, sourceOf(fn), (source) => {
      const cell = this.cellsWith(source).at(-1);
      const facts = cell === undefined ? undefined : this.factsOf(cell);
      return readDefinition(source, facts?.declarations.has(positionOf(source, cell ?? "", facts)) === true);
    });
  }

  private factsOf(cell: string): CellFacts {
    return remembered(this.cellFacts, cell, readCell);
  }

  /** What `new Function` made is a cell of its own. */
  private cellsWith(source: string): string[] {
    if (/^(async )?function\*? anonymous\(/.test(source)) return [source];
    return remembered(this.cellsBySource, source, () =>
      this.compiled.filter(
        (text) => text.includes(source) && positionOf(source, text, this.factsOf(text)) >= 0,
      ),
    );
  }
}

function remembered<T>(known: Map<string, T>, key: string, find: (key: string) => T): T {
  if (!known.has(key)) known.set(key, find(key));
  return known.get(key) as T;
}

function titleOf(fn: object): string {
  const name = ownValue(fn, "name");
  return typeof name === "string" && name ? `the function ${name}` : "a function";
}
