/** The hooks for TypeScript files, for the versions of Node that run them in a thread. */
import type { LoadHook, ResolveHook } from "node:module";
import { loadIfTypeScript, otherNamesFor, searchOnlyWherePresent } from "./resolution.ts";

// This thread has a loader of its own, and none of the user's frames to show.
Error.stackTraceLimit = 0;
searchOnlyWherePresent();

export const resolve: ResolveHook = async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    for (const other of otherNamesFor(specifier)) {
      try {
        return await next(other, context);
      } catch {
        // The first failure is the one to report.
      }
    }
    throw error;
  }
};

export const load: LoadHook = (url, context, next) => loadIfTypeScript(url) ?? next(url, context);
