import { sql } from "kysely";
import { DEFAULT_AGENT } from "../../../core/agents.ts";
import { addContent, eraseContent } from "../../../features/watch/index/content.ts";
import { eraseItems } from "../../../features/watch/index/search-index.ts";
import { spacedForSearch } from "../../../features/watch/transcripts/search-text.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { GONE, type SentTranscript, type ServerState } from "../wire.ts";
import { summaryWithoutText } from "../without-text.ts";
import type { BulkErasure } from "./bulk-erasure.ts";
import type { Laptop } from "./laptop-store.ts";

// About the room that a response takes.
const RESPONSE_CHARACTERS = 60;

/**
 * One laptop's transcripts, in the tables of the local index, so that the same queries serve both. A path is
 * `LAPTOP/KEY`, the fingerprint is the reporter's mark, and the size counts the characters that are kept.
 */
export class SyncedTranscripts {
  constructor(
    private readonly tx: Database,
    private readonly laptop: Laptop,
    private readonly erasure: BulkErasure,
  ) {}

  async held(): Promise<ServerState["transcripts"]> {
    const rows = await this.all()
      .select(["path", "session_id"])
      // Removing a session empties its transcripts, and leaves their marks.
      .select(sql<string>`case when summary is null then '' else fingerprint end`.as("mark"))
      .execute();
    return rows.map(({ path, ...held }) => ({ key: path.slice(this.pathOf("").length), ...held }));
  }

  async bareSessions(): Promise<string[]> {
    const { person_id, laptop_id } = this.laptop;
    const rows = await this.tx
      .selectFrom("watched_sessions")
      .select("session_id")
      .where((where) => where.and({ person_id, laptop_id }))
      .where("watch_state", "<>", "removed")
      .except(this.all().select("session_id"))
      .execute();
    return rows.map(({ session_id }) => session_id);
  }

  async take(sent: SentTranscript, workspace_id: string): Promise<void> {
    const { tx, laptop } = this;
    const { session_id, summary } = sent;
    const owner = { person_id: laptop.person_id, workspace_id };
    const path = this.pathOf(sent.key);
    const before = await this.all()
      .select(["transcript_id", "size"])
      .where("path", "=", path)
      .executeTakeFirst();
    const { transcript_id } =
      before ??
      (await tx
        .insertInto("transcripts")
        .values({ ...owner, session_id, path, inode: "" })
        .returning("transcript_id")
        .executeTakeFirstOrThrow());
    if (before && sent.is_fresh) {
      const text = await tx
        .selectFrom("watched_items")
        .select("item_id")
        .where("transcript_id", "=", transcript_id)
        .limit(1)
        .execute();
      if (text.length > 0) await this.erase([before], () => eraseContent(tx, transcript_id));
      else await eraseContent(tx, transcript_id);
    }
    const items = JSON.stringify(
      laptop.sends_text ? sent.items.map((item) => [...item, spacedForSearch(item[3])]) : [],
    );
    const content = {
      items,
      responses: JSON.stringify(
        sent.responses.map((response, at) => [...response, ...(sent.pricing?.[at] ?? [])]),
      ),
      lateOutcomes: JSON.stringify(sent.outcomes),
    };
    await addContent(tx, owner, new Map([[transcript_id, content]]));
    const kept =
      (sent.is_fresh ? 0 : (before?.size ?? 0)) + items.length + RESPONSE_CHARACTERS * sent.responses.length;
    await tx
      .updateTable("transcripts")
      .set({
        session_id,
        workspace_id,
        agent: sent.agent ?? DEFAULT_AGENT,
        present: sent.is_present ? 1 : 0,
        size: kept,
        mtime_ms: sent.changed_ms,
        fingerprint: sent.mark,
        is_main: summary.isMain ? 1 : 0,
        last_at: summary.lastAt ?? null,
        summary: JSON.stringify(laptop.sends_text ? summary : summaryWithoutText(summary)),
        precedence: sent.precedence,
        first_response: sent.first_response,
        counts_stale: 1,
      })
      .where("transcript_id", "=", transcript_id)
      .execute();
  }

  async markGone(keys: string[]): Promise<void> {
    if (keys.length === 0) return;
    await this.tx
      .updateTable("transcripts")
      .set({ present: 0, fingerprint: GONE })
      .where("person_id", "=", this.laptop.person_id)
      .where(
        "path",
        "in",
        keys.map((key) => this.pathOf(key)),
      )
      .execute();
  }

  /** Forgets that this laptop ever sent these sessions. A session that was removed on the server stays removed. */
  async withdraw(sessionIds: string[]): Promise<void> {
    if (sessionIds.length === 0) return;
    const { person_id, laptop_id } = this.laptop;
    const doomed = await this.all()
      .select(["transcript_id", "size"])
      .where("session_id", "in", sessionIds)
      .execute();
    await this.erase(doomed, async ({ transcript_id }) => {
      await eraseContent(this.tx, transcript_id);
      await this.tx.deleteFrom("transcripts").where("transcript_id", "=", transcript_id).execute();
    });
    await this.tx
      .deleteFrom("watched_sessions")
      .where((where) => where.and({ person_id, laptop_id }))
      .where("session_id", "in", sessionIds)
      .where(
        "session_id",
        "not in",
        this.tx.selectFrom("transcripts").select("session_id").where("person_id", "=", person_id),
      )
      .where("watch_state", "<>", "removed")
      .execute();
    // A session that still has transcripts now belongs to the laptop that sent those.
    await this.tx
      .updateTable("watched_sessions")
      .set({
        laptop_id: sql`coalesce((select max(substr(path, 1, ${sql.lit(laptop_id.length)})) from transcripts t
          where t.person_id = ${person_id} and t.session_id = watched_sessions.session_id and path not like '/%'), '')`,
      })
      .where((where) => where.and({ person_id, laptop_id }))
      .where("session_id", "in", sessionIds)
      .execute();
    await this.eraseKeyedResults(new Set(sessionIds));
  }

  /** Erases all the text that this laptop sent, that of stopped sessions too. */
  async eraseText(): Promise<void> {
    const rows = await this.all().select(["transcript_id", "session_id", "size", "summary"]).execute();
    await this.erase(rows, async ({ transcript_id, summary }) => {
      await eraseItems(this.tx, sql`transcript_id = ${transcript_id}`);
      await this.tx
        .updateTable("transcripts")
        .set({
          fingerprint: "",
          size: 0,
          summary: summary && JSON.stringify(summaryWithoutText(JSON.parse(summary))),
        })
        .where("transcript_id", "=", transcript_id)
        .execute();
    });
    await this.eraseKeyedResults(new Set(rows.map(({ session_id }) => session_id)));
  }

  private async erase<Row extends { size: number }>(
    rows: Row[],
    eraseOne: (row: Row) => Promise<void>,
  ): Promise<void> {
    const characters = rows.reduce((sum, { size }) => sum + size, 0);
    await this.erasure.within(this.tx, characters, async () => {
      for (const row of rows) await eraseOne(row);
    });
  }

  /** The stored result of an update with an idempotency key quotes its session's row, so it is erased too. */
  private async eraseKeyedResults(sessionIds: Set<string>): Promise<void> {
    const keyed = { person_id: this.laptop.person_id, tool: "well_update_claude_code_session" };
    const rows = await this.tx
      .selectFrom("idempotency_keys")
      .select(["key", "result"])
      .where((where) => where.and(keyed))
      .execute();
    for (const { key, result } of rows) {
      const { claude_code_session_id } = JSON.parse(result ?? "{}");
      if (!sessionIds.has(claude_code_session_id)) continue;
      const remains = { claude_code_session_id, reply_lines: ["That session's text has since been erased."] };
      await this.tx
        .updateTable("idempotency_keys")
        .set({ result: JSON.stringify(remains) })
        .where((where) => where.and({ ...keyed, key }))
        .execute();
    }
  }

  private all() {
    return this.tx
      .selectFrom("transcripts")
      .where("person_id", "=", this.laptop.person_id)
      .where("path", "like", this.pathOf("%"));
  }

  private pathOf(key: string): string {
    return `${this.laptop.laptop_id}/${key}`;
  }
}
