const NEWLINE = 0x0a;

/** Splits a byte stream into lines, in linear time however long a line is. */
export class LineSplitter {
  private parts: Buffer[] = [];
  /** The length of the line that has not ended yet. */
  heldBytes = 0;

  feed(bytes: Buffer, onLine: (line: string) => void): void {
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      const last = bytes.subarray(start, end);
      const line = this.parts.length ? Buffer.concat([...this.parts, last]) : last;
      this.parts = [];
      this.heldBytes = 0;
      start = end + 1;
      onLine(line.toString());
    }
    if (start === bytes.length) return;
    this.parts.push(bytes.subarray(start));
    this.heldBytes += bytes.length - start;
  }
}
