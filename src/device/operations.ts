/**
 * Every operation on a session that exists. The local device, the supervisor's socket, a cluster's front end, NATS
 * and a cluster's device all forward calls by this table, so a new operation needs only a row and an implementation.
 * Arguments and results are plain data, and each operation is safe to repeat, because a lost call is made again.
 */

import { quote } from "../core/text.ts";
import type { ChangesPage, ChangesQuery, KeptPatch } from "./changes.ts";
import type { HistoryPage, HistoryQuery } from "./history.ts";
import type { Actor, Cancelled, RunReport, RunRequest, RunView, WantedPackage } from "./runs.ts";
import type {
  FilePart,
  ListedFile,
  SessionDetails,
  SessionOutline,
  SessionStatus,
  SessionUse,
  Share,
  Started,
  WrittenFile,
} from "./sessions.ts";
import type { Undone } from "./snapshot-device.ts";

/** Each name travels through NATS and the supervisor's socket, so a released one keeps its meaning. */
export const SESSION_OPERATIONS = {
  /** Starts the session's sandbox and its first worker. */
  startSession: byDevice<() => Started>(),
  /** Gives undefined when the session is gone. */
  sessionStatus: byDevice<() => SessionStatus | undefined>({ wakes: () => false }),
  /** `isExact` has a live session's files walked, not estimated. A "silent" session is live, but too busy to answer. */
  sessionUse: byDevice<(isExact: boolean) => SessionUse | "silent" | undefined>({ wakes: () => false }),
  /** The share holds until the next one, or until the session hibernates. */
  setShare: byDevice<(share: Share, wakes: boolean) => void>({ wakes: (_, wakes) => wakes }),
  inspectSession: byDevice<() => SessionDetails>(),
  /** With `saves`, an idle session is checkpointed first. A busy session is never waited for. */
  outlineSession: byDevice<(saves: boolean) => SessionOutline>(),

  /** A run id that the session knows is reported on, and never run again. */
  run: byDevice<(request: RunRequest, view: RunView) => RunReport>(),
  /** Starts a run that installs a package, with the device's registry settings. */
  install: byDevice<(runId: string, wanted: WantedPackage, view: RunView, by?: Actor) => RunReport>(),
  inspectRun: bySupervisor<(runId: string, view: RunView) => RunReport>(),
  cancelRun: bySupervisor<(runId: string) => Cancelled>(),
  /** A Python frame's column names and first rows, as text. Null while its worker is busy or has ended. */
  firstRows: bySupervisor<(variable: string) => { rows: string[][] | null }>(),
  /** Starts no sandbox. A run that the history lacks gives an empty page. */
  readHistory: byDevice<(query: HistoryQuery) => HistoryPage>(),
  /** The session's own runs that have an undo point, oldest first. */
  undoableRuns: byDevice<(wakes: boolean) => string[] | undefined>({ wakes: (wakes) => wakes }),
  /** Rolls back to an undo point, and keeps what that discards as the point `wayBackId`. A repeat does not roll back again. */
  undoTo: byDevice<(pointId: string, wayBackId: string, by: Actor) => Undone>({
    changes: (pointId) => `the roll-back to before ${pointId}`,
  }),

  countChanges: byDevice<() => number>(),
  readChanges: byDevice<(query: ChangesQuery) => ChangesPage>(),
  /** Writes the session's private changes as a patch that outlasts it. Gives undefined when it has none. */
  keepChanges: byDevice<() => KeptPatch | undefined>(),

  listFiles: byDevice<(path: string, after: string | undefined, most: number) => ListedFile[]>(),
  readFile: byDevice<(path: string, offset: number, most: number) => FilePart>(),
  writeFile: byDevice<(path: string, base64: string) => WrittenFile>({
    changes: (path) => `the write to ${quote(path)}`,
  }),
};

/** An operation's arguments after the session's id, and its result. */
type Signature = (...args: never[]) => unknown;

interface Routing<Call extends Signature> {
  /** Whether the call wakes a hibernated session, as it does by default. If not, a cluster answers undefined for one. */
  wakes?: undefined extends ReturnType<Call> ? (...args: Parameters<Call>) => boolean : never;
  /** Names the call's change to the session's files, so that a cluster backs it up, and can report it as lost. */
  changes?: (...args: Parameters<Call>) => string;
}

interface Row<Call extends Signature, Server> extends Routing<Call> {
  servedBy: Server;
  /** Never set: it only carries the type. */
  signature?: Call;
}

/** The implementation is in `runtime/local/local-device.ts`, which runs in the server and can read the session's folder. */
function byDevice<Call extends Signature>(routing: Routing<Call> = {}): Row<Call, "device"> {
  return { servedBy: "device", ...routing };
}

/**
 * The implementation is the method of that name in `runtime/supervisor/supervisor.ts`, which the call starts if need be.
 * No argument may be optional, because the method gets the calling server after its arguments.
 */
function bySupervisor<Call extends Signature>(
  ...[routing]: Parameters<Call> extends Required<Parameters<Call>>
    ? [Omit<Routing<Call>, "wakes">?]
    : [never]
): Row<Call, "supervisor"> {
  return { servedBy: "supervisor", ...routing };
}

type Table = typeof SESSION_OPERATIONS;
export type OperationName = keyof Table;
type CallOf<Name extends OperationName> = NonNullable<Table[Name]["signature"]>;
type ArgumentsOf<Name extends OperationName> = Parameters<CallOf<Name>>;
type AnswerOf<Name extends OperationName> = Promise<ReturnType<CallOf<Name>>>;
export type ServedBy<Server> = {
  [Name in OperationName]: Table[Name]["servedBy"] extends Server ? Name : never;
}[OperationName];

/** The operations as a feature calls them. */
export type SessionOperations = {
  [Name in keyof Table]: (sessionId: string, ...args: ArgumentsOf<Name>) => AnswerOf<Name>;
};

/** The operations that a supervisor must implement. It has one session, so they take no id. */
export type SupervisorOperations = {
  [Name in ServedBy<"supervisor">]: (...args: ArgumentsOf<Name>) => AnswerOf<Name>;
};

/** One call, as a layer that only forwards it sees it. */
export interface ForwardedCall {
  name: OperationName;
  sessionId: string;
  args: unknown[];
  wakes: boolean;
  change: string | undefined;
  /** Makes the same call on the next layer. */
  passTo(next: SessionOperations): Promise<unknown>;
}

/** Implements every operation with one function, which must answer as the operation does. */
export function forwardOperations(forward: (call: ForwardedCall) => Promise<unknown>): SessionOperations {
  const rows = Object.entries(SESSION_OPERATIONS) as [
    OperationName,
    Routing<(...args: unknown[]) => unknown>,
  ][];
  const methods = rows.map(([name, { wakes, changes }]) => [
    name,
    (sessionId: string, ...args: unknown[]) =>
      forward({
        name,
        sessionId,
        args,
        wakes: wakes?.(...args) ?? true,
        change: changes?.(...args),
        passTo: (next) => Reflect.apply(next[name], next, [sessionId, ...args]),
      }),
  ]);
  return Object.fromEntries(methods);
}
