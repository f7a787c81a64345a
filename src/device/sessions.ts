import type { SandboxName } from "../core/settings/settings.ts";
import type { MaskedRange } from "../infra/masking/masks.ts";
import type { Language } from "../workers/languages.ts";
import type { DescribedVariable } from "../workers/protocol.ts";
import type { RunSummary, Skipped } from "./runs.ts";

export const PROMISES = [
  "files",
  "network",
  "unix_sockets",
  "hidden_files",
  "hidden_host",
  "descendants",
  "processes",
  "memory_total",
  "disk",
  "environment",
] as const;

export type Promised = (typeof PROMISES)[number];

export interface SessionRequest {
  sessionId: string;
  name: string | null;
  language: Language;
  /** A throw-away session loses its workdir and workers when its one run ends. */
  throwAway: boolean;
  owner: Owner;
  /** False gives an empty workdir. */
  projectFiles?: boolean | undefined;
  /** The session reads what another one could, and gets no write or network grant, whatever is allowed later. */
  sealedCopyOf?: Pick<SessionSetup, "project" | "interpreter" | "grants" | "limits"> | undefined;
}

export interface Owner {
  workspaceId: string;
  personId: string;
  conversationId: string | null;
}

export interface Limits {
  memory_mb: number;
  disk_mb: number;
  processes: number;
  output_mb: number;
  max_run_seconds: number;
}

/** What code may reach beyond the workdir, the temp folder and the interpreter. */
export interface Grants {
  read: string[];
  write: string[];
  network: boolean;
  /** As `host:port`. */
  net: string[];
  /** The names of environment variables, without their values. */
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
  /** Set when the project's files may have chosen the interpreter, which may then run only inside a sandbox. */
  isProjects?: boolean | undefined;
}

/** What a session keeps for life, and hands on to its snapshots and forks. */
export interface SessionSetup {
  project: string | null;
  /** Whether the workdir shows the project's files. */
  hasView?: boolean | undefined;
  interpreter: Interpreter;
  sandbox: SandboxName;
  limits: Limits;
  grants: Grants;
  userHome: string;
  /** Folders that are closed to code, even where they lie under a folder that it may read. */
  privateFolders: string[];
  /**
   * Seconds of idleness before the session hibernates: when all its state can be saved, when some cannot, and in either
   * case while the machine is not short of memory. Release 0.1.0 stored only the first two.
   */
  hibernatesAfter: { saved: number; unsaved: number; withMemoryToSpare?: number };
  /** The id of the first session or import that this session descends from. A roll-back stays within a family. */
  family: string;
  /** The latest sessions that this one descends from. Their workdirs' paths may be in its variables. */
  ancestors: string[];
  /** In a cluster: the latest paths of this session's workdir and of its ancestors', the present one last. */
  workdirs?: string[] | undefined;
  /** The snapshot that the session began as. */
  forkedFrom?: string | undefined;
}

export interface SessionRecord extends SessionRequest, SessionSetup {
  format: number;
  createdAt: string;
}

export interface Started {
  workdir: string;
  unenforced: Promised[];
  /** The session's own grants, those of `sessionwell allow`, and the folders that were opened since the project points to them. */
  grants: Grants;
  /** The folders of the interpreter and the toolchains, outside the system's. */
  programFolders?: string[];
  /** What the person could open to the session, or has granted in vain. */
  note?: string | undefined;
}

export interface SessionStatus {
  state: "idle" | "busy" | "hibernated";
  alive: boolean;
  workdir: string;
  /** In a cluster: the name of the session's device, if it is on one. */
  device?: string | null;
  /** In a cluster: what went with a lost device, until a run or a roll-back has followed. */
  note?: string | undefined;
}

export interface Variable extends DescribedVariable {
  /** The worker that holds the variable. */
  language?: string;
}

export interface SessionDetails {
  state: SessionStatus["state"];
  variables: Variable[];
  variableCount: number;
  /** The variables that ended with a worker, because its checkpoint could not hold them. */
  lost?: Skipped[];
  /** Why the variables may be out of date. */
  note?: string;
  runs: RunSummary[];
  /** Only the packages that were installed into the session have a language. */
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
  /** The variables that the checkpoint lacks. */
  skipped: Skipped[];
  /** Why the variables were not saved now, though that was asked for. */
  unsaved?: string | undefined;
  /** Set when a worker has died with state that no checkpoint has. */
  loss?: string | undefined;
  /** The last ten runs and any that is still going, newest first. */
  runs: RunSummary[];
}

/** What a session takes of its device. */
export interface SessionUse {
  /** Whether the session has a sandbox, or a run that is waiting for one. */
  isLive: boolean;
  memoryBytes: number;
  /** The size of the session's files, checkpoints and run output. */
  diskBytes: number;
  /** The CPU time of the processes that the session has now. */
  cpuSeconds: number;
}

export interface Quota {
  limitMb: number;
  /** What the person has outside this session. */
  elsewhereBytes: number;
}

/** A session's part in the limits of the person whom it counts against. */
export interface Share {
  memory: Quota;
  disk: Quota;
  /** How many of the person's sessions are using the CPU. */
  busySessions: number;
}

export interface ListedFile {
  /** Sorts the list, and stays exact for a name that is not UTF-8. */
  key: string;
  row: { path: string; type: "file" | "directory" | "symlink" | "other"; size: number };
  /** For a file of the project: when the session first changed it. */
  changedSinceMs?: number | undefined;
}

export interface WrittenFile {
  path: string;
  size: number;
  /** Says that a change to one of the project's files is private. */
  note?: string | undefined;
}

export interface FilePart {
  path: string;
  size: number;
  /** A device of release 0.1.0 does not give it. */
  modifiedMs?: number;
  /** A granted value is overwritten with as many stars. */
  base64: string;
  /** The ranges are counted from the start of the file. */
  masked?: MaskedRange[];
  /** In a cluster: what went with a lost device. */
  note?: string | undefined;
}
