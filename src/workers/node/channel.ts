import { readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { setImmediate } from "node:timers";
import { unless } from "../../core/errors.ts";
import { LineSplitter } from "../../core/json.ts";
import {
  type GrantNotice,
  type Notice,
  type Numbered,
  type OutputLine,
  type Progress,
  type Reply,
  WANTS_RECEIPT,
} from "../protocol.ts";
import { disregard } from "./saving/background.ts";
import { writeAll } from "./streams.ts";
import { bare } from "./variables/bare.ts";

// Node marks what it inherits close-on-exec, so no child gets these descriptors.
const REQUESTS = 3;
const REPLIES = 4;
const RECEIPTS = 5;
// Bound now, so that a cell which patches `JSON` cannot break the protocol.
const { parse, stringify: stringifyAny } = JSON;
const stringify = (message: object) => stringifyAny(bare(message));

/** The operations that this worker answers. */
export type Answered = "run" | "describe" | "save" | "load";
type Line = Numbered<Answered> | Notice | GrantNotice;

/** One JSON message a line, to and from the launcher. */
export class Channel {
  private readonly lines = new LineSplitter();
  private readonly buffer = Buffer.allocUnsafeSlow(65536);
  private readonly queue: Line[] = [];
  private wake = () => {};
  private readonly socket: Socket;

  constructor(private readonly onInterrupt: () => void) {
    // With `onread` the socket holds nothing back, so `poll` can read in between.
    const onread = { buffer: this.buffer, callback: (length: number) => this.receive(length) };
    this.socket = new Socket({ fd: REQUESTS, writable: false, onread } as SocketConstructorOpts);
    this.socket.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
  }

  async next(): Promise<Line> {
    for (;;) {
      const request = this.queue.shift();
      if (request) return request;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
  }

  /** Whether a line waits. It works in the middle of synchronous code. */
  poll(): boolean {
    for (;;) {
      const length = unless(["EAGAIN", "EINTR"], () => readSync(REQUESTS, this.buffer));
      if (!length) return this.queue.length > 0;
      this.receive(length);
    }
  }

  get hasInterrupt(): boolean {
    return this.queue.some(({ op }) => op === "interrupt");
  }

  /** Resolves when a script would end, because no timer or request is pending. */
  async untilNothingElseWaits(): Promise<void> {
    this.socket.unref();
    disregard(this.socket);
    await new Promise((resolve) => process.once("beforeExit", resolve));
    this.socket.ref();
  }

  /** `result` shares the reply's write, which saves the launcher and the supervisor a wake-up. */
  tell<Op extends Answered>(
    { id }: { id: number; op: Op },
    message: NoInfer<Reply<Op>> | Progress,
    result?: OutputLine,
  ): void {
    writeAll(REPLIES, `${result ? `${stringify(result)}\n` : ""}${stringify({ id, ...message })}\n`);
  }

  /** Returns once nothing printed later can overtake the output. */
  show(output: OutputLine): void {
    writeAll(REPLIES, `${stringify(output)}\n${WANTS_RECEIPT}`);
    while (unless(["EINTR"], () => readSync(RECEIPTS, Buffer.alloc(1))) === undefined);
  }

  private receive(length: number): void {
    this.lines.feed(Buffer.from(this.buffer.subarray(0, length)), (line) => {
      const request: Line = parse(line);
      this.queue.push(request);
      if (request.op === "interrupt") this.onInterrupt();
    });
    this.wake();
  }
}

export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}
