import { setTimeout as sleep } from "node:timers/promises";
import type { Msg } from "@nats-io/transport-node";
import { Refusal } from "../../core/errors.ts";
import { MB, quote } from "../../core/text.ts";
import { CLUSTER_FORMAT } from "../format.ts";
import type { Wire } from "./connection.ts";
import { HOST_METHODS, type Host } from "./host-api.ts";
import { deviceSubject, pieceBytes, type Reply, type Request, readRequest } from "./protocol.ts";
import { ServedCall } from "./served-call.ts";
import { framed } from "./values.ts";

/** How long a call is kept for a caller that has fallen silent. */
const KEPT_MS = 15_000;
const SWEEP_EVERY_MS = 2000;
/** The most memory for the large arguments of all calls together. A call that would pass it waits. */
const MOST_HELD_BYTES = 128 * MB; // @limit heldArgumentBytes
const LARGE_BYTES = MB; // @limit largeArgumentBytes
const ROOM_WAIT_MS = 50;
const PARTING_MS = 2000;

export interface Serving {
  /** Gives the calls under way a moment to end. Their callers repeat the rest. */
  stop(): Promise<void>;
}

/** Answers for the device, and keeps the process alive, until it is stopped. Refuses where NATS cannot be reached. */
export async function serveHost(wire: Wire, deviceId: string, host: Host): Promise<Serving> {
  const calls = new ServedCalls(wire, host);
  await wire.connected();
  const stopListening = wire.listen(deviceSubject(deviceId), (message) => {
    // A caller repeats what gets no answer.
    calls.answer(message).catch(() => {});
  });
  await wire.check();
  const sweeper = setInterval(() => calls.sweep(), SWEEP_EVERY_MS);
  return {
    async stop() {
      const giveUp = performance.now() + PARTING_MS;
      while (calls.isWorking() && performance.now() < giveUp) await sleep(ROOM_WAIT_MS);
      stopListening();
      clearInterval(sweeper);
    },
  };
}

class ServedCalls {
  private readonly calls = new Map<string, ServedCall>();

  constructor(
    private readonly wire: Wire,
    private readonly host: Host,
  ) {}

  async answer(message: Msg): Promise<void> {
    const [request, piece] = readRequest(message.data);
    const [reply, ...rest] = await this.replyTo(request, piece);
    // The connection that brought the request may have been replaced.
    if (message.reply) (await this.wire.connected()).publish(message.reply, framed(reply, ...rest));
  }

  isWorking(): boolean {
    return [...this.calls.values()].some((call) => call.isWorking);
  }

  sweep(): void {
    const expiry = performance.now() - KEPT_MS;
    for (const [id, call] of this.calls) if (call.heardAt < expiry && !call.isWorking) this.calls.delete(id);
  }

  private async replyTo(request: Request | undefined, piece: Buffer): Promise<[Reply, ...Buffer[]]> {
    if (!request) return [{ state: "other-format", format: CLUSTER_FORMAT }];
    if (request.step === "send" && request.offset === 0 && !this.calls.has(request.id)) {
      if (!this.hasRoomFor(request.bytes)) return sleep(ROOM_WAIT_MS, [{ state: "receiving", offset: 0 }]);
      this.calls.set(request.id, new ServedCall(request.bytes));
    }
    const call = this.calls.get(request.id);
    if (!call) return [{ state: "unknown" }];
    call.heardAt = performance.now();
    if (request.cancelled) call.cancellation.abort();
    if (request.step === "release") {
      if (!call.isWorking) this.calls.delete(request.id);
      return [{ state: "unknown" }];
    }
    if (request.step === "send")
      call.receive(request.offset, piece, (args) => this.invoke(request.method, args));
    if (call.received < call.argumentBytes) return [{ state: "receiving", offset: call.received }];
    const progress = await call.awaitNews();
    if (!call.outcome || progress !== undefined) return [{ state: "working", progress }];
    const offset = request.step === "ask" ? request.offset : 0;
    const end = offset + pieceBytes(await this.wire.connected());
    return [{ state: "done", bytes: call.outcome.length }, call.outcome.subarray(offset, end)];
  }

  private hasRoomFor(bytes: number): boolean {
    if (bytes < LARGE_BYTES) return true;
    const large = [...this.calls.values()].filter((call) => call.heldBytes >= LARGE_BYTES);
    return large.length === 0 || large.reduce((sum, call) => sum + call.heldBytes, bytes) <= MOST_HELD_BYTES;
  }

  private invoke(method: string, args: unknown[]): Promise<unknown> {
    if (!HOST_METHODS.includes(method)) {
      throw new Refusal(
        "conflict",
        `The device does not know the call ${quote(method)}.`,
        "The operator should run the same release of Sessionwell on every machine.",
      );
    }
    const names = method.split(".");
    const owner = names.slice(0, -1).reduce<object>((part, name) => Reflect.get(part, name), this.host);
    return Reflect.apply(Reflect.get(owner, names.at(-1) ?? ""), owner, args);
  }
}
