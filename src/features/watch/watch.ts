import type { Call } from "../../core/call.ts";
import { Refusal, unlessDiskFull } from "../../core/errors.ts";
import { keyAfter, type PageRequest, rowsToFetch, toPage } from "../../core/paging.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { counted, quote, REPLY_CHARACTERS } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import { checkRecords, describeDamage } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import { cloudChatOf, cloudIdOf } from "./agents/registry.ts";
import type { IndexState } from "./index/indexer.ts";
import { originalOf, recount } from "./index/token-counts.ts";
import { planLimitsOf, useSince } from "./index/token-use.ts";
import { WatchStore } from "./index/watch-store.ts";
import { ListStore } from "./list/list-store.ts";
import { Listing } from "./list/listing.ts";
import {
  indexLines,
  listLines,
  nameOf,
  otherAgentsLines,
  resumeLine,
  searchLines,
  statusLine,
  warningsOf,
} from "./reply-lines.ts";
import type { Machines } from "./rows/machines.ts";
import { sessionIdIn } from "./rows/rows.ts";
import { filterFor } from "./rows/selection.ts";
import type {
  detailed,
  ItemsPage,
  ItemsWanted,
  listed,
  listedForPerson,
  listInput,
  Row,
  readByPerson,
  removed,
  tokensOverTime,
  updated,
} from "./rows/shapes.ts";
import type { Watched } from "./rows/watched.ts";
import type { Refreshed, WatchSource } from "./source.ts";
import { itemsOf, storyOf, wholeDialogueOf } from "./story.ts";
import { safeLine } from "./transcripts/words.ts";

// The names of a row's fields alone are longer than this.
const SHORTEST_ROW = 350;
const MORE_ROWS_THAN_FIT = Math.ceil(REPLY_CHARACTERS / SHORTEST_ROW) + 1;
const NO_TEXT =
  "Its laptop reports only titles and figures. With --text, sessionwell report sends prompts, replies and commands too.";

declare module "../../core/tool.ts" {
  interface Services {
    watch: Watch;
  }
}

export class Watch {
  private readonly store: WatchStore;

  constructor(
    private readonly db: Database,
    private readonly settings: Settings,
    private readonly source: WatchSource,
  ) {
    this.store = new WatchStore(db);
  }

  async list(
    call: Call,
    input: Parsed<typeof listInput>,
    mayHurry = call.via !== "command",
  ): Promise<Returned<typeof listed>> {
    const { count, warnings, ...forModel } = await this.listInFull(call, input, mayHurry);
    return forModel;
  }

  async listInFull(
    call: Call,
    input: Parsed<typeof listInput>,
    mayHurry: boolean,
  ): Promise<Returned<typeof listed & typeof listedForPerson>> {
    const filter = filterFor(input, this.settings.team ? undefined : this.settings.userHome);
    const list = `watched ${input.query ?? ""}`;
    const most = input.page_size ? rowsToFetch(input) : MORE_ROWS_THAN_FIT;
    const wanted = { filter, after: keyAfter(list, input), most };
    // Only what is at the top of the list is known early, so a search or a look at the past waits for the index.
    const isAboutNow =
      !(input.query || input.cursor || input.project || input.since || input.until || input.watch_state) &&
      (input.activity ?? "waiting") === "waiting";
    const { index, machines, notes } = await this.refresh(call, undefined, mayHurry && isAboutNow);
    const listing = this.listing(call, machines);
    const shown = await (input.query
      ? listing.byRelevance(wanted, input.query, call.hostChat())
      : listing.byUrgency(wanted));
    for (const { session, row, found } of shown.page)
      Object.assign(row, { match: await found?.match(), forked_from: await this.forkedFrom(session) });
    const reply_lines = [
      ...indexLines(index),
      ...(input.query ? searchLines : listLines)(shown, filter.agent),
      ...otherAgentsLines(filter.agent ? await listing.agentsBesides(filter.agent) : []),
      ...notes,
    ];
    const { rows: sessions, next_cursor } = toPage(
      list,
      input,
      shown.page,
      REPLY_CHARACTERS - JSON.stringify(reply_lines).length,
    );
    const workspace_id = call.workspaceId;
    const totals = {
      workspace_id,
      ...(await this.store.totals({ person_id: call.caller.personId, workspace_id }, filter.agent)),
    };
    const forPerson = { count: shown.count, warnings: [...warningsOf(index), ...notes] };
    return { sessions, next_cursor, totals, indexing: indexingOf(index), reply_lines, ...forPerson };
  }

  async get(
    call: Call,
    input: PageRequest & { claude_code_session_id: string },
  ): Promise<Returned<typeof detailed>> {
    const id = sessionIdIn(input.claude_code_session_id);
    const { session, row, index, withholdsText } = await this.find(call, id);
    const story = await storyOf(this.store, session, input);
    return {
      ...row,
      ...story,
      note: withholdsText ? NO_TEXT : story.note,
      indexing: indexingOf(index),
      reply_lines: [...indexLines(index), statusLine(row), resumeLine(row)],
    };
  }

  /** Like `get`, for the page, which pages the lists with `items`, and can put a removed chat back. */
  async read(call: Call, idOrLink: string): Promise<Returned<typeof readByPerson>> {
    const [{ personId }, id] = [call.caller, sessionIdIn(idOrLink)];
    if ((await this.store.stateOf(personId, id)) === "removed") {
      const home = await this.store.workspaceOf(personId, id);
      if (home && call.readableWorkspaceIds.includes(home)) return { removed_from: home };
    }
    const { session, row, index, withholdsText = false } = await this.find(call, id);
    const [reply] = await this.store.items(session, "reply", 1, { newest: true });
    const open_todos = session.summary.todos.map(({ text, status }) => ({ text, status }));
    return {
      chat: { ...row, last_reply: reply?.text ?? "", open_todos, withholds_text: withholdsText },
      indexing: indexingOf(index),
    };
  }

  async items(call: Call, wanted: ItemsWanted): Promise<ItemsPage> {
    const { session } = await this.find(call, sessionIdIn(wanted.claude_code_session_id));
    return itemsOf(this.store, session, wanted);
  }

  /** Like `get`, for a handoff, which chooses among all the prompts. */
  async getWhole(call: Call, claude_code_session_id: string): Promise<Returned<typeof detailed>> {
    const story = await this.get(call, { claude_code_session_id, page_size: 1 });
    const { session } = await this.find(call, story.claude_code_session_id);
    return { ...story, ...(await wholeDialogueOf(this.store, session)), next_cursor: null };
  }

  async update(
    call: Call,
    input: { claude_code_session_id: string; watch_state?: "watching" | "stopped"; title?: string },
  ): Promise<Returned<typeof updated>> {
    const id = sessionIdIn(input.claude_code_session_id);
    const { personId } = call.caller;
    const { watch_state } = input;
    // What is on disk when watching stops still belongs to the row, so it is indexed first.
    const indexed = await this.refresh(call, id);
    const link = watch_state === "watching" && cloudChatOf(id);
    const home = (await this.store.workspaceOf(personId, id)) ?? (link && call.workspaceId);
    if (home !== call.workspaceId)
      throw notOnList(id, ...(await this.whereElse(call, id)), ...indexLines(indexed.index));
    await call.willChange(home, id, watch_state);
    if (link)
      await this.store.add({ person_id: personId, workspace_id: home }, id, watch_state, link.agent.name);
    const title = input.title === undefined ? undefined : safeLine(input.title, 200) || null;
    // The source is told before the update too. Otherwise a server that starts meanwhile would find the mark of
    // the session's removal, and remove it again.
    if (watch_state === "watching") await this.source.stateChanged(call, id, watch_state);
    await this.store.update(personId, id, { watch_state, title });
    if (watch_state) await this.source.stateChanged(call, id, watch_state);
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
    if (await this.store.remove(call.caller.personId, id)) {
      const notes = await this.afterRemoving(call, [id]);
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

  /** The conversation that the chat's transcript names, as far as it is indexed. */
  async conversationNamedIn(call: Call, id: string): Promise<string | undefined> {
    const [session] = await this.store.sessions(call.caller.personId, call.readableWorkspaceIds, id);
    return session?.summary.conversationId;
  }

  /** Some of the ids on the list that start with this text. */
  async idsStartingWith(call: Call, start: string): Promise<string[]> {
    await this.refresh(call);
    return new ListStore(this.db, call.caller.personId, call.readableWorkspaceIds).idsStartingWith(start);
  }

  async tokenUse(call: Call, since: string | undefined): Promise<Returned<typeof tokensOverTime>> {
    const { index } = await this.refresh(call);
    const whose = [this.db, call.caller.personId, call.readableWorkspaceIds] as const;
    return {
      use: await useSince(...whose, new Date(since ?? 0)),
      plan_limits: await planLimitsOf(...whose),
      indexing: indexingOf(index),
      warnings: warningsOf(index),
      reply_lines: indexLines(index),
    };
  }

  /** Stops and removes those of the sessions that are still neither live nor active since `before`. */
  async prune(
    call: Call,
    sessionIds: string[],
    before: string,
  ): Promise<{ removed: string[]; reply_lines: string[] }> {
    const { machines } = await this.refresh(call);
    const chosen = await this.listing(call, machines).entries(sessionIds);
    const old = chosen.filter(({ row }) => isPrunable(row, before)).map(({ session }) => session);
    await Promise.all(old.map((session) => call.willChange(session.workspace_id, session.session_id)));
    const doomed = old.map(({ session_id }) => session_id);
    const removed = await this.store.removeAll(call.caller.personId, doomed);
    const notes = await this.afterRemoving(call, removed);
    return {
      removed,
      reply_lines: [
        `Removed ${counted(removed.length, "session")} from your list. No transcript was touched.`,
        ...notes,
      ],
    };
  }

  private async afterRemoving(call: Call, removed: string[]): Promise<string[]> {
    await this.source.removed(call, removed);
    await recount(this.db, call.caller.personId);
    return removed.length === 0 ? [] : this.store.scrubLog();
  }

  /** The person's titles and choices are checked first, since the choices decide what is indexed. */
  private async refresh(call: Call, only?: string, isHurried = false): Promise<Refreshed> {
    const key = [call.caller.personId, ...(only === undefined ? [] : [only])];
    const damage = await checkRecords(this.db, "watched_sessions", key);
    const fresh = await this.source.refresh(call, { only, isHurried });
    // New prices apply on a team server too, even to a person whose laptops no longer report.
    if (this.settings.team) await unlessDiskFull(recount(this.db, call.caller.personId));
    return { ...fresh, index: { ...fresh.index, damage: damage.map(describeDamage) } };
  }

  private async find(
    call: Call,
    id: string,
  ): Promise<{ session: Watched; row: Row; index: IndexState; withholdsText?: boolean }> {
    // A link's activity comes from another row, so all rows are refreshed for it.
    const only = cloudIdOf(id) ? undefined : id;
    const { index, machines } = await this.refresh(call, only);
    const [entry] = await this.listing(call, machines).entries([id]);
    if (!entry) throw notOnList(id, ...(await this.whereElse(call, id)), ...indexLines(index));
    const { session, row } = entry;
    return {
      session,
      index,
      withholdsText: machines.of(session).withholdsText,
      row: { ...row, forked_from: await this.forkedFrom(session) },
    };
  }

  private listing({ caller, readableWorkspaceIds }: Call, machines: Machines): Listing {
    return new Listing(this.db, caller.personId, readableWorkspaceIds, machines);
  }

  private async whereElse({ caller, readableWorkspaceIds }: Call, id: string): Promise<string[]> {
    const homeId = await this.store.workspaceOf(caller.personId, id);
    const home = caller.workspaces.find((one) => one.id === homeId && !readableWorkspaceIds.includes(one.id));
    return home ? [`It is in the workspace ${quote(home.name)}: pass workspace_id ${home.id}.`] : [];
  }

  private async forkedFrom({ summary, transcriptId }: Watched): Promise<string | undefined> {
    return summary.forkedFrom ?? (transcriptId === null ? undefined : originalOf(this.db, transcriptId));
  }
}

export function isPrunable({ pid, last_activity_at }: Row, before: string): boolean {
  return pid === null && last_activity_at !== null && last_activity_at < before;
}

function indexingOf({ bytesLeft }: IndexState): { bytes_left: number } | undefined {
  return bytesLeft > 0 ? { bytes_left: bytesLeft } : undefined;
}

function notOnList(id: string, ...notes: string[]): Refusal {
  const remedy =
    'well_list_claude_code_sessions with agent "all" shows the ids. well_update_claude_code_session with watch_state "watching" adds a link, or puts a removed session back.';
  return new Refusal(
    "not_found",
    [`There is no session ${quote(id)} on the list.`, ...notes].join(" "),
    remedy,
  );
}
