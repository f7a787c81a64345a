import { hash } from "node:crypto";
import { lstatSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { unless } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import type { DirtyFile, TreeState } from "../../device/git-facts.ts";

const MOST_DIRTY = 5000; // @limit dirtyFiles
const LARGEST_HASHED = 4 * MB; // @limit hashedFileBytes
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "ELOOP"];
// In `git status --porcelain=v2`, by a line's first character: how many fields come before its path.
const FIELDS_BEFORE_PATH: Record<string, number> = { "1": 8, u: 10, "?": 1 };

export async function dirtyFiles(
  worktree: string,
  statusLines: string[],
): Promise<Pick<TreeState, "dirty" | "dirtyCount" | "dirtiedAtMs">> {
  const pace = pacer();
  const lines = statusLines.filter((line) => FIELDS_BEFORE_PATH[line.charAt(0)]);
  const dirty: DirtyFile[] = [];
  let dirtiedAtMs = 0;
  for (const line of lines.slice(0, MOST_DIRTY)) {
    const fields = line.split(" ");
    const path = fields.slice(FIELDS_BEFORE_PATH[line.charAt(0)]).join(" ");
    const stats = statOf(join(worktree, path));
    dirty.push({
      path,
      status: fields[0] === "?" ? "??" : (fields[1] ?? ""),
      fingerprint: fingerprintOf(join(worktree, path), stats),
    });
    dirtiedAtMs = Math.max(dirtiedAtMs, stats?.mtimeMs ?? deletedAtMs(join(worktree, path)));
    await pace();
  }
  return { dirty, dirtyCount: lines.length, dirtiedAtMs };
}

function statOf(path: string): Stats | undefined {
  return unless(UNREADABLE, () => lstatSync(path));
}

/** A file is known by its content where that is quick, so that saving a file unchanged is no drift. */
function fingerprintOf(path: string, stats: Stats | undefined): string {
  if (!stats) return "absent";
  if (stats.isDirectory()) return "folder";
  const isSmall = stats.isFile() && stats.size <= LARGEST_HASHED;
  const content = unless(UNREADABLE, () =>
    stats.isSymbolicLink() ? readlinkSync(path) : isSmall ? readFileSync(path) : undefined,
  );
  return content === undefined
    ? `${stats.size} ${stats.mtimeMs}`
    : `${stats.mode & 0o100} ${hash("sha256", content, "base64").slice(0, 22)}`;
}

/** A deletion shows in the time of the nearest folder that is left. */
function deletedAtMs(path: string): number {
  return statOf(dirname(path))?.mtimeMs ?? deletedAtMs(dirname(path));
}
