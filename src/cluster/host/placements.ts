import { sql } from "kysely";
import { newerFormat } from "../../core/errors.ts";
import type { SessionRecord } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import { SESSION_FORMAT } from "../../runtime/runtime.ts";
import { type Backup, CLUSTER_FORMAT } from "../format.ts";
import type { Fence } from "../store/shared-records.ts";
import { NotOwner } from "../wire/outcome.ts";
import type { LeaseTerms } from "./lease.ts";

/** One device's ownership of a session. The fence is a number that rises with each change of owner. */
export interface Ownership {
  sessionId: string;
  fence: number;
}

export interface Claimed extends Ownership {
  record: SessionRecord;
  backup: Backup | undefined;
  lostDevice: string | null;
}

export function hasMoved(): NotOwner {
  return new NotOwner("The session has moved to another device.");
}

/** False when the session is placed already. */
export async function place(db: Database, deviceId: string, record: SessionRecord): Promise<boolean> {
  const row = await db
    .insertInto("placements")
    .values({
      session_id: record.sessionId,
      workspace_id: record.owner.workspaceId,
      device_id: deviceId,
      fence: 1,
      record: JSON.stringify(record),
    })
    .onConflict((conflict) => conflict.doNothing())
    .returning("fence")
    .executeTakeFirst();
  return row !== undefined;
}

/** The table that says which device owns which session. A write with an old fence changes nothing. */
export class Placements {
  constructor(
    private readonly db: Database,
    private readonly device: LeaseTerms,
  ) {}

  add(record: SessionRecord): Promise<boolean> {
    return place(this.db, this.device.deviceId, record);
  }

  async exists(sessionId: string): Promise<boolean> {
    const query = this.db.selectFrom("placements").select("fence").where("session_id", "=", sessionId);
    return (await query.executeTakeFirst()) !== undefined;
  }

  /** The fences of this device's sessions. */
  async ours(): Promise<Map<string, number>> {
    const rows = await this.db
      .selectFrom("placements")
      .select(["session_id", "fence"])
      .where("device_id", "=", this.device.deviceId)
      .execute();
    return new Map(rows.map(({ session_id, fence }) => [session_id, fence]));
  }

  /** Takes a session over. Gives undefined while its owner may have lost the lease only because the database was away. */
  claim(sessionId: string, steadyMs: number): Promise<Claimed | undefined> {
    return this.db.transaction().execute(async (tx) => {
      const { row, owner } = await this.lockUnowned(tx, sessionId);
      if (!row) throw noSuchSession(sessionId);
      if (owner && owner.device_id !== this.device.deviceId && steadyMs < owner.lease_ms) return undefined;
      const record: SessionRecord = JSON.parse(row.record);
      const backup: Backup | undefined = row.checkpoint ? JSON.parse(row.checkpoint) : undefined;
      if (record.format > SESSION_FORMAT) throw newerFormat("The session", record.format, SESSION_FORMAT);
      if (backup && backup.format > CLUSTER_FORMAT)
        throw newerFormat("The session's checkpoint", backup.format, CLUSTER_FORMAT);
      const [fence, lostDevice] = [row.fence + 1, row.lost_device ?? owner?.name ?? null];
      await tx
        .updateTable("placements")
        .set({ device_id: this.device.deviceId, fence, lost_device: lostDevice })
        .where("session_id", "=", sessionId)
        .execute();
      return { sessionId, fence, record, backup, lostDevice };
    });
  }

  /** Removes a session with its change log. Gives false when it was gone already. */
  remove(sessionId: string, alongside: (tx: Database) => Promise<void>): Promise<boolean> {
    return this.db.transaction().execute(async (tx) => {
      const { row } = await this.lockUnowned(tx, sessionId);
      await tx.deleteFrom("placements").where("session_id", "=", sessionId).execute();
      await alongside(tx);
      return row !== undefined;
    });
  }

  fenceOf({ sessionId, fence }: Ownership): Fence {
    return async (tx) => {
      await this.limitLocks(tx);
      const row = await tx
        .selectFrom("placements")
        .select("fence")
        .where("session_id", "=", sessionId)
        .forShare()
        .executeTakeFirst();
      if (row?.fence !== fence) throw hasMoved();
    };
  }

  async noteRecord(ownership: Ownership, record: SessionRecord): Promise<void> {
    await this.change(this.db, ownership, { record: JSON.stringify(record) });
  }

  async noteBackup(tx: Database, ownership: Ownership, backup: Backup): Promise<void> {
    await this.limitLocks(tx);
    const disk_bytes = Object.values(backup.disk).reduce((sum, bytes) => sum + bytes, 0);
    await this.change(tx, ownership, {
      checkpoint: JSON.stringify(backup),
      disk_bytes,
      lost_device: null,
    });
  }

  /** `isLost` records that the session's work since its backup is gone. */
  async release(ownership: Ownership, { isLost = false } = {}): Promise<void> {
    const loss = isLost ? { lost_device: this.device.name } : {};
    await this.change(this.db, ownership, { device_id: null, fence: ownership.fence + 1, ...loss });
  }

  private async change(db: Database, { sessionId, fence }: Ownership, values: object): Promise<void> {
    const { numUpdatedRows } = await db
      .updateTable("placements")
      .set(values)
      .where("session_id", "=", sessionId)
      .where("fence", "=", fence)
      .executeTakeFirstOrThrow();
    if (numUpdatedRows === 0n) throw hasMoved();
  }

  /** The owner's row is locked too, so that its renewal either comes first, or finds the session gone. */
  private async lockUnowned(tx: Database, sessionId: string) {
    await this.limitLocks(tx);
    const row = await tx
      .selectFrom("placements")
      .selectAll()
      .where("session_id", "=", sessionId)
      .forUpdate()
      .executeTakeFirst();
    if (!row?.device_id) return { row, owner: undefined };
    const owner = await tx
      .selectFrom("devices")
      .select(["device_id", "name", "lease_ms", sql<boolean>`lease_until_ms > ${NOW_MS}`.as("isLive")])
      .where("device_id", "=", row.device_id)
      .forShare()
      .executeTakeFirst();
    if (owner?.isLive && owner.device_id !== this.device.deviceId)
      throw new NotOwner(`The session is on the device ${owner.name}.`);
    return { row, owner: owner ?? { device_id: row.device_id, name: row.device_id, lease_ms: 0 } };
  }

  /** A device that freezes inside a transaction keeps its locks for no longer than its lease. */
  private async limitLocks(tx: Database): Promise<void> {
    await sql`select set_config('idle_in_transaction_session_timeout', ${String(this.device.spanMs)}, true)`.execute(
      tx,
    );
  }
}
