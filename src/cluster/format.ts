/** The JSON that a cluster keeps in its tables. */

import type { SessionDisk } from "../device/storage-device.ts";
import type { Page } from "../snapshots/tree.ts";
import type { Language } from "../workers/languages.ts";

/** The version of the calls over NATS, and of the JSON in the cluster's tables. */
export const CLUSTER_FORMAT = 1;

/** What a device says of itself each time that it renews its lease. */
export interface DeviceStatus {
  format: number;
  version: string;
  languages: Language[];
  /** Why the device would refuse any session, such as a missing sandbox. */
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

/** A copy of a session's whole folder in S3. The column `placements.checkpoint` holds this description of it. */
export interface Backup {
  format: number;
  at: string;
  pages: Page[];
  /** What the folder had and the backup lacks, in words. */
  leftOut?: string | undefined;
  /** `disk` and `lastWorkAt` let a front end answer for a hibernated session without waking it. */
  disk: SessionDisk;
  lastWorkAt: string | undefined;
}
