/** Runs the supervisor's bundle from V8's code cache, which spares each start most of its compiling. */
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Script } from "node:vm";

// By then it has started a sandbox and a run, and the functions that this took are in the cache too.
const KEEP_AFTER_MS = 1500;

const bundle = join(__dirname, "supervisor/bundle.cjs");
const cache = join(__dirname, `supervisor/cache-${process.version}-${process.arch}`);

function readCache(): Buffer | undefined {
  try {
    return readFileSync(cache);
  } catch {
    return undefined;
  }
}

function keepCache(script: Script): void {
  const draft = `${cache}.${process.pid}`;
  try {
    // Whole or not at all, since V8 checks only its header.
    writeFileSync(draft, script.createCachedData(), { flush: true });
    renameSync(draft, cache);
  } catch {
    rmSync(draft, { force: true });
  }
}

const cachedData = readCache();
const script = new Script(`(function(require){${readFileSync(bundle, "utf8")}\n})`, {
  filename: bundle,
  cachedData,
});
if (!cachedData || script.cachedDataRejected) setTimeout(keepCache, KEEP_AFTER_MS, script).unref();
script.runInThisContext()(require);
