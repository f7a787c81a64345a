declare const BUILD: { version: string; runtimeHash: string } | undefined;

/** Filled in by the bundler. Unit tests run the source without it. */
export const build = typeof BUILD === "undefined" ? { version: "0.0.0", runtimeHash: "source" } : BUILD;
