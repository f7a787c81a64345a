import type { Device, SessionUse } from "../../device/device.ts";

// A session that uses less CPU than this between two measurements is idle.
const BUSY_CPU_SECONDS = 0.015;

/** One session as its person's account knows it: the last measurement, and what calls have added since. */
export class Tally {
  use: SessionUse = { isLive: false, memoryBytes: 0, diskBytes: 0, cpuSeconds: 0 };
  isBusy = false;
  isGone = false;
  private lastUsedAt = "";
  private calls = { waking: 0, inFlight: 0, ended: 0 };
  private endedWhenMeasured = { roughly: -1, exactly: -1 };
  private mayBeLive = false;
  private expectedBytes = 0;
  private addedBytes = 0;

  constructor(readonly sessionId: string) {}

  get isLive(): boolean {
    return this.use.isLive || this.mayBeLive || this.calls.waking > 0;
  }

  get diskBytes(): number {
    return this.use.diskBytes + this.expectedBytes + this.addedBytes;
  }

  /** Whether the session may differ from its last measurement. */
  get isStale(): boolean {
    return this.isLive || this.calls.inFlight > 0 || this.calls.ended !== this.endedWhenMeasured.roughly;
  }

  /** Takes the time of last use from the database, which is how a call through another server shows. */
  noteUsedAt(time: string, isOnDevice = false): void {
    if (time === this.lastUsedAt) return;
    this.calls.ended++;
    this.mayBeLive ||= isOnDevice;
    this.lastUsedAt = time;
  }

  /** The call counts from this very moment, so that another call which arrives meanwhile finds the room taken. */
  async during<T>({ wakes = false, bytes = 0 }, work: () => Promise<T>): Promise<T> {
    this.isGone = false;
    this.calls.inFlight++;
    this.calls.waking += Number(wakes);
    this.expectedBytes += bytes;
    try {
      return await work();
    } finally {
      this.calls.inFlight--;
      this.calls.waking -= Number(wakes);
      this.calls.ended++;
      this.mayBeLive ||= wakes;
      this.expectedBytes -= bytes;
      this.addedBytes += bytes;
    }
  }

  /** `isExact` has the files walked, if a call has reached the session since they last were. */
  async measure(device: Device, isExact: boolean): Promise<void> {
    const [ended, added] = [this.calls.ended, this.addedBytes];
    const walks = isExact && ended !== this.endedWhenMeasured.exactly;
    const use = await device.sessionUse(this.sessionId, walks);
    const isSettled = ended === this.calls.ended;
    this.isGone = !use && isSettled && this.calls.inFlight === 0;
    if (use === "silent") this.mayBeLive = true;
    if (!use || use === "silent") return;
    this.isBusy = use.cpuSeconds - this.use.cpuSeconds > BUSY_CPU_SECONDS;
    this.use = use;
    this.addedBytes -= added;
    this.mayBeLive &&= !isSettled;
    this.endedWhenMeasured = { roughly: ended, exactly: walks ? ended : this.endedWhenMeasured.exactly };
  }
}
