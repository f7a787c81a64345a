import { hostname } from "node:os";
import { type AgentName, DEFAULT_AGENT } from "../../core/agents.ts";
import type { Call } from "../../core/call.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { formatBytes } from "../../core/text.ts";
import { oncePerGeneration } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import { HookFiles } from "../conversations/hook-files.ts";
import type { ListOwner } from "./index/index-store.ts";
import { Indexer, type IndexState, type Refresh } from "./index/indexer.ts";
import { WatchStore } from "./index/watch-store.ts";
import { Removals } from "./removals.ts";
import { type LiveState, readLiveState } from "./rows/live.ts";
import { Machines } from "./rows/machines.ts";

// The rest of a call's time is for the search and the answer.
const INDEX_WAIT_SHARE = 0.75;
// The page asks again by itself, so it need not wait long.
const PAGE_WAIT_MS = 1000;
const PROGRESS_EVERY_MS = 500;
// The longest time that a timer takes.
const NO_HURRY_MS = 2 ** 31 - 1;

export interface Refreshed {
  index: IndexState;
  machines: Machines;
  /** Notes for the person, where the list may not be what they expect. */
  notes: string[];
}

/** Where a list's sessions come from. */
export interface WatchSource {
  /** Brings the list up to date. */
  refresh(call: Call, how?: Refresh): Promise<Refreshed>;
  /** Called when the person has stopped a session, or watches it again. */
  stateChanged(call: Call, sessionId: string, state: "watching" | "stopped"): Promise<void>;
  removed(call: Call, sessionIds: string[]): Promise<void>;
}

/** The files of this machine's agents, whose sessions are on the list of `owner`. */
export class OwnMachine implements WatchSource {
  private readonly store: WatchStore;
  private readonly indexer: Indexer;
  private readonly removals: Removals;
  private readonly hookFiles: HookFiles;
  private readonly recallRemovals: () => Promise<void>;

  constructor(
    db: Database,
    private readonly settings: Settings,
    private readonly owner: ListOwner,
  ) {
    this.store = new WatchStore(db);
    this.indexer = new Indexer(db, settings.agentHomes, owner, () => {
      const { running, waits } = readLiveState(settings.agentHomes, this.hookFiles);
      return new Set([...running.keys(), ...waits.keys()]);
    });
    this.removals = new Removals(settings.home);
    this.hookFiles = new HookFiles(settings.home);
    this.recallRemovals = oncePerGeneration(db, async () => {
      const marked = this.removals.ids();
      const known = marked.length > 0 ? await this.store.removedIds(owner.person_id) : new Set();
      const forgotten = marked.filter((sessionId) => !known.has(sessionId));
      for (const sessionId of forgotten) await this.store.add(owner, sessionId, "removed");
      // An older copy of the database may still list the removed sessions.
      await this.store.removeAll(owner.person_id, forgotten, (sessionId) => this.removals.has(sessionId));
    });
  }

  async refresh(call: Call, how?: Refresh): Promise<Refreshed> {
    const report = () =>
      call.progress?.(`Indexing transcripts: ${formatBytes(Math.max(0, this.indexer.bytesLeft))} left`);
    const reporting = setInterval(report, PROGRESS_EVERY_MS);
    // A command's process would stay until the index was done anyway.
    const waitMs = { mcp: call.msLeft() * INDEX_WAIT_SHARE, command: NO_HURRY_MS, page: PAGE_WAIT_MS }[
      call.via
    ];
    const { index, live } = await this.look(waitMs, how).finally(() => clearInterval(reporting));
    return { index, machines: new Machines({ name: hostname(), live }), notes: [] };
  }

  /** Reads what is new on disk, for up to `waitMs`. */
  async look(waitMs = NO_HURRY_MS, how?: Refresh): Promise<{ index: IndexState; live: LiveState }> {
    await this.recallRemovals();
    const index = await this.indexer.refresh(waitMs, how);
    const live = readLiveState(this.settings.agentHomes, this.hookFiles);
    for (const [sessionId, agent] of activeIn(live))
      await unlessDiskFull(this.store.add(this.owner, sessionId, "watching", agent));
    return { index, live };
  }

  async stateChanged(_call: Call, sessionId: string, state: "watching" | "stopped"): Promise<void> {
    if (state === "watching") this.removals.delete(sessionId);
  }

  async removed(_call: Call, sessionIds: string[]): Promise<void> {
    this.removals.add(sessionIds);
    this.hookFiles.erase(sessionIds);
  }
}

/** The sessions that are waiting or busy. They get a row, since one can ask something before its transcript exists. */
export function activeIn({ running, waits }: Pick<LiveState, "running" | "waits">): Map<string, AgentName> {
  const active = new Map([...waits].map(([sessionId, { client }]) => [sessionId, client ?? DEFAULT_AGENT]));
  for (const [sessionId, { status, agent }] of running)
    if (status === "waiting" || status === "busy") active.set(sessionId, agent ?? DEFAULT_AGENT);
  return active;
}
