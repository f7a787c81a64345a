import { shellWord } from "../../core/text.ts";

export const GRANT_KINDS = ["read", "write", "net", "env", "gpu"] as const;
export type GrantKind = (typeof GRANT_KINDS)[number];

/** What `sessionwell allow` has given to code. */
export interface Grant {
  kind: GrantKind;
  /** A path free of links, `host:port`, a variable's name, or "" for the GPU. */
  value: string;
  /** Null for every project. */
  project: string | null;
  granted_at: string;
  /** The path as the person wrote it, where that leads through a link. */
  alias?: string | undefined;
  /** The folder did not exist when writing it was granted, so it is made whenever it is missing. */
  makesFolder?: boolean | undefined;
  /** A variable's value, where the person asked to store it. */
  saved?: string | undefined;
}

export interface Endpoint {
  host: string;
  port: number;
}

const HOST_NAME = /^[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9_])?$/;
const SANDBOXES_OWN = ["PATH", "HOME", "TMPDIR", "PROJECT", "PYTHONPATH", "SESSION_REAL_PROJECT"];

/** The parsers of grants throw a message that completes "..., but". */
export function parseEndpoint(text: string): Endpoint {
  const [, inBrackets, plain, digits] = /^(?:\[([^\]%]+)\]|([^:]+)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const [host, port] = [(inBrackets ?? plain ?? "").toLowerCase(), Number(digits)];
  const isHost = isIP(host) ? !/^[0:.]+$/.test(host) : HOST_NAME.test(host) && !/^[\d.]+$/.test(host);
  if (isHost && port >= 1 && port <= 65_535) return { host, port };
  throw new Error("it must be one host and one port, such as db.example.com:5432 or [::1]:443");
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

export function parseVariableName(text: string): string {
  if (!/^[A-Za-z_]\w*$/.test(text)) throw new Error("it must be a variable's name alone, such as PGPASSWORD");
  if (text === "SESSIONWELL_DATABASE_URL") throw new Error("code never gets Sessionwell's own database");
  if (SANDBOXES_OWN.includes(text)) throw new Error(`the sandbox sets its own ${text}`);
  return text;
}

/** For the person to type, in any folder. */
export function allowCommand(kind: GrantKind, value: string, project: string | null): string {
  const words = ["sessionwell", "allow", kind, value, ...(project ? ["--project", project] : [])];
  return words.filter(Boolean).map(shellWord).join(" ");
}

/** The hook reads settings, and cannot afford to load node:net unless one holds an address. */
function isIP(text: string): number {
  return process.getBuiltinModule("node:net").isIP(text);
}

export function howToSave(name: string, project: string | null): string {
  return `The person can give one, outside the chat, with: ${allowCommand("env", name, project)} --save`;
}
