import { hash } from "node:crypto";
import { sql } from "kysely";
import type { AgentName } from "../../../core/agents.ts";
import type { ListOwner, TranscriptRow } from "../../../features/watch/index/index-store.ts";
import type { WatchState } from "../../../features/watch/index/watch-store.ts";
import type { Database } from "../../../infra/db/schema.ts";
import type { PricedResponse } from "../wire.ts";

// Raised when a release reads more from the same transcripts, so that they are sent again.
const READING = 2;
const MOST_SECONDS = 2 ** 31 - 1;

export interface Listed {
  transcript_id: number;
  session_id: string;
  /** The transcript's name on a server, which never learns its path. */
  key: string;
  /** A digest that changes whenever anything about the transcript does. */
  stamp: string;
  title: string | null;
  /** The title that the laptop's own list shows. */
  shownTitle: string | undefined;
}

export interface ItemHead {
  item_id: number;
  kind: string;
  key: string;
  detail: string | null;
  bytes: number;
}

export function digestOf(value: unknown, length = 12): string {
  return hash("sha256", JSON.stringify(value)).slice(0, length);
}

/** The laptop's own index, whose text was masked as it was read. */
export class LocalList {
  constructor(
    private readonly db: Database,
    private readonly owner: ListOwner,
  ) {}

  async states(agents: AgentName[]): Promise<Map<string, WatchState>> {
    const rows = await this.db
      .selectFrom("watched_sessions")
      .select(["session_id", "watch_state"])
      .where("person_id", "=", this.owner.person_id)
      .where("agent", "in", agents)
      .execute();
    return new Map(rows.map(({ session_id, watch_state }) => [session_id, watch_state]));
  }

  async prompts(sessionId: string): Promise<string[]> {
    const rows = await this.db
      .selectFrom("transcripts as t")
      .innerJoin("watched_items as i", "i.transcript_id", "t.transcript_id")
      .select("i.text")
      .where("t.person_id", "=", this.owner.person_id)
      .where("t.session_id", "=", sessionId)
      .where("i.kind", "=", "prompt")
      .execute();
    return rows.map(({ text }) => text);
  }

  /** This machine's transcripts, the newest first. */
  async transcripts(agents: AgentName[]): Promise<Listed[]> {
    const rows = await this.db
      .selectFrom("transcripts as t")
      .leftJoin("watched_sessions as s", (join) =>
        join.onRef("s.person_id", "=", "t.person_id").onRef("s.session_id", "=", "t.session_id"),
      )
      .select(["t.transcript_id", "t.session_id", "t.path", "s.title", "s.labels"])
      .select(["t.inode", "t.read_bytes", "t.mtime_ms", "t.fingerprint", "t.present"])
      .where("t.person_id", "=", this.owner.person_id)
      .where("t.agent", "in", agents)
      .where("t.summary", "is not", null)
      // Only absolute paths: the others are transcripts that laptops sent to this home.
      .where("t.path", "like", "/%")
      .orderBy("t.mtime_ms", "desc")
      .execute();
    return rows.map(({ transcript_id, path, ...state }) => ({
      transcript_id,
      session_id: state.session_id,
      title: state.title,
      shownTitle: JSON.parse(state.labels ?? "[]")[0],
      key: digestOf(path, 24),
      stamp: digestOf([READING, state]),
    }));
  }

  row(transcriptId: number): Promise<TranscriptRow | undefined> {
    return this.db
      .selectFrom("transcripts")
      .selectAll()
      .where("transcript_id", "=", transcriptId)
      .executeTakeFirst();
  }

  /** A transcript's items without their text, in the order in which they were read. */
  itemHeads(transcriptId: number): Promise<ItemHead[]> {
    return this.db
      .selectFrom("watched_items")
      .select(["item_id", "kind", "key", "detail", sql<number>`octet_length(text)`.as("bytes")])
      .where("transcript_id", "=", transcriptId)
      .orderBy("item_id")
      .execute();
  }

  async items(heads: ItemHead[]): Promise<unknown[][]> {
    if (heads.length === 0) return [];
    const rows = await this.db
      .selectFrom("watched_items")
      .select(["kind", "key", "at", "text", "detail"])
      .where(
        "item_id",
        "in",
        heads.map(({ item_id }) => item_id),
      )
      .orderBy("item_id")
      .execute();
    return rows.map(({ kind, key, at, text, detail }) => [kind, key, at, text, detail]);
  }

  /** A transcript's responses, in order of time. */
  async responses(transcriptId: number): Promise<PricedResponse[]> {
    const rows = await this.db
      .selectFrom("watched_responses")
      .selectAll()
      .where("transcript_id", "=", transcriptId)
      .orderBy("at_seconds")
      .orderBy("message_key")
      .execute();
    return rows.map(({ message_key, input, output, cache_write, cache_read, at_seconds, ...priced }) => [
      message_key,
      input,
      output,
      cache_write,
      cache_read,
      at_seconds !== null && Math.abs(at_seconds) <= MOST_SECONDS ? at_seconds : null,
      priced.model,
      priced.hour_cache_write,
      priced.prompt,
    ]);
  }
}
