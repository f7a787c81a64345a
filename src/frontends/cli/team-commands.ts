import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineTeamCommands(program: Command, settings: (role?: { team: boolean }) => Settings): void {
  program
    .command("serve")
    .description("serve a team: MCP at /mcp, the page, /healthz and /metrics")
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <number>", "0 takes any free one", "8787")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./serve.ts")).serve(settings({ team: true }), options));
  defineAccessCommands(program, settings);
  program
    .command("report")
    .description("send this machine's chats and git facts to a team server")
    .requiredOption("--server <url>", "the team server's address")
    .option("--token-file <path>", "a file that holds the token (default: the variable SESSIONWELL_TOKEN)")
    .option("--workspace <id>", "where new sessions go, if the token has several")
    .option("--text", "send prompts, replies, commands and todos too; without it the server erases them")
    .option("--name <name>", "what to call this machine (default: its host name)")
    .option("--once", "send what is new, and exit")
    .option("--insecure-http", "send the token unencrypted, even to another machine")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./report.ts")).report(settings(), options));
  program
    .command("database")
    .description("the database that holds the home's records")
    .command("move")
    .description("move them from SQLite into the empty PostgreSQL database of SESSIONWELL_DATABASE_URL")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./database.ts")).move(settings(), options));
  const device = program
    .command("device")
    .description("host a cluster's sessions on this machine; SIGTERM drains it")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./device.ts")).device(settings({ team: true }), options));
  device
    .command("list")
    .description("list the cluster's devices, with their state and load")
    .option(...JSON_OPTION)
    .action(async (_options, command: Command) =>
      (await import("./device.ts")).list(settings(), command.optsWithGlobals()),
    );
  device
    .command("drain")
    .description("move a device's sessions to the others, and stop it")
    .argument("<device>", "its name or id")
    .option("--no-wait", "return once it has been asked")
    .option(...JSON_OPTION)
    .action(async (name, _options, command: Command) =>
      (await import("./device.ts")).drain(settings(), name, command.optsWithGlobals()),
    );
}

const workspaces = () => import("./workspaces.ts");
const tokens = () => import("./tokens.ts");

function defineAccessCommands(program: Command, settings: () => Settings): void {
  const workspace = program.command("workspace").description("a team's workspaces, and their members");
  workspace
    .command("create")
    .description("make a workspace")
    .argument("<name>")
    .option("--parent <workspace>", "the workspace that it lies under")
    .option(...JSON_OPTION)
    .action(async (name, options) => (await workspaces()).create(settings(), name, options));
  workspace
    .command("list", { isDefault: true })
    .description("show the workspaces and their members")
    .option(...JSON_OPTION)
    .action(async (options) => (await workspaces()).list(settings(), options));
  workspace
    .command("add")
    .description("make a person a member, as one who signs in through OpenID must be")
    .argument("<workspace>", "an id or a name")
    .requiredOption("--user <name>", "the person, as the provider names them")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await workspaces()).add(settings(), id, options));
  workspace
    .command("revoke")
    .description("take a workspace from one member or from all, tokens included; nothing in it is deleted")
    .argument("<workspace>", "an id or a name")
    .option("--user <name>", "default: every member")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await workspaces()).revoke(settings(), id, options));

  program
    .command("audit")
    .description("show who ran, stopped, restored or deleted what in a team")
    .option("--user <name>", "only this person's entries")
    .option("--workspace <workspace>", "an id or a name")
    .option("--action <action>", "such as run, stop, restore or delete")
    .option("--subject <id>", "what it was done to; a session's id also finds its runs and snapshots")
    .option("--since <when>", "an age such as 7d, a date or a time")
    .option("--until <when>", "an age, a date or a time")
    .option("--limit <count>", "the latest so many", "100") // @limit usualAuditEntries
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./audit.ts")).audit(settings(), options));

  const token = program.command("token").description("the tokens with which people reach `serve`");
  token
    .command("create")
    .description("make a token, and show it once")
    .requiredOption("--user <name>", "the person whom it stands for")
    .requiredOption("--workspace <workspace...>", "ids or names; the first is the primary")
    .option("--expires <when>", "a span such as 90d, or a date (default: never)")
    .option("--read-only", "it can look, and change nothing")
    .option("--label <text>", "a reminder of what it is for")
    .option(...JSON_OPTION)
    .action(async (options) => (await tokens()).create(settings(), options));
  token
    .command("list", { isDefault: true })
    .description("show the tokens, without their secrets")
    .option("--user <name>", "only this person's")
    .option(...JSON_OPTION)
    .action(async (options) => (await tokens()).list(settings(), options));
  token
    .command("revoke")
    .description("end a token at once")
    .argument("<token>", "its id, or the token itself")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await tokens()).revoke(settings(), id, options));
}
