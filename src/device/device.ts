import type { Picture } from "../core/call.ts";
import type { SandboxName } from "../core/settings/settings.ts";
import type { Language } from "../workers/languages.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "./copying.ts";
import type { GitDevice } from "./git-facts.ts";
import type { SessionUse, Share } from "./share.ts";
import type { SnapshotDevice } from "./snapshot-device.ts";
import type { StorageDevice } from "./storage-device.ts";

/**
 * A machine that hosts sessions. Everything that crosses this seam is plain data, and every method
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

export const PROMISES = [
  "files",
  "network",
  "unix_sockets",
  "hidden_files",
  "descendants",
  "processes",
  "memory_total",
  "disk",
] as const;
export type Promised = (typeof PROMISES)[number];

export interface SessionRequest {
  sessionId: string;
  name: string | null;
  language: Language;
  /** Its workdir and workers go when its one run ends. */
  throwAway: boolean;
  owner: Owner;
}

export interface Owner {
  workspaceId: string;
  personId: string;
  conversationId: string | null;
}

/** Who makes a call on a session, as far as that can be told. */
export interface Actor {
  via: "mcp" | "command" | "page";
  /** The conversation's id, or `client` where there is none that lasts. */
  conversation: string;
  /** False where the conversation is a guess, which two chats can share. `client` then tells them apart. */
  isNamed: boolean;
  client: string;
  /** The conversation that holds the session. */
  holder: string | null;
}

export interface Limits {
  memory_mb: number;
  disk_mb: number;
  processes: number;
  output_mb: number;
  max_run_seconds: number;
}

/** Beyond the workdir, the temp folder and the interpreter. */
export interface Grants {
  read: string[];
  write: string[];
  network: boolean;
  /** As `host:port`. */
  net: string[];
  /** Only the names. */
  env: string[];
  gpu: boolean;
}

export interface Interpreter {
  path: string;
  /** Where the path led when it was probed. */
  realPath: string;
  version: string;
  prefixes: string[];
  importPaths: string[];
  userBase: string | null;
  /** The project's files may have chosen it, so it may run only inside a sandbox. */
  isProjects?: boolean | undefined;
}

/** What a session keeps for life, and hands on to its snapshots and forks. */
export interface SessionSetup {
  project: string | null;
  interpreter: Interpreter;
  sandbox: SandboxName;
  limits: Limits;
  grants: Grants;
  userHome: string;
  /** Closed to code even where they lie under a folder that it may read. */
  privateFolders: string[];
  /** Seconds of idleness before it hibernates, when all its variables can be saved and when some cannot. */
  hibernatesAfter: { saved: number; unsaved: number };
  /** The id of the first session or import that it descends from. A roll-back stays within a family. */
  family: string;
  /** The latest sessions that it descends from. Their workdirs' paths may be in its variables. */
  ancestors: string[];
  /** In a cluster: the latest paths that its workdir and theirs have had, the present one last. */
  workdirs?: string[] | undefined;
  /** The snapshot that it began as. */
  forkedFrom?: string | undefined;
}

export interface SessionRecord extends SessionRequest, SessionSetup {
  format: number;
  createdAt: string;
}

export interface Started {
  workdir: string;
  unenforced: Promised[];
  /** Its own, those of `sessionwell allow`, and the folders that were opened since the project points to them. */
  grants: Grants;
  /** Those of its interpreter and toolchains, outside the system's. */
  programFolders?: string[];
  /** What the person could open to it, or has granted in vain. */
  note?: string | undefined;
}

export interface SessionStatus {
  state: "idle" | "busy" | "hibernated";
  alive: boolean;
  workdir: string;
  /** In a cluster: the name of its device, if it is on one. */
  device?: string | null;
  /** In a cluster: what went with a lost device, until a run or a roll-back has followed. */
  note?: string | undefined;
}

export interface Variable {
  name: string;
  type: string;
  /** The worker that holds it. */
  language?: string;
  size?: number;
  shape?: number[];
  bytes?: number;
}

export interface SessionDetails {
  state: SessionStatus["state"];
  variables: Variable[];
  variableCount: number;
  /** Why the variables may be out of date. */
  note?: string;
  runs: RunSummary[];
  /** Only the session's own have a language. */
  packages: { name: string; version: string; language?: string }[];
  memoryBytes: number | null;
  diskBytes: number;
  checkpoint: { at: string; bytes: number } | null;
}

export interface SessionOutline {
  state: SessionStatus["state"];
  workdir: string;
  variables: string[];
  checkpointAt: string | null;
  /** What that checkpoint lacks. */
  skipped: Skipped[];
  /** Why it was not saved now, though that was asked for. */
  unsaved?: string | undefined;
  /** Set when a worker has died with state that no checkpoint has. */
  loss?: string | undefined;
  /** The newest first: the last ten, and any that is still going. */
  runs: RunSummary[];
}

export interface RunRequest {
  runId: string;
  language: Language;
  code: string;
  stdin: string | undefined;
  timeoutSeconds: number | undefined;
  restart: boolean;
  memoryMb: number | undefined;
  cpuSeconds: number | undefined;
  by?: Actor;
}

export interface WantedPackage {
  language: "python3" | "node";
  name: string;
  extras: string[];
  /** In the registry's own notation, or "latest". */
  version: string | undefined;
}

export interface InstalledPackage {
  name: string;
  version: string;
  replaced?: string;
}

export interface RunView {
  /** How long to wait for the run to finish. */
  waitMs: number;
  /** Absent: the start and the end of the output. */
  offset?: number | undefined;
  mostBytes: number;
  /** The reader will not pass `recovered` on, so it is kept for one who does. */
  isPeek?: boolean;
  /** For the whole report as JSON, where escapes make text longer. */
  mostCharacters?: number | undefined;
}

export const VERDICTS = ["OK", "RTE", "TLE", "MLE", "OLE", "CANCELLED"] as const;
export type Verdict = (typeof VERDICTS)[number];
export type RunState = "running" | "finished";

export interface RunSummary {
  run_id: string;
  language: string;
  code: string;
  state: RunState;
  verdict: Verdict | null;
  submitted_at: string;
  duration_ms: number | null;
}

export interface Blocked {
  what: string;
  remedy: string;
}

export interface Recovered {
  language: string;
  why: string;
  checkpoint_at: string | null;
  lost_runs: string[];
  lost_run_count: number;
  skipped_variables: Skipped[];
}

export interface Skipped {
  name: string;
  reason: string;
}

export interface RunOutcome {
  verdict: Verdict;
  exit_code: number;
  duration_ms: number;
  artifacts_created?: { path: string; size: number }[];
  artifacts_omitted?: number;
  blocked?: Blocked;
  compile_error?: boolean;
  stale_modules?: string[];
  installed?: InstalledPackage[];
  note?: string;
}

export interface RunReport extends Partial<RunOutcome> {
  run_id: string;
  state: RunState;
  stdout: string;
  stderr: string;
  result?: string;
  output_truncated?: boolean;
  next_offset?: number;
  seconds_left?: number;
  progress_bar?: string;
  queued?: boolean;
  unenforced?: string[];
  recovered?: Recovered;
  meanwhile?: string;
  throw_away?: boolean;
  pictures?: Picture[];
}

export interface ListedFile {
  /** Sorts the list, and stays exact for a name that is not UTF-8. */
  key: string;
  row: { path: string; type: "file" | "directory" | "symlink" | "other"; size: number };
}

/** Where a granted variable's value lies. */
export interface MaskedRange {
  start: number;
  end: number;
  name: string;
}

export interface FilePart {
  path: string;
  size: number;
  /** A granted value is overwritten with as many stars. */
  base64: string;
  /** Counted from the start of the file. */
  masked?: MaskedRange[];
}
