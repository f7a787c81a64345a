const MINUTE_MS = 60_000;

/** A bucket that holds a minute's worth of calls, and fills evenly. */
export class Rate {
  private left: number;
  private filledAt = performance.now();

  constructor(private readonly perMinute: number) {
    this.left = perMinute;
  }

  /** Gives 0 when the call may go ahead, and else the seconds until one may. */
  take(): number {
    const now = performance.now();
    this.left = Math.min(this.perMinute, this.left + ((now - this.filledAt) * this.perMinute) / MINUTE_MS);
    this.filledAt = now;
    if (this.left < 1) return Math.ceil(((1 - this.left) * MINUTE_MS) / this.perMinute / 1000);
    this.left--;
    return 0;
  }
}
