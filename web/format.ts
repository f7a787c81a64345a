export { ago, counted, formatBytes, MB, shellWord } from "../src/core/text.ts";
export { costPhrase, costText } from "../src/features/watch/costs/cost.ts";
export { limitPhrase } from "../src/features/watch/costs/plan-limits.ts";
export { describeCutOff } from "../src/features/watch/rows/cut-off.ts";

const ROW_LETTERS = 85;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function compact(count: number): string {
  return COMPACT.format(count);
}

export function folderName(path: string | null): string {
  return path?.split("/").findLast(Boolean) ?? "";
}

export function sessionName({ name, session_id }: { name: string | null; session_id: string }): string {
  return name ?? `Unnamed ${session_id.slice(-4)}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 100_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 6_000_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function sum(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}

export function dotted(...parts: (string | null | undefined | false)[]): string {
  return parts.filter(Boolean).join(" · ");
}

/** As much as two lines of a row hold, from the start of a word. A reply's end is where it asks or concludes. */
export function endingOf(text: string): string {
  const letters = [...text];
  if (letters.length <= ROW_LETTERS) return text;
  return `…${letters
    .slice(-ROW_LETTERS)
    .join("")
    .replace(/^\S{0,20}\s+/, "")}`;
}
