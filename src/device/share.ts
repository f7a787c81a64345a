/** What a session takes of its device. */
export interface SessionUse {
  /** It has a sandbox, or a run that is waiting for one. */
  isLive: boolean;
  memoryBytes: number;
  /** Its files, checkpoints and run output. */
  diskBytes: number;
  /** Of the processes that it has now. */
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
