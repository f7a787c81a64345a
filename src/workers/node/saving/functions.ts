/** Recipes for the functions and classes of cells. */
import { promisify, types } from "node:util";
import { attempt } from "../../../core/errors.ts";
import { SHARED, THIS } from "../variables/markers.ts";
import { type CellFacts, liesInAny, positionOf, readCell } from "./cell-facts.ts";
import { type FunctionData, type Recipe, Refused } from "./format.ts";
import type { Internals } from "./internals.ts";
import { constructorOf, isNative, isObject, ownFunctions, ownValue, sourceOf } from "./reflection.ts";
import { type Definition, readDefinition } from "./syntax.ts";

const PROMISIFIED = sourceOf(promisify(() => {}));

export interface Plan extends Recipe<unknown> {
  items?: Iterable<unknown>;
  classes?: object[];
  /** Each #private field, with its class's place in `classes`. */
  fields?: [at: number, name: string, value: unknown][];
}

interface Captured {
  /** The variables that never change. Each closure gets its own copy. */
  steady: Map<string, unknown>;
  /** Nodes that give each changing variable its value. */
  shared: object[];
  /** The marker of the innermost changing variable. */
  binding: object | undefined;
  lendsThis: unknown;
}

export class Functions {
  private readonly definitions = new Map<string, Definition>();
  private readonly cellsBySource = new Map<string, string[]>();
  private readonly cellFacts = new Map<string, CellFacts>();
  /** For methods, which come back with the class that gives them `super` and private names, and for changing variables. */
  readonly plans = new Map<object, Plan>();
  private readonly variables = new Map<object, object>();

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
    if (isNative(fn)) return this.planBound(fn);
    const source = sourceOf(fn);
    if (this.cellsWith(source).length === 0) return this.planPromisified(fn);
    const { expression, borrowed, foreignField, usesThis, class: asClass } = this.definitionOf(fn);
    const refuse = (what: string) =>
      new Refused(`${titleOf(fn)}, which uses the ${what} of the place where it was made`);
    if (borrowed) throw refuse(borrowed);
    if (asClass?.refusal) throw new Refused(asClass.refusal);
    const { steady, shared, binding, lendsThis } = this.capturedBy(fn);
    const lent = usesThis && typeof lendsThis === "function" ? attempt(() => [lendsThis()]) : undefined;
    if (usesThis && !lent) throw refuse("this");
    const home = foreignField && shared.length === 0 ? this.classAround(source, lent?.[0]) : undefined;
    if (foreignField && !home) throw refuse(foreignField);
    const given = asClass?.parent ? [asClass.parent] : [];
    const isStrict = this.isStrict(source);
    const data: FunctionData = { expression, given, captured: [...steady.keys()], isStrict, usesThis };
    const parent = Object.getPrototypeOf(fn);
    if (asClass) this.noteMethods(fn, asClass.methods);
    const parts = [
      ...given.map(() => (parent === Function.prototype ? null : parent)),
      home ?? binding,
      lent?.[0],
    ];
    const statics = asClass && source.includes("#") ? this.internals.fieldsOf(fn) : [];
    const fields = statics.map(([name, value]): [number, string, unknown] => [0, name, value]);
    return { kind: "function", data, parts, items: [...steady.values(), ...shared], fields };
  }

  fieldsOf(instance: object, classes: object[]): Pick<Plan, "classes" | "fields"> {
    const found = this.internals.fieldsOf(instance);
    const declared = classes.flatMap((maker, at) =>
      (this.definitionOf(maker).class?.fields ?? []).map((name) => ({ at, name })),
    );
    // An object can have a class's prototype without having been constructed.
    if (found.length === 0 && declared.length > 0) return {};
    if (found.map(([name]) => name).join() !== declared.map(({ name }) => name).join())
      throw new Refused("an object whose #private fields are not those of its class");
    return { classes, fields: declared.map(({ at, name }, place) => [at, name, found[place]?.[1]]) };
  }

  /** The class in whose text an arrow function stands, given the function's `this`. */
  private classAround(source: string, self: unknown): object | undefined {
    for (let link = self; isObject(link) && !types.isProxy(link); link = Object.getPrototypeOf(link)) {
      const maker = constructorOf(link) ?? link;
      if (this.isClass(maker) && this.isFromCell(maker) && sourceOf(maker).includes(source)) return maker;
    }
    return undefined;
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
        if (text) this.plans.set(method, { kind: "member", data: text, parts: [holder] });
      }
    }
  }

  private capturedBy(fn: object): Captured {
    const { names, assigned } = this.definitionOf(fn);
    const { scopes } = this.internals.closureOf(fn);
    const nearest = (name: string) => scopes.findIndex((scope) => name in scope);
    const lendsThis = scopes[nearest(THIS)]?.[THIS];
    const captured: Captured = { steady: new Map(), shared: [], binding: undefined, lendsThis };
    if (names.has("eval") && scopes.length > 0)
      throw new Refused(`${titleOf(fn)}, a closure that calls eval`);
    for (const name of names) {
      const [at, markedAt] = [nearest(name), nearest(SHARED + name)];
      if (at < 0 || name === THIS || name === "arguments" || name.startsWith(SHARED)) continue;
      const [value, marker] = [scopes[at]?.[name], scopes[markedAt]?.[SHARED + name] as object];
      if (marker && markedAt <= at) captured.shared.push(this.variableOf(marker, value));
      else if (!assigned.has(name)) captured.steady.set(name, value);
      else throw new Refused(`${titleOf(fn)}, a closure over the changing variable ${name}`);
    }
    if (captured.shared.length === 0) return captured;
    // The bindings nest as they did, whichever of them this function uses, since others share them.
    for (const [key, marker] of scopes.toReversed().flatMap(Object.entries)) {
      if (!key.startsWith(SHARED)) continue;
      this.plans.set(marker, { kind: "binding", data: key.slice(SHARED.length), parts: [captured.binding] });
      captured.binding = marker;
    }
    return captured;
  }

  private variableOf(marker: object, value: unknown): object {
    const variable = this.variables.get(marker) ?? {};
    this.variables.set(marker, variable);
    this.plans.set(variable, { kind: "variable", parts: [marker], items: [value] });
    return variable;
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
