import type { Socket } from "node:net";
import { build } from "../../core/build.ts";
import { newerFormat, Refusal } from "../../core/errors.ts";
import { LineSplitter } from "../../core/json.ts";
import type { Offer } from "../grants/grant-store.ts";
import {
  type Answer,
  type Greeting,
  type Operation,
  PROTOCOL_VERSION,
  type Release,
  type SupervisorApi,
  type WireReply,
} from "./protocol.ts";
import { isLater } from "./releases.ts";

export class ConnectionLost extends Error {}

/** A server's end of a supervisor's socket. It keeps the process alive only while it awaits a reply. */
export class Connection {
  isOpen = true;
  private readonly greeting: Promise<Greeting | undefined>;
  private readonly waiting = new Map<number, (reply: WireReply | undefined) => void>();
  private lastId = 0;
  private offered = "{}";

  constructor(
    private readonly socket: Socket,
    onClose: () => void = () => {},
  ) {
    const lines = new LineSplitter();
    this.greeting = new Promise((greet) => {
      const onLine = (line: string) => {
        const message: WireReply | Greeting = JSON.parse(line);
        if ("protocol" in message) greet(message);
        else this.waiting.get(message.id)?.(message);
      };
      socket.on("data", (bytes) => lines.feed(bytes, onLine));
      socket.on("error", () => {});
      socket.on("close", () => {
        this.isOpen = false;
        onClose();
        greet(undefined);
        for (const settle of this.waiting.values()) settle(undefined);
      });
    });
  }

  ask<Op extends Operation>(op: Op, ...args: Parameters<SupervisorApi[Op]>): Promise<Answer<Op>> {
    return this.send(op, args) as Promise<Answer<Op>>;
  }

  /** Like `ask`, for an operation whose types the caller holds. */
  async send(op: string, args: unknown[]): Promise<unknown> {
    const { protocol = 0 } = (await this.greeting) ?? {};
    if (!this.isOpen) throw new ConnectionLost();
    if (protocol > PROTOCOL_VERSION && op !== "stop") {
      throw newerFormat("The session's supervisor", protocol, PROTOCOL_VERSION);
    }
    const id = ++this.lastId;
    const reply = await new Promise<WireReply | undefined>((resolve) => {
      this.waiting.set(id, resolve);
      this.socket.ref().write(`${JSON.stringify({ id, op, args })}\n`);
    });
    this.waiting.delete(id);
    if (this.waiting.size === 0) this.socket.unref();
    if (!reply) throw new ConnectionLost();
    if (reply.refusal) throw new Refusal(reply.refusal.code, reply.refusal.message, reply.refusal.remedy);
    return reply.value;
  }

  /** Asks the supervisor of an earlier release to make way. A later release is never asked to, so servers cannot fight. */
  async introduce(ours: () => Release): Promise<void> {
    const theirs = (await this.greeting)?.release;
    if (!theirs || theirs.runtimeHash === build.runtimeHash) return;
    const release = ours();
    if (isLater(release, theirs)) await this.ask("supersede", release);
  }

  /** The offer is not awaited, or a cancellation could overtake the run that follows. If it fails, so does that run. */
  offer(values: Offer): void {
    const text = JSON.stringify(values);
    if (text !== this.offered) this.ask("offer", values).catch(() => {});
    this.offered = text;
  }

  /** Keeps the process alive meanwhile. */
  async untilClosed(): Promise<void> {
    const awaited = ++this.lastId;
    this.socket.ref();
    if (this.isOpen) await new Promise((resolve) => this.waiting.set(awaited, resolve));
  }

  close(): void {
    this.socket.destroy();
  }
}
