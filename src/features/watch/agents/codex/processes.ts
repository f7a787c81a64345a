import { statSync } from "node:fs";
import { basename, join } from "node:path";
import { processTable } from "../../../../infra/processes/processes.ts";
import type { HookFiles } from "../../../conversations/hook-files.ts";
import { namesStillIn } from "../../transcripts/files.ts";
import { timeOf } from "../../transcripts/loose.ts";
import type { LiveSession, Processes } from "../agent.ts";

const LOCK = /^[\da-f-]{36}\.lock$/;

/** Codex holds a lock on `thread-writer-locks/ID.lock` while it has a chat open, and then deletes the file. */
export function processes(home: string, hookFiles: HookFiles): Processes {
  const folder = join(home, "thread-writer-locks");
  const names = namesStillIn(folder);
  const locks = names.filter((name) => LOCK.test(name)).map((name) => join(folder, name));
  const holders = locks.length > 0 ? processTable.lockHolders(locks) : new Map<string, number>();
  const running = new Map<string, LiveSession>();
  const dead = new Set<string>();
  for (const lock of holders ? locks : []) {
    const [chatId, pid] = [basename(lock, ".lock"), holders?.get(lock)];
    const updatedAt = timeOf(statSync(lock, { throwIfNoEntry: false })?.mtimeMs);
    if (pid) running.set(chatId, { pid, updatedAt, status: hookFiles.isHooked(chatId) ? "open" : undefined });
    else dead.add(chatId);
  }
  return { running, dead, hasLiveFiles: names.length > 0 && holders !== undefined };
}
