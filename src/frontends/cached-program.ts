import { join } from "node:path";
import { packagesCodeCaches } from "../core/build.ts";
import { compileCached } from "../core/code-cache.ts";

// By then a process has done its first work, and the functions that this took are in the cache too.
const SAVE_AFTER_MS = 1500;
// V8 drops the code of functions that have not run for long, so an older process no longer has that of its start.
const YOUNG_FOR_SECONDS = 20;
// A cache holds only the functions that its first processes ran, so the commands that start most often have their own.
const OWN_CACHE = ["mcp", "exec", "call", "serve", "device"];

export function runCached(bundle: string, command: string): void {
  const user = OWN_CACHE.includes(command) ? command : "other";
  const { run, saveCache, growCache } = compileCached(
    join(__dirname, bundle),
    join(packagesCodeCaches(), `${bundle}-${user}`),
  );
  setTimeout(saveCache, SAVE_AFTER_MS).unref();
  process.once("exit", () => {
    if (process.uptime() < YOUNG_FOR_SECONDS) growCache();
  });
  run();
}
