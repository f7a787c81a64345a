import { AGENT_NAMES, type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";
import { Refusal } from "../../../core/errors.ts";
import { KB } from "../../../core/text.ts";
import type { WatchState } from "../../../features/watch/index/watch-store.ts";
import type { LiveState } from "../../../features/watch/rows/live.ts";
import { activeIn } from "../../../features/watch/source.ts";
import {
  type Batch,
  GONE,
  type Hello,
  MOST_IN_A_BATCH,
  receipt,
  type SentTranscript,
  serverState,
  transcript,
} from "../wire.ts";
import { liveWithoutText } from "../without-text.ts";
import { Deltas } from "./deltas.ts";
import { liveStateToSend } from "./live-state.ts";
import type { Listed, LocalList } from "./local-list.ts";
import { Interruption, type ServerLink } from "./server-link.ts";

// Even with its last item added and every character escaped, a batch of this size is under the largest request.
const BATCH_BYTES = 256 * KB;
const HEARTBEAT_MS = 5000;
const MOST_FRESH_STARTS = 5;
const TEXT_SWITCH_MS = 60_000;

export interface Sent {
  workspace_id: string;
  /** How many of this machine's sessions the server has and watches. */
  sessions: number;
  /** How many sessions this round had to send. */
  sessions_sent: number;
  bytes_sent: number;
  /** Sessions with a transcript that no server would take. */
  left_out: string[];
}

/** What the server is known to have. The laptop never stores this, and asks the server at each start. */
interface KnownServerState {
  revision: string;
  workspaceId: string;
  agents: AgentName[];
  transcripts: Map<string, { session_id: string; mark: string }>;
  unwatched: Set<string>;
  /** Sessions that the server may list without a transcript. */
  bare: Set<string>;
  live?: string;
}

interface Round {
  held: KnownServerState;
  ended: AbortSignal;
  tally: { sessions: Set<string>; bytes: number; leftOut: Set<string> };
}

class OutOfStep extends Error {}

/** Brings a server's copy of this machine's list up to date. */
export class Sender {
  private readonly deltas: Deltas;
  private held: KnownServerState | undefined;
  private lastPostAt = 0;
  private textSwitchedOnAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly link: ServerLink,
    private readonly list: LocalList,
    private readonly hello: Omit<Hello, "laptop_id">,
  ) {
    this.deltas = new Deltas(list, hello.sends_text);
  }

  async greet(ended: AbortSignal): Promise<KnownServerState> {
    if (this.held) return this.held;
    const { revision, workspace_id, transcripts, unwatched, bare, is_text_new, agents } =
      await this.link.post("hello", this.hello, serverState, ended);
    if (is_text_new) this.noteTextSwitchedOn();
    this.deltas.isForFirstRelease = agents === undefined;
    this.held = {
      revision,
      workspaceId: workspace_id,
      agents: AGENT_NAMES.filter((name) => name === DEFAULT_AGENT || agents?.includes(name)),
      transcripts: new Map(transcripts.map(({ key, ...rest }) => [key, rest])),
      unwatched: new Set(unwatched),
      bare: new Set(bare),
    };
    return this.held;
  }

  async send(live: LiveState, ended: AbortSignal): Promise<Sent> {
    const tally = { sessions: new Set<string>(), bytes: 0, leftOut: new Set<string>() };
    for (let start = 0; start < MOST_FRESH_STARTS; start++) {
      try {
        return await this.round({ held: await this.greet(ended), ended, tally }, live);
      } catch (error) {
        // Only the server knows whether the last batch arrived, so it is asked again.
        this.held = undefined;
        if (!(error instanceof OutOfStep)) throw error;
      }
    }
    throw new Interruption(
      "conflict",
      "What the server holds keeps changing.",
      "Run one reporter for each home and server.",
    );
  }

  /** Two reporters that disagree would erase all text and send it again for ever. */
  private noteTextSwitchedOn(): void {
    if (performance.now() - this.textSwitchedOnAt < TEXT_SWITCH_MS) {
      throw new Refusal(
        "conflict",
        "Another reporter of this home, without --text, keeps erasing the text that this one sends.",
        "Stop the other, which may be a service, or give it --text too.",
      );
    }
    this.textSwitchedOnAt = performance.now();
  }

  private async round(round: Round, liveState: LiveState): Promise<Sent> {
    const { held, tally } = round;
    const [states, all] = [await this.list.states(held.agents), await this.list.transcripts(held.agents)];
    await this.sendRemovals(round, states, all);
    const isWanted = (id: string) => (states.get(id) ?? "watching") === "watching" && !held.unwatched.has(id);
    const due = all.filter(
      (one) => isWanted(one.session_id) && !this.deltas.isSent(one, held.transcripts.get(one.key)?.mark),
    );
    const whole = liveStateToSend(liveState, states, sessionsIn(held));
    const waits = whole.waits.filter(([id]) => isWanted(id));
    const live = this.hello.sends_text ? { ...whole, waits } : liveWithoutText({ ...whole, waits });
    const liveText = JSON.stringify(live);
    for (const id of activeIn(liveState).keys()) if (isWanted(id)) held.bare.add(id);
    while (due.length > 0 || held.live !== liveText || performance.now() - this.lastPostAt > HEARTBEAT_MS) {
      const transcripts = await this.fill(round, due);
      await this.post(round, { transcripts, live: held.live === liveText ? undefined : live });
      held.live = liveText;
      for (const { key, session_id, mark } of transcripts) {
        held.transcripts.set(key, { session_id, mark });
        tally.sessions.add(session_id);
      }
    }
    const rowsAmong = (ids: Set<string>) => [...ids].filter((id) => states.has(id) && isWanted(id)).length;
    return {
      workspace_id: held.workspaceId,
      sessions: rowsAmong(sessionsIn(held)),
      sessions_sent: rowsAmong(tally.sessions),
      bytes_sent: tally.bytes,
      left_out: [...tally.leftOut],
    };
  }

  /** Tells the server which of its sessions and transcripts this machine has removed or lost. */
  private async sendRemovals(round: Round, states: Map<string, WatchState>, all: Listed[]): Promise<void> {
    const { transcripts, bare } = round.held;
    const isRemoved = (id: string) => states.get(id) === "removed";
    const removed = [...new Set([...sessionsIn(round.held), ...bare])].filter(isRemoved);
    while (removed.length > 0) await this.post(round, { withdrawn: removed.splice(0, MOST_IN_A_BATCH.keys) });
    for (const id of bare) if (isRemoved(id)) bare.delete(id);

    const known = new Set(all.map(({ key }) => key));
    const lost: string[] = [];
    for (const [key, one] of transcripts) {
      if (isRemoved(one.session_id)) transcripts.delete(key);
      else if (!known.has(key) && one.mark !== GONE) {
        one.mark = GONE;
        lost.push(key);
      }
    }
    while (lost.length > 0) await this.post(round, { gone: lost.splice(0, MOST_IN_A_BATCH.keys) });
  }

  /** Builds the next batch, and takes out of `due` each transcript that it completes. */
  private async fill({ held, tally }: Round, due: Listed[]): Promise<SentTranscript[]> {
    const batch: SentTranscript[] = [];
    const room = { bytes: BATCH_BYTES, records: MOST_IN_A_BATCH.records };
    for (let [listed] = due; listed && batch.length < MOST_IN_A_BATCH.transcripts; [listed] = due) {
      const delta = await this.deltas.next(listed, held.transcripts.get(listed.key)?.mark, room);
      // Parsing also drops every field that the format does not name.
      const { data } = transcript.safeParse(delta);
      if (data) batch.push(data);
      else if (delta) tally.leftOut.add(listed.session_id);
      if (data && !this.deltas.isSent(listed, data.mark)) break;
      due.shift();
      room.bytes -= Buffer.byteLength(JSON.stringify(data ?? ""));
      room.records -= data ? data.items.length + data.responses.length : 0;
      if (room.bytes <= 0 || room.records <= 0) break;
    }
    return batch;
  }

  private async post({ held, ended, tally }: Round, part: Partial<Batch>): Promise<void> {
    const body = { revision: held.revision, transcripts: [], gone: [], withdrawn: [], ...part };
    const { revision } = await this.link.post("batch", body, receipt, ended);
    this.lastPostAt = performance.now();
    if (revision === null) throw new OutOfStep();
    held.revision = revision;
    tally.bytes += Buffer.byteLength(JSON.stringify(body));
  }
}

function sessionsIn({ transcripts }: KnownServerState): Set<string> {
  return new Set([...transcripts.values()].map(({ session_id }) => session_id));
}
