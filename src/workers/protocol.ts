/**
 * What the supervisor and a worker say to each other, one JSON object a line. docs/workers.md has an example.
 * `python/_sessionwell/protocol.py` has the same shapes for the workers that are written in Python.
 */

/** Each operation's request and reply, without the `id` that pairs them. */
export interface Operations {
  run: { request: CellRequest; reply: RunReply };
  runProgram: { request: ProgramRequest; reply: RunReply };
  /** With `rowsOf`, which only Python takes, the reply has that frame's `rows` and nothing else. */
  describe: { request: { rowsOf?: string }; reply: DescribeReply };
  save: { request: SaveRequest; reply: TransferReply };
  load: { request: LoadRequest; reply: TransferReply };
  /** Asks which of these modules the code has imported. */
  imported: { request: { modules: string[] }; reply: { imported: string[] } };
}

export type Operation = keyof Operations;
export type Request<Op extends Operation> = { op: Op } & Operations[Op]["request"];
export type Reply<Op extends Operation> = Operations[Op]["reply"];

/** A request as a worker reads it. */
export type Numbered<Op extends Operation> = { [Each in Op]: { id: number } & Request<Each> }[Op];

/**
 * A line that gets no reply. `interrupt` stops the running code, and `insist` also kills what the code started.
 * `nothing` only arrives, which is enough to make a worker give up a save.
 */
export interface Notice {
  op: "interrupt" | "insist" | "nothing";
}

/** Comes between two requests when more has been granted, and gets no reply. */
export interface GrantNotice {
  op: "grant";
  /** These count as the environment that the worker started with, so that no save holds them. */
  variables: Record<string, string>;
  /** The worker enters its current folder again, since a new mount may have covered that. */
  hasNewMounts: boolean;
}

/** Comes before the reply to `load`, and names the variable being loaded, in case that one crashes the worker. */
export interface Progress {
  step: string;
}

/** A line with no `id`, which a worker sends when something is shown, between runs too. */
export type OutputLine = DisplayLine | ErrorLine;

export interface DisplayLine {
  /** A `result` is the value of a cell's last expression. */
  output: "display" | "result";
  /** The value in each MIME type: text as it is, bytes in base 64, and a JSON type as JSON text. */
  data: Record<string, string>;
  /** An object as JSON text. */
  metadata?: string;
  /** What the model reads, if that is not the `text/plain` form. */
  text?: string;
  picture?: { mimeType: string; data: string };
  displayId?: string;
  /** Replaces what was shown with `displayId`. */
  isUpdate?: boolean;
}

export interface ErrorLine {
  output: "error";
  name: string;
  message: string;
  /** All that the model reads, with the name and the message. */
  traceback: string;
}

/** Follows an output. The launcher answers once it has passed on the output and all that was printed before. */
export const WANTS_RECEIPT = "\x05";
/** Ends a line that an interrupt cut off. */
export const CANCEL_LINE = "\x18";

interface RunOptions {
  stdin: string | undefined;
  /** A limit for this run alone, below the session's. */
  memoryBytes: number | undefined;
}

export interface CellRequest extends RunOptions {
  language: string;
  code: string;
  /** The run's number, which tracebacks show as `<cell 3>`. */
  cell: number;
  /** The session ends after this run, so no later result could carry what timers and promises print. */
  isLast: boolean;
  /** Whether a failed import may advise install_package. */
  canInstall: boolean;
  /** Given if the view links to some of the project's own files. A write through a link is refused, unless it leads into `writable`. */
  viewLinks: { writable: string[] } | undefined;
}

/** A whole program. The worker replaces `$BUILD` in `run` with the private folder that holds `files`. */
export interface Program {
  files: Record<string, string>;
  compile: string[] | undefined;
  run: string[];
}

export type ProgramRequest = Program & RunOptions;

/** The limit that a failure may have come from. The supervisor has the last word. */
export type SuspectedLimit = "memory" | "disk" | "device_full" | "processes";

export interface RunReply {
  exitCode: number;
  limit?: SuspectedLimit | undefined;
  isCompileError?: boolean;
  /** The imported files that have changed on disk since they were imported. */
  staleModules?: string[];
  /** The `host:port` that a failed connection was meant for. */
  unreached?: string;
  effects?: RunEffects;
}

/**
 * What a run read and changed, from which the history picks the runs that made a variable. In every list, `*` is
 * anything at all. A name that starts with `@` is state that no variable holds, such as `@random`.
 */
export interface RunEffects {
  /** The names whose values from before the run mattered to it. */
  reads?: string[];
  /** The names that got a new value, so that their earlier values no longer matter. */
  binds?: string[];
  /** The globals that the functions in those new values would use, if they were called. */
  refers?: string[];
  /** The names whose values may have changed, in place or otherwise. */
  changes?: string[];
  /** The files and folders that the run may have read: relative to the workdir, under `$TMPDIR`, or absolute. */
  opens?: string[];
  /** The files and folders that the run may have written, moved or removed. */
  writes?: string[];
}

export interface DescribedVariable {
  name: string;
  type: string;
  /** A short value, whole, as the language writes it. */
  value?: string;
  size?: number;
  shape?: number[];
  bytes?: number;
  dtype?: string;
  /** A frame's first columns, each as `name: dtype`. */
  columns?: string[];
}

export interface DescribeReply {
  variables: DescribedVariable[];
  /** The number of variables, of which `variables` may hold only the first. */
  total: number;
  /** A thread, a task or a timer may change the variables between runs. */
  goesOn?: boolean;
  /** The names of the columns, and then the first rows. */
  rows?: string[][];
}

export interface LoadRequest {
  /** An absolute path, or one from the sandbox's temp folder. */
  file: string;
  /** The variables to leave out, each with the reason. */
  skip: Record<string, string>;
  /** How long one variable may make no progress. */
  stallSeconds: number;
}

export interface SaveRequest extends LoadRequest {
  /** A file in the read-only folder of stored pieces. If there is a last checkpoint, its list lies beside that file. */
  earlier: string;
  mostBytes: number;
  /** Asks a worker that can fork to save in the fork, which leaves the worker free for the next run. */
  inChild: boolean;
  /** The supervisor will ask again without `inChild` if the fork cannot do the work. */
  thorough: boolean;
}

/**
 * A worker may save a small `file` and a list of pieces beside it, so that what is stored already is not written again.
 * The list names a stored piece as the folder does, and a new piece, which lies beside `file` too, by a number.
 */
export interface Piece {
  name: string;
  size: number;
}

export const PIECE_LIST_SUFFIX = ".pieces";
/** The size of a snapshot's blob, so that a piece is one blob. */
export const LARGEST_PIECE = 512 * 1024;

export function pieceListOf(pieces: Piece[]): string {
  return pieces.map(({ name, size }) => `${name} ${size}\n`).join("");
}

export function parsePieceList(list: string): Piece[] {
  const lines = list.matchAll(/^([\da-f-]{1,73}) (\d{1,6})$/gm);
  return Array.from(lines, ([, name = "", size]) => ({ name, size: Number(size) }));
}

export interface Transferred {
  variables: string[];
  /** `cells` has the numbers of the runs that made what is missing, as in `CellRequest.cell`. */
  skipped: { name: string; reason: string; cells?: number[] | undefined }[];
}

export interface TransferFailure {
  failure: "abandoned" | "no_fork" | "crashed" | "disk_full" | "unreadable" | "failed";
  detail?: string;
  /** With `no_fork`: the variables that crashed a fork, which the next try must leave out. */
  skip?: Record<string, string>;
}

export type TransferReply = Transferred | TransferFailure;
