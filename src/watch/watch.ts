import type { Call } from "../core/call.ts";
import { hostChatOf } from "../core/claude-code-chat.ts";
import { Refusal } from "../core/errors.ts";
import { HookFiles } from "../core/hook-files.ts";
import { keyAfter, type PageRequest, rowsToFetch, toPage } from "../core/paging.ts";
import type { Settings } from "../core/settings.ts";
import { counted, formatBytes, quote, REPLY_CHARACTERS } from "../core/text.ts";
import { lazy } from "../core/timing.ts";
import type { Parsed, Returned } from "../core/tool.ts";
import type { Database } from "../db/schema.ts";
import { pendingOf } from "./activity.ts";
import type { ListOwner } from "./index/index-store.ts";
import { Indexer, type IndexState } from "./index/indexer.ts";
import { originalOf, recount, useSince } from "./index/token-counts.ts";
import { cloudIdOf, sessionIdIn } from "./links.ts";
import { type LiveState, readLiveState } from "./live.ts";
import { Removals } from "./removals.ts";
import { indexLines, listLines, nameOf, resumeLine, statusLine } from "./reply-lines.ts";
import { rowOf } from "./rows.ts";
import { search } from "./search.ts";
import { filterFor, relevanceKey, urgencyKey } from "./selection.ts";
import type { detailed, listed, listInput, Row, removed, tokensOverTime, updated } from "./shapes.ts";
import { type Watched, WatchStore } from "./store.ts";
import { storyOf } from "./story.ts";
import { safeLine } from "./transcripts/words.ts";

// The rest of a call's time is for the search and the answer.
const INDEX_WAIT_SHARE = 0.75;
// The page asks again by itself.
const PAGE_WAIT_MS = 1000;
const PROGRESS_EVERY_MS = 500;
// Within the range of a timer.
const NO_HURRY_MS = 2 ** 31 - 1;

declare module "../core/tool.ts" {
  interface Services {
    watch: Watch;
  }
}

export class Watch {
  private readonly store: WatchStore;
  private readonly indexer: Indexer;
  private readonly removals: Removals;
  private readonly hookFiles: HookFiles;
  private readonly recallRemovals: () => Promise<void>;

  /** This machine's transcripts are on the list of `owner`. */
  constructor(
    private readonly db: Database,
    private readonly settings: Settings,
    private readonly owner: ListOwner,
  ) {
    this.store = new WatchStore(db);
    this.indexer = new Indexer(db, settings.claudeConfigDir, owner);
    this.removals = new Removals(settings.home);
    this.hookFiles = new HookFiles(settings.home);
    this.recallRemovals = lazy(async () => {
      for (const sessionId of this.removals.ids()) await this.store.add(owner, sessionId, "removed");
    });
  }

  async list(call: Call, input: Parsed<typeof listInput>): Promise<Returned<typeof listed>> {
    const wanted = filterFor(input, this.settings.userHome);
    const list = `watched ${input.query ?? ""}`;
    const after = keyAfter(list, input);
    const { index, live } = await this.refresh(call);
    const all = await this.store.sessions(call.caller.personId, call.readableWorkspaceIds);
    const candidates = all
      .map((session) => ({ session, row: rowOf(session, all, live), branches: session.summary.branches }))
      .filter(({ row }) => wanted(row));
    const found = input.query
      ? await search(this.db, this.store, call.caller.personId, input.query, candidates)
      : undefined;
    const asker = call.hostChat();
    const ordered = candidates
      .flatMap(({ session, row }) => {
        const hit = found?.get(session.session_id);
        if (found && !hit) return [];
        return [
          {
            session,
            row,
            hit,
            key: hit
              ? relevanceKey(row, hit.score, isAsking(session, asker))
              : urgencyKey(row, session.added_at),
          },
        ];
      })
      .sort((a, b) => (a.key < b.key ? -1 : 1));
    const fetched = ordered
      .filter(({ key }) => after === undefined || key > after)
      .slice(0, rowsToFetch(input));
    for (const { session, row, hit } of fetched)
      Object.assign(row, { match: await hit?.match(), forked_from: await this.forkedFrom(session) });
    const shown = ordered.map(({ row }) => row);
    const reply_lines = [
      ...indexLines(index),
      ...listLines(shown, {
        isQuery: found !== undefined,
        isFiltered: shown.length < all.length,
        isOnlyAsker: ordered.every(({ session }) => isAsking(session, asker)),
      }),
    ];
    const { rows: sessions, next_cursor } = toPage(
      list,
      input,
      fetched,
      REPLY_CHARACTERS - JSON.stringify(reply_lines).length,
    );
    const workspace_id = call.workspaceId;
    const totals = {
      workspace_id,
      sessions: all.filter((session) => session.workspace_id === workspace_id).length,
      tokens: await this.store.totalTokens({ person_id: call.caller.personId, workspace_id }),
    };
    return { sessions, next_cursor, totals, indexing: indexingOf(index), reply_lines };
  }

  async get(
    call: Call,
    input: PageRequest & { claude_code_session_id: string },
  ): Promise<Returned<typeof detailed>> {
    const id = sessionIdIn(input.claude_code_session_id);
    const { session, row, index } = await this.find(call, id);
    const story = await storyOf(this.store, session, input);
    return {
      ...row,
      ...story,
      indexing: indexingOf(index),
      reply_lines: [...indexLines(index), statusLine(row), resumeLine(row)],
    };
  }

  async update(
    call: Call,
    input: { claude_code_session_id: string; watch_state?: "watching" | "stopped"; title?: string },
  ): Promise<Returned<typeof updated>> {
    const id = sessionIdIn(input.claude_code_session_id);
    const { personId } = call.caller;
    const { watch_state } = input;
    // What is on disk as watching stops still belongs to the row.
    const indexed = await this.refresh(call);
    const isAddable = watch_state === "watching" && cloudIdOf(id);
    const home = (await this.store.workspaceOf(personId, id)) ?? (isAddable && call.workspaceId);
    if (home !== call.workspaceId) throw notOnList(id, ...indexLines(indexed.index));
    await call.willChange(home, id, watch_state);
    if (watch_state === "watching") {
      this.removals.delete(id);
      if (cloudIdOf(id))
        await this.store.add({ person_id: personId, workspace_id: call.workspaceId }, id, watch_state);
    }
    const title = input.title === undefined ? undefined : safeLine(input.title, 200) || null;
    await this.store.update(personId, id, { watch_state, title });
    const { row, index } = await this.find(call, id);
    return {
      ...row,
      reply_lines: [
        ...indexLines(index),
        watch_state === "watching" ? `Watching ${nameOf(row)}.` : statusLine(row),
      ],
    };
  }

  async delete(call: Call, idOrLink: string): Promise<Returned<typeof removed>> {
    const id = sessionIdIn(idOrLink);
    const { session } = await this.find(call, id);
    await call.willChange(session.workspace_id, id);
    const { removed: ids, notes } = await this.remove(call, [id]);
    if (ids.length > 0) {
      return {
        claude_code_session_id: id,
        reply_lines: ["The session is off your list. Its transcript was not touched.", ...notes],
      };
    }
    if ((await this.store.stateOf(call.caller.personId, id)) !== "watching") throw notOnList(id);
    throw new Refusal(
      "conflict",
      "That session is still watched, and only a stopped one can be removed.",
      'Call well_update_claude_code_session with watch_state "stopped" first.',
    );
  }

  async tokenUse(call: Call, since: string): Promise<Returned<typeof tokensOverTime>> {
    await this.refresh(call);
    return { use: await useSince(this.db, call.caller.personId, call.readableWorkspaceIds, new Date(since)) };
  }

  /** Stops and removes those of the sessions that are still neither live nor active since `before`. */
  async prune(
    call: Call,
    sessionIds: string[],
    before: string,
  ): Promise<{ removed: string[]; reply_lines: string[] }> {
    const { live } = await this.refresh(call);
    const all = await this.store.sessions(call.caller.personId, call.readableWorkspaceIds);
    const chosen = new Set(sessionIds);
    const old = all.filter(
      (session) => chosen.has(session.session_id) && isPrunable(rowOf(session, all, live), before),
    );
    await Promise.all(old.map((session) => call.willChange(session.workspace_id, session.session_id)));
    const doomed = old.map(({ session_id }) => session_id);
    for (const id of doomed) await this.store.update(call.caller.personId, id, { watch_state: "stopped" });
    const { removed, notes } = await this.remove(call, doomed);
    return {
      removed,
      reply_lines: [
        `Removed ${counted(removed.length, "session")} from your list. No transcript was touched.`,
        ...notes,
      ],
    };
  }

  private async remove(call: Call, sessionIds: string[]): Promise<{ removed: string[]; notes: string[] }> {
    const removed: string[] = [];
    for (const id of sessionIds) {
      if (!(await this.store.remove(call.caller.personId, id))) continue;
      this.removals.add(id);
      removed.push(id);
    }
    this.hookFiles.erase(removed);
    await recount(this.db);
    const isErased = removed.length === 0 || (await this.store.scrubLog());
    return {
      removed,
      notes: isErased
        ? []
        : ["The database is busy, so the text stays in its log until every server has closed."],
    };
  }

  private async find(call: Call, id: string): Promise<{ session: Watched; row: Row; index: IndexState }> {
    const { index, live } = await this.refresh(call);
    // A link's activity comes from another row.
    const all = await this.store.sessions(
      call.caller.personId,
      call.readableWorkspaceIds,
      cloudIdOf(id) ? undefined : id,
    );
    const session = all.find(({ session_id }) => session_id === id);
    if (!session) throw notOnList(id, ...indexLines(index));
    return {
      session,
      index,
      row: { ...rowOf(session, all, live), forked_from: await this.forkedFrom(session) },
    };
  }

  private async forkedFrom({ summary, transcriptId }: Watched): Promise<string | undefined> {
    return summary.forkedFrom ?? (transcriptId === null ? undefined : originalOf(this.db, transcriptId));
  }

  private async refresh(call: Call): Promise<{ index: IndexState; live: LiveState }> {
    await this.recallRemovals();
    const report = () =>
      call.progress?.(`Indexing transcripts: ${formatBytes(Math.max(0, this.indexer.bytesLeft))} left`);
    const reporting = setInterval(report, PROGRESS_EVERY_MS);
    // A command's process would stay until the index was done anyway.
    const waitMs = { mcp: call.msLeft() * INDEX_WAIT_SHARE, command: NO_HURRY_MS, page: PAGE_WAIT_MS }[
      call.via
    ];
    const index = await this.indexer.refresh(waitMs).finally(() => clearInterval(reporting));
    const live = readLiveState(this.settings.claudeConfigDir, this.hookFiles);
    // A session can be asking something before its transcript exists.
    for (const [sessionId, { status }] of live.running)
      if (status === "waiting" || status === "busy") await this.store.add(this.owner, sessionId, "watching");
    for (const sessionId of live.waits.keys()) await this.store.add(this.owner, sessionId, "watching");
    return { index, live };
  }
}

export function isPrunable({ pid, last_activity_at }: Row, before: string): boolean {
  return pid === null && last_activity_at !== null && last_activity_at < before;
}

/** Without a live file to name it, the chat that asks is the one with this very call unanswered. */
function isAsking({ session_id, summary }: Watched, hostChat: string | undefined): boolean {
  return (
    hostChat === hostChatOf(session_id) ||
    pendingOf(summary).some(({ name }) => name.endsWith("well_list_claude_code_sessions"))
  );
}

function indexingOf({ bytesLeft }: IndexState): { bytes_left: number } | undefined {
  return bytesLeft > 0 ? { bytes_left: bytesLeft } : undefined;
}

function notOnList(id: string, ...notes: string[]): Refusal {
  const remedy =
    'well_list_claude_code_sessions shows the ids. well_update_claude_code_session with watch_state "watching" adds a link, or puts a removed session back.';
  return new Refusal(
    "not_found",
    [`There is no session ${quote(id)} on the list.`, ...notes].join(" "),
    remedy,
  );
}
