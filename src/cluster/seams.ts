/** What the parts of a cluster know of each other. */

import type { Device, SessionSetup } from "../device/device.ts";
import type { SnapshotDevice } from "../device/snapshot-device.ts";
import type { SessionDisk, StorageDevice } from "../device/storage-device.ts";
import type { Database } from "../infra/db/schema.ts";
import type { Page } from "../runtime/snapshots/tree.ts";
import type { Language } from "../workers/languages.ts";
import type { CopyAnswer, CopyTurn } from "./copying/turns.ts";

/** Covers the calls over NATS, and the JSON in the cluster's tables. */
export const CLUSTER_FORMAT = 1;

/** What a device answers over NATS. A call that needs a session claims it first, or throws `NotOwner`. */
export interface Host
  extends Omit<
    Device,
    | "snapshots"
    | "git"
    | "storage"
    | "languages"
    | "confinesCode"
    | "hasOwnSettings"
    | "sessionsToIndex"
    | "readSession"
    | "copyFiles"
  > {
  readonly snapshots: Pick<SnapshotDevice, "save" | "fork" | "rollBack">;
  readonly storage: Pick<StorageDevice, "sessionDisk" | "lastWorkAt">;
  copyTurn(sessionId: string, turn: CopyTurn, cancelled: AbortSignal): Promise<CopyAnswer>;
  /** What a session made here would get, for an import. */
  newSetup(family: string): Promise<SessionSetup>;
}

/** The session is another device's, or this one takes no more. Nothing was done, so the caller may ask another. */
export class NotOwner extends Error {}

/** What a device says of itself each time that it renews its lease. */
export interface DeviceStatus {
  format: number;
  version: string;
  languages: Language[];
  /** Set when it would refuse any session, as without a sandbox. */
  refusal: string | null;
  cores: number;
  /** The load average over a minute. */
  load: number;
  liveSessions: number;
  mostSessions: number;
  memoryMb: number;
  freeMemoryMb: number;
  freeDiskMb: number;
}

/** A session's whole folder in the shared store. */
export interface Checkpoint {
  format: number;
  at: string;
  pages: Page[];
  /** In words, what the folder had and the tree lacks. */
  leftOut?: string | undefined;
  /** These answer for a hibernated session. */
  disk: SessionDisk;
  lastWorkAt: string | undefined;
}

/** Throws `NotOwner` unless the session is still this device's, and keeps it so until the transaction ends. */
export type Fence = (tx: Database) => Promise<void>;

/** Keeps folders in the shared store, one for each holder. Only what is lacking crosses the network. */
export interface SharedFolders {
  /** When this returns, the tree has replaced the holder's last one. When it throws, the last one stands. */
  save(holder: string, folder: string, steps: SaveSteps): Promise<void>;
  /** `destination` does not exist yet, and is on the home's file system. */
  restore(pages: Page[], destination: string): Promise<void>;
  /** In the transaction that removes the holder. */
  release(tx: Database, holder: string): Promise<void>;
}

export interface SaveSteps {
  /** Whether to read back the blobs that the store holds already, and upload a damaged one again. */
  checks?: boolean;
  /** Of the names directly in the folder. */
  includes(name: string): boolean;
  /** Wraps the reading of the folder, which comes before any upload. `read` takes the inodes that code has mapped. */
  whileReading(read: (mappedInodes: number[]) => Promise<void>): Promise<void>;
  /** In the transaction that makes the tree the holder's. */
  commit(tx: Database, pages: Page[], skipped: { path: string; reason: string }[]): Promise<void>;
}
