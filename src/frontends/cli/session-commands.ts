import type { Command } from "commander";
import type { Settings } from "../../core/settings/settings.ts";
import { defineAllowCommands } from "./allow-commands.ts";
import { defineNotebookCommands } from "./notebook-commands.ts";
import { JSON_OPTION } from "./terminal.ts";

export function defineSessionCommands(program: Command, settings: () => Settings): void {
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
    .command("ls")
    .description("list the code sessions")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./sessions.ts")).ls(settings(), options));
  program
    .command("history")
    .description("print the code that a session has run, newest first")
    .argument("<session>", "an id or a name")
    .option("-q, --query <text>", "only the runs whose code has this text")
    .option("--variable <name>", "only the runs that made this variable")
    .option("--run <run_id>", "one run, with its outputs")
    .option("-n, --last <count>", "only this many runs")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await import("./history.ts")).history(settings(), session, options));
  program
    .command("undo")
    .description("take back a session's last run, with its variables and files")
    .argument("<session>", "an id or a name")
    .option("--before <run_id>", "go back to just before this run instead")
    .option("--fork", "leave the session as it is, and start a new one there")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await import("./undo.ts")).undo(settings(), session, options));
  program
    .command("diff")
    .description("print a session's private changes to the project")
    .argument("<session>", "an id or a name")
    .argument("[path...]", "only these files or folders")
    .option(...JSON_OPTION)
    .action(async (session, paths, options) =>
      (await import("./changes.ts")).diff(settings(), session, paths, options),
    );
  program
    .command("apply")
    .description("show a session's changes, ask, and merge them into the project")
    .argument("[session]", "an id or a name")
    .argument("[path...]", "only these files or folders")
    .option("-y, --yes", "do not ask")
    .option("--undo <apply_id>", "take an earlier apply back instead")
    .option(...JSON_OPTION)
    .action(async (session, paths, options) =>
      (await import("./changes.ts")).apply(settings(), session, paths, options),
    );
  program
    .command("wait")
    .description("exit when a run ends, with its outcome")
    .argument("<run_id>")
    .option("-t, --timeout <seconds>", "stop waiting after this long; the run goes on")
    .option(...JSON_OPTION)
    .action(async (runId, options) => (await import("./exec.ts")).wait(settings(), runId, options));
  program
    .command("cp")
    .description("copy a file or a folder out of or into a session's workdir")
    .argument("<source>", "SESSION:PATH, or a path here; DIR/. is a folder's contents")
    .argument("<destination>", "a path here, or SESSION:PATH")
    .option("-f, --force", "replace files that exist")
    .option(...JSON_OPTION)
    .action(async (from, to, options) => (await import("./cp.ts")).cp(settings(), from, to, options));
  program
    .command("forward")
    .description("open a session's server on this machine's loopback")
    .argument("<session>", "an id or a name")
    .argument("<port>", "where the server listens in the session")
    .option("--port <local>", "the port here; default: the same, and 0 takes any free one")
    .option(...JSON_OPTION)
    .action(async (session, port, options) =>
      (await import("./forward.ts")).forward(settings(), session, port, options),
    );
  program
    .command("stop")
    .description("delete sessions, with their variables, files and snapshots")
    .argument("<session...>", "ids or names")
    .option("--keep-snapshots", "leave their snapshots, to restore later")
    .option(...JSON_OPTION)
    .action(async (sessions, options) => (await import("./sessions.ts")).stop(settings(), sessions, options));
  defineAllowCommands(program, settings);
}

export function defineStorageCommands(program: Command, settings: () => Settings): void {
  defineNotebookCommands(program, settings);
  defineSnapshotCommands(program, settings);
  defineTransferCommands(program, "a snapshot or a handoff", settings);
  program
    .command("gc")
    .description("show and reclaim disk, or remove old sessions and handoffs")
    .option("--older-than <age>", "also remove what has not been used for this long, such as 30d")
    .option("--dry-run", "show the disk used and what would go, and change nothing")
    .option("-y, --yes", "do not ask")
    .option(...JSON_OPTION)
    .action(async (options) => (await import("./gc.ts")).gc(settings(), options));
}

const snapshots = () => import("./snapshots.ts");

function defineSnapshotCommands(program: Command, settings: () => Settings): void {
  const snapshot = program
    .command("snapshot")
    .description("save, list, restore, delete and move snapshots of sessions");
  snapshot
    .command("save")
    .description("save a session's files and variables")
    .argument("<session>", "an id or a name")
    .option("--label <text>", "a note to find it by")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await snapshots()).save(settings(), session, options));
  snapshot
    .command("list")
    .alias("ls")
    .description("list the snapshots, and the disk that they use")
    .argument("[session]", "only this session's")
    .option(...JSON_OPTION)
    .action(async (session, options) => (await snapshots()).list(settings(), session, options));
  snapshot
    .command("restore")
    .description("start a new session from a snapshot, or roll one back")
    .argument("<snapshot>")
    .option("--name <name>", "name the new session")
    .option("--replace", "roll the snapshot's session back, discarding its later work")
    .option("-s, --session <session>", "with --replace: roll this related session back instead")
    .option(...JSON_OPTION)
    .action(async (id, options) => (await snapshots()).restore(settings(), id, options));
  snapshot
    .command("delete")
    .description("delete snapshots")
    .argument("<snapshot...>")
    .option(...JSON_OPTION)
    .action(async (ids, options) => (await snapshots()).remove(settings(), ids, options));

  snapshot
    .command("gc")
    .description("reclaim the disk that no snapshot needs")
    .option(...JSON_OPTION)
    .action(async (options) => (await snapshots()).gc(settings(), options));
  defineTransferCommands(snapshot, "a snapshot", settings);
}

const transfers = () => import("./transfers.ts");

export function defineTransferCommands(parent: Command, what: string, settings: () => Settings): void {
  parent
    .command("export")
    .description(`write ${what} as one tar file`)
    .argument("<id>")
    .argument("[file]", "default: the id with .tar")
    .option("--force", "replace the file if it exists")
    .option("--with-secrets", "export it though it holds a granted value, or a credential in its history")
    .option(...JSON_OPTION)
    .action(async (id, file, options) => (await transfers()).exportTo(settings(), id, file, options));
  parent
    .command("import")
    .description(`read ${what} from an exported file`)
    .argument("<file>")
    .option("--workspace <workspace>", "a team's workspace to put it in, by id or name")
    .option(...JSON_OPTION)
    .action(async (file, options) => (await transfers()).importFrom(settings(), file, options));
}
