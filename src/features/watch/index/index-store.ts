import { type Selectable, sql } from "kysely";
import { isWithin } from "../../../core/paths.ts";
import { idList, jsonElements } from "../../../infra/db/dialect.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";
import type { Segment } from "../reading/reader.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { changingIndex } from "./filing.ts";
import { forgetSearchText, SearchBacklog } from "./search-index.ts";
import { markSharersStale } from "./token-counts.ts";

export type TranscriptRow = Selectable<Schema["transcripts"]>;

/** Whose list the transcripts are on. */
export interface ListOwner {
  person_id: string;
  workspace_id: string;
}

export interface ReadSegment {
  file: TranscriptFile;
  revision: number;
  segment: Segment;
}

export type Outcome = "taken" | "overtaken" | "unwatched";

// Later than any file's birth, so that a copy never owns what it shares with its original.
const COPY_PENALTY_MS = 1e14;

/** Writes what the readers found. Any number of servers may do so at once. */
export class IndexStore {
  constructor(private readonly db: Database) {}

  /** The indexed files of this machine, without the transcripts that laptops have sent. */
  known(owner: ListOwner, sessionId?: string) {
    return this.files(owner)
      .$if(sessionId !== undefined, (query) => query.where("t.session_id", "=", sessionId ?? ""))
      .execute();
  }

  /** The indexed files at the path, or under it. */
  async knownAt(owner: ListOwner, path: string) {
    // "0" is the character after "/", so this range covers everything under the path.
    const near = await this.files(owner)
      .where("t.path", ">=", path)
      .where("t.path", "<", `${path}0`)
      .execute();
    return near.filter((row) => isWithin(row.path, path));
  }

  knownWithInode(owner: ListOwner, inode: string) {
    return this.files(owner).where("t.inode", "=", inode).execute();
  }

  async upsets({ person_id }: ListOwner): Promise<number> {
    const totals = this.db.selectFrom("watched_totals").select("upsets").where("person_id", "=", person_id);
    return (await totals.execute()).reduce((sum, { upsets }) => sum + upsets, 0);
  }

  private files({ person_id }: ListOwner) {
    return this.db
      .selectFrom("transcripts as t")
      .leftJoin("watched_sessions as s", (join) =>
        join.onRef("s.person_id", "=", "t.person_id").onRef("s.session_id", "=", "t.session_id"),
      )
      .select([
        "t.transcript_id",
        "t.path",
        "t.inode",
        "t.size",
        "t.mtime_ms",
        "t.read_bytes",
        "t.present",
        "s.watch_state",
      ])
      .where("t.person_id", "=", person_id)
      .where("t.path", "like", "/%");
  }

  at(owner: ListOwner, path: string, db = this.db): Promise<TranscriptRow | undefined> {
    return db
      .selectFrom("transcripts")
      .selectAll()
      .where("person_id", "=", owner.person_id)
      .where("path", "=", path)
      .executeTakeFirst();
  }

  /**
   * Marks files as gone. `isThere` is true of one that has come back, or that a server with other agents'
   * folders indexes.
   */
  async markGone(
    { person_id }: ListOwner,
    transcriptIds: number[],
    isThere = (_path: string) => false,
  ): Promise<void> {
    if (transcriptIds.length === 0) return;
    await changingIndex(this.db, person_id, async (tx) => {
      const { rows } = await sql<{ path: string }>`
        update transcripts set present = 0 where transcript_id in ${idList(tx, transcriptIds)} returning path`.execute(
        tx,
      );
      if (rows.some(({ path }) => isThere(path))) await requestRescan(tx, person_id);
    });
  }

  /** Records a file's new path, unless another server has indexed that path meanwhile. */
  move(owner: ListOwner, transcriptId: number, path: string): Promise<void> {
    return changingIndex(this.db, owner.person_id, async (tx) => {
      if (((await this.at(owner, path, tx))?.transcript_id ?? transcriptId) !== transcriptId) return;
      await tx
        .updateTable("transcripts")
        .set({ path, present: 1 })
        .where("transcript_id", "=", transcriptId)
        .execute();
    });
  }

  /** Many segments share a transaction, since each commit rewrites much of the two indexes that fill in no order. */
  commit(owner: ListOwner, reads: ReadSegment[]): Promise<Outcome[]> {
    return changingIndex(this.db, owner.person_id, async (tx) => {
      const outcomes: Outcome[] = [];
      const search = new SearchBacklog(tx, owner.person_id);
      for (const read of reads) outcomes.push(await this.take(tx, search, owner, read));
      await search.flush();
      return outcomes;
    });
  }

  /** Stores a segment only if nobody has changed the transcript since `revision`, and its session is watched. */
  private async take(
    tx: Database,
    search: SearchBacklog,
    owner: ListOwner,
    { file, revision, segment }: ReadSegment,
  ): Promise<Outcome> {
    const { summary, offset, fingerprint } = segment.bookmark;
    const session_id =
      (summary.isMain ? undefined : (file.folderSession ?? summary.parentId)) ?? summary.chatId ?? file.name;
    const before = await this.at(owner, file.path, tx);
    if ((before?.revision ?? 0) !== revision) return "overtaken";
    const transcript_id = before?.transcript_id ?? (await insertUnread(tx, owner, file, session_id));
    const session = await tx
      .selectFrom("watched_sessions")
      .select(["watch_state", "agent"])
      .where((where) => where.and({ person_id: owner.person_id, session_id }))
      .executeTakeFirst();
    // A row that was restored from the person's records, or from a mark of its removal, does not know its agent.
    if (session && summary.isMain && session.agent !== file.agent) {
      await tx
        .updateTable("watched_sessions")
        .set({ agent: file.agent })
        .where((where) => where.and({ person_id: owner.person_id, session_id }))
        .execute();
    }
    const transcript = tx.updateTable("transcripts").where("transcript_id", "=", transcript_id);
    if (session && session.watch_state !== "watching") {
      await transcript.set({ session_id }).execute();
      return "unwatched";
    }
    if (!session && summary.isMain) {
      await tx
        .insertInto("watched_sessions")
        .values({
          ...owner,
          session_id,
          agent: file.agent,
          watch_state: "watching",
          title: null,
          added_at: new Date().toISOString(),
        })
        .onConflict((clash) => clash.doNothing())
        .execute();
    }
    if (before && segment.isFresh) {
      await search.flush();
      await eraseContent(tx, transcript_id);
    }
    await search.begin();
    await addContent(tx, owner, transcript_id, segment);
    await transcript
      .set({
        session_id,
        revision: revision + 1,
        inode: file.inode,
        size: segment.isLast ? file.size : offset,
        mtime_ms: file.mtimeMs,
        present: 1,
        read_bytes: offset,
        fingerprint,
        is_main: summary.isMain ? 1 : 0,
        last_at: summary.lastAt ?? null,
        summary: JSON.stringify(summary),
        precedence:
          (before && !segment.isFresh ? before.precedence % COPY_PENALTY_MS : Math.floor(file.bornMs)) +
          (summary.isCopy ? COPY_PENALTY_MS : 0),
        first_response: (!segment.isFresh && before?.first_response) || segment.firstResponse,
        counts_stale: 1,
      })
      .execute();
    return "taken";
  }
}

/** Makes every server scan the person's transcripts afresh, for a change that leaves no sign on disk. */
export async function requestRescan(tx: Database, personId: string): Promise<void> {
  await sql`update watched_totals set upsets = upsets + 1 where person_id = ${personId}`.execute(tx);
}

async function insertUnread(
  tx: Database,
  owner: ListOwner,
  file: TranscriptFile,
  session_id: string,
): Promise<number> {
  const row = { ...owner, session_id, agent: file.agent, path: file.path, inode: file.inode };
  return (await tx.insertInto("transcripts").values(row).returning("transcript_id").executeTakeFirstOrThrow())
    .transcript_id;
}

export async function addContent(
  tx: Database,
  { workspace_id }: ListOwner,
  transcriptId: number,
  segment: Pick<Segment, "items" | "responses" | "lateOutcomes">,
): Promise<void> {
  const numbers = sql.join(
    [0, 1, 2, 3, 4, 5, 7, 8].map((at) => sql`cast(value ->> ${sql.lit(at)} as bigint)`),
  );
  await sql`insert into watched_responses (transcript_id, workspace_id, model,
      message_key, input, output, cache_write, cache_read, at_seconds, hour_cache_write, prompt)
    select ${transcriptId}, ${workspace_id}, value ->> 6, ${numbers} from ${jsonElements(tx, segment.responses)} where true
    on conflict (transcript_id, message_key) do update set input = excluded.input, output = excluded.output,
      cache_write = excluded.cache_write, cache_read = excluded.cache_read,
      model = excluded.model, hour_cache_write = excluded.hour_cache_write, prompt = excluded.prompt
    where excluded.output >= watched_responses.output`.execute(tx);
  await sql`insert into watched_items (transcript_id, workspace_id, kind, key, at, text, detail, search_text)
    select ${transcriptId}, ${workspace_id}, value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5
    from ${jsonElements(tx, segment.items)} where true on conflict do nothing`.execute(tx);
  for (const [key, detail] of JSON.parse(segment.lateOutcomes)) {
    await tx
      .updateTable("watched_items")
      .set({ detail })
      .where((where) => where.and({ transcript_id: transcriptId, kind: "command", key }))
      .execute();
  }
}

export async function eraseContent(tx: Database, transcriptId: number): Promise<void> {
  await markSharersStale(tx, transcriptId);
  await forgetSearchText(tx, transcriptId);
  await tx.deleteFrom("watched_items").where("transcript_id", "=", transcriptId).execute();
  await tx.deleteFrom("watched_responses").where("transcript_id", "=", transcriptId).execute();
}
