import { join } from "node:path";
import { sql } from "kysely";
import { attempt } from "../../core/errors.ts";
import type { DiskUsage, Leftover, SessionDisk, StorageDevice } from "../../device/storage-device.ts";
import type { Database } from "../../infra/db/schema.ts";
import { measureTrees, removeTree } from "../../infra/files/trees.ts";
import { abandonedTransfers } from "../../runtime/runtime.ts";
import type { Backup } from "../format.ts";
import type { Host } from "../wire/host-api.ts";
import { snapshotBytes } from "./blob-index.ts";

const SLICE_MS = 20;
const SESSIONS_AT_ONCE = 2000;
const NOTHING: SessionDisk = { session_files: 0, checkpoints: 0, run_output: 0 };

/** Measures what a cluster keeps. Sessions count as of their last backup, and the leftovers are this machine's. */
export class ClusterStorage implements StorageDevice {
  constructor(
    private readonly db: Database,
    private readonly home: string,
    private readonly devices: Host["storage"],
  ) {}

  async usage(): Promise<DiskUsage> {
    const sessions = await this.sessionDisks();
    const total = (kind: keyof SessionDisk) =>
      Object.values(sessions).reduce((sum, disk) => sum + disk[kind], 0);
    const { rows } = await sql<{ unheld: number }>`select sum(bytes * stored) as unheld from blobs
      where touched_ms is not null and not exists (select from blob_refs where hash = blobs.hash)`.execute(
      this.db,
    );
    const kinds = {
      session_files: total("session_files"),
      checkpoints: total("checkpoints"),
      run_output: total("run_output"),
      snapshots: await snapshotBytes(this.db),
      database: 0,
      runtime: 0,
      other: rows[0]?.unheld ?? 0,
    };
    return { kinds, sessions };
  }

  sessionDisk(sessionId: string): Promise<SessionDisk> {
    return this.devices.sessionDisk(sessionId);
  }

  lastWorkAt(sessionId: string): Promise<string | undefined> {
    return this.devices.lastWorkAt(sessionId);
  }

  async leftovers(): Promise<Leftover[]> {
    const found: Leftover[] = [];
    for (const path of abandonedTransfers(this.home))
      found.push({ path, bytes: await measureTrees([join(this.home, path)], SLICE_MS) });
    return found;
  }

  async removeLeftovers(): Promise<Leftover[]> {
    const found = await this.leftovers();
    for (const { path } of found) await removeTree(join(this.home, path));
    return found;
  }

  private async sessionDisks(): Promise<DiskUsage["sessions"]> {
    const disks: DiskUsage["sessions"] = {};
    for (let after: string | undefined = ""; after !== undefined; ) {
      const rows: { session_id: string; checkpoint: string | null }[] = await this.db
        .selectFrom("placements")
        .select(["session_id", "checkpoint"])
        .where("session_id", ">", after)
        .orderBy("session_id")
        .limit(SESSIONS_AT_ONCE)
        .execute();
      for (const { session_id, checkpoint } of rows)
        disks[session_id] = attempt<Backup | null>(() => JSON.parse(String(checkpoint)))?.disk ?? NOTHING;
      after = rows.at(-1)?.session_id;
    }
    return disks;
  }
}
