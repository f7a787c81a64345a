import { join } from "node:path";
import type { Limits } from "../../../device/device.ts";

/** How the launcher starts the Node worker. */
export function nodeCommand(runtime: string, limits: Limits): string[] {
  return [
    process.execPath,
    `--max-old-space-size=${limits.memory_mb}`,
    // Lets the worker answer a cell's `import()`.
    "--experimental-vm-modules",
    // Breaking into a callback leaves Node's record of callbacks unbalanced, which it would abort on.
    "--no-force-async-hooks-checks",
    join(runtime, "node/worker.cjs"),
  ];
}
