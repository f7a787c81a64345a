import { Refusal } from "../../core/errors.ts";
import { flagOf } from "../../core/settings/sources.ts";
import { SETTINGS } from "../../settings.ts";
import { isTable, type Table, tableAt, unlessEmpty, withKey } from "./format.ts";

export const SERVER_NAME = "sessionwell";

/** How a client starts Sessionwell. */
export interface Launch {
  node: string;
  main: string;
  env: {
    SESSIONWELL_HOME: string;
    CLAUDE_CONFIG_DIR?: string;
    CODEX_HOME?: string;
    GEMINI_CLI_HOME?: string;
  };
}

/** Where a client's file keeps its servers, and whether each must say its `type`. */
export interface ServerList {
  key: string;
  isTyped?: boolean;
}

const KEPT_FLAGS = Object.keys(SETTINGS)
  .filter((key) => key !== "home")
  .map(flagOf);

export function entryIn(document: Table, { key }: ServerList): Table | undefined {
  const servers = tableAt(document, key);
  return SERVER_NAME in servers ? tableAt(servers, SERVER_NAME) : undefined;
}

export function withServer(document: Table, list: ServerList, { node, main, env }: Launch): Table {
  const old = entryIn(document, list) ?? {};
  if (isRemote(old)) {
    throw new Refusal(
      "conflict",
      `Left untouched: its "${SERVER_NAME}" entry names a server by URL.`,
      "To have a local server too, rename that entry and run this again.",
    );
  }
  const entry = {
    ...(list.isTyped && { type: "stdio" }),
    ...old,
    command: node,
    args: [main, "mcp", ...settingFlagsIn(old.args)],
    env: { ...tableAt(old, "env"), ...env },
  };
  return withKey(document, list.key, withKey(tableAt(document, list.key), SERVER_NAME, entry));
}

export function withoutServer(document: Table, list: ServerList): Table {
  const entry = entryIn(document, list);
  if (!entry || isRemote(entry)) return document;
  return withKey(
    document,
    list.key,
    unlessEmpty(withKey(tableAt(document, list.key), SERVER_NAME, undefined)),
  );
}

export function homeOf(entry: Table | undefined): unknown {
  return isTable(entry?.env) ? entry.env.SESSIONWELL_HOME : undefined;
}

function isRemote(entry: Table): boolean {
  return "url" in entry || "httpUrl" in entry;
}

function settingFlagsIn(args: unknown): unknown[] {
  if (!Array.isArray(args)) return [];
  return args.filter(
    (word, index) =>
      KEPT_FLAGS.includes(String(word).split("=")[0] ?? "") || KEPT_FLAGS.includes(args[index - 1]),
  );
}
