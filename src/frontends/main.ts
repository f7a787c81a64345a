#!/usr/bin/env node
/** The build makes it from start.ts. */
declare const FIRST_CHUNK: string;

// Claude Code waits for a hook on every tool call, and Node's loader of ES modules would take a third of
// its time. So this is built as CommonJS, and only chooses between two bundles.
const args = process.argv.slice(2);
if (args[0] === "hook" && !args.includes("--help") && !args.includes("-h")) require("./hook.cjs");
else require("../core/chunks.ts").runChunks(__dirname, FIRST_CHUNK);
