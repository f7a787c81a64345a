import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";
import { defineTransferCommands } from "./transfer-commands.ts";

const actions = () => import("./handoffs.ts");

export function defineHandoffCommands(program: Command, settings: () => Settings): void {
  const handoff = program.command("handoff").description("list, read, make and move handoffs between chats");
  handoff
    .command("list", { isDefault: true })
    .alias("ls")
    .description("list the handoffs (the default)")
    .option(...JSON_OPTION)
    .action(async (options) => (await actions()).list(settings(), options));
  handoff
    .command("show")
    .description("print a handoff and what has changed since, as Markdown")
    .argument("<handoff>")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await actions()).show(settings(), id, options));
  handoff
    .command("create")
    .description("hand off a Claude Code chat that is too full to do it itself")
    .requiredOption("--from <session>", "its id, as `sessionwell watch` shows it")
    .option(...JSON_OPTION)
    .action(async (options) => (await actions()).create(settings(), options));
  defineTransferCommands(handoff, "a handoff", settings);
}
