import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Msg, PermissionViolationError } from "@nats-io/transport-node";
import { Refusal } from "../../core/errors.ts";
import { CLUSTER_FORMAT } from "../format.ts";
import type { Wire } from "./connection.ts";
import { HOST_METHODS, type Host } from "./host-api.ts";
import { returned } from "./outcome.ts";
import {
  deviceSubject,
  HOLD_MS,
  pieceBytes,
  type Reply,
  type Request,
  readOutcome,
  readReply,
  type Step,
} from "./protocol.ts";
import { type Channels, framed, pack } from "./values.ts";

const REPLY_MS = HOLD_MS + 1000;
const RETRY_MS = 150;
/** A smaller outcome is left to expire, which saves a message. */
const RELEASED_FROM_BYTES = 16 * 1024;

/** The device has no trace of the call, which may have been done in part or whole. The caller should make it again. */
export class CallLost extends Error {}

/** Awaited each time that a device fails to answer while NATS does. It throws to end the wait. */
export type Patience = (silentMs: number) => Promise<void>;

/** A device on another machine. */
export function remoteHost(wire: Wire, deviceId: string, patience: Patience): Host {
  const host: Record<string, unknown> = {};
  for (const method of HOST_METHODS) {
    const call = (...args: unknown[]) => new RemoteCall(wire, deviceId, patience).make(method, args);
    const [part = "", name] = method.split(".");
    host[part] = name ? Object.assign(host[part] ?? {}, { [name]: call }) : call;
  }
  return host as unknown as Host;
}

class RemoteCall {
  private readonly id = randomUUID();
  private readonly channels: Channels = {};
  private readonly subject: string;

  constructor(
    private readonly wire: Wire,
    deviceId: string,
    private readonly patience: Patience,
  ) {
    this.subject = deviceSubject(deviceId);
  }

  async make(method: string, args: unknown[]): Promise<unknown> {
    const packed = pack(args, this.channels);
    // This message only hurries the cancellation, which every later request carries too.
    const release = () => this.wire.publish(this.subject, this.frame({ step: "release" }));
    this.channels.signal?.addEventListener("abort", release);
    try {
      const outcome = await this.converse(method, packed);
      if (outcome.length >= RELEASED_FROM_BYTES) release();
      return returned(readOutcome(outcome));
    } finally {
      this.channels.signal?.removeEventListener("abort", release);
    }
  }

  private async converse(method: string, packed: Buffer): Promise<Buffer> {
    const pieces: Buffer[] = [];
    let fetched = 0;
    let reply: Reply | undefined = { state: "receiving", offset: 0 };
    let heardAt = performance.now();
    for (;;) {
      const answer: [Reply, Buffer] | undefined = await (reply?.state === "receiving"
        ? this.request({ step: "send", method, offset: reply.offset, bytes: packed.length }, packed)
        : this.request({ step: "ask", offset: fetched }));
      reply = answer?.[0];
      if (!answer) {
        await this.wire.check();
        await this.patience(performance.now() - heardAt);
        await sleep(RETRY_MS);
        continue;
      }
      heardAt = performance.now();
      if (reply?.state === "unknown") throw new CallLost();
      if (reply?.state === "other-format") throw otherFormat(reply.format);
      if (reply?.state === "working" && reply.progress !== undefined)
        this.channels.progress?.(reply.progress);
      if (reply?.state !== "done") continue;
      pieces.push(answer[1]);
      fetched += answer[1].length;
      if (fetched >= reply.bytes) return Buffer.concat(pieces);
    }
  }

  /** Gives undefined if no answer came, for whatever reason. */
  private async request(step: Step, packed?: Buffer): Promise<[Reply, Buffer] | undefined> {
    const connection = await this.wire.connected();
    const offset = step.step === "send" ? step.offset : 0;
    const data = this.frame(
      step,
      ...(packed ? [packed.subarray(offset, offset + pieceBytes(connection))] : []),
    );
    const subject = this.wire.subject(this.subject);
    let message: Msg;
    try {
      message = await connection.request(subject, data, { timeout: REPLY_MS });
    } catch (error) {
      if ((error as Error).cause instanceof PermissionViolationError) throw notPermitted(subject);
      return undefined;
    }
    return readReply(message.data);
  }

  private frame(step: Step, ...piece: Buffer[]): Buffer {
    const cancelled = this.channels.signal?.aborted ?? false;
    return framed({ format: CLUSTER_FORMAT, id: this.id, cancelled, ...step } satisfies Request, ...piece);
  }
}

function otherFormat(format: number): Refusal {
  return new Refusal(
    "conflict",
    `The device speaks version ${format} of the cluster's protocol, and this Sessionwell version ${CLUSTER_FORMAT}. Nothing was done.`,
    "The operator should run the same release of Sessionwell on every machine.",
  );
}

function notPermitted(subject: string): Refusal {
  return new Refusal(
    "permission_denied",
    `NATS does not let this user make requests to ${subject}.`,
    "The operator should let it publish and subscribe to sessionwell.> and _INBOX.>.",
  );
}
