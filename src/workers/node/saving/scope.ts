import type { Baseline } from "./baseline.ts";
import type { Blame } from "./blame.ts";
import type { ImportedSource, ModuleRequest } from "./format.ts";

/** What saving and loading need of the Node worker. */
export interface Scope {
  readonly workdir: string;
  /** The variables: the names that cells have put on `globalThis`. */
  names(): string[];
  /** Makes a loaded value a variable. */
  define(name: string, value: unknown): void;
  readonly baseline: Baseline;
  readonly blame: Blame;
  /** The project's files that have been imported. */
  sources(): ImportedSource[];
  /** What `module NAME` calls a file. */
  nameOf(path: string): string;
  /** As a cell's `import()` or `require()` does. The module joins the baseline. */
  load(request: ModuleRequest): Promise<unknown>;
  /**
   * Evaluates the text that a cell's function or class gives to `toString`, as an expression in a cell.
   * A cell has no scope of its own, so a top-level function's free names are all global.
   * `within` evaluates it among other variables.
   */
  evaluate(source: string, within?: (source: string) => unknown): unknown;
  /** Each text compiled for a cell or for `evaluate` of which a function may be left. It tells a cell's function from a module's. */
  compiled(): readonly string[];
  /** Whether another request has arrived. It works in the middle of synchronous code. */
  isWanted(): boolean;
}
