import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION, UsageError } from "./terminal.ts";

const actions = () => import("./allow.ts");

export function defineAllowCommands(program: Command, settings: () => Settings): void {
  // Only the flag narrows a grant. The folder that the person happens to stand in does not.
  const scope = () => (program.getOptionValue("project") ? settings().project : null);
  const allow = program
    .command("allow")
    .description("give code lasting access: everywhere, or in one --project")
    .usage("read PATH | write PATH | net HOST:PORT | env NAME | gpu | list | revoke KIND [VALUE]");
  for (const [kind, description] of [
    ["read <path>", "let code read a file or folder"],
    ["write <path>", "let code change a file or folder"],
    ["net <host:port>", "let code reach one service over TCP"],
    ["env <name>", "give code one environment variable, masked in its output"],
    ["gpu", "let code use this machine's GPUs"],
  ] as const) {
    const command = allow.command(kind).description(description).option("-y, --yes", "do not ask");
    if (command.name() === "env")
      command.option(
        "--save",
        "store its value, from this shell, a prompt or stdin, for a server that lacks it",
      );
    command.option(...JSON_OPTION).action(async () => {
      const wanted = { kind: command.name(), value: command.args[0], project: scope() };
      await (await actions()).allow(settings(), wanted, command.opts());
    });
  }
  allow
    .command("list", { isDefault: true })
    .description("show the lasting grants")
    .option(...JSON_OPTION)
    // As the default command, `list` also gets a mistyped kind, whose options it does not know.
    .allowExcessArguments()
    .allowUnknownOption()
    .action(async (options, { args }) => {
      if (args.length > 0) throw new UsageError(`Use: sessionwell allow ${allow.usage()}`);
      (await actions()).list(settings(), scope(), options);
    });
  allow
    .command("revoke")
    .description("take a grant back, in every project or with --project DIR in one")
    .argument("<kind>", "read, write, net, env or gpu")
    .argument("[value]")
    .option("-y, --yes", "accepted, though a revocation never asks")
    .option(...JSON_OPTION)
    .action(async (kind, value, options) =>
      (await actions()).revoke(settings(), { kind, value, project: scope() }, options),
    );
}
