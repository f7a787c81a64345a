import type { Language } from "../workers/languages.ts";
import type { ApplyDevice } from "./changes.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "./copying.ts";
import type { GitDevice } from "./git-facts.ts";
import type { SessionOperations } from "./operations.ts";
import type { SessionRecord, SessionRequest } from "./sessions.ts";
import type { SnapshotDevice } from "./snapshot-device.ts";
import type { StorageDevice } from "./storage-device.ts";

export * from "./runs.ts";
export * from "./sessions.ts";

/**
 * A machine that hosts sessions. Everything that crosses this interface is plain data, and every method
 * is safe to repeat, so that a device on another machine can be a transport around the local one.
 * Types whose fields reach a tool's result use the result's own names.
 */
export interface Device extends SessionOperations {
  readonly snapshots: SnapshotDevice;
  readonly git: GitDevice;
  readonly storage: StorageDevice;
  /** Whether the device's sessions get their grants and limits from other settings than this server's. */
  readonly hasOwnSettings: boolean;
  /** Absent where the project is on another machine. */
  applier?(): Promise<ApplyDevice>;
  languages(): Promise<Language[]>;
  /** Whether a session started now would have a sandbox. */
  confinesCode(): Promise<boolean>;
  /** Throws the refusal that a new session would get now, if there is one. */
  requireRunsCode(): Promise<void>;
  /** Lists at least those of the device's sessions that the database's index lacks. */
  sessionsToIndex(): Promise<string[]>;
  /** Only in a cluster: what went with a lost device, until a run or a roll-back has followed. */
  untoldLoss?(sessionId: string): Promise<string | undefined>;
  /** Fixes the session's project, interpreter, limits and grants from this device's settings. */
  createSession(request: SessionRequest): Promise<SessionRecord>;
  readSession(sessionId: string): Promise<SessionRecord | undefined>;
  /** Gives false when the session was gone already. */
  removeSession(sessionId: string): Promise<boolean>;
  copyFiles(sessionId: string, request: CopyRequest, observer: CopyObserver): Promise<CopyResult>;
}

/** Passes a short text to every front end of a cluster. While NATS is away, nobody hears it. */
export interface Broadcast {
  tell(text: string): void;
  hear(listener: (text: string) => void): void;
}
