import { createRequire } from "node:module";
import type * as TypeScript from "./typescript.ts";

let loaded: typeof TypeScript | undefined;

/** The transformer is a bundle of its own, since it is large and most sessions never need it. */
export function withTransformer<T>(work: (transformer: typeof TypeScript) => T): T {
  const load = createRequire(__filename);
  loaded ??= load("./typescript.cjs") as typeof TypeScript;
  try {
    return work(loaded);
  } catch (error) {
    if (error instanceof SyntaxError) throw error;
    // WebAssembly that has overflowed its stack fails ever after, so the next use loads it afresh.
    loaded = undefined;
    delete load.cache[load.resolve("./typescript.cjs")];
    throw new RangeError(`The TypeScript transformer gave up, as it does on very deep nesting (${error})`);
  }
}
