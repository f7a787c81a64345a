/** The JSON that a cluster keeps in its tables. */

import type { SessionDisk } from "../device/storage-device.ts";
import type { Page } from "../snapshots/tree.ts";
import type { Language } from "../workers/languages.ts";

/** Covers the calls over NATS, and the JSON in the cluster's tables. */
export const CLUSTER_FORMAT = 1;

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
export interface Backup {
  format: number;
  at: string;
  pages: Page[];
  /** In words, what the folder had and the tree lacks. */
  leftOut?: string | undefined;
  /** These answer for a hibernated session. */
  disk: SessionDisk;
  lastWorkAt: string | undefined;
}
