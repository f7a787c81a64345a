import type { Read } from "./sources.ts";
import { wholeNumber } from "./values.ts";

export const PERSON_SETTINGS = {
  person_calls_per_minute: "serve: each person's calls a minute",
  person_calls_at_once: "serve: each person's calls in flight",
  person_sessions: "serve: each person's live sessions",
  person_memory_mb: "serve: memory for all of a person's sessions",
  person_disk_mb: "serve: disk for all of a person's sessions and snapshots",
} as const;

/** What one person may take of a team server, over all their tokens and workspaces. */
export interface PersonLimits {
  callsPerMinute: number;
  callsAtOnce: number;
  sessions: number;
  memoryMb: number;
  diskMb: number;
}

export function readPersonLimits(
  read: Read<keyof typeof PERSON_SETTINGS>,
  halfTheMemoryMb: number,
): PersonLimits {
  const atLeast = (least: number) => wholeNumber(least, 2 ** 30);
  return {
    callsPerMinute: read("person_calls_per_minute", atLeast(1)) ?? 12_000, // @limit personCallsPerMinute
    callsAtOnce: read("person_calls_at_once", atLeast(1)) ?? 128, // @limit personCalls
    sessions: read("person_sessions", atLeast(1)) ?? 64, // @limit personSessions
    memoryMb: read("person_memory_mb", atLeast(32)) ?? halfTheMemoryMb,
    // Half of the usual quota for all snapshots, so that one person cannot fill it.
    diskMb: read("person_disk_mb", atLeast(1)) ?? 25_600, // @limit personDiskMb
  };
}
