import { setTimeout as sleep } from "node:timers/promises";
import { type Selectable, sql } from "kysely";
import { asJson, isPostgres } from "../db/dialect.ts";
import type { Database, Schema, TokenKind } from "../db/schema.ts";
import { changingIndex } from "./index/index-lock.ts";
import { eraseContent, type ListOwner } from "./index/index-store.ts";
import { tokenSums } from "./index/token-counts.ts";
import { emptySummary, type ItemKind, type Summary } from "./transcripts/summary.ts";

export type WatchState = Schema["watched_sessions"]["watch_state"];
export type Tokens = Record<TokenKind, number>;

/** A session on the list, with what its transcripts add up to. */
export interface Watched extends Selectable<Schema["watched_sessions"]> {
  summary: Summary;
  transcriptId: number | null;
  hasTranscript: boolean;
  lastAt: string | null;
  tokens: Tokens;
}

export interface StoredItem {
  item_id: number;
  key: string;
  at: string;
  text: string;
  detail: string | null;
}

const SCRUB_WAIT_MS = 8000;
const SCRUB_RETRY_MS = 25;

/** A person's list, and their choices about it. */
export class WatchStore {
  constructor(private readonly db: Database) {}

  /** All but the removed ones, or the one with that id. */
  async sessions(personId: string, workspaceIds: string[], only?: string): Promise<Watched[]> {
    type Row = Selectable<Schema["watched_sessions"]> &
      Tokens & {
        last_at: string | null;
        main: number | null;
        summary: string | null;
        present: number | null;
      };
    const { rows } = await sql<Row>`
      select sums.*, main.summary, main.present from (
        select s.*, ${tokenSums(this.db, "t")}, max(t.last_at) as last_at, (
          select transcript_id from transcripts where person_id = s.person_id and session_id = s.session_id and is_main = 1
          order by present desc, last_at desc nulls last limit 1) as main
        from watched_sessions s left join transcripts t on t.person_id = s.person_id and t.session_id = s.session_id
        where s.person_id = ${personId} and s.watch_state <> 'removed' and s.workspace_id in (${sql.join(workspaceIds)})
          ${only === undefined ? sql`` : sql`and s.session_id = ${only}`}
        group by s.person_id, s.session_id) as sums
      left join transcripts main on main.transcript_id = sums.main`.execute(this.db);
    // Field by field, since spreading thousands of rows costs as much as the query.
    return rows.map((row) => ({
      person_id: row.person_id,
      session_id: row.session_id,
      workspace_id: row.workspace_id,
      laptop_id: row.laptop_id,
      watch_state: row.watch_state,
      title: row.title,
      added_at: row.added_at,
      summary: row.summary ? JSON.parse(row.summary) : emptySummary(),
      transcriptId: row.main,
      hasTranscript: row.present === 1,
      lastAt: row.last_at,
      tokens: {
        input: row.input,
        output: row.output,
        cache_write: row.cache_write,
        cache_read: row.cache_read,
      },
    }));
  }

  async stateOf(personId: string, sessionId: string): Promise<WatchState | undefined> {
    const row = await this.db
      .selectFrom("watched_sessions")
      .select("watch_state")
      .where("person_id", "=", personId)
      .where("session_id", "=", sessionId)
      .executeTakeFirst();
    return row?.watch_state;
  }

  /** Of a removed session too. */
  async workspaceOf(personId: string, sessionId: string): Promise<string | undefined> {
    const row = await this.db
      .selectFrom("watched_sessions")
      .select("workspace_id")
      .where((where) => where.and({ person_id: personId, session_id: sessionId }))
      .executeTakeFirst();
    return row?.workspace_id;
  }

  async totalTokens({ person_id, workspace_id }: ListOwner): Promise<Tokens> {
    const { rows } =
      await sql<Tokens>`select ${tokenSums(this.db, "transcripts")} from transcripts where person_id = ${person_id} and workspace_id = ${workspace_id}`.execute(
        this.db,
      );
    return { ...(rows[0] as Tokens) };
  }

  /** In order of time. A transcript that was copied repeats its items, and each comes once. */
  async items(
    session: Watched,
    kind: ItemKind,
    most: number,
    from: { after?: string | undefined; newest?: boolean },
  ): Promise<StoredItem[]> {
    const order = from.newest ? sql`desc` : sql`asc`;
    const [at = "", id = 0] = from.after?.split(" ") ?? [];
    const { rows } = await sql<StoredItem>`
      select i.item_id, i.key, i.at, i.text, i.detail from watched_items i
      where i.item_id in (
        select min(item_id) from transcripts t join watched_items using (transcript_id)
        where t.person_id = ${session.person_id} and t.session_id = ${session.session_id} and kind = ${kind} group by key)
      and (i.at, i.item_id) > (${at}, ${Number.isSafeInteger(Number(id)) ? Number(id) : 0})
      order by i.at ${order}, i.item_id ${order} limit ${most}`.execute(this.db);
    return rows;
  }

  async item(itemId: number): Promise<{ kind: string; text: string } | undefined> {
    return this.db
      .selectFrom("watched_items")
      .select(["kind", "text"])
      .where("item_id", "=", itemId)
      .executeTakeFirst();
  }

  /** Leaves a row that exists as it is. */
  async add(owner: ListOwner, session_id: string, watch_state: WatchState): Promise<void> {
    const row = { ...owner, session_id, watch_state, title: null, added_at: new Date().toISOString() };
    await this.db
      .insertInto("watched_sessions")
      .values(row)
      .onConflict((clash) => clash.doNothing())
      .execute();
  }

  /** Only a change to `watching` reaches a removed session. */
  async update(
    personId: string,
    sessionId: string,
    change: { watch_state?: WatchState; title?: string | null },
  ): Promise<void> {
    if (change.watch_state === undefined && change.title === undefined) return;
    await this.db
      .updateTable("watched_sessions")
      .set(change)
      .where((where) => where.and({ person_id: personId, session_id: sessionId }))
      .$if(change.watch_state !== "watching", (query) => query.where("watch_state", "<>", "removed"))
      .execute();
  }

  /** False unless it was stopped. Its id stays, which is what keeps it off the list. */
  remove(personId: string, sessionId: string): Promise<boolean> {
    const session = { person_id: personId, session_id: sessionId };
    return changingIndex(this.db, personId, async (tx) => {
      const { numUpdatedRows } = await tx
        .updateTable("watched_sessions")
        .set({ watch_state: "removed", title: null })
        .where((where) => where.and({ ...session, watch_state: "stopped" }))
        .executeTakeFirstOrThrow();
      if (numUpdatedRows === 0n) return false;
      const blank = {
        size: 0,
        read_bytes: 0,
        summary: null,
        last_at: null,
        is_main: 0,
        counts_stale: 0,
        input: 0,
        output: 0,
        cache_write: 0,
        cache_read: 0,
      } as const;
      const transcripts = await tx
        .updateTable("transcripts")
        .set({ ...blank, revision: sql`revision + 1` })
        .where((where) => where.and(session))
        .returning("transcript_id")
        .execute();
      for (const { transcript_id } of transcripts) await eraseContent(tx, transcript_id);
      // The stored results of keyed updates quote the row.
      const remains = JSON.stringify({
        claude_code_session_id: sessionId,
        reply_lines: ["That session has since been removed."],
      });
      await sql`update idempotency_keys set result = ${remains} where person_id = ${personId}
        and tool = 'well_update_claude_code_session' and ${asJson(tx, sql`result`)} ->> 'claude_code_session_id' = ${sessionId}`.execute(
        tx,
      );
      return true;
    });
  }

  /** Deleted rows are overwritten in SQLite's file, but linger in its log. Returns a note where text remains. */
  async scrubLog(): Promise<string[]> {
    if (isPostgres(this.db))
      return [
        "The text stays in PostgreSQL's own files until it reuses the room, and in its log and backups.",
      ];
    const deadline = performance.now() + SCRUB_WAIT_MS;
    for (;;) {
      // While another server checkpoints, or reads for long, this answers "busy" and does not fail.
      const { rows } = await sql<{ busy: number }>`pragma wal_checkpoint(truncate)`.execute(this.db);
      if (!rows[0]?.busy) return [];
      if (performance.now() > deadline)
        return ["The database is busy, so the text stays in its log until every server has closed."];
      await sleep(SCRUB_RETRY_MS);
    }
  }
}
