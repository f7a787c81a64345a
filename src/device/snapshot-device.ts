import type { Language } from "../workers/languages.ts";
import type { Actor, Skipped } from "./runs.ts";
import type { Owner, SessionRecord, SessionSetup, Started } from "./sessions.ts";

export type Progress = ((message: string) => void) | undefined;

export const UNDO_HOURS = 24;

/** An undo snapshot that was saved before this time has expired. */
export function undoExpiry(now: number): string {
  return new Date(now - UNDO_HOURS * 3600 * 1000).toISOString();
}

/** The part of a `Device` that keeps snapshots. */
export interface SnapshotDevice {
  ids(): Promise<string[]>;
  read(snapshotId: string): Promise<Snapshot | undefined>;
  /** If a snapshot of that id exists, it is returned as it is. */
  save(
    sessionId: string,
    request: SnapshotRequest,
    progress: Progress,
    options?: { evenIfBusy?: boolean },
  ): Promise<Snapshot>;
  /** Without `name`, the new session has the name of the one that was saved. */
  fork(
    snapshotId: string,
    sessionId: string,
    owner: Owner,
    progress: Progress,
    name?: string,
  ): Promise<Restored>;
  /** First saves what the roll-back discards, as `undo`. A repeat with the same `undo` does not roll back again. */
  rollBack(
    snapshotId: string,
    sessionId: string,
    progress: Progress,
    request: RollBackRequest,
  ): Promise<Restored>;
  /** Returns how many of the snapshots existed. */
  delete(snapshotIds: string[]): Promise<number>;
  /** Reclaims unused blobs and expired undo snapshots, after the saves and restores that are under way. */
  collectGarbage(): Promise<{ freedBytes: number }>;
  usage(): Promise<{ storedBytes: number; quotaBytes: number }>;
  /** What these snapshots take of the store together, where a shared blob counts once. */
  storedBytes(snapshotIds: string[]): Promise<number>;
  /** An export and an import both take a path on the device. */
  exportTo(snapshotId: string, target: ExportTarget, progress: Progress): Promise<{ bytes: number }>;
  importFrom(path: string, request: SnapshotRequest, progress: Progress): Promise<Snapshot>;
}

export interface ExportTarget {
  path: string;
  /** Unless this is set, a snapshot that holds a granted variable's value is refused. */
  withSecrets: boolean;
}

export interface SnapshotRequest {
  snapshotId: string;
  label: string | null;
  owner: Owner;
  /** Saves the session as it was at this undo point, and not as it is. */
  pointId?: string | undefined;
}

export interface RollBackRequest {
  undo: SnapshotRequest;
  by: Actor;
}

export interface VariableNames {
  variables: string[];
  skipped_variables: Skipped[];
}

export interface Snapshot extends SnapshotRequest, VariableNames {
  /** Null for an import. */
  sessionId: string | null;
  sessionName: string | null;
  language: Language;
  createdAt: string;
  /** Counts everything in the workdir but folders. */
  files: number;
  /** The size of the files and the variables together, before any sharing. */
  bytes: number;
  /** What this snapshot added to the store. */
  addedBytes: number;
  skipped_files: { path: string; reason: string }[];
  note?: string | undefined;
  setup: SessionSetup;
}

export interface Restored extends Started, VariableNames {
  session: SessionRecord;
}

export interface Undone extends Restored, Pick<Snapshot, "files" | "skipped_files"> {
  /** What the point lacks, beyond the lists. */
  pointNote?: string | undefined;
  /** What the way back lacks. A repeated call does not have it. */
  wayBack?: Pick<Snapshot, "skipped_variables" | "skipped_files" | "note"> | undefined;
}
