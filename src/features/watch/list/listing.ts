import type { AgentName } from "../../../core/agents.ts";
import { unlessDiskFull } from "../../../core/errors.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { agentChatOf } from "../../conversations/host-chat.ts";
import { isListing } from "../rows/activity.ts";
import type { Machines } from "../rows/machines.ts";
import { rowOf } from "../rows/rows.ts";
import { type Filter, matches, relevanceKey, timeIn, urgencyKey } from "../rows/selection.ts";
import type { Row } from "../rows/shapes.ts";
import type { Watched } from "../rows/watched.ts";
import { labelsOf } from "../transcripts/search-text.ts";
import { type Condition, ListStore } from "./list-store.ts";
import { type Found, Search } from "./search.ts";

export interface Entry {
  session: Watched;
  row: Row;
}

export interface Wanted {
  filter: Filter;
  /** The key of the last row on the page before. */
  after: string | undefined;
  most: number;
}

export interface Listed {
  page: (Entry & { key: string; found?: Found })[];
  /** The number of rows on all pages. */
  count: number;
  isFiltered: boolean;
  /**
   * The rows for the reply's sentences, in order: of a list, all that may be waiting or working; of a search, the
   * best.
   */
  notable: Row[];
  isOnlyAsker?: boolean;
  /** How many rows of a search lack some of its words. */
  partialCount?: number;
}

/**
 * Builds a page of the watch list. A few sessions are changing: their rows depend on the clock, a process or a
 * hook, so each call works them out. The rest are settled. The database orders, filters and counts those, and
 * only the page's rows are built.
 */
export class Listing {
  private readonly store: ListStore;

  constructor(
    private readonly db: Database,
    private readonly personId: string,
    workspaceIds: string[],
    private readonly machines: Machines,
  ) {
    this.store = new ListStore(db, personId, workspaceIds);
  }

  async entries(sessionIds: string[]): Promise<Entry[]> {
    return this.entriesOf(await this.store.withIds(sessionIds));
  }

  /** The other agents that have sessions on the list. */
  async agentsBesides(agent: AgentName): Promise<AgentName[]> {
    return (await this.store.sizes())
      .filter((one) => one.agent !== agent && one.size > 0)
      .map((one) => one.agent);
  }

  async byUrgency({ filter, after, most }: Wanted): Promise<Listed> {
    const { changing, changingCount, settled } = await this.divide(filter);
    const { agent, ...others } = filter;
    const sizes = await this.store.sizes();
    const size = sizes.reduce((sum, one) => sum + (one.agent === (agent ?? one.agent) ? one.size : 0), 0);
    const maySettledMatch = filter.activity !== "waiting" && filter.activity !== "working";
    const isEverything = Object.values(others).every((value) => value === undefined);
    const settledCount = isEverything
      ? size - changingCount
      : maySettledMatch
        ? await this.store.count(settled)
        : 0;
    const more = settledCount > 0 ? await this.entriesOf(await this.store.page(settled, after, most)) : [];
    const keyed = (entries: Entry[]) =>
      inOrder(entries.map((entry) => ({ ...entry, key: urgencyKey(entry.row, entry.session.added_at) })));
    return {
      page: following(keyed([...changing, ...more]), after).slice(0, most),
      count: changing.length + settledCount,
      isFiltered: changing.length + settledCount < size,
      notable: keyed(changing).map(({ row }) => row),
    };
  }

  async byRelevance({ filter, after, most }: Wanted, query: string, asker?: string): Promise<Listed> {
    const { changing, settled } = await this.divide(filter);
    const search = await Search.for(this.db, this.personId, query);
    const searched = [
      ...changing.map(({ session, row }) => ({
        id: session.session_id,
        labels: labelsOf(row.title, session.summary),
        activeMs: timeIn(row.last_activity_at),
        isListing: isListing(session.summary),
      })),
      ...(await this.store.searched(settled, search.candidates)),
    ];
    const ranked = inOrder(
      searched.flatMap((session) => {
        const found = search.in(session);
        if (!found) return [];
        // Without a live file to name it, the chat that asks is the one with this very call unanswered.
        const isAsking = session.isListing || agentChatOf(asker)?.id === session.id;
        return [{ id: session.id, found, isAsking, key: relevanceKey(session, found, isAsking) }];
      }),
    );
    const page = await this.built(following(ranked, after), most);
    const best = after === undefined ? page.slice(0, 1) : await this.built(ranked, 1);
    return {
      page,
      count: ranked.length,
      isFiltered: true,
      notable: best.map(({ row }) => row),
      partialCount: ranked.filter(({ found }) => found.missing.length > 0).length,
      isOnlyAsker: ranked.every(({ isAsking }) => isAsking),
    };
  }

  private async divide(
    filter: Filter,
  ): Promise<{ changing: Entry[]; changingCount: number; settled: Condition }> {
    const { store, machines } = this;
    await unlessDiskFull(store.fileTheRest());
    const sessions = await store.changing([
      ...machines.activeIds(),
      ...(filter.activity ? machines.exceptions() : []),
    ]);
    return {
      changing: (await this.entriesOf(sessions)).filter(({ row }) => matches(filter, row)),
      changingCount: sessions.filter(({ agent }) => agent === (filter.agent ?? agent)).length,
      settled: store.settledCondition(filter, machines, sessions),
    };
  }

  /** Builds the rows of the first `most` sessions that are still on the list. */
  private async built<Ranked extends { id: string }>(
    ranked: Ranked[],
    most: number,
  ): Promise<(Ranked & Entry)[]> {
    const built: (Ranked & Entry)[] = [];
    for (let at = 0; built.length < most && at < ranked.length; at += most) {
      const some = ranked.slice(at, at + most);
      const entries = await this.entries(some.map(({ id }) => id));
      const byId = new Map(entries.map((entry) => [entry.session.session_id, entry]));
      for (const one of some) {
        const entry = byId.get(one.id);
        if (entry) built.push({ ...one, ...entry });
      }
    }
    return built.slice(0, most);
  }

  private async entriesOf(sessions: Watched[]): Promise<Entry[]> {
    const bridged = await this.store.bridgedTo(sessions);
    return sessions.map((session) => ({ session, row: rowOf(session, bridged, this.machines) }));
  }
}

function inOrder<Keyed extends { key: string }>(items: Keyed[]): Keyed[] {
  return items.sort((a, b) => (a.key < b.key ? -1 : 1));
}

function following<Keyed extends { key: string }>(items: Keyed[], after: string | undefined): Keyed[] {
  return after === undefined ? items : items.filter(({ key }) => key > after);
}
