#!/usr/bin/env node
// Claude Code waits for a hook on every tool call, so nothing is loaded before the command is known.
const args = process.argv.slice(2);

async function main(): Promise<void> {
  const isPlainServer = args.length === 0 ? !process.stdin.isTTY : args.length === 1 && args[0] === "mcp";
  // Clients start the server far more often than people type commands, so it skips the parser.
  if (!isPlainServer) return (await import("./cli/program.ts")).runProgram(args);
  const { loadSettings } = await import("./core/settings.ts");
  const settings = loadSettings({}, process.env, process.cwd());
  (await import("./mcp/stdio.ts")).serveOnStdio(settings);
}

async function report(error: unknown): Promise<void> {
  if (!(error instanceof (await import("./core/errors.ts")).SettingError)) throw error;
  console.error(`sessionwell: ${error.message}`);
  process.exitCode = 2;
}

if (args[0] === "hook" && !args.includes("--help") && !args.includes("-h")) require("./hook.cjs");
else main().catch(report);
