import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Damaged, newerOrDamaged, parseChecked } from "../../core/damage.ts";
import { Refusal, unless } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { claimHome } from "./machines.ts";

export const DATABASE_FILE = "sessionwell.db";
export const RECORDS_FOLDER = "records";
export const PATCHES_FOLDER = "patches";
export const BINDING_FILE = "database.json";
export const BINDING_FORMAT = 1;

/** The PostgreSQL database that holds a home's records. */
export interface Binding {
  format: number;
  database_id: string;
  /** The address at which the database was last seen. */
  place: string;
}

export function holdsRecords(home: string): boolean {
  return isOnSqlite(home) || existsSync(join(home, BINDING_FILE));
}

/** Any folder may be named `records`, so it counts only with our lock in it. */
export function isOnSqlite(home: string): boolean {
  return existsSync(join(home, DATABASE_FILE)) || existsSync(join(home, RECORDS_FOLDER, "lock"));
}

export function readBinding(home: string): Binding | undefined {
  const path = join(home, BINDING_FILE);
  const text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
  if (text === undefined) return undefined;
  const binding = parseChecked<Binding>(text);
  if (binding && binding.format > BINDING_FORMAT) throw newerOrDamaged(path, binding.format, BINDING_FORMAT);
  if (typeof binding?.database_id === "string") return binding;
  throw new Damaged(
    `${path} is damaged.`,
    `Make sure that SESSIONWELL_DATABASE_URL names this home's database. Then move that file and any ${DATABASE_FILE} aside.`,
  );
}

export function prepareHome({ home, userHome }: Settings): void {
  makePrivate(home, userHome);
  claimHome(home);
}

/** Whoever can reach the home can reach every session's socket. */
function makePrivate(home: string, userHome: string): void {
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(home);
  if (uid !== process.getuid?.()) {
    throw new Refusal(
      "permission_denied",
      `The home ${home} belongs to another user.`,
      "Set SESSIONWELL_HOME to a folder of your own.",
    );
  }
  if ((mode & 0o077) === 0) return;
  const names = readdirSync(home);
  const isOthers = !holdsRecords(home) && names.some((name) => name !== "config.json");
  if (isOthers && (mode & 0o022 || isWithin(userHome, home))) {
    throw new Refusal(
      "permission_denied",
      `${home} is a shared folder with other things in it, and a home must be private.`,
      `Set SESSIONWELL_HOME to a folder of its own, such as ${join(home, "sessionwell")}.`,
    );
  }
  chmodSync(home, 0o700);
}

/** The folders that no code may see, with this machine's home first. */
export function privateFoldersOf({ home, namedHome, agentHomes }: Settings): string[] {
  return [...new Set([home, namedHome, ...Object.values(agentHomes)])];
}
