import { setImmediate } from "node:timers/promises";
import { sql } from "kysely";
import { newerFormat } from "../../core/errors.ts";
import type { SessionRecord } from "../../device/device.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import { type Backup, CLUSTER_FORMAT } from "../format.ts";
import { releaseBlobs } from "../store/blob-index.ts";

export interface Placement {
  record: SessionRecord;
  /** Undefined while the session is hibernated, or its device's lease has run out. */
  owner: { id: string; name: string; leaseMs: number } | undefined;
}

interface Batch {
  ids: Set<string>;
  found: Promise<Map<string, Placement>>;
}

/** Looks up in PostgreSQL which device has a session. */
export class SessionLocator {
  private batch: Batch | undefined;

  constructor(private readonly db: Database) {}

  /** Sessions that are looked up together, as for a list, share one query. */
  async find(sessionId: string): Promise<Placement | undefined> {
    this.batch ??= this.newBatch();
    this.batch.ids.add(sessionId);
    return (await this.batch.found).get(sessionId);
  }

  async backupOf(sessionId: string): Promise<Backup | undefined> {
    const row = await this.db
      .selectFrom("placements")
      .select("checkpoint")
      .where("session_id", "=", sessionId)
      .executeTakeFirst();
    const backup: Backup | undefined = row?.checkpoint ? JSON.parse(row.checkpoint) : undefined;
    if (backup && backup.format > CLUSTER_FORMAT)
      throw newerFormat(`The checkpoint of ${sessionId}`, backup.format, CLUSTER_FORMAT);
    return backup;
  }

  /** The index is in the same database, so only a start that was cut off leaves a session out of it. */
  async unindexed(): Promise<string[]> {
    const rows = await this.db
      .selectFrom("placements")
      .leftJoin("sessions", "sessions.session_id", "placements.session_id")
      .select("placements.session_id")
      .where("device_id", "is not", null)
      .where("sessions.session_id", "is", null)
      .execute();
    return rows.map((row) => row.session_id);
  }

  /** Gives false if a live device has the session, or it is gone. A device that comes back discards what it no longer owns. */
  removeUnowned(sessionId: string): Promise<boolean> {
    return this.db.transaction().execute(async (tx) => {
      const isOwned = sql<boolean>`coalesce(device_id in (select device_id from devices where lease_until_ms > ${NOW_MS}), false)`;
      const { numDeletedRows } = await tx
        .deleteFrom("placements")
        .where("session_id", "=", sessionId)
        .where((eb) => eb.not(isOwned))
        .executeTakeFirstOrThrow();
      if (numDeletedRows > 0n) await releaseBlobs(tx, sessionId);
      return numDeletedRows > 0n;
    });
  }

  private newBatch(): Batch {
    const ids = new Set<string>();
    const found = setImmediate().then(() => {
      this.batch = undefined;
      return this.findAll([...ids]);
    });
    return { ids, found };
  }

  private async findAll(sessionIds: string[]): Promise<Map<string, Placement>> {
    const rows = await this.db
      .selectFrom("placements")
      .leftJoin("devices", (join) =>
        join.onRef("devices.device_id", "=", "placements.device_id").on("lease_until_ms", ">", NOW_MS),
      )
      .select(["session_id", "record", "devices.device_id as id", "name", "lease_ms"])
      .where("session_id", "in", sessionIds)
      .execute();
    return new Map(
      rows.map(({ session_id, record, id, name, lease_ms }) => [
        session_id,
        {
          record: JSON.parse(record),
          owner: id === null ? undefined : { id, name: name ?? id, leaseMs: lease_ms ?? 0 },
        },
      ]),
    );
  }
}
