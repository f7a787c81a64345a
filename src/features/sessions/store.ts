import type { CompiledQuery, Selectable } from "kysely";
import { ageKey, newestFirst } from "../../infra/db/paging.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";

const MOST_LISTED_APART = 16;

export type SessionRow = Selectable<Schema["sessions"]>;

/** An index of the sessions that the devices hold. */
export class SessionStore {
  /** Every run looks its session up, and building that query takes longer than running it. */
  private readonly byId: CompiledQuery<SessionRow>;

  constructor(private readonly db: Database) {
    this.byId = db.selectFrom("sessions").selectAll().where("session_id", "=", "").compile();
  }

  async add(row: SessionRow): Promise<void> {
    await this.db
      .insertInto("sessions")
      .values(row)
      .onConflict((clash) => clash.doNothing())
      .execute();
  }

  async find(sessionId: string, workspaceIds: string[]): Promise<SessionRow | undefined> {
    const [row] = (await this.db.executeQuery<SessionRow>({ ...this.byId, parameters: [sessionId] })).rows;
    return row && workspaceIds.includes(row.workspace_id) ? row : undefined;
  }

  async ids(): Promise<string[]> {
    return (await this.db.selectFrom("sessions").select("session_id").execute()).map((row) => row.session_id);
  }

  /** All the workspaces' sessions, throw-away ones too. */
  all(workspaceIds: string[]): Promise<SessionRow[]> {
    return this.db
      .selectFrom("sessions")
      .selectAll()
      .where("workspace_id", "in", workspaceIds)
      .orderBy("last_used_at")
      .execute();
  }

  /** Each workspace is queried apart and then merged, since the index orders only one workspace's rows. */
  async list(workspaceIds: string[], after: string | undefined, most: number): Promise<SessionRow[]> {
    const kept = this.db.selectFrom("sessions").selectAll().where("throw_away", "=", 0);
    const groups = workspaceIds.length > MOST_LISTED_APART ? [workspaceIds] : workspaceIds.map((id) => [id]);
    const lists = await Promise.all(
      groups.map((ids) =>
        newestFirst(kept.where("workspace_id", "in", ids), "session_id", after, most).execute(),
      ),
    );
    const keyOf = (row: SessionRow) => ageKey(row.created_at, row.session_id);
    return lists
      .flat()
      .sort((a, b) => (keyOf(a) < keyOf(b) ? 1 : -1))
      .slice(0, most);
  }

  /** Those with every word in their name, id, project or language. SQLite could fold only ASCII's case. */
  async search(
    workspaceIds: string[],
    query: string,
    after: string | undefined,
    most: number,
  ): Promise<SessionRow[]> {
    const fold = (text: string) => text.normalize().toLowerCase();
    const words = fold(query).split(/\s+/);
    const kept = this.db
      .selectFrom("sessions")
      .selectAll()
      .where("throw_away", "=", 0)
      .where("workspace_id", "in", workspaceIds);
    const rows = await newestFirst(kept, "session_id", after, most).clearLimit().execute();
    const matches = ({ name, session_id, project, language }: SessionRow) => {
      const text = fold([name, session_id, project, language].join(" "));
      return words.every((word) => text.includes(word));
    };
    return rows.filter(matches).slice(0, most);
  }

  async idsNamed(name: string): Promise<string[]> {
    const rows = this.db.selectFrom("sessions").select("session_id").where("name", "=", name);
    return (await rows.execute()).map((row) => row.session_id);
  }

  throwAwaysUnusedSince(time: string, most: number): Promise<SessionRow[]> {
    return this.db
      .selectFrom("sessions")
      .selectAll()
      .where("throw_away", "=", 1)
      .where("created_at", "<", time)
      .where("last_used_at", "<", time)
      .orderBy("created_at")
      .limit(most)
      .execute();
  }

  heldBy(conversationId: string): Promise<SessionRow[]> {
    return this.db
      .selectFrom("sessions")
      .selectAll()
      .where("conversation_id", "=", conversationId)
      .orderBy("created_at")
      .execute();
  }

  async handOver(sessionIds: string[], conversationId: string, personId: string): Promise<void> {
    if (sessionIds.length === 0) return;
    await this.db
      .updateTable("sessions")
      .set({ conversation_id: conversationId, person_id: personId, last_used_at: new Date().toISOString() })
      .where("session_id", "in", sessionIds)
      .execute();
  }

  async touch(sessionId: string, time: string): Promise<void> {
    await this.db
      .updateTable("sessions")
      .set({ last_used_at: time })
      .where("session_id", "=", sessionId)
      .execute();
  }

  async removeIfUnusedSince(sessionId: string, time: string): Promise<boolean> {
    const removal = this.db
      .deleteFrom("sessions")
      .where("session_id", "=", sessionId)
      .where("last_used_at", "<", time);
    return (await removal.returning("session_id").execute()).length > 0;
  }

  async remove(sessionId: string): Promise<void> {
    await this.db.deleteFrom("sessions").where("session_id", "=", sessionId).execute();
  }
}
