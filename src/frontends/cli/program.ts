import { Command, CommanderError, Help, Option } from "commander";
import { build } from "../../core/build.ts";
import { asRefusal, SettingError } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { flagOf } from "../../core/settings/sources.ts";
import { distrust } from "../../core/supplied.ts";
import { loadSettings, SETTING_GROUPS, SETTINGS, type SettingFlags } from "../../settings.ts";
import { defineChatCommands } from "./chat-commands.ts";
import { defineSessionCommands, defineStorageCommands } from "./session-commands.ts";
import { defineTeamCommands } from "./team-commands.ts";
import { EXIT, JSON_OPTION, printable, UsageError } from "./terminal.ts";

const SETTINGS_HINT = "\nEvery setting is a flag too, such as --project: see sessionwell help settings.";
const SETTINGS_INTRODUCTION = `Give a setting in one of three ways. The first that is there counts.
  as a flag of any command       --memory-mb 4096
  as a variable                  SESSIONWELL_MEMORY_MB=4096
  in config.json, in the home    "memory_mb": 4096`;

export async function runProgram(args: string[]): Promise<void> {
  // `sessionwell ls | head` closes the pipe early, and that is no failure.
  process.stdout.on("error", () => process.exit());
  if (args[0] === "help" && args[1] === "settings") return console.log(settingsHelp());
  try {
    await defineProgram().parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = report(error);
  }
}

export function defineProgram(): Command {
  const program: Command = new Command("sessionwell")
    .description("Sandboxed code sessions that outlive an AI agent's chat.")
    .version(build.version)
    .addHelpText("afterAll", SETTINGS_HINT)
    // The first page names only the commands, which leaves room for what each does.
    .configureHelp({
      subcommandTerm: (command) =>
        program.commands.includes(command) ? command.name() : new Help().subcommandTerm(command),
    })
    .showHelpAfterError("Run sessionwell --help for the commands.")
    .exitOverride();
  for (const key of Object.keys(SETTINGS)) program.addOption(new Option(`${flagOf(key)} <value>`).hideHelp());
  const settings = (role?: { team: boolean }) => settingsFrom(program, role);

  defineFirstCommands(program.commandsGroup("Get started:"), settings);
  defineSessionCommands(program.commandsGroup("Run code:"), settings);
  defineChatCommands(program.commandsGroup("Follow your chats:"), settings);
  defineStorageCommands(program.commandsGroup("Keep and move work:"), settings);
  defineTeamCommands(program.commandsGroup("Serve a team:"), settings);
  defineProgramCommands(program.commandsGroup("For programs and scripts:"), settings);
  program.commandsGroup("More:").helpCommand("help [command]", "show a command's flags");
  return program;
}

function defineFirstCommands(program: Command, settings: () => Settings): void {
  program
    .command("setup")
    .description("register the server with the MCP clients on this machine")
    .option("--client <name...>", "only these: claude-code, codex, claude-desktop, cursor, vscode, gemini")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "show what would change, and stop")
    .option("--no-checks", "do not check afterwards that code runs")
    .option("--remove", "take the server and its hooks out again")
    .option("--purge", "with --remove: also end every session and delete the home")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./setup.ts")).setup(settings(), options));
  program
    .command("doctor")
    .description("check what works here, and say how to mend what does not")
    .option("--quick", "leave out the other languages, a restore, the view and the sandbox's promises")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./doctor.ts")).doctor(settings(), options));
  program
    .command("demo")
    .description("watch a real MCP client use Sessionwell, in a temporary home")
    .action(async () => (await import("./demo.ts")).demo(settings()));
  program
    .command("open")
    .description("serve the page on this machine, and open it")
    .option("--port <number>", "default: any free one")
    .option("--no-browser", "only print the link")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./open.ts")).open(settings(), options));
}

function defineProgramCommands(program: Command, settings: () => Settings): void {
  program
    .command("mcp", { isDefault: !process.stdin.isTTY })
    .description("serve MCP on stdio")
    .allowExcessArguments()
    .action(async (_options, { args: [word] }: Command) => {
      if (word) throw new UsageError(`Unknown command "${word}". Run sessionwell --help for the commands.`);
      (await import("../mcp/stdio.ts")).serveOnStdio(settings());
    });
  program
    .command("call")
    .description("call any tool and print its result")
    .argument("<tool>")
    .argument("[json]", "the arguments as a JSON object, or - to read them from stdin")
    .option("--json", "print the result on one line")
    .action(async (tool, json, options) => (await import("./call.ts")).call(settings(), tool, json, options));
  program
    .command("hook")
    .description("take an agent's hook event on stdin; setup registers it")
    .option("--agent <name>", "the agent that sends it: claude-code (the default), codex or gemini")
    .action(() => void require("./hook.cjs"));
}

function settingsHelp(): string {
  const help = new Help();
  help.prepareContext({ helpWidth: process.stdout.columns });
  const width = Math.max(...Object.keys(SETTINGS).map((key) => flagOf(key).length));
  const groups = Object.entries(SETTING_GROUPS).map(([heading, settings]) => [
    `${heading}:`,
    ...Object.entries(settings).map(([key, meaning]) => help.formatItem(flagOf(key), width, meaning, help)),
  ]);
  return [[SETTINGS_INTRODUCTION], ...groups].map((lines) => lines.join("\n")).join("\n\n");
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
