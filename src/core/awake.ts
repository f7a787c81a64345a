const LOOK_EVERY_MS = 250;
const LONGEST_GAP_MS = 1000;

let lastLookAt = performance.now();
let sleptMs = 0;

/**
 * A clock that stands still while the machine sleeps, which Node's own does not do on macOS. A long
 * gap between two readings is taken for sleep, so whoever measures with it must read it twice a second.
 */
export function awakeMs(): number {
  const now = performance.now();
  sleptMs += Math.max(0, now - lastLookAt - LONGEST_GAP_MS);
  lastLookAt = now;
  return now - sleptMs;
}

/** A timeout by `awakeMs`, which it keeps reading by itself. */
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
