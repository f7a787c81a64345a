import { readFileSync } from "node:fs";
import { homedir, tmpdir, totalmem } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { CLUSTER_SETTINGS, type ClusterSettings, readClusterSettings } from "./cluster-settings.ts";
import { parseDatabaseUrl } from "./database-url.ts";
import { errnoOf, messageOf, SettingError } from "./errors.ts";
import { formatEndpoint, parseEndpoint, parseVariableName } from "./grants.ts";
import { canonical, isFolder, isWithin } from "./paths.ts";
import { PERSON_SETTINGS, type PersonLimits, readPersonLimits } from "./person-limits.ts";
import { readServeSettings, SERVE_SETTINGS, type ServeSettings } from "./serve-settings.ts";
import { MB, quote } from "./text.ts";

export const SANDBOX_NAMES = ["bubblewrap", "landlock", "seatbelt", "none"] as const;
export type SandboxName = (typeof SANDBOX_NAMES)[number];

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

const MAY_HOLD_SECRETS: SettingKey[] = ["database_url", "nats_url", "s3_url"];
const CONFIG_VERSION = 1;
// Node's timers overflow a little above 24 days.
const MOST_SECONDS = 2_000_000;

export function flagOf(key: string): string {
  return `--${key.replaceAll("_", "-")}`;
}

export function loadSettings(
  flags: SettingFlags,
  env: NodeJS.ProcessEnv,
  startFolder: string,
  { team = false } = {},
): Settings {
  const userHome = canonical(env.HOME || homedir());
  const expand = (path: string) =>
    resolve(
      startFolder,
      path.replace(/^~(?=\/|$)/, () => userHome),
    );
  const stateHome = isAbsolute(env.XDG_STATE_HOME ?? "") ? env.XDG_STATE_HOME : undefined;
  const defaultHome = join(stateHome ?? join(userHome, ".local/state"), "sessionwell");
  const home = canonical(expand(flags.home || env.SESSIONWELL_HOME || defaultHome));
  const configPath = join(home, "config.json");
  const config = readConfig(configPath);
  const halfTheMemoryMb = Math.floor(totalmem() / 2 / MB);

  function read<T>(key: SettingKey, parse: (value: unknown) => T): T | undefined {
    const variable = `SESSIONWELL_${key.toUpperCase()}`;
    const sources: [string, unknown][] = [
      [flagOf(key), flags[key]],
      [variable, env[variable]],
      [`"${key}" in ${configPath}`, config[key]],
    ];
    const [source, value] = sources.find(([, given]) => (given ?? "") !== "") ?? [];
    try {
      return source === undefined ? undefined : parse(value);
    } catch (error) {
      const shown = MAY_HOLD_SECRETS.includes(key) ? "set" : quote(String(value));
      throw new SettingError(`${source} is ${shown}, but ${messageOf(error)}.`);
    }
  }

  function folder(value: unknown): string {
    const path = canonical(expand(String(value)));
    if (!isFolder(path)) throw new Error(`${path} is not a folder`);
    if (isWithin(path, home)) throw new Error("Sessionwell's own home can never be opened to code");
    return path;
  }

  function folders(value: unknown): string[] {
    const atCommas = (part: string) => (isFolder(expand(part)) ? [part] : part.split(","));
    const parts = Array.isArray(value) ? value : String(value).split(":").flatMap(atCommas);
    return [
      ...new Set(
        parts
          .map((part) => String(part).trim())
          .filter(Boolean)
          .map(folder),
      ),
    ];
  }

  function defaultProject(): string | null {
    const path = canonical(expand(env.CLAUDE_PROJECT_DIR || startFolder));
    const isTooWide = isWithin(userHome, path) || ["/tmp", tmpdir()].map(canonical).includes(path);
    return isTooWide || isWithin(path, home) || !isFolder(path) ? null : path;
  }

  if (/^[^@]*:\/\/[^@]*:.*@|password=/.test(flags.database_url ?? ""))
    throw new SettingError(
      "Every process can read --database-url. Put a URL with a password in SESSIONWELL_DATABASE_URL.",
    );

  const databaseUrl = read("database_url", parseDatabaseUrl);
  const parsers = {
    path: (value: unknown) => expand(String(value)),
    seconds: wholeNumber(1, 3600),
    count: wholeNumber(1, MOST_SECONDS),
  };
  return {
    team,
    databaseUrl,
    cluster: readClusterSettings(read, { ...parsers, between: wholeNumber }, databaseUrl !== undefined),
    toolsets: read("tools", (value) => [
      ...new Set(
        String(value)
          .split(",")
          .map(oneOf(...TOOLSETS)),
      ),
    ]) ?? [...TOOLSETS],
    home,
    userHome,
    claudeConfigDir: canonical(expand(env.CLAUDE_CONFIG_DIR || "~/.claude")),
    project: read("project", folder) ?? (team ? null : defaultProject()),
    sandbox: read("sandbox", oneOf("auto", "require", ...SANDBOX_NAMES)) ?? "auto",
    allowRead: read("allow_read", folders) ?? [],
    allowWrite: read("allow_write", folders) ?? [],
    allowNet:
      read(
        "allow_net",
        listOf((text) => formatEndpoint(parseEndpoint(text))),
      ) ?? [],
    allowEnv: read("allow_env", listOf(parseVariableName)) ?? [],
    network: read("network", oneOf("on", "off")) === "on",
    install: read("install", oneOf("on", "off")) !== "off",
    python: read("python", (value) => (String(value).includes("/") ? expand(String(value)) : String(value))),
    memoryMb: read("memory_mb", wholeNumber(32, 2 ** 30)) ?? halfTheMemoryMb,
    diskMb: read("disk_mb", wholeNumber(1, 2 ** 30)) ?? 10_240,
    maxRunSeconds: read("max_run_seconds", wholeNumber(1, MOST_SECONDS)) ?? 86_400,
    idleSeconds: read("idle_seconds", wholeNumber(1, 2 ** 31)) ?? 1800,
    snapshotsMb: read("snapshots_mb", wholeNumber(1, 2 ** 30)) ?? 51_200,
    personLimits: readPersonLimits((key, least) => read(key, wholeNumber(least, 2 ** 30)), halfTheMemoryMb),
    handoffTasks: read("handoff_tasks", wholeNumber(1, 2 ** 31)) ?? 100,
    notify: read("notify", oneOf("on", "off")) === "on",
    serve: readServeSettings(read),
    autoCompactWindow: Number(env.CLAUDE_CODE_AUTO_COMPACT_WINDOW) || undefined,
  };
}

function oneOf<const Choice extends string>(...choices: Choice[]): (value: unknown) => Choice {
  return (value) => {
    const choice = choices.find((known) => known === String(value).trim().toLowerCase());
    if (choice === undefined) throw new Error(`it must be one of ${choices.join(", ")}`);
    return choice;
  };
}

function listOf(parse: (text: string) => string): (value: unknown) => string[] {
  return (value) => [
    ...new Set(
      String(value)
        .split(/[\s,]+/)
        .filter(Boolean)
        .map(parse),
    ),
  ];
}

function wholeNumber(least: number, most: number): (value: unknown) => number {
  return (value) => {
    const number = /^\d+$/.test(String(value).trim()) ? Number(value) : Number.NaN;
    if (number >= least && number <= most) return number;
    throw new Error(`it must be a whole number from ${least} to ${most}`);
  };
}

function readConfig(path: string): Record<string, unknown> {
  let config: unknown;
  try {
    config = JSON.parse(readFileSync(path, "utf8").trim() || "{}");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return {};
    if (errnoOf(error) === "ENOTDIR") throw new SettingError(`SESSIONWELL_HOME is not a folder: ${path}`);
    // The parser quotes the text round a fault, which may be a password.
    throw new SettingError(
      `${path} cannot be read: ${messageOf(error).replace(/, (\.\.\.)?".*/s, " in JSON")}`,
    );
  }
  if (typeof config !== "object" || config === null || Array.isArray(config)) {
    throw new SettingError(`${path} must hold one JSON object.`);
  }
  const { version = CONFIG_VERSION, ...values } = config as Record<string, unknown>;
  if (version !== CONFIG_VERSION) {
    throw new SettingError(
      `${path} has version ${version}, and this Sessionwell knows ${CONFIG_VERSION}. Upgrade it.`,
    );
  }
  const keys = Object.keys(SETTINGS).filter((key) => key !== "home");
  const unknown = Object.keys(values).find((key) => !keys.includes(key));
  if (unknown === undefined) return values;
  throw new SettingError(`${path} has the unknown key ${quote(unknown)}. The keys are ${keys.join(", ")}.`);
}
