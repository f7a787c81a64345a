/**
 * A call is a series of NATS requests, all made by the caller, each of which is safe to repeat. It sends the arguments a
 * piece at a time, asks until the outcome is there, and fetches that a piece at a time. A small, quick call is one request.
 */
import type { NatsConnection } from "@nats-io/transport-node";
import { asRefusal, Refusal, type RefusalCode } from "../../../core/errors.ts";
import { type Host, NotOwner } from "../seams.ts";

/** A device answers every request within this, if only to say that it is still working. */
export const HOLD_MS = 1000;
const MOST_PIECE_BYTES = 512 * 1024;
const HEAD_BYTES = 512;

type MethodsOf<T> = {
  [Key in keyof T & string]: T[Key] extends (...args: never[]) => unknown
    ? Key
    : `${Key}.${MethodsOf<T[Key]>}`;
}[keyof T & string];

export const HOST_METHODS: Record<MethodsOf<Host>, true> = {
  requireRunsCode: true,
  newSetup: true,
  createSession: true,
  startSession: true,
  sessionStatus: true,
  sessionUse: true,
  setShare: true,
  inspectSession: true,
  outlineSession: true,
  removeSession: true,
  run: true,
  install: true,
  inspectRun: true,
  cancelRun: true,
  listFiles: true,
  readFile: true,
  writeFile: true,
  copyTurn: true,
  "snapshots.save": true,
  "snapshots.fork": true,
  "snapshots.rollBack": true,
  "storage.sessionDisk": true,
  "storage.lastWorkAt": true,
};

export type Step =
  /** The piece follows. The call begins once the device has `bytes` in all. */
  | { step: "send"; method: string; offset: number; bytes: number }
  /** The outcome's piece at `offset`, once there is one. */
  | { step: "ask"; offset: number }
  /** The caller has the outcome, or wants it no more. */
  | { step: "release" };

export type Request = Step & { format: number; id: string; cancelled: boolean };

export type Reply =
  /** How much of the arguments it has. That stays 0 while it has no room for them. */
  | { state: "receiving"; offset: number }
  | { state: "working"; progress?: string | undefined }
  /** The piece follows. */
  | { state: "done"; bytes: number }
  /** It never came, or the device has restarted. */
  | { state: "unknown" }
  | { state: "other-format"; format: number };

export type Outcome =
  | { value: unknown }
  | { notOwner: string }
  | { refusal: { code: RefusalCode; message: string; remedy: string; details: Record<string, unknown> } };

export function deviceSubject(deviceId: string): string {
  return `device.${deviceId}`;
}

export function pieceBytes({ info }: NatsConnection): number {
  return Math.min(MOST_PIECE_BYTES, (info?.max_payload ?? MOST_PIECE_BYTES) - HEAD_BYTES);
}

export function failed(error: unknown): Outcome {
  if (error instanceof NotOwner) return { notOwner: error.message };
  const { code, message, remedy, details } = asRefusal(error);
  return { refusal: { code, message, remedy, details } };
}

export function returned(outcome: Outcome): unknown {
  if ("notOwner" in outcome) throw new NotOwner(outcome.notOwner);
  if (!("refusal" in outcome)) return outcome.value;
  const { code, message, remedy, details } = outcome.refusal;
  throw new Refusal(code, message, remedy, details);
}
