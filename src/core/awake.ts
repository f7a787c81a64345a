const LOOK_EVERY_MS = 250;
const LONGEST_GAP_MS = 1000;

/** The time by which a supervisor decides on idleness, deadlines and checkpoints. */
export interface AwakeClock {
  /** Milliseconds that the machine has been awake, from an arbitrary start. */
  now(): number;
  /** Starts `work` in `ms`, in the place of any work that has not started yet. */
  next(ms: number, work: () => Promise<void>): void;
}

/**
 * This clock stands still while the machine sleeps, which Node's own does not do on macOS. It takes a long gap
 * between two readings for sleep, so whoever measures with it must read it twice a second, or wait with `next`.
 */
function systemClock(): AwakeClock {
  let lastReadAt = performance.now();
  let sleptMs = 0;
  let waitsUntil = 0;
  let timer: NodeJS.Timeout | undefined;
  function now(): number {
    const now = performance.now();
    sleptMs += Math.max(0, now - Math.max(lastReadAt, waitsUntil) - LONGEST_GAP_MS);
    lastReadAt = now;
    return now - sleptMs;
  }
  return {
    now,
    next(ms, work) {
      now();
      waitsUntil = ms > LONGEST_GAP_MS ? lastReadAt + ms : 0;
      clearTimeout(timer);
      timer = setTimeout(work, ms);
    },
  };
}

/**
 * A supervisor is a process of its own, so a test injects its clock from a preloaded script. That script sets this
 * global to a function, which is given the system's clock and returns the one to use.
 */
const inject: ((system: AwakeClock) => AwakeClock) | undefined = Reflect.get(
  globalThis,
  Symbol.for("sessionwell.clock"),
);

export const clock: AwakeClock = inject?.(systemClock()) ?? systemClock();

export function awakeMs(): number {
  return clock.now();
}

/** A timeout that does not count time in which the machine slept. The timer reads the clock often enough by itself. */
export class AwakeTimer {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly onTime: () => void,
    private readonly ms: number,
  ) {
    this.restart();
  }

  restart(): void {
    this.clear();
    this.waitUntil(awakeMs() + this.ms);
  }

  clear(): void {
    clearTimeout(this.timer);
  }

  private waitUntil(dueAt: number): void {
    const look = () => (awakeMs() < dueAt ? this.waitUntil(dueAt) : this.onTime());
    this.timer = setTimeout(look, Math.max(1, Math.min(LOOK_EVERY_MS, dueAt - awakeMs())));
  }
}
