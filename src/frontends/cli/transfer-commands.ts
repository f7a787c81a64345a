import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

const actions = () => import("./transfers.ts");

export function defineTransferCommands(parent: Command, what: string, settings: () => Settings): void {
  parent
    .command("export")
    .description(`write ${what} as one tar file`)
    .argument("<id>")
    .argument("[file]", "default: the id with .tar")
    .option("--force", "replace the file if it exists")
    .option("--with-secrets", "export it though it holds the value of a granted variable")
    .option(...JSON_OPTION)
    .action(async (id, file, options) => (await actions()).exportTo(settings(), id, file, options));
  parent
    .command("import")
    .description(`read ${what} from an exported file`)
    .argument("<file>")
    .option("--workspace <workspace>", "a team's workspace to put it in, by id or name")
    .option(...JSON_OPTION)
    .action(async (file, options) => (await actions()).importFrom(settings(), file, options));
}
