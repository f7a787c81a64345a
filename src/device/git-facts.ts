/** The part of a `Device` that reads git. It changes nothing, and runs no program that a repository names. */
export interface GitDevice {
  readonly deviceName: string;
  /** The top of the worktree that holds the folder. */
  worktreeOf(folder: string): Promise<string | undefined>;
  observe(folder: string): Promise<TreeState | { unknown: string }>;
  /** How the commit `to` came from `from`. */
  history(worktree: string, from: string, to: string): Promise<History>;
  /** Gives those of the names that exist, or that git fails to rule out. Paths are tried from each of `folders`. */
  lookUp(worktree: string | null, folders: string[], names: Mentions): Promise<Mentions>;
}

export interface Mentions {
  commits: string[];
  branches: string[];
  paths: string[];
}

export interface DirtyFile {
  path: string;
  /** Git's two letters for the index and the worktree. */
  status: string;
  /** Changes when the content does. */
  fingerprint: string;
}

export interface TreeState {
  worktree: string;
  /** Null on a detached HEAD. */
  branch: string | null;
  /** Null before the first commit. */
  commit: string | null;
  /** A rebase, a merge or the like that is in progress. */
  operation: string | null;
  /** The remote's URL can hold a token, so whoever shows it must mask it. */
  remote: string | null;
  /** Null without a remote, or where git cannot count them. */
  unpushedCommits: number | null;
  dirty: DirtyFile[];
  /** The count can be higher than the length of `dirty`. */
  dirtyCount: number;
  /** When a dirty file last changed; 0 with none. */
  dirtiedAtMs: number;
  /** The files in submodules are never looked at. */
  hasSubmodules: boolean;
  /** When HEAD last moved. Without a reflog this is its commit's time, which is only a lower bound. */
  headMoved: { atMs: number; isExact: boolean };
  /** When a stash or a reset last ran, which can undo edits without a trace; 0 if unknown. */
  resetAtMs: number;
}

export type History =
  | { kind: "ahead" | "behind"; count: number; subjects: string[] }
  | { kind: "diverged"; gained: number; dropped: number }
  | { kind: "unknown" };
