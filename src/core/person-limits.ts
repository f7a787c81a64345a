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

type Read = (key: keyof typeof PERSON_SETTINGS, least: number) => number | undefined;

export function readPersonLimits(read: Read, halfTheMemoryMb: number): PersonLimits {
  return {
    callsPerMinute: read("person_calls_per_minute", 1) ?? 12_000,
    callsAtOnce: read("person_calls_at_once", 1) ?? 128,
    sessions: read("person_sessions", 1) ?? 64,
    memoryMb: read("person_memory_mb", 32) ?? halfTheMemoryMb,
    // Half of the usual quota for all snapshots, so that one person cannot fill it.
    diskMb: read("person_disk_mb", 1) ?? 25_600,
  };
}
