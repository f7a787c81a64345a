import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { entriesOf } from "../../../core/paths.ts";
import type { Promised, SessionSetup } from "../../../device/device.ts";

export interface Secrets {
  files: string[];
  folders: string[];
  /** False when the project was too large to search, or has more secrets than can be hidden. */
  complete: boolean;
}

export const NO_SECRETS: Secrets = { files: [], folders: [], complete: true };

const SEARCH_MS = 3000;
// Each hidden file is a mount, and bubblewrap's time grows with the square of their number.
const MOST_HIDDEN = 500;
const LARGEST_KEY_FILE = 65_536;

const NOT_THE_USERS = new Set(["node_modules", "site-packages", "__pycache__", ".git"]);
const SECRET_FOLDERS = new Set([".ssh", ".gnupg", ".aws"]);
const SECRET_NAME =
  /^\.env([._-].*)?$|\.env$|^\.(envrc|netrc|pgpass|pypirc|git-credentials)$|\.(p12|pfx|jks|ppk)$/i;
const TEMPLATE_NAME = /(^|[._-])(example|sample|template|dist)([._-]|$)/i;
const KEY_NAME = /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$/;
const MAY_HOLD_KEY =
  /^\.?[^.]*$|\.(pem|key|p8|asc|priv|private|crt|bak|old)$|^id_|(key|secret|credential|account|sa).*\.(json|txt)$/i;
const PRIVATE_KEY = /(^|"private_key"\s*:\s*")-----BEGIN [A-Z0-9 ]*PRIVATE KEY/m;
const REGISTRY_SETTINGS = /^(\.npmrc|\.yarnrc\.yml|pip\.conf|uv\.toml)$/;
// A value such as ${NPM_TOKEN} is only a name.
const REGISTRY_LOGIN = /:\/\/[^\s/@$]+@|(_auth(token)?|npmAuth(token|ident)|password)"?\s*[=:]\s*"?[^\s$"]/i;

/** Finds a project's .env files, private keys and registry logins, nearest first. */
export function findSecretFiles(
  project: string | null,
  skipped: string[],
  elsewhere: string[] = [],
): Secrets {
  const secrets: Secrets = { files: [], folders: [], complete: true };
  const giveUp = performance.now() + SEARCH_MS;
  const queue = [...(project ? [project] : []), ...elsewhere];
  for (const folder of queue) {
    for (const entry of entriesOf(folder)) {
      if (performance.now() > giveUp || secrets.files.length + secrets.folders.length >= MOST_HIDDEN) {
        return { ...secrets, complete: false };
      }
      const path = join(folder, entry.name);
      if (!entry.isDirectory()) {
        if (isSecret(path, entry.name)) secrets.files.push(path);
      } else if (SECRET_FOLDERS.has(entry.name)) secrets.folders.push(path);
      else if (!NOT_THE_USERS.has(entry.name) && !skipped.includes(path)) queue.push(path);
    }
  }
  return secrets;
}

/** `enforced` is the back end's list. `sources` are the folders that editable installs make readable outside the project. */
export function secretsToHide(
  enforced: readonly Promised[],
  { project, userHome, privateFolders }: Pick<SessionSetup, "project" | "userHome" | "privateFolders">,
  prefixes: string[],
  sources: string[],
): Secrets {
  if (!enforced.includes("hidden_files")) return NO_SECRETS;
  const found = findSecretFiles(project, [userHome, ...privateFolders], sources);
  // An environment can lie outside the project, and its own pip.conf can hold a login.
  const logins = prefixes.map((prefix) => join(prefix, "pip.conf"));
  return { ...found, files: [...found.files, ...logins] };
}

function isSecret(path: string, name: string): boolean {
  const byName = KEY_NAME.test(name) || (SECRET_NAME.test(name) && !TEMPLATE_NAME.test(name));
  const content = REGISTRY_SETTINGS.test(name) ? REGISTRY_LOGIN : MAY_HOLD_KEY.test(name) && PRIVATE_KEY;
  if (!byName && !content) return false;
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    // A link named .env may lead to a virtual environment.
    if (byName || !content) return !stats.isDirectory();
    if (!stats.isFile() || stats.size > LARGEST_KEY_FILE) return false;
    const bytes = Buffer.allocUnsafe(stats.size);
    return content.test(bytes.toString("latin1", 0, readSync(fd, bytes)));
  } catch {
    return false;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
