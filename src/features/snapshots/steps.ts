import { sql } from "kysely";
import { UNDO_PREFIX } from "../../core/ids.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";

export type Step = Schema["snapshot_steps"];

const END_OF_TIME = "9999";

/** Which snapshot each session has stood on, from one save, fork or roll-back to the next. */
export class SnapshotSteps {
  constructor(private readonly db: Database) {}

  /** A failure is ignored, since the save or the restore has happened, and a roll-back must work on a full disk. */
  async add(step: Omit<Step, "stood_on" | "at">, at = new Date().toISOString()): Promise<void> {
    try {
      const stood_on = await this.standing(step.session_id, at);
      await this.db
        .insertInto("snapshot_steps")
        .values({ ...step, stood_on, at })
        .onConflict((clash) => clash.doNothing())
        .execute();
    } catch {}
  }

  /** Release 0.1.0 stored no steps, so a snapshot counts as one by itself. */
  async standing(sessionId: string, before = END_OF_TIME): Promise<string | null> {
    const { rows } = await sql<{ id: string | null }>`
      select at, stands_on as id from snapshot_steps where session_id = ${sessionId} and at < ${before}
      union all select created_at, snapshot_id from snapshots
        where session_id = ${sessionId} and created_at < ${before} and snapshot_id < ${UNDO_PREFIX}
      union all select '', forked_from from sessions where session_id = ${sessionId}
      union all select '', forked_from from snapshots where session_id = ${sessionId}
      order by 1 desc limit 1`.execute(this.db);
    return rows[0]?.id ?? null;
  }

  /** Where a session stood until the roll-back that `undoId` takes back. */
  async before(undoId: string): Promise<string | null> {
    const step = this.db.selectFrom("snapshot_steps").select("stood_on").where("step_id", "=", undoId);
    return (await step.executeTakeFirst())?.stood_on ?? null;
  }

  /** Oldest first. */
  within(workspaceIds: string[]): Promise<Step[]> {
    const steps = this.db.selectFrom("snapshot_steps").selectAll();
    return steps.where("workspace_id", "in", workspaceIds).orderBy("at").execute();
  }

  /** A deleted snapshot's step stays while anything descends from it, since it leads to the one before. */
  async prune(workspaceId: string): Promise<void> {
    const own = sql`workspace_id = ${workspaceId}`;
    await sql`delete from snapshot_steps where ${own}
      and session_id not in (select session_id from sessions where ${own})
      and step_id not in (
        select snapshot_id from snapshots where ${own}
        union select coalesce(forked_from, '') from snapshots where ${own}
        union select coalesce(forked_from, '') from sessions where ${own}
        union select coalesce(stood_on, '') from snapshot_steps where ${own}
        union select coalesce(stands_on, '') from snapshot_steps where ${own} and stands_on <> step_id)`.execute(
      this.db,
    );
  }
}
