import { CompiledQuery, sql } from "kysely";
import type { Database } from "../../infra/db/schema.ts";
import { hasMoved, type Ownership } from "./placements.ts";

/** A run, or another change to the files in words. */
export type LoggedChange = { id: string; submittedAt: string } & (
  | { language: string; code: string }
  | { change: string }
);

// The lock makes a claim wait for this insert, so the next owner reads every entry that was ever made.
const ENTER = `insert into placed_runs (session_id, run_id, workspace_id, fence, run)
  select session_id, $3, workspace_id, fence, $4 from placements where session_id = $1 and fence = $2 for share
  on conflict (session_id, run_id) do update set fence = excluded.fence`;

/** The runs and changes begun in a session since its backup, so that a lost device's work can be named. Only the owner can add to it. */
export class ChangeLog {
  constructor(private readonly db: Database) {}

  /** This is the only SQL statement that a device makes for a warm call. */
  async enter({ sessionId, fence }: Ownership, entry: LoggedChange): Promise<void> {
    const query = CompiledQuery.raw(ENTER, [sessionId, fence, entry.id, JSON.stringify(entry)]);
    const prepared = { ...query, name: "log_change" };
    if (!(await this.db.executeQuery(prepared)).numAffectedRows) throw hasMoved();
  }

  /** Gives the entries, oldest first. */
  async read(sessionId: string): Promise<LoggedChange[]> {
    const rows = await this.db
      .selectFrom("placed_runs")
      .select("run")
      .where("session_id", "=", sessionId)
      .execute();
    const entries = rows.map(({ run }): LoggedChange => JSON.parse(run));
    return entries.sort((a, b) => a.submittedAt.localeCompare(b.submittedAt));
  }

  async remove({ sessionId, fence }: Ownership, ids: string[], db = this.db): Promise<void> {
    if (ids.length === 0) return;
    await db
      .deleteFrom("placed_runs")
      .where("session_id", "=", sessionId)
      .where(
        sql<boolean>`exists (select from placements where session_id = ${sessionId} and fence = ${fence})`,
      )
      .where(sql<boolean>`run_id = any(${ids})`)
      .execute();
  }
}
