import { totalmem } from "node:os";
import { join } from "node:path";
import { parseDatabaseUrl } from "../database-url.ts";
import { SettingError } from "../errors.ts";
import { formatEndpoint, parseEndpoint, parseVariableName } from "../grants.ts";
import { canonical } from "../paths.ts";
import { MB } from "../text.ts";
import { CLUSTER_SETTINGS, type ClusterSettings, readClusterSettings } from "./cluster.ts";
import { PERSON_SETTINGS, type PersonLimits, readPersonLimits } from "./person-limits.ts";
import { Places } from "./places.ts";
import { readServeSettings, SERVE_SETTINGS, type ServeSettings } from "./serve.ts";
import { type Read, settingReader } from "./sources.ts";
import { listOf, MOST_SECONDS, oneOf, wholeNumber } from "./values.ts";

export const SANDBOX_NAMES = ["bubblewrap", "landlock", "seatbelt", "none"] as const;
export type SandboxName = (typeof SANDBOX_NAMES)[number];
export const NO_SANDBOX = "none";

/** All that code above the runtime knows of the back ends. `auto` and `require` never choose to do without one. */
export function confines(sandbox: Settings["sandbox"]): boolean {
  return sandbox !== NO_SANDBOX;
}

const TOOLSETS = ["code", "watch", "handoff"] as const;
export type Toolset = (typeof TOOLSETS)[number];

export interface Settings {
  /** Every caller is remote, so nothing of this machine's own user may pass for theirs. */
  team: boolean;
  databaseUrl: string | undefined;
  /** Set when sessions run on devices, and not in this home. */
  cluster: ClusterSettings | undefined;
  toolsets: Toolset[];
  home: string;
  userHome: string;
  claudeConfigDir: string;
  project: string | null;
  sandbox: SandboxName | "auto" | "require";
  allowRead: string[];
  allowWrite: string[];
  allowNet: string[];
  allowEnv: string[];
  network: boolean;
  install: boolean;
  python: string | undefined;
  memoryMb: number;
  diskMb: number;
  maxRunSeconds: number;
  idleSeconds: number;
  snapshotsMb: number;
  personLimits: PersonLimits;
  handoffTasks: number;
  notify: boolean;
  serve: ServeSettings;
  /** Claude Code passes this setting of its own on to the servers that it starts. */
  autoCompactWindow: number | undefined;
}

/** The key in config.json. The flag is `--memory-mb`, and the variable `SESSIONWELL_MEMORY_MB`. */
export const SETTINGS = {
  home: "the folder for all state",
  project: "the folder that code may read and import",
  sandbox: `auto, require, ${SANDBOX_NAMES.join(", ")}`,
  allow_read: "more folders that code may read, separated by colons",
  allow_write: "more folders that code may write, separated by colons",
  allow_net: "host:port pairs that code may reach, separated by commas",
  allow_env: "names of variables that code gets, separated by commas",
  network: "on gives code the host's network",
  install: "off refuses install_package",
  python: "the Python interpreter",
  memory_mb: "memory per session",
  disk_mb: "disk per session",
  max_run_seconds: "the longest run",
  idle_seconds: "how long before an idle session hibernates",
  snapshots_mb: "disk for all snapshots together",
  ...PERSON_SETTINGS,
  handoff_tasks: "how many runs before a handoff is suggested",
  notify: "on shows a desktop notice when a Claude Code session starts to wait",
  database_url: "a PostgreSQL database to use in the place of SQLite",
  tools: `the toolsets offered: ${TOOLSETS.join(",")}`,
  ...SERVE_SETTINGS,
  ...CLUSTER_SETTINGS,
} as const;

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
    home,
    userHome,
    claudeConfigDir: canonical(places.path(env.CLAUDE_CONFIG_DIR || "~/.claude")),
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
    idleSeconds: read("idle_seconds", wholeNumber(1, 2 ** 31)) ?? 1800,
    snapshotsMb: read("snapshots_mb", wholeNumber(1, 2 ** 30)) ?? 51_200,
    personLimits: readPersonLimits(read, halfTheMemoryMb),
    handoffTasks: read("handoff_tasks", wholeNumber(1, 2 ** 31)) ?? 100,
    notify: read("notify", oneOf("on", "off")) === "on",
    serve: readServeSettings(read),
    autoCompactWindow: Number(env.CLAUDE_CODE_AUTO_COMPACT_WINDOW) || undefined,
  };
}
