#!/usr/bin/env node
// Claude Code waits for a hook on every tool call, and Node's loader of ES modules would take a third of
// its time. So this is built as CommonJS, and only chooses between two bundles.
const args = process.argv.slice(2);
if (args[0] === "hook" && !args.includes("--help") && !args.includes("-h")) require("./hook.cjs");
// @ts-expect-error The build makes it from start.ts.
else void import("./start.mjs");
