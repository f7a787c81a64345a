import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "./build.ts";
import { packageReplaced } from "./errors.ts";

/** False once an upgrade has replaced or deleted the files that this process started from. */
export function isPackageIntact(): boolean {
  const marks = [import.meta.url, `runtime-${build.runtimeHash}`];
  return build.runtimeHash === "source" || marks.every((mark) => existsSync(new URL(mark, import.meta.url)));
}

/** A file that the build put beside the bundle, and never another build's file of that name. */
export function bundled(name: string): string {
  if (!isPackageIntact()) throw packageReplaced();
  return fileURLToPath(new URL(name, import.meta.url));
}
