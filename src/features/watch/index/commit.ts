/** Writes what the readers found. Any number of servers may do so at once. */
import { sql } from "kysely";
import { jsonElements, textList } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Segment } from "../reading/reader.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { addContent, eraseOutdated } from "./content.ts";
import { changingIndex } from "./filing.ts";
import type { ListOwner, TranscriptRow } from "./index-store.ts";

export interface ReadSegment {
  file: TranscriptFile;
  revision: number;
  segment: Segment;
}

export type Outcome = "taken" | "overtaken" | "unwatched";

// Later than any file's birth, so that a copy never owns what it shares with its original.
const COPY_PENALTY_MS = 1e14;

const COLUMN_TYPES = {
  path: "text",
  agent: "text",
  session_id: "text",
  revision: "integer",
  inode: "text",
  size: "bigint",
  mtime_ms: "double precision",
  present: "integer",
  read_bytes: "bigint",
  fingerprint: "text",
  is_main: "integer",
  last_at: "text",
  summary: "text",
  precedence: "bigint",
  first_response: "bigint",
  counts_stale: "integer",
};
type Column = keyof typeof COLUMN_TYPES;
const COLUMNS = Object.keys(COLUMN_TYPES) as Column[];
const eachColumn = (text: (column: Column, at: number) => string) => sql.raw(COLUMNS.map(text).join());

type Before = Pick<TranscriptRow, "transcript_id" | "path" | "revision" | "precedence" | "first_response">;

interface Taken extends ReadSegment {
  session_id: string;
  before: Before | undefined;
}

/**
 * Stores segments of different transcripts, each only if nobody has changed the transcript since its `revision`, and
 * its session is watched. They share the statements, because most transcripts are small and a statement costs more
 * than their rows do.
 */
export function commit(db: Database, owner: ListOwner, reads: ReadSegment[]): Promise<Outcome[]> {
  return changingIndex(db, owner.person_id, async (tx) => {
    const { rows } =
      await sql<Before>`select transcript_id, path, revision, precedence, first_response from transcripts
      where person_id = ${owner.person_id} and path in ${textList(
        tx,
        reads.map(({ file }) => file.path),
      )}`.execute(tx);
    const known = new Map(rows.map((row) => [row.path, row]));
    const all = reads.map((read) => ({
      ...read,
      session_id: sessionOf(read),
      before: known.get(read.file.path),
    }));
    const isInStep = ({ before, revision }: Taken) => (before?.revision ?? 0) === revision;
    const { unwatched, contested } = await admitSessions(tx, owner, all.filter(isInStep));
    const outcomeOf = (one: Taken): Outcome =>
      !isInStep(one) ? "overtaken" : unwatched.has(one.session_id) ? "unwatched" : "taken";
    for (const { file, session_id } of all.filter((one) => outcomeOf(one) === "unwatched")) {
      await tx
        .insertInto("transcripts")
        .values({ ...owner, session_id, agent: file.agent, path: file.path, inode: file.inode })
        .onConflict((clash) => clash.columns(["person_id", "path"]).doUpdateSet({ session_id }))
        .execute();
    }
    await store(
      tx,
      owner,
      all.filter((one) => outcomeOf(one) === "taken"),
    );
    if (contested.length > 0) await settleAgents(tx, owner, contested);
    return all.map(outcomeOf);
  });
}

function sessionOf({ file, segment }: ReadSegment): string {
  const { isMain, parentId, chatId } = segment.bookmark.summary;
  return (isMain ? undefined : (file.folderSession ?? parentId)) ?? chatId ?? file.name;
}

/** Gives each new chat a row. Returns the sessions that are not watched, and those that two agents lay claim to. */
async function admitSessions(
  tx: Database,
  owner: ListOwner,
  taken: Taken[],
): Promise<{ unwatched: Set<string>; contested: string[] }> {
  const { rows } = await sql<{ session_id: string; watch_state: string; agent: string }>`
    select session_id, watch_state, agent from watched_sessions
    where person_id = ${owner.person_id} and session_id in ${textList(
      tx,
      taken.map(({ session_id }) => session_id),
    )}`.execute(tx);
  const agents = new Map(rows.map(({ session_id, agent }) => [session_id, agent]));
  // A row that was restored from the person's records, or from a mark of its removal, does not know its agent.
  const due = taken.filter(
    ({ session_id, file, segment }) =>
      segment.bookmark.summary.isMain && agents.get(session_id) !== file.agent,
  );
  const chats = new Map(due.map(({ session_id, file }) => [session_id, file.agent]));
  if (chats.size > 0) {
    await sql`insert into watched_sessions (person_id, workspace_id, watch_state, added_at, session_id, agent)
      select ${owner.person_id}, ${owner.workspace_id}, 'watching', ${new Date().toISOString()}, value ->> 0, value ->> 1
      from ${jsonElements(tx, JSON.stringify([...chats]))} where true
      on conflict (person_id, session_id) do update set agent = excluded.agent`.execute(tx);
  }
  return {
    unwatched: new Set(
      rows.filter(({ watch_state }) => watch_state !== "watching").map(({ session_id }) => session_id),
    ),
    contested: due
      .filter(({ session_id, file }) => agents.has(session_id) || chats.get(session_id) !== file.agent)
      .map(({ session_id }) => session_id),
  };
}

/** A script can give two agents' chats one id. Their row is of the agent whose transcript it shows. */
async function settleAgents(tx: Database, { person_id }: ListOwner, sessionIds: string[]): Promise<void> {
  await sql`update watched_sessions set agent = coalesce((
      select t.agent from transcripts t
      where t.person_id = ${person_id} and t.session_id = watched_sessions.session_id and is_main = 1
      order by present desc, last_at desc nulls last limit 1), agent)
    where person_id = ${person_id} and session_id in ${textList(tx, sessionIds)}`.execute(tx);
}

async function store(tx: Database, owner: ListOwner, taken: Taken[]): Promise<void> {
  if (taken.length === 0) return;
  for (const { before, segment } of taken)
    if (before && segment.isFresh) await eraseOutdated(tx, before.transcript_id, segment);
  const values = taken.map(changesOf).map((row) => COLUMNS.map((column) => row[column]));
  // As JSON, any number of rows make one statement, which is prepared once.
  const { rows } = await sql<{ transcript_id: number; path: string }>`
    insert into transcripts (person_id, workspace_id, ${eachColumn(String)})
    select ${owner.person_id}, ${owner.workspace_id}, ${eachColumn((column, at) => `cast(value ->> ${at} as ${COLUMN_TYPES[column]})`)}
    from ${jsonElements(tx, JSON.stringify(values))} where true
    on conflict (person_id, path) do update set ${eachColumn((column) => `${column} = excluded.${column}`)}
    returning transcript_id, path`.execute(tx);
  const segments = new Map(taken.map(({ file, segment }) => [file.path, segment]));
  await addContent(
    tx,
    owner,
    new Map(rows.map(({ transcript_id, path }) => [transcript_id, segments.get(path) as Segment])),
  );
}

function changesOf({ file, revision, segment, session_id, before }: Taken): Record<Column, unknown> {
  const { summary, offset, fingerprint } = segment.bookmark;
  const earlier = segment.isFresh ? undefined : before;
  return {
    path: file.path,
    agent: file.agent,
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
      (earlier ? earlier.precedence % COPY_PENALTY_MS : Math.floor(file.bornMs)) +
      (summary.isCopy ? COPY_PENALTY_MS : 0),
    first_response: earlier?.first_response || segment.firstResponse,
    counts_stale: 1,
  };
}
