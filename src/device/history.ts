/** A session's history: every run with its whole code, and its outputs in order. */
import type { Actor, Blocked, InstalledPackage, RunState, Verdict } from "./runs.ts";

/** One value in several MIME types, as Jupyter has it: text as a string, bytes in base64, and JSON types as values. */
export type MimeBundle = Record<string, unknown>;

export interface StreamOutput {
  kind: "stream";
  name: "stdout" | "stderr";
  text: string;
}

/** A `result` is the value of a cell's last expression. */
export interface DisplayOutput {
  kind: "result" | "display";
  data: MimeBundle;
  metadata?: Record<string, unknown>;
}

export interface ErrorOutput {
  kind: "error";
  name: string;
  message: string;
  traceback: string;
}

export type RunOutput = StreamOutput | DisplayOutput | ErrorOutput;

/** Why a run's effects are no longer in the session. */
export type RunFate = "undone" | "lost";

export interface HistoryRun {
  run_id: string;
  /** Where the run stands in this session's history, from 0. As a cursor, it gives the runs before this one. */
  place: number;
  /** The number that tracebacks show as `<cell 3>`. */
  number: number;
  /** A language, or `install` for a run of install_package. */
  language: string;
  code: string;
  stdin?: string;
  /** The run began with a new worker, so its language's earlier variables were gone. */
  restart?: boolean;
  submitted_at: string;
  duration_ms: number | null;
  state: RunState;
  verdict: Verdict | null;
  by?: Pick<Actor, "via" | "conversation"> & { person?: string };
  fate?: RunFate;
  /** Only the run's summary was stored, as by release 0.1.0: up to 200 characters of code, which end in "…" if it had more. */
  cut?: boolean;
  blocked?: Blocked;
  installed?: InstalledPackage[];
  /** The files in the workdir that the run created. */
  files?: string[];
  /** The files and folders that the run may have written or removed, whether or not they were there before. */
  writes?: string[];
  /** Present when the query asks for outputs. */
  outputs?: RunOutput[];
  /** The end of the run's error, result or text, when the query asks for it. */
  last_words?: string;
  /** Some or all of the outputs have gone, to keep the history within its size. */
  outputs_dropped?: boolean;
}

export interface HistoryQuery {
  runId?: string | undefined;
  /** Text that the code must contain. */
  text?: string | undefined;
  /** Keeps only the runs that made this variable. */
  variable?: string | undefined;
  /** The `next` of the page before. */
  cursor?: string | undefined;
  most: number;
  withOutputs: boolean;
  withLastWords?: boolean;
  /** The run that `runId` names also has outputs while it runs, unless they are too large to read again and again. */
  soFar?: boolean;
}

/** Newest first. A page ends early rather than grow too large for one message. */
export interface HistoryPage {
  runs: HistoryRun[];
  next?: string;
  /** Says that runs are missing from this part of the history, and why. */
  note?: string;
}
