import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { Refusal } from "./errors.ts";
import { isWithin } from "./paths.ts";
import type { Settings } from "./settings.ts";

export const DATABASE_FILE = "sessionwell.db";

/** Whoever can reach the home can reach every session's socket. */
export function prepareHome({ home, userHome }: Settings): void {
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
  const isOthers = !names.includes(DATABASE_FILE) && names.some((name) => name !== "config.json");
  if (isOthers && (mode & 0o022 || isWithin(userHome, home))) {
    throw new Refusal(
      "permission_denied",
      `${home} is a shared folder with other things in it, and a home must be private.`,
      `Set SESSIONWELL_HOME to a folder of its own, such as ${join(home, "sessionwell")}.`,
    );
  }
  chmodSync(home, 0o700);
}
