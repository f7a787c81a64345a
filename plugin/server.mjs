// Claude Code installs a plugin's packages and runs no script, so the server's first start builds it.
import { existsSync } from "node:fs";

const main = new URL("../dist/main.js", import.meta.url);
if (!existsSync(main)) (await import("./first-build.mjs")).firstBuild();
await import(main);
