import { visible } from "../../../src/core/visible.ts";
import type { ListedChange } from "../../../src/device/changes.ts";
import { call, type Results } from "../../api.ts";

const HEADER = "diff --git ";

export interface Line {
  kind: "added" | "removed" | "same" | "remark";
  text: string;
  /** In the new file, or for a removed line in the old. */
  number?: number;
}

/** Each file's lines, by its path as the list of changes gives it. The last file may be cut anywhere. */
export function sectionsOf(diff: string): Map<string, Line[]> {
  const sections = new Map<string, Line[]>();
  let lines: Line[] = [];
  let ahead: Line[] = [];
  let at: { old: number; fresh: number } | undefined;
  for (const text of visible(diff).split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (text.startsWith(HEADER)) {
      // The header names the same path twice.
      const path = text.slice((text.length + HEADER.length + 1) / 2).replace(/^("?)b\//, "$1");
      lines = [...(sections.get(path) ?? []), ...ahead];
      sections.set(path, lines);
      [ahead, at] = [[], undefined];
    } else if (text.startsWith("# ")) ahead.push({ kind: "remark", text: text.slice(2) });
    else if (hunk) {
      at = { old: Number(hunk[1]), fresh: Number(hunk[2]) };
      lines.push({ kind: "remark", text });
    } else if (at && text[0] === "+") lines.push({ kind: "added", text, number: at.fresh++ });
    else if (at && text[0] === "-") lines.push({ kind: "removed", text, number: at.old++ });
    else if (at && text[0] === " ") {
      at.old++;
      lines.push({ kind: "same", text, number: at.fresh++ });
    } else if (!/^(--- |\+\+\+ |(new|deleted) file mode 100644|$)/.test(text))
      lines.push({ kind: "remark", text });
  }
  return sections;
}

export type Review = Results["review_changes"] & { sections: Map<string, Line[]> };

/** The first `pages` pages of a session's diff, as one. */
export async function readReview(session_id: string, pages: number): Promise<Review> {
  let whole = await call("review_changes", { session_id });
  for (let left = pages - 1; left > 0 && whole.next_cursor; left--) {
    const page = await call("review_changes", { session_id, cursor: whole.next_cursor });
    whole = {
      ...page,
      diff: whole.diff + page.diff,
      changes: distinct<ListedChange>([...whole.changes, ...page.changes]),
      left_out: distinct([...whole.left_out, ...page.left_out]),
    };
  }
  return { ...whole, sections: sectionsOf(whole.diff) };
}

function distinct<T extends { path: string }>(rows: T[]): T[] {
  return [...new Map(rows.map((row) => [row.path, row])).values()];
}
