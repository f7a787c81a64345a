#!/usr/bin/env node
/** The file name of the bundle that the build makes from start.ts. */
declare const PROGRAM: string;

// Claude Code waits for a hook on every tool call, and Node's loader of ES modules would take a third of
// its time. So this file is built as CommonJS, and only chooses between two bundles.
const args = process.argv.slice(2);
if (args[0] === "hook" && !args.includes("--help") && !args.includes("-h")) require("./hook.cjs");
else require("./cached-program.ts").runCached(PROGRAM, args[0] ?? "mcp");
