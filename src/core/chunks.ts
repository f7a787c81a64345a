import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { runCached } from "./code-cache.ts";

/** Runs the program's chunks, each as it is first required. A chunk's name holds the hash of its code. */
export function runChunks(folder: string, first: string): void {
  // Outside the build's folder, whose contents setup hashes and copies.
  const caches = join(folder, "../.code-cache");
  const modules = new Map<string, { exports: unknown }>();
  const keepers: (() => void)[] = [];

  function load(name: string): unknown {
    if (!name.startsWith("./")) return require(name);
    const known = modules.get(name);
    if (known) return known.exports;
    const file = join(folder, name);
    // For Node's own error.
    if (!existsSync(file)) return require(file);
    const module = { exports: {} };
    const globals = { require: load, module, CHUNK_URL: pathToFileURL(file).href };
    keepers.push(runCached(file, globals, join(caches, name)));
    modules.set(name, module);
    return module.exports;
  }

  process.once("exit", () => {
    for (const keep of keepers) keep();
  });
  load(`./${first}`);
}
