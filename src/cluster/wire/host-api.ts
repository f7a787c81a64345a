import type { CopyOffer, CopyRequest, CopyResult, Piece } from "../../device/copying.ts";
import type { Device, SessionSetup } from "../../device/device.ts";
import { type OperationName, SESSION_OPERATIONS, type SessionOperations } from "../../device/operations.ts";
import type { SnapshotDevice } from "../../device/snapshot-device.ts";
import type { StorageDevice } from "../../device/storage-device.ts";
import type { Outcome } from "./outcome.ts";

/** What a device answers over NATS. A call that needs a session claims it first, or throws `NotOwner`. */
export interface Host
  extends SessionOperations,
    Pick<Device, "requireRunsCode" | "createSession" | "removeSession"> {
  readonly snapshots: Pick<SnapshotDevice, "save" | "fork" | "rollBack">;
  readonly storage: Pick<StorageDevice, "sessionDisk" | "lastWorkAt">;
  copyTurn(sessionId: string, turn: CopyTurn, cancelled: AbortSignal): Promise<CopyAnswer>;
  /** Gives the setup that a session made on this device would get. An import needs one. */
  newSetup(family: string): Promise<SessionSetup>;
}

export interface Batch {
  pieces: Piece[];
  /** The error that stopped the reading after these pieces. */
  fault?: Outcome;
}

/** The caller's turn in a copy. The first turn has `request`. The end that sends gives its `offer` first, and then batches. */
export interface CopyTurn {
  copyId: string;
  request?: CopyRequest;
  offer?: CopyOffer;
  batch?: Batch;
  /** Set when the caller is the receiver, and wants no more batches. */
  isLast?: boolean;
}

/** The device's turn in a copy. An answer with no offer, batch or result asks for the next batch. */
export interface CopyAnswer {
  offer?: CopyOffer;
  batch?: Batch;
  result?: CopyResult;
  progress?: string | undefined;
}

type MethodsOf<T> = {
  [Key in keyof T & string]: T[Key] extends (...args: never[]) => unknown
    ? Key
    : `${Key}.${MethodsOf<T[Key]>}`;
}[keyof T & string];

const OTHER_METHODS: Record<Exclude<MethodsOf<Host>, OperationName>, true> = {
  requireRunsCode: true,
  newSetup: true,
  createSession: true,
  removeSession: true,
  copyTurn: true,
  "snapshots.save": true,
  "snapshots.fork": true,
  "snapshots.rollBack": true,
  "storage.sessionDisk": true,
  "storage.lastWorkAt": true,
};

/** The names of the calls that may cross NATS. */
export const HOST_METHODS = Object.keys({ ...SESSION_OPERATIONS, ...OTHER_METHODS });
