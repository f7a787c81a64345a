import { SettingError } from "../core/errors.ts";
import { distrust } from "../core/supplied.ts";
import { loadSettings } from "../settings.ts";

async function main(args: string[]): Promise<void> {
  const isPlainServer = args.length === 0 ? !process.stdin.isTTY : args.length === 1 && args[0] === "mcp";
  // Clients start the server far more often than people type commands, so it skips the parser.
  if (!isPlainServer) return (await import("./cli/program.ts")).runProgram(args);
  const settings = distrust(loadSettings({}, process.env, process.cwd()));
  (await import("./mcp/stdio.ts")).serveOnStdio(settings);
}

main(process.argv.slice(2)).catch((error: unknown) => {
  if (!(error instanceof SettingError)) throw error;
  console.error(`sessionwell: ${error.message}`);
  process.exitCode = 2;
});
