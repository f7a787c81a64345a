import type { Generated } from "kysely";

/** The tables of a cluster. They stay empty on a single machine. */
export interface ClusterSchema {
  devices: {
    device_id: string;
    name: string;
    /** When the lease ends, by the database's clock. */
    lease_until_ms: number;
    lease_ms: number;
    draining: 0 | 1;
    /** JSON: a `DeviceStatus`. */
    status: string;
    first_seen_at: string;
  };
  placements: {
    session_id: string;
    workspace_id: string;
    /** Null while the session is hibernated. */
    device_id: string | null;
    /** Grows with each new owner. A write that names an older one is refused. */
    fence: number;
    /** JSON: a `SessionRecord`. */
    record: string;
    /** JSON: a `Checkpoint`. */
    checkpoint: string | null;
    /** The sum of that checkpoint's `disk`. */
    disk_bytes: Generated<number>;
    /** The name of the device that it was taken from, until a checkpoint holds what was lost there. */
    lost_device: string | null;
  };
  /** The runs, and other changes, that were begun after the session's checkpoint. */
  placed_runs: { session_id: string; run_id: string; workspace_id: string; fence: number; run: string };
  blobs: {
    hash: string;
    /** Never used twice, so that a late deletion cannot hit a later upload. */
    key: string;
    bytes: number;
    stored: 0 | 1;
    /** How many of its holders are snapshots. */
    snapshots: number;
    /** When its grace period began. Null once the collector has found it held. */
    touched_ms: number | null;
  };
  /** Their sum is what all snapshots take of the store. */
  snapshot_bytes: { bytes: number };
  /** `listed_ms` is when the bucket was last searched for orphans. */
  blob_store: { one: 1; cluster_id: string; is_stamped: 0 | 1; listed_ms: number };
  blob_refs: { holder: string; hash: string };
  shared_snapshots: { snapshot_id: string; workspace_id: string; is_indexed: 0 | 1; record: string };
}
