import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineSetupCommand(program: Command, settings: () => Settings): void {
  program
    .command("setup")
    .description("register the server with the MCP clients on this machine")
    .option("--client <name...>", "only these: claude-code, codex, claude-desktop, cursor, vscode, gemini")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "show what would change, and stop")
    .option("--remove", "take the server and its hooks out again")
    .option("--purge", "with --remove: also end every session and delete the home")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./setup.ts")).setup(settings(), options));
}
