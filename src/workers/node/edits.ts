import MagicString from "magic-string";

interface Span {
  start: number;
  end: number;
}

/** Changes to a cell's text that leave every line where it was, so that stack traces need no source map. */
export class Edits extends MagicString {
  /** Pads `text` with spaces, so that columns stay too where it fits. Edits inside the span are dropped. */
  replaceInPlace({ start, end }: Span, text: string): void {
    const blank = blanked(this.original.slice(start, end));
    const covered = Math.min(text.length, blank.search(/[^ ]|$/));
    this.overwrite(start, end, text + blank.slice(covered));
  }
}

export function blanked(text: string): string {
  return text.replace(/[^\r\n\u2028\u2029]/g, " ");
}
