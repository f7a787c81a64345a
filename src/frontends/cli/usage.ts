import type { Settings } from "../../core/settings/settings.ts";
import type { Returned } from "../../core/tool.ts";
import { type Cost, costText, totalCost } from "../../features/watch/costs/cost.ts";
import { momentOf } from "../../features/watch/rows/selection.ts";
import type { tokensOverTime } from "../../features/watch/rows/shapes.ts";
import { addTokens, type Tokens } from "../../features/watch/rows/watched.ts";
import { tokenUse } from "../../features/watch/tools.ts";
import { type JsonOption, printable, table, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";
import { costLine, planLines } from "./watch-view.ts";

type Answer = Returned<typeof tokensOverTime>;
type Use = Answer["use"][number];
type Sum = Cost & { tokens: Tokens };

const GROUPS = {
  day: ({ at }: Use) => dateOf(new Date(at)),
  week: ({ at }: Use) => dateOf(mondayOf(new Date(at))),
  month: ({ at }: Use) => dateOf(new Date(at)).slice(0, -3),
  project: ({ project }: Use) => project,
  model: ({ model }: Use) => model,
  agent: ({ agent }: Use) => agent,
};
const PERIODS = ["day", "week", "month"];

export async function usage(
  settings: Settings,
  { by, since, json }: JsonOption & { by: keyof typeof GROUPS; since?: string },
): Promise<void> {
  const start =
    since === undefined ? undefined : new Date(Math.max(0, momentOf("--since", since, "start", "")));
  const client = await ToolClient.open(settings);
  const { use, plan_limits, reply_lines } = await withProgress((progress) =>
    client.ask<Answer>(tokenUse, { since: start?.toISOString() }, progress),
  );
  const groups = new Map<string | null, Use[]>();
  for (const one of use) {
    const name = GROUPS[by](one);
    if (!groups.get(name)?.push(one)) groups.set(name, [one]);
  }
  // Periods stay in the order of time, in which the uses come.
  const rows = [...groups].map(([name, uses]) => ({ name, ...sumOf(uses) }));
  if (!PERIODS.includes(by)) rows.sort((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0));
  const totals = sumOf(use);
  if (json) {
    const time_zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const named = rows.map(({ name, ...sum }) => ({ [by]: name, ...sum }));
    const result = { by, since: start ?? null, time_zone, rows: named, totals, plan_limits, reply_lines };
    return console.log(JSON.stringify({ ok: true, ...result }));
  }
  const view =
    rows.length === 0
      ? [since ? `No chat has used tokens since ${since}.` : "No chat on your list has used tokens yet."]
      : [usageTable(by, [...rows, { name: "Total", ...totals }]), "", costLine("Cost", totals)];
  console.log(printable([...view, ...planLines(plan_limits), ...reply_lines].join("\n")));
}

function sumOf(uses: Use[]): Sum {
  return { tokens: addTokens(uses.map(({ tokens }) => tokens)), ...totalCost(uses) };
}

function usageTable(by: string, rows: (Sum & { name: string | null })[]): string {
  const header = [
    by === "week" ? "WEEK OF" : by.toUpperCase(),
    "INPUT",
    "OUTPUT",
    "CACHE WRITE",
    "CACHE READ",
    "COST",
  ];
  const lines = rows.map(({ name, tokens: { input, output, cache_write, cache_read }, ...cost }) => [
    name ?? "(no folder)",
    ...[input, output, cache_write, cache_read].map((count) => count.toLocaleString("en")),
    costText(cost),
  ]);
  return table(header, lines, header.slice(1));
}

/** The date in the person's time zone. */
function dateOf(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, -14);
}

function mondayOf(time: Date): Date {
  return new Date(time.getFullYear(), time.getMonth(), time.getDate() - ((time.getDay() + 6) % 7), 12);
}
