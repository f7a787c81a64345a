import { MB } from "../../core/text.ts";

const KINDS = ["ready", "stdout", "stderr", "reply", "exit"] as const;
const HEADER = new RegExp(`^(${KINDS.join("|")}) (\\S{1,32}) (\\d{1,7})$`);
const LONGEST_HEADER = 64;
const LONGEST_PAYLOAD = MB;

export interface Frame {
  kind: (typeof KINDS)[number];
  workerName: string;
  payload: Buffer;
}

/** Reads the launcher's `KIND WORKER LENGTH` frames, which come from inside the sandbox. */
export class FrameReader {
  private rest: Buffer = Buffer.alloc(0);

  constructor(private readonly onFrame: (frame: Frame) => void) {}

  /** False once the input is not frames. */
  feed(bytes: Buffer): boolean {
    this.rest = this.rest.length ? Buffer.concat([this.rest, bytes]) : bytes;
    for (;;) {
      const headerEnd = this.rest.subarray(0, LONGEST_HEADER).indexOf("\n");
      if (headerEnd < 0) return this.rest.length < LONGEST_HEADER;
      const [, kind, workerName = "", length] = HEADER.exec(this.rest.toString("latin1", 0, headerEnd)) ?? [];
      if (!kind || Number(length) > LONGEST_PAYLOAD) return false;
      const end = headerEnd + 1 + Number(length);
      if (this.rest.length < end) return true;
      const payload = this.rest.subarray(headerEnd + 1, end);
      this.rest = this.rest.subarray(end);
      this.onFrame({ kind: kind as Frame["kind"], workerName, payload });
    }
  }
}
