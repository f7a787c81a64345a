import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";
import { inSlices } from "../../../core/text.ts";
import { asJson, isPostgres, total } from "../../../infra/db/dialect.ts";
import { makeRoomIn } from "../../../infra/db/records/checks.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";
import { type Cost, costFrom } from "../costs/cost.ts";
import { type Tokens, tokenSums, type Watched, watchedWhere } from "../rows/watched.ts";
import type { ItemKind } from "../transcripts/summary.ts";
import { eraseContent } from "./content.ts";
import { changingIndex } from "./filing.ts";
import { type ListOwner, requestRescan } from "./index-store.ts";

export type WatchState = Schema["watched_sessions"]["watch_state"];

export interface StoredItem {
  item_id: number;
  kind: ItemKind;
  key: string;
  at: string;
  text: string;
  detail: string | null;
}

const REMOVED_AT_ONCE = 20;
const SCRUB_WAIT_MS = 8000;
const SCRUB_RETRY_MS = 25;

/** A person's list, and their choices about it. */
export class WatchStore {
  constructor(private readonly db: Database) {}

  /** All the sessions but the removed ones, or only the session with that id. */
  sessions(personId: string, workspaceIds: string[], only?: string): Promise<Watched[]> {
    const isWanted = only === undefined ? sql`true` : sql`s.session_id = ${only}`;
    return watchedWhere(
      this.db,
      personId,
      sql`s.workspace_id in (${sql.join(workspaceIds)}) and ${isWanted}`,
    );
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

  /** A session's workspace, even after the session was removed. */
  async workspaceOf(personId: string, sessionId: string): Promise<string | undefined> {
    const row = await this.db
      .selectFrom("watched_sessions")
      .select("workspace_id")
      .where((where) => where.and({ person_id: personId, session_id: sessionId }))
      .executeTakeFirst();
    return row?.workspace_id;
  }

  /** Of one agent, or else of all. */
  async totals(
    { person_id, workspace_id }: ListOwner,
    agent?: AgentName,
  ): Promise<{ sessions: number; tokens: Tokens } & Cost> {
    const { db } = this;
    const isOwn = sql`person_id = ${person_id} and workspace_id = ${workspace_id} and ${agent ? sql`agent = ${agent}` : sql`true`}`;
    type Totals = Tokens & { sessions: number; cost: number; unpriced: string | null };
    const { rows } = await sql<Totals>`
      select ${total(db, "sessions")} as sessions, ${tokenSums(db, "watched_totals")}, ${total(db, "cost")} as cost, (
        select string_agg(unpriced, ${"\n"}) from (
          select distinct unpriced from transcripts where ${isOwn} and unpriced is not null) as models) as unpriced
      from watched_totals where ${isOwn}`.execute(db);
    const { sessions, cost, unpriced, ...tokens } = rows[0] as Totals;
    return { sessions, tokens, ...costFrom(cost, unpriced?.split("\n") ?? []) };
  }

  /** A session's items in order of time. One that several transcripts have comes once, from one that has its detail. */
  async items(
    session: Watched,
    kinds: ItemKind | ItemKind[],
    most: number,
    from: { after?: string | undefined; newest?: boolean },
  ): Promise<StoredItem[]> {
    const order = from.newest ? sql`desc` : sql`asc`;
    const [at = "", id = 0] = from.after?.split(" ") ?? [];
    const place = sql`(${at}, ${Number.isSafeInteger(Number(id)) ? Number(id) : 0})`;
    const { rows } = await sql<StoredItem>`
      select i.item_id, i.kind, i.key, i.at, i.text, i.detail from watched_items i
      where i.item_id in (
        select coalesce(min(case when detail is not null then item_id end), min(item_id))
        from transcripts t join watched_items using (transcript_id)
        where t.person_id = ${session.person_id} and t.session_id = ${session.session_id}
          and kind in (${sql.join([kinds].flat())}) group by kind, key)
      and (i.at, i.item_id) ${from.newest && from.after ? sql`<` : sql`>`} ${place}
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

  /** Adds a session to the list, and leaves an existing row as it is. */
  async add(
    owner: ListOwner,
    session_id: string,
    watch_state: WatchState,
    agent = DEFAULT_AGENT,
  ): Promise<void> {
    if (await this.stateOf(owner.person_id, session_id)) return;
    const row = { ...owner, session_id, agent, watch_state, title: null, added_at: new Date().toISOString() };
    await changingIndex(this.db, owner.person_id, (tx) =>
      tx
        .insertInto("watched_sessions")
        .values(row)
        .onConflict((clash) => clash.doNothing())
        .execute(),
    );
  }

  /** Only a change to `watching` reaches a removed session. */
  async update(
    personId: string,
    sessionId: string,
    change: { watch_state?: WatchState; title?: string | null },
  ): Promise<void> {
    if (change.watch_state === undefined && change.title === undefined) return;
    await changingIndex(this.db, personId, async (tx) => {
      const isWatched = change.watch_state === "watching";
      const before = await new WatchStore(tx).stateOf(personId, sessionId);
      await tx
        .updateTable("watched_sessions")
        .set(change)
        .where((where) => where.and({ person_id: personId, session_id: sessionId }))
        .$if(!isWatched, (query) => query.where("watch_state", "<>", "removed"))
        .execute();
      // The session's files were not read while it was unwatched.
      if (isWatched && before !== "watching") await requestRescan(tx, personId);
    });
  }

  /** Removes a stopped session, or else returns false. Its id stays, which is what keeps it off the list. */
  remove(personId: string, sessionId: string): Promise<boolean> {
    makeRoomIn(this.db);
    return changingIndex(this.db, personId, (tx) => erase(tx, personId, sessionId, ["stopped"]));
  }

  /** Removes watched sessions too, where `isDoomed` still holds under the lock. Returns the ids that it removed. */
  async removeAll(
    personId: string,
    sessionIds: string[],
    isDoomed = (_id: string) => true,
  ): Promise<string[]> {
    const removed: string[] = [];
    for (const ids of inSlices(sessionIds, REMOVED_AT_ONCE)) {
      makeRoomIn(this.db);
      await changingIndex(this.db, personId, async (tx) => {
        for (const id of ids.filter(isDoomed))
          if (await erase(tx, personId, id, ["watching", "stopped"])) removed.push(id);
      });
    }
    return removed;
  }

  async removedIds(personId: string): Promise<Set<string>> {
    const rows = await this.db
      .selectFrom("watched_sessions")
      .select("session_id")
      .where((where) => where.and({ person_id: personId, watch_state: "removed" }))
      .execute();
    return new Set(rows.map(({ session_id }) => session_id));
  }

  /** Deleted rows are overwritten in SQLite's file, but linger in its log. Returns a note where text remains. */
  async scrubLog(): Promise<string[]> {
    if (isPostgres(this.db))
      return [
        "The text stays in PostgreSQL's own files until it reuses the room, and in its log and backups.",
      ];
    const deadline = performance.now() + SCRUB_WAIT_MS;
    for (;;) {
      // While another server writes the log back, or reads for long, the pragma answers "busy" and does not fail.
      const { rows } = await sql<{ busy: number }>`pragma wal_checkpoint(truncate)`.execute(this.db);
      if (!rows[0]?.busy) return [];
      if (performance.now() > deadline)
        return ["The database is busy, so the text stays in its log until every server has closed."];
      await sleep(SCRUB_RETRY_MS);
    }
  }
}

async function erase(
  tx: Database,
  personId: string,
  sessionId: string,
  from: WatchState[],
): Promise<boolean> {
  const session = { person_id: personId, session_id: sessionId };
  const { numUpdatedRows } = await tx
    .updateTable("watched_sessions")
    .set({ watch_state: "removed", title: null })
    .where((where) => where.and(session))
    .where("watch_state", "in", from)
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
    cost: 0,
    unpriced: null,
  } as const;
  const transcripts = await tx
    .updateTable("transcripts")
    .set({ ...blank, revision: sql`revision + 1` })
    .where((where) => where.and(session))
    .returning("transcript_id")
    .execute();
  for (const { transcript_id } of transcripts) await eraseContent(tx, transcript_id);
  // The stored result of an update with an idempotency key quotes the row, so it is erased too.
  const remains = JSON.stringify({
    claude_code_session_id: sessionId,
    reply_lines: ["That session has since been removed."],
  });
  await sql`update idempotency_keys set result = ${remains} where person_id = ${personId}
        and tool = 'well_update_claude_code_session' and ${asJson(tx, sql`result`)} ->> 'claude_code_session_id' = ${sessionId}`.execute(
    tx,
  );
  return true;
}
