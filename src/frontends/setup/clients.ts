import { existsSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { Settings } from "../../core/settings/settings.ts";
import { isProgram } from "../../runtime/programs/programs.ts";
import {
  CLAUDE_CODE_EVENTS,
  CODEX_EVENTS,
  GEMINI_EVENTS,
  HOOK_NAME,
  type HookEvents,
} from "../hooks/registration.ts";
import { TRUST_STEP, whyUnused } from "./codex-trust.ts";
import type { ConfigFile } from "./config-file.ts";
import type { Table } from "./format.ts";
import { ENABLE_STEP, whyTurnedOff } from "./gemini-hooks.ts";
import { json } from "./json.ts";
import type { ServerList } from "./server-entry.ts";
import { CODEX_SERVERS, toml } from "./toml.ts";

export interface Client {
  id: string;
  name: string;
  /** Its command. */
  program: string;
  isFound: boolean;
  servers: ConfigFile & ServerList;
  hooks?: HookFile;
}

/** The file with a client's hooks, and with its plugins if it has any. */
export interface HookFile extends ConfigFile {
  events: HookEvents;
  /** The hook's `--agent`. Claude Code's hook has none. */
  agent?: string;
  /** Each hook's name, for a client that takes one. */
  name?: string;
  /** True for a client that knows each hook by its place in the file. */
  keepsPlaces?: boolean;
  /** For a client that runs only the hooks which the person has trusted, or has not turned off. */
  trust?: { step: string; whyUnused(path: string, hooks: Table, config: Table): string | undefined };
}

/** Each client's files for all of this user's projects. */
export function clientsOf(
  { userHome, claudeConfigDir }: Pick<Settings, "userHome" | "claudeConfigDir">,
  env: NodeJS.ProcessEnv,
  platform: NodeJS.Platform,
): Client[] {
  const xdg = [env.XDG_CONFIG_HOME ?? ""].find(isAbsolute) ?? join(userHome, ".config");
  const apps = platform === "darwin" ? join(userHome, "Library/Application Support") : xdg;
  const onPath = (program: string) =>
    (env.PATH ?? "").split(":").some((folder) => isAbsolute(folder) && isProgram(join(folder, program)));
  const client = (id: string, name: string, program: string, path: string, form = {}): Client => ({
    id,
    name,
    program,
    isFound: existsSync(dirname(path)) || onPath(program),
    servers: { path, format: json, key: "mcpServers", ...form },
  });
  const claudeState = join(env.CLAUDE_CONFIG_DIR ? claudeConfigDir : userHome, ".claude.json");
  const codexHome = resolve(env.CODEX_HOME || join(userHome, ".codex"));
  const geminiSettings = resolve(env.GEMINI_CLI_HOME || userHome, ".gemini/settings.json");
  return [
    {
      ...client("claude-code", "Claude Code", "claude", claudeState, { isTyped: true, isLocked: true }),
      isFound: existsSync(claudeConfigDir) || existsSync(claudeState) || onPath("claude"),
      hooks: { path: join(claudeConfigDir, "settings.json"), format: json, events: CLAUDE_CODE_EVENTS },
    },
    {
      ...client("codex", "Codex", "codex", join(codexHome, "config.toml"), {
        format: toml,
        key: CODEX_SERVERS,
      }),
      hooks: {
        path: join(codexHome, "hooks.json"),
        format: json,
        events: CODEX_EVENTS,
        agent: "codex",
        keepsPlaces: true,
        trust: { step: TRUST_STEP, whyUnused },
      },
    },
    client(
      "claude-desktop",
      "Claude Desktop",
      "claude-desktop",
      join(apps, "Claude/claude_desktop_config.json"),
    ),
    client("cursor", "Cursor", "cursor", join(userHome, ".cursor/mcp.json")),
    client("vscode", "VS Code", "code", join(apps, "Code/User/mcp.json"), { key: "servers", isTyped: true }),
    {
      ...client("gemini", "Gemini CLI", "gemini", geminiSettings),
      hooks: {
        path: geminiSettings,
        format: json,
        events: GEMINI_EVENTS,
        agent: "gemini",
        name: HOOK_NAME,
        trust: { step: ENABLE_STEP, whyUnused: (_path, settings) => whyTurnedOff(settings) },
      },
    },
  ];
}
