// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject
import { StringDecoder } from "node:string_decoder";

const LONGEST_HELD_LINE = 65_536;
const LONGEST_ESCAPE = 2048;
const NEEDS_CARE = /[\r\x08\x1b]/;
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-Z\\^-~])?/;
const CONTROL = new RegExp(`(\\n|\\r|\\x08|${ESCAPE.source})`);
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?|[ -/]*)$/;

/** Turns a stream's bytes into the text that a terminal would be left showing. */
export class TerminalText {
  private readonly decoder = new StringDecoder();
  private unfinishedEscape = "";
  private line = "";
  /** The next text replaces the line. */
  private atLineStart = false;
  private isRedrawn = false;
  /** Nested bars step down, draw and step up again. The next step down then adds no line. */
  private movedUp = false;

  /** Returns the text that nothing can change any more. */
  write(bytes: Buffer): string {
    let text = this.unfinishedEscape + this.decoder.write(bytes);
    const cut = text.includes("\x1b") ? (UNFINISHED_ESCAPE.exec(text.slice(-LONGEST_ESCAPE))?.[0] ?? "") : "";
    this.unfinishedEscape = cut;
    text = text.slice(0, text.length - cut.length);
    const isPlain = !this.isRedrawn && !NEEDS_CARE.test(text);
    const settled = isPlain ? this.addPlain(text) : text.split(CONTROL).map(this.addPiece, this).join("");
    return this.line.length > LONGEST_HELD_LINE ? settled + this.takeLine() : settled;
  }

  /** A progress bar's present state, which is still to be replaced. */
  get redrawnLine(): string {
    return this.isRedrawn ? this.line : "";
  }

  /** Gives up an unfinished line, unless it is a progress bar. */
  takePlainLine(): string {
    return this.isRedrawn ? "" : this.takeLine();
  }

  /** Gives up everything, at the end of a run. */
  end(): string {
    this.unfinishedEscape = "";
    return this.takeLine() + this.decoder.end();
  }

  private addPlain(text: string): string {
    const end = text.lastIndexOf("\n") + 1;
    const settled = end ? this.takeLine() + text.slice(0, end) : "";
    this.line += text.slice(end);
    return settled;
  }

  private addPiece(piece: string): string {
    if (piece === "\n") {
      if (!this.movedUp) return `${this.takeLine()}\n`;
      this.movedUp = false;
    } else if (piece === "\r") {
      this.rewind();
    } else if (piece === "\b") {
      this.line = this.line.slice(0, /[\udc00-\udfff]/.test(this.line.at(-1) ?? "") ? -2 : -1);
      this.isRedrawn = true;
    } else if (piece.startsWith("\x1b")) {
      this.obey(piece);
    } else if (piece) {
      this.line = this.atLineStart ? piece : this.line + piece;
      this.atLineStart = false;
      this.movedUp = false;
    }
    return "";
  }

  private obey(sequence: string): void {
    const [, count, command] = /^\x1b\[(\d*)([AFG])$/.exec(sequence) ?? [];
    if (command === "A" || command === "F") this.movedUp = true;
    if (command && (command !== "G" || Number(count) <= 1)) this.rewind();
  }

  private rewind(): void {
    this.atLineStart = true;
    this.isRedrawn = true;
  }

  private takeLine(): string {
    const line = this.line;
    this.line = "";
    this.atLineStart = false;
    this.isRedrawn = false;
    this.movedUp = false;
    return line;
  }
}
