// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are this file's subject
import { StringDecoder } from "node:string_decoder";

const LONGEST_HELD_LINE = 65_536;
const LONGEST_ESCAPE = 2048;
// Nested bars step down, draw and step up again, so the rows above a bar may still change.
const HELD_ROWS = { usual: 3, most: 100 };
const NEEDS_CARE = /[\r\x08\x1b]/;
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-Z\\^-~])?/;
const CONTROL = new RegExp(`(\\n|\\r|\\x08|${ESCAPE.source})`);
const UNFINISHED_ESCAPE = /\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?|[ -/]*)$/;

interface Row {
  text: string;
  /** Whether the row was written after the cursor went back, as a progress bar is. */
  isRedrawn: boolean;
}

const emptyRow = (): Row => ({ text: "", isRedrawn: false });
// Bars rub out their last state with spaces.
const shown = ({ text, isRedrawn }: Row) => (isRedrawn ? text.trimEnd() : text);
const asLines = (rows: Row[]) => rows.map((row) => `${shown(row)}\n`).join("");

/** Turns a stream's bytes into the text that a terminal would be left showing. */
export class TerminalText {
  private readonly decoder = new StringDecoder();
  private unfinishedEscape = "";
  private above: Row[] = [];
  private row = emptyRow();
  private below: Row[] = [];
  private heldRows = HELD_ROWS.usual;
  /** The next text replaces the row. */
  private isRewound = false;

  /** Returns the text that nothing can change any more. */
  write(bytes: Buffer): string {
    let text = this.unfinishedEscape + this.decoder.write(bytes);
    const cut = text.includes("\x1b") ? (UNFINISHED_ESCAPE.exec(text.slice(-LONGEST_ESCAPE))?.[0] ?? "") : "";
    this.unfinishedEscape = cut;
    text = text.slice(0, text.length - cut.length);
    const isPlain = !this.isDrawing && !NEEDS_CARE.test(text);
    const settled = isPlain ? this.addPlain(text) : text.split(CONTROL).map(this.addPiece, this).join("");
    return this.row.text.length > LONGEST_HELD_LINE ? settled + this.takeAll() : settled;
  }

  /** The present state of progress bars, which is still to be replaced. */
  get redrawnText(): string {
    return this.isDrawing ? this.heldText : "";
  }

  /** Takes out an unfinished line, unless it is a progress bar. */
  takePlainLine(): string {
    return this.isDrawing ? "" : this.takeAll();
  }

  /** Takes out all that is held, at the end of a run. */
  end(): string {
    this.unfinishedEscape = "";
    return this.takeAll() + this.decoder.end();
  }

  private get isDrawing(): boolean {
    return this.isRewound || this.row.isRedrawn || this.above.length > 0 || this.below.length > 0;
  }

  private get heldText(): string {
    const below = this.below.slice(0, this.below.findLastIndex(shown) + 1);
    return asLines(this.above) + [this.row, ...below].map(shown).join("\n");
  }

  private addPlain(text: string): string {
    const end = text.lastIndexOf("\n") + 1;
    const settled = end ? this.row.text + text.slice(0, end) : "";
    this.row.text = end ? text.slice(end) : this.row.text + text;
    return settled;
  }

  private addPiece(piece: string): string {
    if (piece === "\n") return this.stepDown();
    if (piece === "\r") this.isRewound = true;
    else if (piece === "\b") this.rubOut();
    else if (piece.startsWith("\x1b")) this.obey(piece);
    else if (piece) {
      if (this.isRewound) this.row = { text: piece, isRedrawn: true };
      else this.row.text += piece;
      this.isRewound = false;
    }
    return "";
  }

  private stepDown(): string {
    const isHeld = this.row.isRedrawn || this.below.length > 0 || (!this.row.text && this.above.length > 0);
    this.above.push(this.row);
    this.isRewound = this.below.length > 0;
    this.row = this.below.shift() ?? emptyRow();
    return asLines(this.above.splice(0, this.above.length - (isHeld ? this.heldRows : 0)));
  }

  /** A row that has been taken out already is drawn anew. */
  private stepUp(count: number): void {
    for (let done = 0; done < count && this.below.length < HELD_ROWS.most; done++) {
      this.below.unshift(this.row);
      this.row = this.above.pop() ?? emptyRow();
    }
    this.heldRows = Math.max(this.heldRows, this.below.length);
    this.isRewound = true;
  }

  private rubOut(): void {
    if (this.isRewound) return;
    const { text } = this.row;
    this.row = { text: text.slice(0, /[\udc00-\udfff]/.test(text.at(-1) ?? "") ? -2 : -1), isRedrawn: true };
  }

  private obey(sequence: string): void {
    const [, digits, command] = /^\x1b\[(\d*)([AFGK])$/.exec(sequence) ?? [];
    const count = Number(digits);
    if (command === "A" || command === "F") this.stepUp(count || 1);
    if (command === "G" && count <= 1) this.isRewound = true;
    if (command === "K" && (count > 0 || this.isRewound)) this.row = { text: "", isRedrawn: true };
  }

  private takeAll(): string {
    const text = this.heldText;
    this.above = [];
    this.row = emptyRow();
    this.below = [];
    this.heldRows = HELD_ROWS.usual;
    this.isRewound = false;
    return text;
  }
}
