import type { Finding } from "./rule.ts";

export interface Edit {
  start: number;
  end: number;
  replacement: string;
}

/** `edits` are sorted and do not overlap. */
export function rewrite(text: string, edits: Edit[]): string {
  let result = "";
  let done = 0;
  for (const edit of edits) {
    result += text.slice(done, edit.start) + edit.replacement;
    done = edit.end;
  }
  return result + text.slice(done);
}

/** Takes findings in a rewritten text, sorted and apart, back to the offsets of the original. */
export function beforeEdits(findings: Finding[], edits: Edit[]): Finding[] {
  let next = 0;
  let shift = 0;
  const sourceOf = (index: number): { start: number; end: number } => {
    for (let edit = edits[next]; edit && edit.start <= index + shift; edit = edits[++next]) {
      if (index + shift < edit.start + edit.replacement.length) return edit;
      shift += edit.end - edit.start - edit.replacement.length;
    }
    return { start: index + shift, end: index + shift + 1 };
  };
  return findings.map(({ kind, start, end }) => ({
    kind,
    start: sourceOf(start).start,
    end: sourceOf(end - 1).end,
  }));
}

/** Sorts the findings, and joins those that overlap under the kind of the first. */
export function merged(findings: Finding[]): Finding[] {
  const result: Finding[] = [];
  for (const finding of findings.sort((a, b) => a.start - b.start)) {
    const last = result.at(-1);
    if (last && finding.start < last.end) last.end = Math.max(last.end, finding.end);
    else if (finding.end > finding.start) result.push({ ...finding });
  }
  return result;
}
