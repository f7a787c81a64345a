import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineReportCommand(program: Command, settings: () => Settings): void {
  program
    .command("report")
    .description("send this machine's watched sessions and git facts to a team server")
    .requiredOption("--server <url>", "the team server's address")
    .option("--token-file <path>", "a file that holds the token (default: the variable SESSIONWELL_TOKEN)")
    .option("--workspace <id>", "where new sessions go, if the token has several")
    .option("--text", "send prompts, replies, commands and todos too; without it the server erases them")
    .option("--name <name>", "what to call this machine (default: its host name)")
    .option("--once", "send what is new, and exit")
    .option("--insecure-http", "send the token unencrypted, even to another machine")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./report.ts")).report(settings(), options));
}
