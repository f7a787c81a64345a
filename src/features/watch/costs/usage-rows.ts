/** The sums of `sessionwell usage`. The page uses this file too, so that the two agree. */
import { type Cost, totalCost } from "./cost.ts";

type Tokens = Record<"input" | "output" | "cache_write" | "cache_read", number>;
export type Sum = Cost & { tokens: Tokens };
export type Use = Sum & { at: string; project: string | null; agent: string; model: string };

/** A time's period in the person's time zone. The names sort in order of time. */
export const PERIODS = {
  day: dateOf,
  week: (time: Date) => dateOf(mondayOf(time)),
  month: (time: Date) => dateOf(time).slice(0, -3),
};
export type Period = keyof typeof PERIODS;
export type Grouping = Period | "project" | "model" | "agent";

/** Periods stay in the order of time, in which the uses come. Other groups come dearest first. */
export function usageRows(use: Use[], by: Grouping): (Sum & { name: string | null })[] {
  const groups = new Map<string | null, Use[]>();
  for (const one of use) {
    const name = isPeriod(by) ? PERIODS[by](new Date(one.at)) : one[by];
    if (!groups.get(name)?.push(one)) groups.set(name, [one]);
  }
  const rows = [...groups].map(([name, uses]) => ({ name, ...sumOf(uses) }));
  return isPeriod(by) ? rows : rows.sort((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0));
}

export function sumOf(uses: Use[]): Sum {
  return { tokens: addTokens(uses.map(({ tokens }) => tokens)), ...totalCost(uses) };
}

/** A sum that is never more than JavaScript can count. */
export function addTokens(all: Tokens[]): Tokens {
  const sum = { input: 0, output: 0, cache_write: 0, cache_read: 0 };
  for (const tokens of all)
    for (const kind of Object.keys(sum) as (keyof Tokens)[])
      sum[kind] = Math.min(sum[kind] + tokens[kind], Number.MAX_SAFE_INTEGER);
  return sum;
}

export function isPeriod(by: Grouping): by is Period {
  return by in PERIODS;
}

function dateOf(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, -14);
}

function mondayOf(time: Date): Date {
  return new Date(time.getFullYear(), time.getMonth(), time.getDate() - ((time.getDay() + 6) % 7), 12);
}
