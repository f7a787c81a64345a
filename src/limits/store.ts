import type { Database } from "../db/schema.ts";

/** Which sessions and snapshots count against whom. */
export class HoldingStore {
  constructor(private readonly db: Database) {}

  /** The latest used come first. */
  sessionsOf(
    personId: string,
  ): Promise<{ session_id: string; workspace_id: string; last_used_at: string }[]> {
    return this.db
      .selectFrom("sessions")
      .select(["session_id", "workspace_id", "last_used_at"])
      .where("person_id", "=", personId)
      .orderBy("last_used_at", "desc")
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
}
