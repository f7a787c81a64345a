import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { KB } from "../../core/text.ts";
import type { TreeState } from "../../device/git-facts.ts";
import type { Git } from "./run-git.ts";

const REFLOG_TAIL_BYTES = 64 * KB;
const ENTRY = /^([0-9a-f]{40,}) ([0-9a-f]{40,}) .*?> (\d+) [+-]\d{4}(\treset:)?/gm;

type HeadMoves = Pick<TreeState, "headMoved" | "resetAtMs">;

export const NEVER_MOVED: HeadMoves = { headMoved: { atMs: 0, isExact: true }, resetAtMs: 0 };

export async function headMoves(git: Git, gitDir: string): Promise<HeadMoves> {
  const entries = readReflog(join(gitDir, "logs/HEAD"));
  const resetAtMs = entries.findLast(({ isReset }) => isReset)?.atMs ?? 0;
  // Some entries leave HEAD where it was, as a new branch does.
  const move = entries.findLast(({ isMove }) => isMove);
  if (move) return { headMoved: { atMs: move.atMs, isExact: true }, resetAtMs };
  const committedAtMs = Number(await git.ask("log", "--max-count=1", "--format=%ct")) * 1000 || 0;
  return { headMoved: { atMs: committedAtMs, isExact: false }, resetAtMs };
}

function readReflog(path: string): { atMs: number; isMove: boolean; isReset: boolean }[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return [];
  const fd = openSync(path, "r");
  const { size, mtimeMs } = fstatSync(fd);
  const tail = Buffer.alloc(Math.min(size, REFLOG_TAIL_BYTES));
  readSync(fd, tail, 0, tail.length, size - tail.length);
  closeSync(fd);
  return [...tail.toString().matchAll(ENTRY)].map(([, from, to, seconds, reset], index, all) => {
    const atMs = Number(seconds) * 1000;
    // Its own times are whole seconds, and the file's is finer.
    const isLatest = index === all.length - 1 && mtimeMs - atMs < 2000;
    return { atMs: isLatest ? mtimeMs : atMs, isMove: from !== to, isReset: reset !== undefined };
  });
}
