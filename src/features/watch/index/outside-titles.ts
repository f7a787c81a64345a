import { sql } from "kysely";
import type { AgentHomes, AgentName } from "../../../core/agents.ts";
import { attempt } from "../../../core/errors.ts";
import { asJson, textList } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { AGENTS } from "../agents/registry.ts";
import { LONGEST_TITLE } from "../transcripts/digest.ts";
import { lookAtPath, type TranscriptFile } from "../transcripts/files.ts";
import type { Summary } from "../transcripts/summary.ts";
import { safeLine } from "../transcripts/words.ts";
import { changingIndex } from "./filing.ts";
import type { ListOwner } from "./index-store.ts";

/** Copies the titles that an agent keeps outside its transcripts into their summaries. */
export class OutsideTitles {
  private readonly known = new Map<AgentName, { stamp: string; titles: Map<string, string> }>();

  constructor(
    private readonly db: Database,
    private readonly homes: AgentHomes,
    private readonly owner: ListOwner,
  ) {}

  /** Looks at the files that were just read, and at all of an agent's if its titles have changed. */
  async apply(justRead: TranscriptFile[]): Promise<void> {
    for (const { name, titles: source } of AGENTS) {
      if (!source) continue;
      const home = this.homes[name];
      const stamp = JSON.stringify(source.files(home).map((path) => lookAtPath(path)));
      const before = this.known.get(name);
      const isSame = before?.stamp === stamp;
      const titles = isSame ? before.titles : attempt(() => source.read(home));
      if (!titles) continue;
      const paths = isSame
        ? justRead.filter(({ agent }) => agent === name).map(({ path }) => path)
        : undefined;
      if (titles.size > 0 && paths?.length !== 0) await this.retitle(name, titles, paths);
      this.known.set(name, { stamp, titles });
    }
  }

  private async retitle(
    agent: AgentName,
    titles: Map<string, string>,
    paths: string[] | undefined,
  ): Promise<void> {
    const { db, owner } = this;
    const { rows } = await sql<{ id: number; session_id: string; title: string | null }>`
      select transcript_id as id, session_id, ${asJson(db, sql`summary`)} -> 'titles' ->> 'custom' as title
      from transcripts t join watched_sessions using (person_id, session_id)
      where person_id = ${owner.person_id} and t.agent = ${agent} and is_main = 1 and watch_state = 'watching'
        and ${paths ? sql`path in ${textList(db, paths)}` : sql`path like '/%'`}`.execute(db);
    const due = rows.flatMap(({ id, session_id, title }) => {
      const wanted = titles.get(session_id);
      const custom = wanted === undefined || wanted === title ? title : safeLine(wanted, LONGEST_TITLE);
      return custom === title ? [] : [{ id, custom: custom ?? undefined }];
    });
    if (due.length === 0) return;
    await changingIndex(db, owner.person_id, async (tx) => {
      for (const { id, custom } of due) {
        const row = await tx
          .selectFrom("transcripts")
          .select("summary")
          .where("transcript_id", "=", id)
          .executeTakeFirst();
        if (!row?.summary) continue;
        const summary: Summary = JSON.parse(row.summary);
        summary.titles.custom = custom;
        await tx
          .updateTable("transcripts")
          .set({ summary: JSON.stringify(summary) })
          .where("transcript_id", "=", id)
          .execute();
      }
    });
  }
}
