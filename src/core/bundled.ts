import { fileURLToPath } from "node:url";

/** A file that the build put beside the bundle. */
export function bundled(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}
