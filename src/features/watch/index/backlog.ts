import { MB } from "../../../core/text.ts";
import type { TranscriptFile } from "../transcripts/files.ts";

// A smaller backlog is read whole in about a second, which is better than an incomplete answer.
const LARGE_BACKLOG = 64 * MB;
const HEAD = { chats: 30, bytes: 24 * MB };

export interface Unread {
  file: TranscriptFile;
  bytes: number;
  /** True when the index had no row for the file. */
  isNew: boolean;
}

/**
 * Orders a backlog, the newest first. The head of a large one is what a first answer needs: the live chats' files, and
 * then the newest that fit. A small backlog has no head.
 */
export function inReadingOrder(
  backlog: Unread[],
  liveIds: () => Set<string>,
): { head: Unread[]; rest: Unread[] } {
  const newest = backlog.toSorted((a, b) => b.file.mtimeMs - a.file.mtimeMs);
  if (backlog.reduce((sum, { bytes }) => sum + bytes, 0) < LARGE_BACKLOG) return { head: [], rest: newest };
  const live = liveIds();
  const head = new Set(newest.filter(({ file }) => live.has(file.name)));
  const room = { ...HEAD };
  for (const one of newest) {
    if (room.chats === 0) break;
    if (!one.file.isAgents) room.chats--;
    if (one.bytes > room.bytes || head.has(one)) continue;
    room.bytes -= one.bytes;
    head.add(one);
  }
  return { head: [...head], rest: newest.filter((one) => !head.has(one)) };
}
