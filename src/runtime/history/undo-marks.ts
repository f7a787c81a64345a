/** The history's part in an undo point: which runs stood at that moment. */
import type { HistoryWriter } from "./history-writer.ts";
import type { MarkSpan } from "./run-index.ts";
import { MARKS, type Mark, type Marking } from "./run-log.ts";

const queuedIn = (history: HistoryWriter) =>
  new Set([...history.unfinished.values()].map(({ place }) => place));

/** A run that is still queued has no part in the point. */
export function marksNow(history: HistoryWriter): MarkSpan[] {
  const marks = history.index.marks();
  const queued = queuedIn(history);
  for (const place of queued) marks[place] = MARKS.indexOf("undone");
  const spans: MarkSpan[] = [];
  for (let start = 0, end = 0; start < marks.length; start = end) {
    while (marks[end] === marks[start]) end++;
    // A damaged mark begins a span, and reading that whole row finds the damage.
    const { mark } = history.index.rowAt(start);
    spans.push([queued.has(start) ? "undone" : mark, end - start]);
  }
  return spans;
}

/** What makes the history agree with a point: each run is as it was then, and those that came later are undone. */
export function markingsBackTo(history: HistoryWriter, spans: MarkSpan[]): Marking[] {
  const { index } = history;
  const marks = index.marks();
  const queued = queuedIn(history);
  const markings = new Map<Mark, number[]>();
  let place = 0;
  for (const [then, count] of [...spans, ["undone", marks.length] as MarkSpan]) {
    const mark = then === "hidden" ? "undone" : then;
    for (const end = Math.min(marks.length, place + count); place < end; place++) {
      if (MARKS[marks[place] as number] === mark || queued.has(place)) continue;
      const row = index.rowAt(place);
      if (!row.run || row.mark === "hidden") continue;
      if (!markings.has(mark)) markings.set(mark, []);
      markings.get(mark)?.push(place);
    }
  }
  return [...markings].map(([mark, places]) => ({ mark, places }));
}
