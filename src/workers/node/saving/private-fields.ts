/**
 * Gives objects their #private fields again. Only constructing can do that, so a restored class gets a mode in which
 * its constructor and initialisers do nothing.
 */
import { type ClassExpression, parseExpressionAt } from "acorn";
import { Refused } from "./format.ts";
import { OPTIONS } from "./syntax.ts";

/** The name by which a restored class knows its `Opening`. */
export const OPENING = "__opening";

export type Evaluator = (source: string) => unknown;
type Setter = (target: object, value: unknown) => void;

export class Opening {
  isBlank = false;
  /** Evaluates code inside the class. The class sets it. */
  evaluate: Evaluator | undefined;
  private readonly setters = new Map<string, Setter>();

  /** Returns `shell` with the class's fields, or for a class without a parent, a new object. */
  stamp(maker: object, shell: object): object {
    const parent = Object.getPrototypeOf(maker);
    const keys = new Set(Reflect.ownKeys(shell));
    // What a parent's constructor returns becomes `this`.
    function Shell() {
      return shell;
    }
    this.isBlank = true;
    Reflect.setPrototypeOf(maker, Shell);
    try {
      const made: object = Reflect.construct(maker as () => void, [], Object);
      for (const key of Reflect.ownKeys(made)) if (!keys.has(key)) Reflect.deleteProperty(made, key);
      return made;
    } finally {
      Reflect.setPrototypeOf(maker, parent);
      this.isBlank = false;
    }
  }

  set(target: object, name: string, value: unknown): void {
    const setter = this.setters.get(name) ?? (this.evaluate?.(`(o, v) => { o.${name} = v }`) as Setter);
    if (!setter) throw new Refused(`its class has no ${name}`);
    this.setters.set(name, setter);
    setter(target, value);
  }
}

/** The class's text with the blank mode, or undefined if it has nothing #private. `withoutOpening` undoes this. */
export function withOpening(source: string): string | undefined {
  if (!source.startsWith("class") || !source.includes("#")) return undefined;
  const { body, superClass } = parseExpressionAt(source, 0, OPTIONS) as ClassExpression;
  if (!body?.body.some((member) => "key" in member && member.key.type === "PrivateIdentifier"))
    return undefined;
  const leave = `if(${OPENING}.isBlank){${superClass ? "super();" : ""}return}`;
  const additions: [at: number, text: string][] = [
    [body.start + 1, `static{${OPENING}.evaluate=function(){return eval(arguments[0])}}`],
  ];
  for (const member of body.body) {
    if (member.type === "PropertyDefinition" && member.value && !member.value.type.includes("Function")) {
      // The value's own start lies inside any parentheses.
      additions.push([source.indexOf("=", member.key.end) + 1, `${OPENING}.isBlank?void 0:`]);
    } else if (member.type === "MethodDefinition" && member.kind === "constructor") {
      const { start, end, params, body: code } = member.value;
      if (params.every(({ type }) => type === "Identifier")) additions.push([code.start + 1, leave]);
      // Patterns and defaults would run before the body.
      else
        additions.push(
          [start, `(...__given){${leave}return(`],
          [source.lastIndexOf(")", code.start) + 1, "=>"],
          [end, ")(...__given)}"],
        );
    }
  }
  return additions.reduceRight(
    (text, [at, added]) => `${text.slice(0, at)}/*restored(*/${added}/*)restored*/${text.slice(at)}`,
    source,
  );
}
