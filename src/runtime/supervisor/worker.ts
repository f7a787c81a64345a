import { constants } from "node:os";
import { AwakeTimer } from "../../core/awake.ts";
import { LineSplitter, parseUntrusted } from "../../core/json.ts";
import { MB } from "../../core/text.ts";
import { deferred, within } from "../../core/timing.ts";
import {
  CANCEL_LINE,
  type Notice,
  type Operation,
  type Reply,
  type Request,
} from "../../workers/protocol.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { Fields, Untrusted } from "./worker-replies.ts";

const INSIST_AFTER_MS = 2000; // @limit secondInterruptMs
export const KILL_AFTER_MS = 3000; // @limit killWorkerMs
const KILL_SANDBOX_AFTER_MS = 2000;
const LONGEST_REPLY = 32 * MB; // @limit workerLineBytes

export interface Death {
  /** Completes "The worker ...". */
  why: string;
  exitCode: number;
}

/** How a request ends: with a reply, which `worker-replies.ts` checks, or with the worker's death. */
export type Answer<Op extends Operation> = Outcome<Untrusted<Reply<Op>>>;
type Outcome<T> = { reply: T; death?: undefined } | { reply?: undefined; death: Death };

/** The supervisor's handle on one worker. */
export class Worker {
  private readonly ended = deferred<Death>();
  private readonly lines = new LineSplitter();
  private readonly waiting = new Map<
    number,
    { resolve(answer: Outcome<Fields>): void; onStep?(step: string): void }
  >();
  private lastId = 0;
  private death: Death | undefined;
  private killedBecause: string | undefined;
  private escalation: AwakeTimer[] = [];

  constructor(
    private readonly sandbox: Sandbox,
    readonly name: string,
    /** Returns false for a line that no worker would send. */
    private readonly onOutput: (line: Fields) => boolean,
  ) {
    sandbox.send("start", name);
  }

  /** `onStep` gets each progress line that comes before the reply. */
  ask<Op extends Operation>(request: Request<Op>, onStep?: (step: string) => void): Promise<Answer<Op>> {
    if (this.death) return Promise.resolve({ death: this.death });
    const id = ++this.lastId;
    this.sandbox.send("request", this.name, JSON.stringify({ id, ...request }));
    const answer = new Promise<Outcome<Fields>>((resolve) => this.waiting.set(id, { resolve, onStep }));
    return answer as Promise<Answer<Op>>;
  }

  /** Makes the worker give up a save, which it does as soon as any line arrives. */
  cancelSave(): void {
    this.sandbox.send("request", this.name, JSON.stringify({ op: "nothing" } satisfies Notice));
  }

  /** Interrupts the worker once, and never kills it. */
  interruptGently(): void {
    this.sandbox.send("interrupt", this.name);
  }

  /** Interrupts the present request, and kills the worker if the request goes on. */
  interrupt(occasion: string): void {
    if (this.escalation.length > 0 || this.waiting.size === 0) return;
    this.interruptGently();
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
    this.lines.feed(bytes, (line) => this.onLine(line));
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

  /** A worker sends only outputs unasked, so a flood of well-formed lines ends as soon as rubbish does. */
  private onLine(line: string): void {
    if (this.killedBecause || line.endsWith(CANCEL_LINE)) return;
    const reply = (parseUntrusted(line) ?? {}) as Fields;
    if (reply.output !== undefined && this.onOutput(reply)) return;
    const id = typeof reply.id === "number" ? reply.id : 0;
    const pending = this.waiting.get(id);
    if (pending && reply.step === undefined) this.settle(id, { reply });
    else if (pending?.onStep && typeof reply.step === "string") pending.onStep(reply.step);
    else void this.kill("was killed: something wrote to its control channel");
  }

  private settle(id: number, answer: Outcome<Fields>): void {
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
