import { SourceMap } from "node:module";
import { inspect, types } from "node:util";
import { setFlagsFromString } from "node:v8";
import { Script, type ScriptOptions } from "node:vm";
import type { CellRequest } from "../protocol.ts";
import { isError, quoteSyntaxError, Traces } from "./failures.ts";
import { HOOKS } from "./guards.ts";
import type { Interrupts } from "./interrupts.ts";
import type { Modules } from "./modules.ts";
import { type Import, type Rewritten, rewrite } from "./rewrite.ts";
import type { Run } from "./run.ts";
import { shortened } from "./streams.ts";
import { withTransformer } from "./transformer.ts";
import type { Variables } from "./variables/variables.ts";
import { WeakValues } from "./weak-values.ts";

// This matches an arrow, a class, or parameters followed by a body, a comment or a type.
const MAY_DEFINE_FUNCTION = /=>|\bclass\b|\)\s*[{/:]/;

type Cell = Pick<CellRequest, "language" | "code" | "cell">;

interface Source {
  code: string;
  map?: SourceMap | undefined;
}

/** Compiles and runs a cell as a notebook would. */
export class Cells {
  private readonly sources = new WeakValues<number, Source>();
  private sourceCount = 0;
  /** Nothing tells when the last function from an `eval` is gone. */
  private readonly evaluated = new Set<string>();
  private readonly traces: Traces;
  private readonly caller = new Script(`${HOOKS}.call()`, { filename: __filename });

  constructor(
    private readonly modules: Modules,
    private readonly variables: Variables,
    private readonly interrupts: Interrupts,
    private readonly hooks: { call?: () => unknown },
  ) {
    this.traces = new Traces(modules.filename);
  }

  /** Returns the last expression, as text. */
  async run(cell: Cell, run: Run): Promise<string | undefined> {
    const name = `<cell ${cell.cell}>`;
    const { imports, names, functions, body, endsInCall, needsTicker, map } = this.rewrite(cell, name);
    // The whole cell compiles before any of it runs, as in a script.
    const declarations = functions ? this.compile({ code: functions, map }, name) : undefined;
    const start = this.compile(
      { code: body, map },
      name,
      MAY_DEFINE_FUNCTION.test(cell.code),
    ).runInThisContext();
    if (needsTicker || imports.length > 0) this.interrupts.startTicker();
    const removeUnassigned = this.variables.declare(names);
    try {
      for (const wanted of imports) await this.import(wanted, cell, run);
      declarations?.runInThisContext({ displayErrors: false });
      const outcome = this.interruptibly(run, () => start(run));
      let [value] = [await outcome].flat();
      if (endsInCall && types.isPromise(value)) value = await run.wait(value);
      if (value === undefined) return undefined;
      this.variables.rememberResult(value);
      const show = () => inspect(value, { depth: 4, breakLength: 120 });
      return shortened(Object(value) === value ? this.interruptibly(run, show) : show());
    } catch (error) {
      removeUnassigned();
      throw error;
    }
  }

  /** Evaluates a saved function's text, which has been through `rewrite` already. */
  evaluate(source: string, within?: (source: string) => unknown): unknown {
    this.interrupts.startTicker();
    if (within) {
      const code = `(${source}\n)\n//# sourceURL=<restored>`;
      this.evaluated.add(code);
      return within(code);
    }
    return this.compile({ code: `(\n${source}\n)` }, "<restored>").runInThisContext({ displayErrors: false });
  }

  compiled(): string[] {
    return [...this.evaluated, ...this.sources.values().map(({ code }) => code)];
  }

  private rewrite({ language, code }: Cell, name: string): Rewritten & Pick<Source, "map"> {
    try {
      if (language !== "typescript") return rewrite(code);
      const plain = asJavaScript(code);
      if (plain) return plain;
      const transformed = withTransformer(({ transformCell }) => transformCell(code));
      const map = transformed.map ? new SourceMap(JSON.parse(transformed.map)) : undefined;
      if (map) this.traces.follow(name, map);
      return { ...rewrite(transformed.code), map };
    } catch (error) {
      throw quoteSyntaxError(error, name, code);
    }
  }

  private compile(source: Source, filename: string, mayDefineFunction = true): Script {
    const importModuleDynamically = (
      specifier: string,
      _script: Script,
      attributes: Record<string, string>,
    ) => this.modules.import(specifier, attributes);
    // Any function of the script may call `import()`, so Node keeps the source just as long as one is left.
    Object.assign(importModuleDynamically, { source });
    // V8's cache would hold on to every cell, though none is compiled twice.
    setFlagsFromString("--no-compilation-cache");
    try {
      const script = new Script(source.code, {
        filename,
        lineOffset: -1,
        importModuleDynamically,
      } as ScriptOptions);
      if (mayDefineFunction) this.sources.set(this.sourceCount++, source);
      return script;
    } finally {
      setFlagsFromString("--compilation-cache");
    }
  }

  private async import(
    { specifier, attributes, bindings, line }: Import,
    cell: Cell,
    run: Run,
  ): Promise<void> {
    try {
      const module = (await run.wait(this.modules.import(specifier, attributes))) as Record<string, unknown>;
      for (const { name, exported } of bindings) {
        // Node cannot see every name that a CommonJS package exports.
        const owner = exported && [module, Object(module.default)].find((owner) => exported in owner);
        if (exported === undefined || owner) this.variables.define(name, exported ? owner[exported] : module);
        // In TypeScript, a missing export may be a type.
        else if (cell.language === "typescript") this.variables.remove(name);
        else throw new SyntaxError(`The module '${specifier}' has no export named '${exported}'`);
      }
    } catch (error) {
      const place = this.traces.inOwnLines(`<cell ${cell.cell}>:${line}:1`);
      if (isError(error)) Reflect.set(error, "stack", `${error.stack}\n    at ${place}`);
      throw error;
    }
  }

  /** SIGINT breaks synchronous work wherever it is, also in a library or a regular expression. */
  private interruptibly<T>(run: Run, work: () => T): T {
    run.check(true);
    this.hooks.call = work;
    try {
      return this.caller.runInThisContext({ breakOnSigint: true, displayErrors: false });
    } catch (error) {
      const isBreak =
        types.isNativeError(error) && Reflect.get(error, "code") === "ERR_SCRIPT_EXECUTION_INTERRUPTED";
      if (isBreak) this.interrupts.interrupt();
      throw error;
    } finally {
      this.hooks.call = undefined;
    }
  }
}

/** Spares the transformer a cell that has no types. Only `f<T>(x)` could be misread as JavaScript. */
function asJavaScript(code: string): Rewritten | undefined {
  try {
    return code.includes("<") ? undefined : rewrite(code);
  } catch {
    return undefined;
  }
}
