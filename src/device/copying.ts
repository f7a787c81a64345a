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
  /** Says that a file which the project has was changed only in the session. */
  note?: string | undefined;
}

export interface CopyObserver {
  progress: ((message: string) => void) | undefined;
  cancelled: AbortSignal;
  /** Stands in for `hostPath` when that is on another machine. */
  farEnd?: CopyEnd;
}

/** One of a copy's two ends. The receiver checks the whole offer before it asks for any piece. */
export interface CopyEnd {
  send(receive: Receive): Promise<CopyResult>;
  receive: Receive;
}

export type Receive = (offer: CopyOffer, next: NextPiece) => Promise<CopyResult>;

export interface CopyOffer {
  root: Item;
  shown: string;
  /** Whether the folder's contents are copied, and not the folder itself. */
  isContents: boolean;
  skipped: CopyResult["skipped"];
}

/** An item is a file, unless it has children or a link target. Names are bytes, one to a character. */
export interface Item {
  name: string;
  stats: { mode: number; size: number; atimeMs: number; mtimeMs: number };
  children?: Item[];
  linkTarget?: string;
}

/** A file travels as a start, then its bytes and holes, then an end. */
export type Piece =
  | { kind: "start"; stats: Item["stats"] }
  | { kind: "bytes"; bytes: Uint8Array }
  | { kind: "hole"; length: number }
  | { kind: "end"; hasChanged: boolean };

/** Gives the next piece, or undefined after the last. A piece's bytes are valid only until the next call. */
export type NextPiece = () => Promise<Piece | undefined> | Piece | undefined;
