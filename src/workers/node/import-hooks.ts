/** The hooks for TypeScript files and edited ones, for the versions of Node that run them in a thread. */
import type { LoadHook, ResolveHook } from "node:module";
import {
  inLatestEdition,
  loadIfTypeScript,
  otherNamesFor,
  searchOnlyWherePresent,
  unwrap,
} from "./resolution.ts";

// This thread has a loader of its own, and none of the user's frames to show.
Error.stackTraceLimit = 0;
searchOnlyWherePresent();

export const resolve: ResolveHook = async (given, givenContext, next) => {
  const [specifier, context] = unwrap(given, givenContext);
  try {
    return inLatestEdition(await next(specifier, context));
  } catch (error) {
    for (const other of otherNamesFor(specifier)) {
      try {
        return inLatestEdition(await next(other, context));
      } catch {
        // The first failure is the one to report.
      }
    }
    throw error;
  }
};

export const load: LoadHook = (url, context, next) => loadIfTypeScript(url) ?? next(url, context);
