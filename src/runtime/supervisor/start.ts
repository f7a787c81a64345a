import { join } from "node:path";
import { runCached } from "../../core/code-cache.ts";

runCached(join(__dirname, "supervisor/bundle.cjs"), { require }, join(__dirname, "supervisor/cache"));
