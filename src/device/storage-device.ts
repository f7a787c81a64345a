export const DISK_KINDS = [
  "session_files",
  "checkpoints",
  "run_output",
  "snapshots",
  "database",
  "runtime",
  "other",
] as const;
export type DiskKind = (typeof DISK_KINDS)[number];

export type SessionDisk = Record<"session_files" | "checkpoints" | "run_output", number>;

/** Sizes are the bytes really used on the disk. */
export interface DiskUsage {
  kinds: Record<DiskKind, number>;
  sessions: Record<string, SessionDisk>;
}

/** A folder that nothing needs any more. Its path is relative to the home. */
export interface Leftover {
  path: string;
  bytes: number;
}

/** What a device keeps on its disk. Nothing here wakes a session. */
export interface StorageDevice {
  usage(): Promise<DiskUsage>;
  sessionDisk(sessionId: string): Promise<SessionDisk>;
  /** When a run or a worker last started or ended, which can be long after the last call. */
  lastWorkAt(sessionId: string): Promise<string | undefined>;
  leftovers(): Promise<Leftover[]>;
  removeLeftovers(): Promise<Leftover[]>;
}
