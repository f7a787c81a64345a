import type { LiveState } from "./live.ts";

/** The machine that a session is on. */
export interface Machine {
  name: string | null;
  live: LiveState;
  /** True when the machine has not been heard from lately, so what its sessions do is not known. */
  isSilent?: boolean;
  /** True when the machine sends only titles and figures. */
  withholdsText?: boolean;
  /** The sessions that the machine has stopped watching. */
  stopped?: Set<string>;
}

export const EMPTY_LIVE_STATE: LiveState = {
  running: new Map(),
  dead: new Set(),
  withLiveFiles: [],
  autoCompactWindows: {},
  waits: new Map(),
  withEnd: new Set(),
  windowOf: () => undefined,
  endOf: () => undefined,
};

export const NOWHERE: Machine = { name: null, live: EMPTY_LIVE_STATE, isSilent: true };

export function silenced(machine: Machine): Machine {
  return { ...machine, live: { ...machine.live, running: new Map() }, isSilent: true };
}

export class Machines {
  constructor(
    /** The machine of any session that is on none of the laptops. */
    readonly otherwise: Machine,
    readonly laptops = new Map<string, Machine>(),
  ) {}

  of({ laptop_id, session_id }: { laptop_id: string; session_id: string }): Machine {
    const machine = this.laptops.get(laptop_id) ?? this.otherwise;
    return machine.stopped?.has(session_id) ? silenced(machine) : machine;
  }

  /** The sessions that have a process, or have asked something. */
  activeIds(): string[] {
    return this.all().flatMap(({ live }) => [...live.running.keys(), ...live.waits.keys()]);
  }

  /** The sessions whose activity at rest may not be what their transcript says. */
  exceptions(): string[] {
    return this.all().flatMap(({ live, stopped = [] }) => [...live.dead, ...stopped, ...live.withEnd]);
  }

  private all(): Machine[] {
    return [this.otherwise, ...this.laptops.values()];
  }
}
