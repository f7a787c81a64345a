import { newToken } from "../../core/ids.ts";
import type { Broadcast } from "../../device/device.ts";

const LONGEST_NAME = 200;
const LONGEST_KEY = 2000;
const MOST_EARLY = 1000;

/**
 * A client of the 2025 revisions says its name only in `initialize`, and repeats its session id ever after.
 * So the id holds the name. It grants nothing, and no front end has to remember it.
 */
export function sessionIdFor(clientName: string): string {
  return `${newToken()}.${Buffer.from(clientName.slice(0, LONGEST_NAME)).toString("base64url")}`;
}

export function clientNameIn(sessionId: string | undefined): string | undefined {
  return Buffer.from(sessionId?.split(".")[1] ?? "", "base64url").toString() || undefined;
}

/** A client of the 2025 revisions cancels a call with a request of its own, which has to find the call. */
export class Cancellations {
  private readonly running = new Map<string, AbortController>();
  /** A cancellation can overtake its call, since each has its own connection. */
  private readonly early = new Set<string>();

  /** The cancellation may reach another front end than its call did, so it is broadcast. */
  constructor(private readonly broadcast: Broadcast | undefined) {
    broadcast?.hear((key) => this.cancelHere(key));
  }

  async during<T>(key: string, call: (cancelled: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    if (this.early.delete(key)) controller.abort();
    this.running.set(key, controller);
    try {
      return await call(controller.signal);
    } finally {
      this.running.delete(key);
    }
  }

  cancel(key: string): void {
    if (!this.running.has(key) && key.length <= LONGEST_KEY) this.broadcast?.tell(key);
    this.cancelHere(key);
  }

  private cancelHere(key: string): void {
    const controller = this.running.get(key);
    if (controller) controller.abort();
    else if (key.length <= LONGEST_KEY) this.early.add(key);
    const [oldest = ""] = this.early;
    if (this.early.size > MOST_EARLY) this.early.delete(oldest);
  }
}
