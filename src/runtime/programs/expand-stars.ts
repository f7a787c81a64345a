import { existsSync, readdirSync } from "node:fs";
import { unless } from "../../core/errors.ts";
import { childOf } from "../../core/paths.ts";

/** The paths that a pattern stands for, highest version first. A `*` may end any of its parts. */
export function expandStars(root: string, pattern: string): string[] {
  return pattern
    .split("/")
    .reduce(
      (folders, part) =>
        folders.flatMap((folder) =>
          part.endsWith("*") ? startingWith(folder, part.slice(0, -1)) : [childOf(folder, part)],
        ),
      [root],
    );
}

function startingWith(folder: string, start: string): string[] {
  const names = existsSync(folder) ? unless(["EACCES", "ENOTDIR"], () => readdirSync(folder)) : [];
  // Not localeCompare, whose first call takes longer than a sandbox's start.
  const padded = (name: string) => name.replace(/\d+/g, (digits) => digits.padStart(10, "0"));
  return (names ?? [])
    .filter((name) => name.startsWith(start))
    .sort((a, b) => (padded(a) < padded(b) ? 1 : -1))
    .map((name) => childOf(folder, name));
}
