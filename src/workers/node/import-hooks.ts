/** Lets `import` load TypeScript files, by the names that TypeScript allows for them. */
import { readFileSync } from "node:fs";
import type { LoadHook, ResolveHook } from "node:module";
import { fileURLToPath } from "node:url";
import { searchOnlyWherePresent } from "./packages.ts";
import { transformer } from "./transformer.ts";

// This thread has a loader of its own, and none of the user's frames to show.
Error.stackTraceLimit = 0;
searchOnlyWherePresent();

export const resolve: ResolveHook = async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    const others = [specifier.replace(/\.(m?)js$/, ".$1ts"), `${specifier}.ts`, `${specifier}/index.ts`];
    for (const other of /^(\.|\/|file:)/.test(specifier) ? others : []) {
      try {
        return await next(other, context);
      } catch {
        // The first failure is the one to report.
      }
    }
    throw error;
  }
};

export const load: LoadHook = (url, context, next) => {
  const path = url.startsWith("file:") ? fileURLToPath(url) : "";
  if (!/\.m?ts$/.test(path)) return next(url, context);
  const source = transformer().transformFile(readFileSync(path, "utf8"), path);
  return { format: "module", source, shortCircuit: true };
};
