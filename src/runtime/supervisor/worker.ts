import { constants } from "node:os";
import { AwakeTimer } from "../../core/awake.ts";
import { parseUntrusted } from "../../core/json.ts";
import { LineSplitter } from "../../core/lines.ts";
import { MB } from "../../core/text.ts";
import { deferred, within } from "../../core/timing.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

const INSIST_AFTER_MS = 2000; // @limit secondInterruptMs
export const KILL_AFTER_MS = 3000; // @limit killWorkerMs
const KILL_SANDBOX_AFTER_MS = 2000;
const LONGEST_REPLY = 32 * MB; // @limit workerLineBytes

export interface Death {
  /** Completes "The worker ...". */
  why: string;
  exitCode: number;
}

/** Untrusted: read it through `worker-replies.ts`. */
export type Reply = Record<string, unknown>;
export type Answer = { reply: Reply; death?: undefined } | { reply?: undefined; death: Death };

/** The supervisor's handle on one worker. */
export class Worker {
  private readonly ended = deferred<Death>();
  private readonly lines = new LineSplitter();
  private readonly waiting = new Map<
    number,
    { resolve(answer: Answer): void; onStep?(step: string): void }
  >();
  private lastId = 0;
  private death: Death | undefined;
  private killedBecause: string | undefined;
  private escalation: AwakeTimer[] = [];

  constructor(
    private readonly sandbox: Sandbox,
    readonly name: string,
  ) {
    sandbox.send("start", name);
  }

  /** `onStep` hears of progress before the answer. */
  ask(request: object, onStep?: (step: string) => void): Promise<Answer> {
    if (this.death) return Promise.resolve({ death: this.death });
    const id = ++this.lastId;
    this.sandbox.send("request", this.name, JSON.stringify({ id, ...request }));
    return new Promise((resolve) => this.waiting.set(id, { resolve, onStep }));
  }

  /** A worker that is watching over a fork drops it on hearing anything. */
  poke(): void {
    this.sandbox.send("request", this.name, '{"op":"nothing"}');
  }

  /** One polite try. */
  nudge(): void {
    this.sandbox.send("interrupt", this.name);
  }

  /** Ends the present request, by force in the end. */
  interrupt(occasion: string): void {
    if (this.escalation.length > 0 || this.waiting.size === 0) return;
    this.nudge();
    const why = `was killed: the code ignored the interrupt for ${KILL_AFTER_MS / 1000} s after ${occasion}`;
    this.escalation = [
      new AwakeTimer(() => this.sandbox.send("insist", this.name), INSIST_AFTER_MS),
      new AwakeTimer(() => void this.kill(why), KILL_AFTER_MS),
    ];
  }

  async kill(why: string): Promise<void> {
    this.killedBecause ??= why;
    this.sandbox.send("kill", this.name);
    if (!(await within(KILL_SANDBOX_AFTER_MS, this.ended.promise))) await this.sandbox.kill();
  }

  receive(bytes: Buffer): void {
    if (this.killedBecause) return;
    this.lines.feed(bytes, (line) => this.hear(line));
    if (this.lines.heldBytes > LONGEST_REPLY)
      void this.kill("was killed: something flooded its control channel");
  }

  /** `status` is an exit code, or minus a signal's number. */
  exited(status: number, suspectedWhy: string | undefined): Death {
    const why = this.killedBecause ?? suspectedWhy;
    const death = why ? { why, exitCode: 1 } : deathBy(status);
    this.death = death;
    this.ended.resolve(death);
    for (const id of [...this.waiting.keys()]) this.settle(id, { death });
    return death;
  }

  /** A worker says nothing unasked, so a flood of well-formed lines ends as soon as rubbish does. */
  private hear(line: string): void {
    if (this.killedBecause) return;
    const reply = (parseUntrusted(line) ?? {}) as Reply;
    const id = typeof reply.id === "number" ? reply.id : 0;
    const asker = this.waiting.get(id);
    if (asker && reply.step === undefined) this.settle(id, { reply });
    else if (asker?.onStep && typeof reply.step === "string") asker.onStep(reply.step);
    else void this.kill("was killed: something wrote to its control channel");
  }

  private settle(id: number, answer: Answer): void {
    this.waiting.get(id)?.resolve(answer);
    this.waiting.delete(id);
    if (this.waiting.size === 0) for (const timer of this.escalation.splice(0)) timer.clear();
  }
}

function deathBy(status: number): Death {
  if (status >= 0) return { why: `exited with code ${status}`, exitCode: status };
  const name = Object.entries(constants.signals).find(([, number]) => number === -status)?.[0];
  const gloss = name === "SIGSEGV" ? ", a segmentation fault" : "";
  return { why: `was ended by ${name ?? `signal ${-status}`}${gloss}`, exitCode: 128 - status };
}
