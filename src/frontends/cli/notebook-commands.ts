import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineNotebookCommands(program: Command, settings: () => Settings): void {
  const notebook = program
    .command("notebook")
    .description("export a session as a notebook or script, or run a notebook");
  notebook
    .command("export")
    .description("write a session's runs to a file, by its extension")
    .argument("<session>", "an id or a name")
    .argument("<file>", ".ipynb, .html, .py, .sh, .js, .mjs or .ts")
    .option("--variable <name>", "only the runs that made this variable")
    .option("--check", "run the export in a fresh sandbox, and exit with 1 if its results differ")
    .option("-f, --force", "replace the file if it exists")
    .option(...JSON_OPTION)
    .action(async (session, file, options) =>
      (await import("./notebook-export.ts")).exportTo(settings(), session, file, options),
    );
  notebook
    .command("run")
    .description("run a notebook in a new session, up to its first error")
    .argument("<file>", "an .ipynb file, which is not changed")
    .option("--name <name>", "the session's name (default: the file's)")
    .option("-t, --timeout <seconds>", "for each cell (default: the most that a run may take)")
    .option("--workspace <workspace>", "a team's workspace to run it in, by id or name")
    .option(...JSON_OPTION)
    .action(async (file, options) => (await import("./notebook-run.ts")).run(settings(), file, options));
}
