import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineJobCommands(program: Command, settings: () => Settings): void {
  program
    .command("cp")
    .description("copy a file or a folder out of or into a session's workdir")
    .argument("<source>", "SESSION:PATH, or a path here; DIR/. is a folder's contents")
    .argument("<destination>", "a path here, or SESSION:PATH")
    .option("-f, --force", "replace files that exist")
    .option(...JSON_OPTION)
    .action(async (from, to, options) => (await import("./cp.ts")).cp(settings(), from, to, options));
  program
    .command("wait")
    .description("exit when a run ends, with its outcome")
    .argument("<run_id>")
    .option("-t, --timeout <seconds>", "stop waiting after this long; the run goes on")
    .option(...JSON_OPTION)
    .action(async (runId, options) => (await import("./wait.ts")).wait(settings(), runId, options));
}
