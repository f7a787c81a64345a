/** Writes what the readers found. Any number of servers may do so at once. */
import { sql } from "kysely";
import { textList } from "../../../infra/db/dialect.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { Segment } from "../reading/reader.ts";
import type { TranscriptFile } from "../transcripts/files.ts";
import { addContent, eraseContent } from "./content.ts";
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
    const unwatched = await admitSessions(tx, owner, all.filter(isInStep));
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
    return all.map(outcomeOf);
  });
}

function sessionOf({ file, segment }: ReadSegment): string {
  const { isMain, parentId, chatId } = segment.bookmark.summary;
  return (isMain ? undefined : (file.folderSession ?? parentId)) ?? chatId ?? file.name;
}

/** Gives each new chat a row, and returns the sessions that are not watched. */
async function admitSessions(tx: Database, owner: ListOwner, taken: Taken[]): Promise<Set<string>> {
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
  const chats = [...new Map(due.map(({ session_id, file }) => [session_id, file.agent]))];
  const added_at = new Date().toISOString();
  if (chats.length > 0) {
    await tx
      .insertInto("watched_sessions")
      .values(
        chats.map(([session_id, agent]) => ({
          ...owner,
          session_id,
          agent,
          watch_state: "watching",
          added_at,
        })),
      )
      .onConflict((clash) =>
        clash.columns(["person_id", "session_id"]).doUpdateSet({ agent: sql`excluded.agent` }),
      )
      .execute();
  }
  return new Set(
    rows.filter(({ watch_state }) => watch_state !== "watching").map(({ session_id }) => session_id),
  );
}

async function store(tx: Database, owner: ListOwner, taken: Taken[]): Promise<void> {
  const [first] = taken;
  if (!first) return;
  for (const { before, segment } of taken)
    if (before && segment.isFresh) await eraseContent(tx, before.transcript_id);
  const changes = Object.keys(changesOf(first)).map((column) => [column, sql.ref(`excluded.${column}`)]);
  const rows = await tx
    .insertInto("transcripts")
    .values(taken.map((one) => ({ ...owner, agent: one.file.agent, path: one.file.path, ...changesOf(one) })))
    .onConflict((clash) => clash.columns(["person_id", "path"]).doUpdateSet(Object.fromEntries(changes)))
    .returning(["transcript_id", "path"])
    .execute();
  const segments = new Map(taken.map(({ file, segment }) => [file.path, segment]));
  await addContent(
    tx,
    owner,
    new Map(rows.map(({ transcript_id, path }) => [transcript_id, segments.get(path) as Segment])),
  );
}

function changesOf({ file, revision, segment, session_id, before }: Taken) {
  const { summary, offset, fingerprint } = segment.bookmark;
  const earlier = segment.isFresh ? undefined : before;
  return {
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
  } as const;
}
