import { existsSync } from "node:fs";
import { join } from "node:path";
import { packageReplaced } from "./errors.ts";

declare const BUILD: { version: string; runtimeHash: string } | undefined;

/** Filled in by the bundler. Unit tests run the source without it. */
export const build = typeof BUILD === "undefined" ? { version: "0.0.0", runtimeHash: "source" } : BUILD;

/** False once an upgrade has replaced or deleted the files that this process started from. */
export function isPackageIntact(): boolean {
  if (build.runtimeHash === "source") return true;
  return [__filename, join(__dirname, `runtime-${build.runtimeHash}`)].every((mark) => existsSync(mark));
}

/** The path of a file that the build put beside the bundle, and never of another build's file of that name. */
export function bundled(name: string): string {
  if (!isPackageIntact()) throw packageReplaced();
  return join(__dirname, name);
}

/** The caches lie outside the build's folder, whose contents setup hashes and copies. */
export function packagesCodeCaches(): string {
  return join(__dirname, "../.code-cache");
}
