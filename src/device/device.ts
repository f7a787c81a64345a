import type { Language } from "../workers/languages.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "./copying.ts";
import type { GitDevice } from "./git-facts.ts";
import type { RunReport, RunRequest, RunState, RunView, WantedPackage } from "./runs.ts";
import type {
  FilePart,
  ListedFile,
  SessionDetails,
  SessionOutline,
  SessionRecord,
  SessionRequest,
  SessionStatus,
  SessionUse,
  Share,
  Started,
} from "./sessions.ts";
import type { SnapshotDevice } from "./snapshot-device.ts";
import type { StorageDevice } from "./storage-device.ts";

export * from "./runs.ts";
export * from "./sessions.ts";

/**
 * A machine that hosts sessions. Everything that crosses this interface is plain data, and every method
 * is safe to repeat, so that a device on another machine can be a transport around the local one.
 * Types whose fields reach a tool's result use the result's own names.
 */
export interface Device {
  readonly snapshots: SnapshotDevice;
  readonly git: GitDevice;
  readonly storage: StorageDevice;
  /** Its sessions get their grants and limits from other settings than this server's. */
  readonly hasOwnSettings: boolean;
  languages(): Promise<Language[]>;
  /** Whether a session started now would have a sandbox. */
  confinesCode(): Promise<boolean>;
  /** Refuses as it would refuse any new session now. */
  requireRunsCode(): Promise<void>;
  /** At least those of its sessions that the index lacks. */
  sessionsToIndex(): Promise<string[]>;
  /** Fixes the session's project, interpreter, limits and grants from this device's settings. */
  createSession(request: SessionRequest): Promise<SessionRecord>;
  readSession(sessionId: string): Promise<SessionRecord | undefined>;
  startSession(sessionId: string): Promise<Started>;
  /** Wakes nothing. Undefined when the session is gone. */
  sessionStatus(sessionId: string): Promise<SessionStatus | undefined>;
  /** Likewise. `isExact` has a live session's files walked, and not estimated. A silent one is live, but too busy to say. */
  sessionUse(sessionId: string, isExact: boolean): Promise<SessionUse | "silent" | undefined>;
  /** It holds until the next one, or until the session hibernates. A hibernated one takes it only with `wakes`. */
  setShare(sessionId: string, share: Share, wakes: boolean): Promise<void>;
  inspectSession(sessionId: string): Promise<SessionDetails>;
  /** With `saves`, an idle session is checkpointed first. A busy one is never waited for. */
  outlineSession(sessionId: string, saves: boolean): Promise<SessionOutline>;
  /** False when it was gone already. */
  removeSession(sessionId: string): Promise<boolean>;

  /** A run id that the session knows is reported on, and never run again. */
  run(sessionId: string, request: RunRequest, view: RunView): Promise<RunReport>;
  /** A run that installs a package, with this device's registry settings. */
  install(sessionId: string, runId: string, wanted: WantedPackage, view: RunView): Promise<RunReport>;
  inspectRun(sessionId: string, runId: string, view: RunView): Promise<RunReport>;
  cancelRun(sessionId: string, runId: string): Promise<{ cancelled: boolean; state: RunState }>;

  listFiles(sessionId: string, path: string, after: string | undefined, most: number): Promise<ListedFile[]>;
  readFile(sessionId: string, path: string, offset: number, most: number): Promise<FilePart>;
  writeFile(sessionId: string, path: string, base64: string): Promise<{ path: string; size: number }>;
  copyFiles(sessionId: string, request: CopyRequest, observer: CopyObserver): Promise<CopyResult>;
}

/** Passes a short text to every front end of a cluster. While NATS is away, nobody hears it. */
export interface Broadcast {
  tell(text: string): void;
  hear(listener: (text: string) => void): void;
}
