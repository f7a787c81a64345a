import { type Selectable, sql } from "kysely";
import { isWithin } from "../../../core/paths.ts";
import { idList } from "../../../infra/db/dialect.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";
import { changingIndex } from "./filing.ts";

export type TranscriptRow = Selectable<Schema["transcripts"]>;

/** Whose list the transcripts are on. */
export interface ListOwner {
  person_id: string;
  workspace_id: string;
}

/** Which files the index knows, and where they are now. */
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
}

/** Makes every server scan the person's transcripts afresh, for a change that leaves no sign on disk. */
export async function requestRescan(tx: Database, personId: string): Promise<void> {
  await sql`update watched_totals set upsets = upsets + 1 where person_id = ${personId}`.execute(tx);
}
