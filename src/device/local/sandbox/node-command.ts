import { join } from "node:path";
import type { Limits } from "../../device.ts";

/** How the launcher starts the Node worker. */
export function nodeCommand(runtime: string, limits: Limits): string[] {
  return [process.execPath, `--max-old-space-size=${limits.memory_mb}`, join(runtime, "node/worker.cjs")];
}
