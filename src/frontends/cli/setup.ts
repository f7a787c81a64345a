import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { bundled } from "../../core/build.ts";
import { Refusal } from "../../core/errors.ts";
import { NO_SANDBOX, type Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import { prepareHome, readBinding } from "../../infra/home/home.ts";
import { type Check, hasFailed } from "../doctor/finding.ts";
import { fitToShare, linesOf } from "../doctor/report.ts";
import { quickChecks } from "../doctor/trials.ts";
import { type Client, clientsOf } from "../setup/clients.ts";
import { type CommandChange, changeCommand, planCommand, planRemoval } from "../setup/command.ts";
import { isVersioned, lastingNode, lastingProgram } from "../setup/launch.ts";
import { checkPurge, countSessions, purge } from "../setup/purge.ts";
import type { Launch } from "../setup/server-entry.ts";
import { isNamedBy, type Outcome, perform, preview, type Step, stepsOf } from "../setup/steps.ts";
import { UNDO_FOLDER, UndoNotes } from "../setup/undo-notes.ts";
import { describeSandbox, examineSandbox, offerNoSandbox } from "./setup-sandbox.ts";
import { confirm, EXIT, type JsonOption, printable, table, UsageError } from "./terminal.ts";

interface SetupOptions extends JsonOption {
  client?: string[];
  yes?: boolean;
  dryRun?: boolean;
  checks: boolean;
  remove?: boolean;
  purge?: boolean;
}

const FIRST_QUESTION = "Use Sessionwell to count this project's lines by file type, and show me a table.";

type Row = Outcome & { step: Step };

export async function setup(settings: Settings, options: SetupOptions): Promise<void> {
  if (options.purge && !options.remove) throw new UsageError("--purge goes with --remove.");
  if (options.purge && options.client)
    throw new UsageError("--purge deletes the home that all clients share, so it takes no --client.");
  const { namedHome: home } = settings;
  const known = clientsOf(settings, process.env, process.platform);
  const clients = chosen(known, options);
  const purges = Boolean(options.purge) && checkPurge(settings);
  const database = purges ? readBinding(home)?.place : undefined;
  const program = options.remove ? undefined : lastingProgram(bundled("main.js"), home);
  const launch = program && launchOf(program.main, settings);
  const rows: Row[] = clients
    .flatMap((client) => stepsOf(client, launch))
    .map((step) => ({ step, ...preview(step) }));
  const commands = commandsFor(settings, options, program?.isCopy ? launch : undefined);
  const due = rows.filter(isDue);
  const hasWork = due.length > 0 || commands.some(isDue) || purges || program?.copy !== undefined;

  const asks = hasWork && !options.dryRun && !options.yes;
  const say = (lines: string[]) => {
    const text = printable(lines.join("\n"));
    if (!options.json) console.log(text);
    else if (asks && process.stdin.isTTY) console.error(text);
  };
  say(describeRows(rows, commands));
  if (launch) say(describeLaunch(launch, program?.copy !== undefined));
  if (launch && settings.cluster)
    say([
      "",
      `Clients get none of the cluster's settings from this shell, only those in ${home}/config.json.`,
      "Most people should connect to a front end instead, with a token: see docs/team.md.",
    ]);
  const sandbox = launch && !settings.cluster ? await examineSandbox(settings) : undefined;
  if (sandbox?.obstacle) say(describeSandbox(sandbox, settings));
  if (purges) {
    const lost = `its sessions (${countSessions(settings)}), snapshots, ${database ? "" : "handoffs, "}grants and settings`;
    say(["", `This ends all running code and deletes ${home} for good, with ${lost}.`]);
    if (database)
      say([
        `Its handoffs, tokens and watch lists stay in PostgreSQL at ${database}, until you drop that database.`,
      ]);
  }

  const applied = hasWork && !options.dryRun && (options.yes || (await confirm("Make these changes?")));
  if (applied) {
    if (program) {
      prepareHome(settings);
      // This folder also marks the home as one, before any server has run.
      mkdirSync(join(home, UNDO_FOLDER), { recursive: true, mode: 0o700 });
      program.copy?.((folder) => isNamedBy(known, folder));
    }
    for (const row of due) Object.assign(row, await perform(row.step, new UndoNotes(home)));
    // After a removal that has failed, the person needs the command again.
    const keepsCommand = options.remove && rows.some(({ action }) => action === "failed");
    for (const command of commands.filter(isDue))
      Object.assign(command, keepsCommand ? { action: "none" } : await changeCommand(command));
  }
  const failed = [...rows.map((row) => ({ ...row, file: row.step.file.path })), ...commands].filter(
    ({ action }) => action === "failed",
  );
  // A client that is still registered would start a server and fill the home again.
  const purged = applied && purges && failed.length === 0;
  if (purged) await purge(settings);

  const isDeclined = asks && !applied;
  const mayOffer = sandbox && !sandbox.name && !options.dryRun && !isDeclined;
  const unconfined = mayOffer ? await offerNoSandbox(settings, !options.yes && !options.json) : undefined;
  const ok = failed.length === 0 && !isDeclined;
  if (!ok) process.exitCode = EXIT.failure;
  const isInstalled = launch !== undefined && !options.dryRun && !isDeclined;
  const checks =
    isInstalled && options.checks && !settings.cluster
      ? fitToShare(await quickChecks(unconfined ? { ...settings, sandbox: NO_SANDBOX } : settings), settings)
      : [];
  if (options.json) {
    const server = launch && { command: launch.node, args: [launch.main, "mcp"], env: launch.env };
    return console.log(
      JSON.stringify({
        ok,
        applied,
        purged,
        home,
        database_left: database,
        server,
        sandbox: sandbox && { name: unconfined ? "none" : (sandbox.name ?? null), ...sandbox.obstacle },
        changes: rows.map(asData),
        commands: commands.map(({ script: _, ...command }) => command),
        checks,
      }),
    );
  }
  const changed = new Set(
    // A new copy of the program concerns the clients whose files stay the same, too.
    rows
      .filter((row) => isDue(row) || (program?.copy && row.action === "none"))
      .map(({ step }) => step.client.name),
  );
  const ending = failed.flatMap(({ file, error, remedy }) => [`${file}: ${error}`, `  ${remedy}`]);
  if (unconfined) ending.push(unconfined);
  if (!hasWork)
    ending.push(
      ok && unconfined ? "The clients need no change." : ok ? "Nothing to change." : "Nothing was changed.",
    );
  else if (isDeclined) ending.push("Nothing was changed. --yes makes the changes without asking.");
  else if (!applied) ending.push("A dry run: nothing was changed.");
  else if (changed.size > 0) ending.push(`Done. Restart ${[...changed].join(", ")}.`);
  else if (ok && !purges) ending.push("Done.");
  const steps = [...rows.map(({ step, action }) => ({ action, next: step.next })), ...commands];
  if (applied || !hasWork)
    ending.push(...steps.flatMap(({ next, action }) => (action !== "failed" && next) || []));
  if (applied && purges)
    ending.push(purged ? `Deleted ${home}.` : `${home} stays until every file is mended.`);
  if (checks.length > 0) say(["", ...linesOf(checks)]);
  say(["", ...ending]);
  if (isInstalled && ok) say(["", ...lastWords(checks)]);
}

function isDue({ action }: Outcome): boolean {
  return action !== "none" && action !== "failed";
}

/** `copied` is the launch of a program in the home. One that npm has installed has its command already. */
function commandsFor(settings: Settings, options: SetupOptions, copied: Launch | undefined): CommandChange[] {
  const { namedHome, userHome } = settings;
  if (copied) return [planCommand(copied, userHome, process.env)];
  // With --client, the other clients stay, and so does the command.
  return options.remove && !options.client
    ? planRemoval(namedHome, process.execPath, userHome, process.env)
    : [];
}

function lastWords(checks: Check[]): string[] {
  const first = checks.some(hasFailed)
    ? "Mend what failed above, until `sessionwell doctor` passes. Then open"
    : "Open";
  return [`${first} your client in a project's folder, and ask the agent:`, `  ${FIRST_QUESTION}`];
}

function chosen(clients: Client[], options: SetupOptions): Client[] {
  const ids = clients.map(({ id }) => id);
  const named = options.client?.flatMap((list) => list.toLowerCase().split(","));
  const unknown = named?.find((id) => !ids.includes(id));
  if (unknown !== undefined)
    throw new UsageError(`Unknown client ${quote(unknown)}. The clients are ${ids.join(", ")}.`);
  const picked = clients.filter(({ id, isFound }) => named?.includes(id) ?? isFound);
  if (picked.length > 0 || options.remove) return picked;
  throw new Refusal(
    "not_found",
    "No MCP client was found for this user.",
    `Start your client once, or name it with --client: ${ids.join(", ")}.`,
  );
}

function launchOf(main: string, { namedHome: home, claudeConfigDir }: Settings): Launch {
  return {
    node: lastingNode(process.execPath, process.env.PATH),
    main,
    env: {
      SESSIONWELL_HOME: home,
      ...(process.env.CLAUDE_CONFIG_DIR && { CLAUDE_CONFIG_DIR: claudeConfigDir }),
      // Codex hands its servers almost none of its environment, and each server lists every agent's chats.
      ...(process.env.CODEX_HOME && { CODEX_HOME: resolve(process.env.CODEX_HOME) }),
      ...(process.env.GEMINI_CLI_HOME && { GEMINI_CLI_HOME: resolve(process.env.GEMINI_CLI_HOME) }),
    },
  };
}

function asData({ step: { client, subject, file, note, next }, ...outcome }: Row): object {
  return { client: client.id, subject, file: file.path, ...outcome, note, next };
}

function describeRows(rows: Row[], commands: CommandChange[]): string[] {
  if (rows.length + commands.length === 0) return ["No MCP client was found for this user."];
  const cells = rows.map(({ step, action }) => [
    step.client.name,
    step.subject,
    action,
    step.file.path,
    step.note ?? "",
  ]);
  for (const { action, file } of commands) cells.push(["Your shell", "command", action, file, ""]);
  return [table(["CLIENT", "ENTRY", "CHANGE", "FILE", ""], cells)];
}

function describeLaunch({ node, main, env }: Launch, isCopied: boolean): string[] {
  const lines = ["", `The server's command: ${node} ${main} mcp`];
  for (const [name, value] of Object.entries(env)) lines.push(`  with ${name}=${value}`);
  if (isCopied)
    lines.push("This program runs from a cache that may be emptied, so it is copied into the home.");
  if (isVersioned(node))
    lines.push("That path names one version of Node. If you uninstall it, run setup again.");
  return lines;
}
