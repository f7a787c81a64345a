import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { build } from "../../core/build.ts";
import { asRefusal, SettingError } from "../../core/errors.ts";
import { loadSettings, SETTINGS, type SettingFlags, type Settings } from "../../core/settings/settings.ts";
import { flagOf } from "../../core/settings/sources.ts";
import { distrust } from "../../core/supplied.ts";
import { defineAccessCommands } from "./access-commands.ts";
import { defineAllowCommands } from "./allow-commands.ts";
import { defineHandoffCommands } from "./handoff-commands.ts";
import { defineJobCommands } from "./job-commands.ts";
import { defineReportCommand } from "./report-command.ts";
import { defineSetupCommand } from "./setup-command.ts";
import { defineSnapshotCommands } from "./snapshot-commands.ts";
import { EXIT, JSON_OPTION, printable, UsageError } from "./terminal.ts";
import { defineWatchCommands } from "./watch-commands.ts";

const SETTINGS_HINT = "\nEvery setting is a flag too, such as --project. sessionwell --help lists them.";

export async function runProgram(args: string[]): Promise<void> {
  // `sessionwell ls | head` closes the pipe early, and that is no failure.
  process.stdout.on("error", () => process.exit());
  try {
    await defineProgram().parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = report(error);
  }
}

export function defineProgram(): Command {
  const program = new Command("sessionwell")
    .description("Sandboxed code sessions that outlive an AI agent's chat.")
    .version(build.version)
    .addHelpText("afterAll", ({ command }) => (command.parent ? SETTINGS_HINT : ""))
    .showHelpAfterError("Run sessionwell --help for the commands.")
    .exitOverride();
  for (const [key, meaning] of Object.entries(SETTINGS)) program.option(`${flagOf(key)} <value>`, meaning);
  const settings = () => settingsFrom(program);

  program
    .command("mcp", { isDefault: !process.stdin.isTTY })
    .description("serve MCP on stdio")
    .allowExcessArguments()
    .action(async (_options, { args: [word] }: Command) => {
      if (word) throw new UsageError(`Unknown command "${word}". Run sessionwell --help for the commands.`);
      (await import("../mcp/stdio.ts")).serveOnStdio(settings());
    });
  program
    .command("demo")
    .description("show the product's story through a real MCP client, in a temporary home")
    .action(async () => (await import("./demo.ts")).demo(settings()));
  program
    .command("doctor")
    .description("check what works here, and say how to mend what does not")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./doctor.ts")).doctor(settings(), options));
  program
    .command("open")
    .description("serve the page on this machine, and open it")
    .option("--port <number>", "default: any free one")
    .option("--no-browser", "only print the link")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./open.ts")).open(settings(), options));
  program
    .command("call")
    .description("call any tool and print its result")
    .argument("<tool>")
    .argument("[json]", "the arguments as a JSON object, or - to read them from stdin")
    .option("--json", "print the result on one line")
    .action(async (tool, json, options) => (await import("./call.ts")).call(settings(), tool, json, options));
  program
    .command("ls")
    .description("list the code sessions")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./sessions.ts")).ls(settings(), options));
  program
    .command("exec")
    .description("run code and show its output as it comes")
    .argument("[code]", "the code; without it, stdin is the code")
    .option("-s, --session <session>", "a session's id or name; without it, a throw-away sandbox")
    .option("-l, --language <name>", "the session's, else python3")
    .option("-f, --file <path>", "run this file's text")
    .option(
      "-t, --timeout <seconds>",
      "interrupt the code after this long (default: 300; in the background, the most)",
    )
    .option("-b, --background", "print the run's id and leave it running; see wait")
    .option("--stdin", "pass stdin to the code")
    .option("--restart", "use a new worker: files stay, variables go")
    .option(...JSON_OPTION)
    .action(async (code, options) => (await import("./exec.ts")).exec(settings(), code, options));
  program
    .command("stop")
    .description("delete sessions, with their variables, files and snapshots")
    .argument("<session...>", "ids or names")
    .option("--keep-snapshots", "leave their snapshots, to restore later")
    .option(...JSON_OPTION)
    .action(async (sessions, options) => (await import("./sessions.ts")).stop(settings(), sessions, options));
  program
    .command("database")
    .description("the database that holds the home's records")
    .command("move")
    .description("move them from SQLite into the empty PostgreSQL database of SESSIONWELL_DATABASE_URL")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./database.ts")).move(settings(), options));
  program
    .command("hook")
    .description("take one of Claude Code's hook events on stdin; setup registers it")
    .action(() => void createRequire(import.meta.url)("./hook.cjs"));
  program
    .command("serve")
    .description("serve a team: MCP at /mcp, the page at /, /healthz and /metrics")
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <number>", "0 takes any free one", "8787")
    .option(...JSON_OPTION)
    .action(async (options) =>
      (await import("./serve.ts")).serve(settingsFrom(program, { team: true }), options),
    );
  const device = program
    .command("device")
    .description("host a cluster's sessions on this machine; SIGTERM drains it")
    .option(...JSON_OPTION)
    .action(async (options) =>
      (await import("./device.ts")).device(settingsFrom(program, { team: true }), options),
    );
  device
    .command("list")
    .description("list the cluster's devices, with their state and load")
    .option(...JSON_OPTION)
    .action(async (_options, command: Command) =>
      (await import("./device-list.ts")).list(settings(), command.optsWithGlobals()),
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
  defineAccessCommands(program, settings);
  defineSetupCommand(program, settings);
  defineJobCommands(program, settings);
  defineAllowCommands(program, settings);
  defineSnapshotCommands(program, settings);
  defineWatchCommands(program, settings);
  defineHandoffCommands(program, settings);
  defineReportCommand(program, settings);
  return program;
}

function settingsFrom(program: Command, role?: { team: boolean }): Settings {
  const flags: SettingFlags = Object.fromEntries(
    program.options.map((option) => [
      option.name().replaceAll("-", "_"),
      program.getOptionValue(option.attributeName()),
    ]),
  );
  return distrust(loadSettings(flags, process.env, process.cwd(), role));
}

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  if (error instanceof SettingError || error instanceof UsageError) {
    console.error(`sessionwell: ${error.message}`);
    return EXIT.usage;
  }
  const { code, message, remedy } = asRefusal(error);
  if (process.argv.includes("--json"))
    console.log(JSON.stringify({ ok: false, code, error: message, remedy }));
  else console.error(`sessionwell: ${printable(message)}\n${printable(remedy)}`);
  return EXIT.failure;
}
