import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { AGENT_NAMES, type AgentName } from "../../core/agents.ts";
import { attempt, Refusal } from "../../core/errors.ts";
import { canonical, isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Supplied, searchPath } from "../../core/supplied.ts";
import { quote, shellWord } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { foundChat, toContinue } from "../../features/handoffs/shapes.ts";
import { continueChat, findChat } from "../../features/handoffs/tools.ts";
import { isProgram } from "../../runtime/programs/programs.ts";
import { type Client, clientsOf } from "../setup/clients.ts";
import { entryIn, homeOf, SERVER_NAME } from "../setup/server-entry.ts";
import { peek, usesPlugin } from "../setup/steps.ts";
import { type JsonOption, printRemarks, printResult, UsageError, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

interface ContinueOptions extends JsonOption {
  in: string;
  print?: boolean;
}

/** Each agent's program, and the flags that come before a first prompt. */
const STARTS: Record<AgentName, [program: string, ...flags: string[]]> = {
  "claude-code": ["claude"],
  codex: ["codex"],
  gemini: ["gemini", "--prompt-interactive"],
};

/** The file in which a project can give each agent a server. */
const PROJECT_FILES: Record<AgentName, string> = {
  "claude-code": ".mcp.json",
  codex: ".codex/config.toml",
  gemini: ".gemini/settings.json",
};

/** Every check comes before the handoff is written, so that a refusal changes nothing. */
export async function carryOn(
  settings: Settings,
  chat: string | undefined,
  agentArgs: string[],
  options: ContinueOptions,
): Promise<void> {
  const agent = AGENT_NAMES.find((name) => name === options.in.toLowerCase());
  if (!agent)
    throw new UsageError(`Unknown agent ${quote(options.in)}. The agents are ${AGENT_NAMES.join(", ")}.`);
  if (options.json && !options.print) throw new UsageError("--json goes with --print.");
  const client = await ToolClient.open(settings);
  const { chat_id, title, folder } = await withProgress((progress) =>
    client.ask<Returned<typeof foundChat>>(findChat, { chat_id: chat, folder: process.cwd() }, progress),
  );
  requireFolder(folder, chat_id);
  const [name, ...flags] = STARTS[agent];
  const program = findAgent(name, folder, settings.userHome);
  const target = clientsOf(settings, process.env, process.platform).find(({ id }) => id === agent) as Client;
  const obstacle = program ? notSetUp(target, folder, settings.home) : notInstalled(target, name);
  if (obstacle && !options.print) throw obstacle;

  const handoff = await client.ask<Returned<typeof toContinue>>(continueChat, { chat_id });
  // The prompt comes first, since one of the person's flags may take any number of values.
  const args = [...flags, handoff.resume_phrase, ...waitingFlags(target), ...agentArgs];
  if (options.print || !program) {
    const command = `cd ${shellWord(folder)} && ${[name, ...args].map(shellWord).join(" ")}`;
    if (obstacle) printRemarks([`${obstacle.message} ${obstacle.remedy}`]);
    return printResult(options, { ...handoff, chat_id, agent, folder, command }, command);
  }
  printRemarks([
    `Starting ${target.name} in ${folder} to carry on ${quote(title)}, with the handoff ${handoff.handoff_id}.`,
  ]);
  process.exitCode = await runInTerminal(program, args, folder);
}

/**
 * Codex sends its first prompt without the tools of a server that is slow to start. Without the server's entry, this
 * setting would be half of one, which Codex refuses.
 */
function waitingFlags({ id, servers }: Client): string[] {
  const isNeeded = id === "codex" && peek(servers, (all) => entryIn(all, servers));
  return isNeeded ? ["-c", `mcp_servers.${SERVER_NAME}.required=true`] : [];
}

function requireFolder(folder: string | null, chatId: string): asserts folder is string {
  if (folder && attempt(() => statSync(folder).isDirectory())) return;
  throw new Refusal(
    "not_found",
    folder ? `The chat's folder ${quote(folder)} is gone.` : "That chat has no folder on this machine.",
    `Start the agent where the work is now, and say: Carry on the chat ${chatId} with session_resume.`,
  );
}

/** An agent runs outside the sandbox, so it must not be the project's. Another package folder on the PATH is the person's. */
function findAgent(name: string, folder: string, userHome: string): string | undefined {
  const supplied = new Supplied({ project: isWithin(userHome, folder) ? null : folder, userHome });
  return searchPath()
    .map((place) => join(place, name))
    .find((path) => isProgram(path) && !supplied.has(path, { anyPackages: false }));
}

function notInstalled({ id, name }: Client, program: string): Refusal {
  return new Refusal(
    "not_found",
    `${name} is not installed: there is no \`${program}\` on the PATH, outside the project.`,
    `Install it, and run \`sessionwell setup --client ${id}\`.`,
  );
}

/** An agent whose server has another home would not find the handoff. */
function notSetUp(client: Client, folder: string, home: string): Refusal | undefined {
  const { id, name, servers } = client;
  const entry = [join(folder, PROJECT_FILES[id as AgentName]), servers.path]
    .map((path) => peek({ ...servers, path }, (all) => entryIn(all, servers)))
    .find(Boolean);
  const remedy = `Run \`sessionwell setup --client ${id}\`. If it gets Sessionwell in another way, --print gives the command.`;
  if (!entry && !usesPlugin(client))
    return new Refusal("not_found", `${name} is not set up with Sessionwell.`, remedy);
  const itsHome = homeOf(entry);
  return typeof itsHome === "string" && canonical(itsHome) !== canonical(home)
    ? new Refusal(
        "conflict",
        `${name} uses the Sessionwell home ${quote(itsHome)}, and not ${quote(home)}.`,
        remedy,
      )
    : undefined;
}

/** Gives the program's exit code. */
async function runInTerminal(program: string, args: string[], cwd: string): Promise<number> {
  const child = spawn(program, args, { cwd, stdio: "inherit", env: { ...process.env, PWD: cwd } });
  // The terminal sends its own signals to the agent too, which decides what they mean.
  for (const signal of ["SIGINT", "SIGQUIT"]) process.on(signal, () => {});
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}
