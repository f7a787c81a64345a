interface Span {
  start: number;
  end: number;
}

interface Edit extends Span {
  text: string;
}

/** Changes to a text that leave every line where it was. */
export class Edits {
  private readonly edits: Edit[] = [];

  constructor(private readonly source: string) {}

  /** Texts for one place come out in the order of the calls. */
  insert(at: number, text: string): void {
    this.edits.push({ start: at, end: at, text });
  }

  /** Pads with spaces, so that columns stay too where the text fits. */
  replace({ start, end }: Span, text: string): void {
    const blank = blanked(this.source.slice(start, end));
    const covered = Math.min(text.length, blank.search(/[^ ]|$/));
    this.edits.push({ start, end, text: text + blank.slice(covered) });
  }

  /** Replaces a span, and returns its text with the changes inside it, which must be the latest ones. */
  cut(span: Span, text: string): string {
    const inside = this.edits.splice(this.edits.findLastIndex(({ start }) => start <= span.start) + 1);
    this.replace(span, text);
    return this.apply(span, inside);
  }

  toString(): string {
    return this.apply({ start: 0, end: this.source.length }, this.edits);
  }

  private apply(span: Span, edits: Edit[]): string {
    let text = "";
    let at = span.start;
    for (const edit of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
      if (edit.start < at) continue;
      text += this.source.slice(at, edit.start) + edit.text;
      at = edit.end;
    }
    return text + this.source.slice(at, span.end);
  }
}

export function blanked(text: string): string {
  return text.replace(/[^\r\n\u2028\u2029]/g, " ");
}
