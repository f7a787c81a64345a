import { AGENT_NAMES, type AgentName, DEFAULT_AGENT } from "../../../core/agents.ts";
import type { Call } from "../../../core/call.ts";
import type { LiveState } from "../../../features/watch/rows/live.ts";
import { type Machine, Machines, NOWHERE, silenced } from "../../../features/watch/rows/machines.ts";
import type { Refreshed, WatchSource } from "../../../features/watch/source.ts";
import type { SentLive } from "../wire.ts";
import { isSilent, type Laptop, type LaptopStore } from "./laptop-store.ts";

const NOTHING: SentLive = {
  running: [],
  dead: [],
  stopped: [],
  hasLiveFiles: false,
  waits: [],
  windows: [],
  ends: [],
};

/** On a team server, a person's watch list is what their laptops have sent. */
export class SyncedSessions implements WatchSource {
  constructor(private readonly laptops: LaptopStore) {}

  async refresh({ caller }: Call): Promise<Refreshed> {
    const laptops = await this.laptops.of(caller.personId);
    const byId = new Map(laptops.map((laptop) => [laptop.laptop_id, machineOf(laptop)]));
    return {
      index: { bytesLeft: 0, unreadable: [] },
      machines: new Machines(NOWHERE, byId),
      notes: notesOn(laptops),
    };
  }

  stateChanged({ caller }: Call): Promise<void> {
    return this.laptops.invalidate({ person_id: caller.personId });
  }

  /** A live state can quote what a removed session was asking. The reporters send the rest again at once. */
  async removed({ caller }: Call, sessionIds: string[]): Promise<void> {
    const isKept = ([id]: [string, unknown]) => !sessionIds.includes(id);
    for (const { person_id, laptop_id, live } of await this.laptops.of(caller.personId)) {
      const sent = sentLiveOf(live);
      const rest = { ...sent, running: sent.running.filter(isKept), waits: sent.waits.filter(isKept) };
      await this.laptops.invalidate({ person_id, laptop_id }, { live: live && JSON.stringify(rest) });
    }
  }
}

function sentLiveOf(stored: string | null): SentLive {
  return stored ? JSON.parse(stored) : NOTHING;
}

function machineOf(laptop: Laptop): Machine {
  const sent = sentLiveOf(laptop.live);
  const heard = { name: laptop.name, withholdsText: !laptop.sends_text, live: liveStateOf(sent) };
  return isSilent(laptop) || laptop.live === null
    ? silenced(heard)
    : { ...heard, stopped: new Set(sent.stopped) };
}

export function liveStateOf(sent: SentLive): LiveState {
  const [windows, ends] = [new Map(sent.windows), new Map(sent.ends)];
  const stateOf = (agent: AgentName) => (agent === DEFAULT_AGENT ? sent : sent.otherAgents?.[agent]);
  return {
    running: new Map(sent.running),
    dead: new Set(sent.dead),
    withLiveFiles: AGENT_NAMES.filter((agent) => stateOf(agent)?.hasLiveFiles),
    autoCompactWindows: Object.fromEntries(
      AGENT_NAMES.map((agent) => [agent, stateOf(agent)?.autoCompactWindow]),
    ),
    waits: new Map(sent.waits),
    withEnd: new Set(ends.keys()),
    windowOf: (sessionId) => windows.get(sessionId),
    endOf: (sessionId) => ends.get(sessionId),
  };
}

function notesOn(laptops: Laptop[]): string[] {
  if (laptops.length === 0)
    return ["Run `sessionwell report --server URL` on your own machine to list its sessions here."];
  const heard = new Set(laptops.filter((laptop) => !isSilent(laptop)).map(({ name }) => name));
  const silent = [...new Set(laptops.map(({ name }) => name))].filter((name) => !heard.has(name));
  return silent.length > 0
    ? [
        `Nothing is being reported from ${silent.join(", ")}, so what the sessions there are doing is not known.`,
      ]
    : [];
}
