import type { Picture } from "../core/call.ts";
import type { Language } from "../workers/languages.ts";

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
  /** The person's name. */
  person?: string;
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
  /** Several packages to install together. `name` then lists them, so that an older build fails and installs none. */
  several?: WantedPackage[];
}

export function packagesIn(wanted: WantedPackage): WantedPackage[] {
  return wanted.several ?? [wanted];
}

export interface InstalledPackage {
  name: string;
  version: string;
  replaced?: string;
}

export interface RunView {
  /** How long to wait for the run to finish. */
  waitMs: number;
  /** Where in the output to read from. Without it, the report has the output's start and end. */
  offset?: number | undefined;
  mostBytes: number;
  /** Set when the reader will not pass `recovered` on, which is then kept for a reader who does. */
  isPeek?: boolean;
  /** A limit on the whole report as JSON, where escapes make text longer. */
  mostCharacters?: number | undefined;
}

export const VERDICTS = ["OK", "RTE", "TLE", "MLE", "OLE", "CANCELLED"] as const;

export type Verdict = (typeof VERDICTS)[number];

export type RunState = "running" | "finished";

export interface Cancelled {
  cancelled: boolean;
  state: RunState;
  /** What was lost, if the run's worker had to be killed. */
  note?: string | undefined;
}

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
  /** The runs that made what is missing, oldest first, where they are known. */
  runs?: string[] | undefined;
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
