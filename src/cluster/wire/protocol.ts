/**
 * A call is a series of NATS requests, all made by the caller, each of which is safe to repeat. It sends the arguments a
 * piece at a time, asks until the outcome is there, and fetches that a piece at a time. A small, quick call is one request.
 */

import type { NatsConnection } from "@nats-io/transport-node";
import * as z from "zod";
import { CLUSTER_FORMAT } from "../format.ts";
import { type Outcome, outcome } from "./outcome.ts";
import { damagedMessage, unframed, unpack } from "./values.ts";

/** A device answers every request within this time, if only to say that it is still working. */
export const HOLD_MS = 1000;
const MOST_PIECE_BYTES = 512 * 1024; // @limit natsPieceBytes
const HEAD_BYTES = 512;

const offset = z.int().min(0);
const bytes = z.int().min(1);

const step = z.discriminatedUnion("step", [
  /** A piece of the arguments follows. The call begins once the device has `bytes` in all. */
  z.object({ step: z.literal("send"), method: z.string(), offset, bytes }),
  /** Asks for the outcome's piece at `offset`, once there is an outcome. */
  z.object({ step: z.literal("ask"), offset }),
  /** The caller has the outcome, or wants it no more. */
  z.object({ step: z.literal("release") }),
]);
const ofCall = z.object({ format: z.int(), id: z.string(), cancelled: z.boolean() });

const reply = z.discriminatedUnion("state", [
  /** `offset` is how much of the arguments the device has. It stays 0 while the device has no room for them. */
  z.object({ state: z.literal("receiving"), offset }),
  z.object({ state: z.literal("working"), progress: z.string().optional() }),
  /** A piece of the outcome follows. */
  z.object({ state: z.literal("done"), bytes }),
  /** The call never arrived, or the device has restarted since. */
  z.object({ state: z.literal("unknown") }),
  z.object({ state: z.literal("other-format"), format: z.int() }),
]);

export type Step = z.infer<typeof step>;
export type Request = Step & z.infer<typeof ofCall>;
export type Reply = z.infer<typeof reply>;

/** Gives no request for a message of another version, whose fields may be any. */
export function readRequest(data: Uint8Array): [Request | undefined, Buffer] {
  const [head, piece] = unframed<{ format?: unknown } | null>(data);
  if (head?.format !== CLUSTER_FORMAT) return [undefined, piece];
  return [{ ...checked(ofCall, head), ...checked(step, head) }, piece];
}

export function readReply(data: Uint8Array): [Reply, Buffer] {
  const [head, piece] = unframed(data);
  const read = checked(reply, head);
  // After an empty piece, the caller would ask for the same offset for ever.
  if (read.state === "done" && piece.length === 0) throw damagedMessage();
  return [read, piece];
}

export function readOutcome(packed: Buffer): Outcome {
  return checked(outcome, unpack(packed));
}

function checked<T>(shape: z.ZodType<T>, value: unknown): T {
  const { data } = shape.safeParse(value);
  if (data === undefined) throw damagedMessage();
  return data;
}

export function deviceSubject(deviceId: string): string {
  return `device.${deviceId}`;
}

export function pieceBytes({ info }: NatsConnection): number {
  return Math.min(MOST_PIECE_BYTES, (info?.max_payload ?? MOST_PIECE_BYTES) - HEAD_BYTES);
}
