import type { RefusalCode } from "../../core/errors.ts";
import type {
  Actor,
  RunReport,
  RunRequest,
  RunView,
  SessionDetails,
  SessionOutline,
  SessionStatus,
  SessionUse,
  Share,
  Started,
  WrittenFile,
} from "../../device/device.ts";
import type { SupervisorOperations } from "../../device/operations.ts";
import type { Undone, VariableNames } from "../../device/snapshot-device.ts";
import type { Held } from "../../snapshots/drafts.ts";
import type { Offer } from "../grants/grant-store.ts";
import type { OutputsSoFar } from "../history/run-outputs.ts";
import type { SnapshotOrigin } from "../history/saved-history.ts";
import type { InstallOrder } from "../packages/staging.ts";
import type { ViewAccess } from "../view/linked-files.ts";
import type { NewBase } from "../view/new-bases.ts";

/**
 * Servers and supervisors speak JSON lines. The supervisor's first line is a `Greeting`.
 * Builds of different ages share sessions, so an operation keeps its meaning: a new meaning gets a new name.
 */
export const PROTOCOL_VERSION = 1;

export interface Greeting {
  protocol: number;
  release?: Release;
}

export interface CodeRequest extends RunRequest {
  /** Whether a worker may advise install_package. */
  canInstall: boolean;
  /** The caller is on another machine, and is told nothing about this one. */
  isRemote?: boolean;
}

export interface InstallRequest extends Partial<Omit<RunRequest, "language">> {
  runId: string;
  /** An install has no language, so that no worker's recovery counts it among its runs. */
  language: "install";
  code: string;
  order: InstallOrder;
}

export type Job = CodeRequest | InstallRequest;

/** Every operation is safe to repeat, which is what a server does when the connection drops. */
export interface SupervisorApi extends SupervisorOperations {
  offer(values: Offer): Promise<void>;
  start(): Promise<Omit<Started, "workdir">>;
  status(): Promise<Omit<SessionStatus, "workdir">>;
  /** Gives undefined while the session has neither a sandbox nor a run. */
  use(isExact: boolean): Promise<SessionUse | undefined>;
  share(share: Share): Promise<void>;
  inspect(): Promise<Omit<SessionDetails, "packages">>;
  outline(saves: boolean): Promise<SessionOutline>;
  run(request: Job, view: RunView): Promise<RunReport>;
  writeFile(path: string, base64: string): Promise<WrittenFile>;
  /** Brings the view up to date, unless the session is busy. `isThorough` first records every change in its folder. */
  syncView(isThorough: boolean): Promise<ViewAccess | undefined>;
  /** Replaces the view's links on these paths by private copies. */
  makePrivate(paths: string[]): Promise<void>;
  /** See `View.setBases`. */
  setBases(bases: NewBase[]): Promise<void>;
  /** Lets a copy into the workdir begin, which lasts until the connection closes. Gives the bytes to spare. */
  admitFiles(paths: string[], growth: number): Promise<number>;
  /** Keeps the session awake, and lets its code listen on the port, until the connection closes. */
  forward(port: number): Promise<{ hasOwnLoopback: boolean; isGrant: boolean }>;
  /** A command that runs the one after it in the sandbox's network. It differs for each sandbox. */
  wayIntoNetwork(): Promise<string[] | undefined>;
  /** Checkpoints in full, and keeps runs waiting until the connection closes. `evenIfBusy` takes a busy session as it is. */
  hold(evenIfBusy: boolean): Promise<Held>;
  /** Like `hold`, until an `adopt` on this connection has ended. Undefined when this roll-back has been made already. */
  holdForRollBack(rollBack: RollBack): Promise<Held | undefined>;
  /** Swaps in the `files` and `variables` of a folder, which it takes over, and starts the session on them. */
  adopt(staged: string): Promise<Omit<Started, "workdir"> & VariableNames>;
  /** Keeps an undo point readable until the connection closes. Runs go on. */
  holdPoint(pointId: string): Promise<Held>;
  /** See `undoTo` in the table of operations. */
  undoToPoint(pointId: string, wayBackId: string, by: Actor): Promise<Omit<Undone, "workdir" | "session">>;
  /** Frees the ways back from an undo that have expired. It starts no code, and is no use of the session. */
  dropExpiredPoints(): Promise<void>;
  /** Says whether the session is at work. Asking does not count as a use of it. */
  standing(watchedRunId?: string): Promise<Activity>;
  /** Names a later release. The supervisor gives the session up to it as soon as that loses nothing. */
  supersede(successor: Release): Promise<void>;
  /** Answers once the sandbox is gone, then exits. Every version of the protocol must keep this operation. */
  stop(): Promise<void>;
}

/** The connection that a request came on. An operation gets it after its own arguments. */
export interface Peer {
  readonly isGone: boolean;
  gone(): Promise<unknown>;
}

export interface RollBack {
  /** Completes "rolled this session back to". */
  snapshotId: string;
  origin?: SnapshotOrigin;
  undoId: string;
  by: Actor;
}

export interface Activity {
  isLive: boolean;
  isBusy: boolean;
  /** Whether the session has been left alone for long enough to have saved its variables. */
  isQuiet: boolean;
  /** The length of the history's index. Absent while the history on the disk is behind the journal. */
  historyPlaces?: number | undefined;
  /** Of the run that was asked about. */
  soFar?: OutputsSoFar | undefined;
}

export type Operation = keyof SupervisorApi;
export type Answer<Op extends Operation> = Awaited<ReturnType<SupervisorApi[Op]>>;

export interface WireRequest {
  id: number;
  /** An `Operation`, or one that an extension adds. */
  op: string;
  args: unknown[];
}

export interface WireReply {
  id: number;
  value?: unknown;
  refusal?: { code: RefusalCode; message: string; remedy: string };
}

/** A build's supervisor and workers, as copied into the home. */
export interface Release {
  version: string;
  runtimeHash: string;
  protocol: number;
  /** Orders builds that have the same version, as builds from git do. */
  installedAt: number;
}
