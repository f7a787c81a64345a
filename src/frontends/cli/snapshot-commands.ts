import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";
import { defineTransferCommands } from "./transfer-commands.ts";

const actions = () => import("./snapshots.ts");

export function defineSnapshotCommands(program: Command, settings: () => Settings): void {
  const snapshot = program
    .command("snapshot")
    .description("save, list, restore, delete and move snapshots of sessions");
  snapshot
    .command("save")
    .description("save a session's files and variables")
    .argument("<session>", "an id or a name")
    .option("--label <text>", "a note to find it by")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await actions()).save(settings(), session, options));
  snapshot
    .command("list")
    .alias("ls")
    .description("list the snapshots, and the disk that they use")
    .argument("[session]", "only this session's")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await actions()).list(settings(), session, options));
  snapshot
    .command("restore")
    .description("start a new session from a snapshot, or roll one back")
    .argument("<snapshot>")
    .option("--replace", "roll the snapshot's session back, discarding its later work")
    .option("-s, --session <session>", "with --replace: roll this related session back instead")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await actions()).restore(settings(), id, options));
  snapshot
    .command("delete")
    .description("delete snapshots")
    .argument("<snapshot...>")
    .option(...JSON_OPTION)
    .action(async (ids, options) => (await actions()).remove(settings(), ids, options));

  snapshot
    .command("gc")
    .description("reclaim the disk that no snapshot needs")
    .option(...JSON_OPTION)
    .action(async (options) => (await actions()).gc(settings(), options));
  defineTransferCommands(snapshot, "a snapshot", settings);
  defineTransferCommands(program, "a snapshot or a handoff", settings);
  program
    .command("gc")
    .description("reclaim disk, show what uses it, or remove idle sessions and old handoffs")
    .option("--older-than <age>", "also remove what has not been used for this long, such as 30d")
    .option("--dry-run", "show the disk used and what would go, and change nothing")
    .option("-y, --yes", "do not ask")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./gc.ts")).gc(settings(), options));
}
