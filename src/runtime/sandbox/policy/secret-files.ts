import { join } from "node:path";
import { entriesOf } from "../../../core/paths.ts";
import type { Promised, SessionSetup } from "../../../device/device.ts";
import { isSecretFile, SECRET_FOLDER } from "../../../infra/secrets/secret-files.ts";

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

const NOT_THE_USERS = new Set(["node_modules", "site-packages", "__pycache__", ".git"]);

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
        if (isSecretFile(path, entry.name)) secrets.files.push(path);
      } else if (SECRET_FOLDER.test(entry.name)) secrets.folders.push(path);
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
