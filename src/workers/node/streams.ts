import { closeSync, openSync, readSync, unlinkSync, writeFileSync, writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import { unless } from "../../core/errors.ts";

const LONGEST_TEXT = 1_000_000;
const NEVER_NOTIFIED = new Int32Array(new SharedArrayBuffer(4));

type Done = (error?: Error | null) => void;

export function writeAll(fd: number, data: string | Uint8Array): void {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  for (let at = 0; at < bytes.length; ) {
    // A child that shares the pipe can make it non-blocking.
    const written = unless(["EAGAIN", "EINTR"], () => writeSync(fd, bytes, at));
    if (written) at += written;
    else Atomics.wait(NEVER_NOTIFIED, 0, 0, 1);
  }
}

/** Writes past `process.stderr`, which the code may have replaced or closed. */
export function warn(text: string): void {
  unless(["EBADF"], () => writeAll(2, `${text}\n`));
}

export function shortened(text: string): string {
  if (text.length <= LONGEST_TEXT) return text;
  const half = LONGEST_TEXT / 2;
  const leftOut = `[${text.length - LONGEST_TEXT} characters not kept; print the value to get all]`;
  return `${text.slice(0, half)}\n${leftOut}\n${text.slice(-half)}`;
}

/** Keeps no state, since an interrupt in the middle of a write would leave a usual stream stuck. */
class Output extends Writable {
  constructor(readonly fd: number) {
    // With `autoDestroy`, `pipeline` would wait for the stream to close.
    super({ autoDestroy: false });
  }

  override write(chunk: string | Uint8Array, encoding?: BufferEncoding | Done, done?: Done): boolean {
    if (typeof encoding === "function") return this.write(chunk, undefined, encoding);
    if (typeof chunk !== "string" && !ArrayBuffer.isView(chunk)) return super.write(chunk);
    writeAll(this.fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk);
    if (done) process.nextTick(done, null);
    return true;
  }

  override end(...parts: unknown[]): this {
    const done = typeof parts.at(-1) === "function" ? (parts.pop() as Done) : undefined;
    this.write((parts[0] ?? "") as string, parts[1] as BufferEncoding | undefined, done);
    process.nextTick(() => this.emit("finish"));
    return this;
  }

  override destroy(): this {
    return this;
  }
}

/** A run's standard streams. */
export class Streams {
  private input: Readable | undefined;
  private hadText = false;

  constructor(private readonly temp: string) {
    const [stdout, stderr] = [new Output(1), new Output(2)];
    const getters = { stdin: () => this.openInput(), stdout: () => stdout, stderr: () => stderr };
    for (const [name, get] of Object.entries(getters))
      Object.defineProperty(process, name, { get, configurable: true, enumerable: true });
  }

  begin(text: string | undefined): void {
    if (text || this.hadText) this.setInput(text);
    this.hadText = Boolean(text);
    if (!this.input || (!text && this.input.readableFlowing === null && !this.input.readableDidRead)) return;
    this.input.destroy();
    this.input = undefined;
    // This lets `import { stdin } from "node:process"` see the new streams.
    syncBuiltinESMExports();
  }

  /** Stdin is a file and not a pipe, so that children can read it too and nobody can block on it. */
  private setInput(text: string | undefined): void {
    const path = text ? join(this.temp, `stdin-${process.hrtime.bigint()}`) : "/dev/null";
    if (text) writeFileSync(path, text, { flag: "wx", mode: 0o600 });
    // Node has no dup2, but a new descriptor takes the lowest free number.
    unless(["EBADF"], () => closeSync(0));
    const fd = openSync(path, "r");
    if (text) unlinkSync(path);
    if (fd === 0) return;
    closeSync(fd);
    throw new Error("Background code opened a file just as stdin was being set. Run the cell again.");
  }

  private openInput(): Readable {
    // Reading synchronously lets listeners hear all of it before the run ends.
    this.input ??= Object.assign(
      new Readable({
        read(size) {
          const chunk = Buffer.allocUnsafe(size);
          const length = readSync(0, chunk);
          this.push(length > 0 ? chunk.subarray(0, length) : null);
        },
      }),
      { fd: 0 },
    );
    return this.input;
  }
}
