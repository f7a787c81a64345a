import { deferred } from "../../core/timing.ts";
import { failed, type Outcome } from "./outcome.ts";
import { HOLD_MS } from "./protocol.ts";
import { pack, unpack } from "./values.ts";

/** One call on the device, from its first piece until its outcome has been fetched. */
export class ServedCall {
  received = 0;
  outcome: Buffer | undefined;
  heardAt = performance.now();
  readonly cancellation = new AbortController();
  private pieces: Buffer[] = [];
  private progress: string | undefined;
  private news = deferred();

  constructor(readonly argumentBytes: number) {}

  get isWorking(): boolean {
    return this.received === this.argumentBytes && !this.outcome;
  }

  get heldBytes(): number {
    return this.outcome?.length ?? this.argumentBytes;
  }

  /** Takes a piece of the arguments, and drops a repeated one. The last piece begins the work. */
  receive(offset: number, piece: Buffer, work: (args: unknown[]) => Promise<unknown>): void {
    if (offset !== this.received || this.received >= this.argumentBytes) return;
    this.pieces.push(piece);
    this.received += piece.length;
    if (this.received === this.argumentBytes) void this.perform(work);
  }

  /** Waits a while for the outcome or for progress, and gives the latest progress message. */
  async awaitNews(): Promise<string | undefined> {
    if (!this.outcome && this.progress === undefined) {
      const timer = setTimeout(() => this.announce(), HOLD_MS);
      await this.news.promise;
      clearTimeout(timer);
    }
    const { progress } = this;
    this.progress = undefined;
    return progress;
  }

  private async perform(work: (args: unknown[]) => Promise<unknown>): Promise<void> {
    const progress = (message: string) => {
      this.progress = message;
      this.announce();
    };
    try {
      const channels = { progress, signal: this.cancellation.signal };
      const args = unpack(Buffer.concat(this.pieces.splice(0)), channels) as unknown[];
      this.outcome = pack({ value: await work(args) } satisfies Outcome);
    } catch (error) {
      this.outcome = pack(failed(error));
    }
    this.announce();
  }

  private announce(): void {
    this.news.resolve();
    this.news = deferred();
  }
}
