import { createRequire } from "node:module";
import type * as TypeScript from "./typescript.ts";

let loaded: typeof TypeScript | undefined;

/** A bundle of its own, since it is large and most sessions never need it. */
export function transformer(): typeof TypeScript {
  loaded ??= createRequire(__filename)("./typescript.cjs") as typeof TypeScript;
  return loaded;
}
