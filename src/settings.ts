/** Every setting: its meaning, its default, and how it is read. */

import { totalmem } from "node:os";
import { join } from "node:path";
import { CLUSTER_SETTINGS, readClusterSettings } from "./cluster/settings.ts";
import { SettingError } from "./core/errors.ts";
import { trueName } from "./core/letter-case.ts";
import { Places } from "./core/settings/places.ts";
import { SANDBOX_NAMES, type Settings, TOOLSETS } from "./core/settings/settings.ts";
import {
  listOf,
  MOST_SECONDS,
  oneOf,
  type Read,
  settingReader,
  wholeNumber,
} from "./core/settings/sources.ts";
import { MB } from "./core/text.ts";
import { parseDatabaseUrl } from "./infra/db/url.ts";
import { homeOfThisMachine } from "./infra/home/machines.ts";
import { formatEndpoint, parseEndpoint, parseVariableName } from "./runtime/grants/grants.ts";
import { PERSON_SETTINGS, readPersonLimits, readServeSettings, SERVE_SETTINGS } from "./team/settings.ts";

const GENERAL_SETTINGS = {
  home: "the folder for all state",
  project: "the folder of which code gets a private copy",
  tools: `the toolsets offered: ${TOOLSETS.join(",")}`,
  database_url: "a PostgreSQL database to use in the place of SQLite",
};

const ACCESS_SETTINGS = {
  sandbox: `auto, require, ${SANDBOX_NAMES.join(", ")}`,
  allow_read: "more folders that code may read, separated by colons",
  allow_write: "more folders that code may write, separated by colons",
  allow_net: "host:port pairs that code may reach, separated by commas",
  allow_env: "names of variables that code gets, separated by commas",
  network: "on gives code the host's network",
  install: "off refuses install_package",
};

const SESSION_SETTINGS = {
  python: "the Python interpreter",
  memory_mb: "memory per session",
  disk_mb: "disk per session",
  max_run_seconds: "the longest run",
  idle_seconds: "how long before an idle session hibernates",
  snapshots_mb: "disk for all snapshots together",
};

const CHAT_SETTINGS = {
  handoff_tasks: "how many runs before a handoff is suggested",
  notify: "on shows a desktop notice when a chat starts to wait for you",
};

/** The settings as `sessionwell help settings` lists them. */
export const SETTING_GROUPS = {
  General: GENERAL_SETTINGS,
  "What code may reach": ACCESS_SETTINGS,
  Sessions: SESSION_SETTINGS,
  Chats: CHAT_SETTINGS,
  "A team server": { ...SERVE_SETTINGS, ...PERSON_SETTINGS },
  "A cluster": CLUSTER_SETTINGS,
};

/** Each setting by its key in config.json. The flag of `memory_mb` is `--memory-mb`, and its variable `SESSIONWELL_MEMORY_MB`. */
export const SETTINGS = {
  ...GENERAL_SETTINGS,
  ...ACCESS_SETTINGS,
  ...SESSION_SETTINGS,
  ...CHAT_SETTINGS,
  ...SERVE_SETTINGS,
  ...PERSON_SETTINGS,
  ...CLUSTER_SETTINGS,
};

export type SettingKey = keyof typeof SETTINGS;
export type SettingFlags = Partial<Record<SettingKey, string>>;

export function loadSettings(
  flags: SettingFlags,
  env: NodeJS.ProcessEnv,
  startFolder: string,
  { team = false } = {},
): Settings {
  const places = new Places(env, startFolder, flags.home);
  const { home, userHome } = places;
  const configKeys = Object.keys(SETTINGS).filter((key) => key !== "home");
  const read: Read<SettingKey> = settingReader(flags, env, join(home, "config.json"), configKeys);
  const halfTheMemoryMb = Math.floor(totalmem() / 2 / MB);

  if (/^[^@]*:\/\/[^@]*:.*@|password=/.test(flags.database_url ?? ""))
    throw new SettingError(
      "Every process can read --database-url. Put a URL with a password in SESSIONWELL_DATABASE_URL.",
    );

  const agentHomes = {
    "claude-code": trueName(places.path(env.CLAUDE_CONFIG_DIR || "~/.claude")),
    codex: trueName(places.path(env.CODEX_HOME || "~/.codex")),
    gemini: trueName(join(places.path(env.GEMINI_CLI_HOME || "~"), ".gemini")),
  };
  const databaseUrl = read("database_url", parseDatabaseUrl);
  return {
    team,
    databaseUrl,
    cluster: readClusterSettings(read, places.path, databaseUrl !== undefined),
    toolsets: read("tools", (value) => [
      ...new Set(
        String(value)
          .split(",")
          .map(oneOf(...TOOLSETS)),
      ),
    ]) ?? [...TOOLSETS],
    // A team's records, and those in PostgreSQL, go with one home. With another they would seem lost.
    home: team || databaseUrl ? home : homeOfThisMachine(home),
    namedHome: home,
    userHome,
    claudeConfigDir: agentHomes["claude-code"],
    agentHomes,
    project: read("project", places.folder) ?? (team ? null : places.defaultProject()),
    sandbox: read("sandbox", oneOf("auto", "require", ...SANDBOX_NAMES)) ?? "auto",
    allowRead: read("allow_read", places.folders) ?? [],
    allowWrite: read("allow_write", places.folders) ?? [],
    allowNet:
      read(
        "allow_net",
        listOf((text) => formatEndpoint(parseEndpoint(text))),
      ) ?? [],
    allowEnv: read("allow_env", listOf(parseVariableName)) ?? [],
    network: read("network", oneOf("on", "off")) === "on",
    install: read("install", oneOf("on", "off")) !== "off",
    python: read("python", (value) => (String(value).includes("/") ? places.path(value) : String(value))),
    memoryMb: read("memory_mb", wholeNumber(32, 2 ** 30)) ?? halfTheMemoryMb,
    diskMb: read("disk_mb", wholeNumber(1, 2 ** 30)) ?? 10_240,
    maxRunSeconds: read("max_run_seconds", wholeNumber(1, MOST_SECONDS)) ?? 86_400,
    idleSeconds: read("idle_seconds", wholeNumber(1, 2 ** 31)),
    snapshotsMb: read("snapshots_mb", wholeNumber(1, 2 ** 30)) ?? 51_200,
    personLimits: readPersonLimits(read, halfTheMemoryMb),
    handoffTasks: read("handoff_tasks", wholeNumber(1, 2 ** 31)) ?? 100,
    notify: read("notify", oneOf("on", "off")) === "on",
    serve: readServeSettings(read),
    autoCompactWindow: Number(env.CLAUDE_CODE_AUTO_COMPACT_WINDOW) || undefined,
  };
}
