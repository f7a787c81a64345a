/** A copy between a session's workdir and the machine's own files. Paths are as `cp` takes them. */
export interface CopyRequest {
  direction: "in" | "out";
  workdirPath: string;
  /** Absolute, with any final `/` or `/.` kept. */
  hostPath: string;
  force: boolean;
}

export interface CopyResult {
  /** Where the copy is: absolute on the machine, or relative to the workdir. */
  destination: string;
  files: number;
  folders: number;
  links: number;
  bytes: number;
  skipped: { path: string; reason: string }[];
  /** Files that something wrote to while they were read. */
  changed: string[];
}

export interface CopyObserver {
  progress: ((message: string) => void) | undefined;
  cancelled: AbortSignal;
}
