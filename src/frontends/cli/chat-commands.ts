import { type Command, Option } from "commander";
import { AGENT_NAMES } from "../../core/agents.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { defineTransferCommands } from "./session-commands.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineChatCommands(program: Command, settings: () => Settings): void {
  defineWatchCommands(program, settings);
  program
    .command("usage")
    .description("show your chats' tokens and costs, and your plans' limits")
    .addOption(
      new Option("--by <group>", "what a row is")
        .choices(["day", "week", "month", "project", "model", "agent"])
        .default("day"),
    )
    .option("--since <time>", "since a date, or an age such as 7d")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./usage.ts")).usage(settings(), options));
  defineHandoffCommands(program, settings);
  program
    .command("continue")
    .description("carry a chat on in any agent, as after a usage limit")
    .argument(
      "[chat]",
      "its id, or the start of one (default: the chat that was just cut off in this folder)",
    )
    .argument("[flags...]", "after --, flags for the agent")
    .requiredOption("--in <agent>", AGENT_NAMES.join(", "))
    .option("--print", "only print the command")
    .option("--json", "with --print: print JSON")
    .action(async (_chat, _flags, options, { args }: Command) => {
      // Commander drops the `--`, and would take the agent's first flag for the chat.
      const dashes = process.argv.indexOf("--");
      const hasChat = dashes < 0 || args.length > process.argv.length - dashes - 1;
      const [chat, ...flags] = hasChat ? args : [undefined, ...args];
      await (await import("./continue.ts")).carryOn(settings(), chat, flags as string[], options);
    });
}

const watchActions = () => import("./watch.ts");

function defineWatchCommands(program: Command, settings: () => Settings): void {
  const watch = program.command("watch").description("see which of your chats need you, and what they did");
  watch
    .command("list", { isDefault: true })
    .description("list or search the chats (the default)")
    .option("-q, --query <text>", "search what was said and run, titles, branches, paths and ids")
    .option("--agent <name>", "only those of claude-code, codex or gemini")
    .option("--activity <state>", "working, waiting, idle, failed, ended or unknown")
    .option("--in <folder>", "only chats in this folder, or whose path has this text")
    .option("--since <time>", "active since a date, or an age such as 7d")
    .option("--until <time>", "started by then")
    .option("-a, --all", "show every row, not only the first 30")
    .option("-f, --follow", "keep the view up to date")
    .option(...JSON_OPTION)
    .action(async (options) => (await watchActions()).list(settings(), options));
  watch
    .command("show")
    .description("show what happened in a chat")
    .argument("<session>", "an id, or the start of one")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await watchActions()).show(settings(), session, options));
  for (const [name, state, description] of [
    ["add", "watching", "watch a claude.ai/code link, or a chat again"],
    ["stop", "stopped", "stop updating a chat's row"],
  ] as const) {
    watch
      .command(name)
      .description(description)
      .argument("<session>")
      .option("--title <text>", "a title of your own")
      .option(...JSON_OPTION)
      .action(async (session, options) => (await watchActions()).update(settings(), session, state, options));
  }
  watch
    .command("remove")
    .description("stop watching a chat and take it off the list")
    .argument("<session>")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await watchActions()).remove(settings(), session, options));
  watch
    .command("prune")
    .description("stop and remove old chats that are not live, after a preview")
    .requiredOption("--older-than <age>", "such as 30d")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "only show the preview")
    .option(...JSON_OPTION)
    .action(async (options) => (await watchActions()).prune(settings(), options));
}

const handoffs = () => import("./handoffs.ts");

function defineHandoffCommands(program: Command, settings: () => Settings): void {
  const handoff = program.command("handoff").description("list, read, make and move handoffs between chats");
  handoff
    .command("list", { isDefault: true })
    .alias("ls")
    .description("list the handoffs (the default)")
    .option(...JSON_OPTION)
    .action(async (options) => (await handoffs()).list(settings(), options));
  handoff
    .command("show")
    .description("print a handoff and what has changed since, as Markdown")
    .argument("<handoff>")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await handoffs()).show(settings(), id, options));
  handoff
    .command("create")
    .description("hand off a chat that is too full to do it itself")
    .requiredOption("--from <session>", "its id, as `sessionwell watch` shows it")
    .option(...JSON_OPTION)
    .action(async (options) => (await handoffs()).create(settings(), options));
  defineTransferCommands(handoff, "a handoff", settings);
}
