import { sql } from "kysely";
import type { Database } from "../../infra/db/schema.ts";

export interface HeldRow {
  session_id: string;
  workspace_id: string;
  last_used_at: string;
}

/** Which sessions and snapshots count against whom. */
export class AccountStore {
  constructor(
    private readonly db: Database,
    readonly isCluster: boolean,
  ) {}

  /** Gives the person's sessions, the latest used first. */
  sessionsOf(personId: string): Promise<HeldRow[]> {
    return this.db
      .selectFrom("sessions")
      .select(["session_id", "workspace_id", "last_used_at"])
      .where("person_id", "=", personId)
      .orderBy("last_used_at", "desc")
      .execute();
  }

  /** In a cluster: gives the person's sessions that are on a device. */
  placedOf(personId: string): Promise<(HeldRow & { created_at: string; disk_bytes: number })[]> {
    return this.placementsOf(personId)
      .select(["sessions.session_id", "sessions.workspace_id", "last_used_at", "created_at", "disk_bytes"])
      .where("device_id", "is not", null)
      .execute();
  }

  async hibernatedBytes(personId: string, among?: string[]): Promise<number> {
    const all = this.placementsOf(personId)
      .select(sql<number>`coalesce(sum(disk_bytes), 0)::bigint`.as("bytes"))
      .where("device_id", "is", null);
    return (await (among ? all.where("sessions.session_id", "in", among) : all).executeTakeFirstOrThrow())
      .bytes;
  }

  largestHibernated(
    personId: string,
    workspaceIds: string[],
    most: number,
  ): Promise<{ sessionId: string; bytes: number }[]> {
    return this.placementsOf(personId)
      .select(["sessions.session_id as sessionId", "disk_bytes as bytes"])
      .where("device_id", "is", null)
      .where("throw_away", "=", 0)
      .where("sessions.workspace_id", "in", workspaceIds)
      .orderBy("disk_bytes", "desc")
      .limit(most)
      .execute();
  }

  async snapshotsOf(personId: string): Promise<string[]> {
    const rows = this.db.selectFrom("snapshots").select("snapshot_id").where("person_id", "=", personId);
    return (await rows.execute()).map((row) => row.snapshot_id);
  }

  async personOf(sessionId: string): Promise<string | undefined> {
    const row = this.db.selectFrom("sessions").select("person_id").where("session_id", "=", sessionId);
    return (await row.executeTakeFirst())?.person_id;
  }

  private placementsOf(personId: string) {
    return this.db
      .selectFrom("sessions")
      .innerJoin("placements", "placements.session_id", "sessions.session_id")
      .where("person_id", "=", personId);
  }
}
