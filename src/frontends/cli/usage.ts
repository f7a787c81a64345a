import type { Settings } from "../../core/settings/settings.ts";
import type { Returned } from "../../core/tool.ts";
import { costText } from "../../features/watch/costs/cost.ts";
import { type Grouping, type Sum, sumOf, usageRows } from "../../features/watch/costs/usage-rows.ts";
import { momentOf } from "../../features/watch/rows/selection.ts";
import type { tokensOverTime } from "../../features/watch/rows/shapes.ts";
import { tokenUse } from "../../features/watch/tools.ts";
import { type JsonOption, printable, table, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";
import { costLine, planLines } from "./watch-view.ts";

type Answer = Returned<typeof tokensOverTime>;

export async function usage(
  settings: Settings,
  { by, since, json }: JsonOption & { by: Grouping; since?: string },
): Promise<void> {
  const start =
    since === undefined ? undefined : new Date(Math.max(0, momentOf("--since", since, "start", "")));
  const client = await ToolClient.open(settings);
  const { use, plan_limits, reply_lines } = await withProgress((progress) =>
    client.ask<Answer>(tokenUse, { since: start?.toISOString() }, progress),
  );
  const rows = usageRows(use, by);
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
