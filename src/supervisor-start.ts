/** The file that a supervisor's process starts with. It only runs the supervisor's bundle from V8's code cache. */
import { join } from "node:path";
import { compileCached } from "./core/code-cache.ts";
import type * as Program from "./supervisor.ts";

const bundle = join(__dirname, "supervisor/program.cjs");
// The server of an earlier release names no cache.
const [path = "", runtime = "", version = "", cache = `${bundle}.cache`] = process.argv.slice(2);
const { run, saveCache } = compileCached(bundle, cache);
(run() as typeof Program).main({ path, runtime, version, saveCache });
