import type { JSX } from "preact";
import { useState } from "preact/hooks";
import {
  type Grouping,
  isPeriod,
  PERIODS,
  type Sum,
  sumOf,
  type Use,
  usageRows,
} from "../../src/features/watch/costs/usage-rows.ts";
import { call, isTeam } from "../api.ts";
import { costPhrase, costText, limitPhrase, sum } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Copyable, More } from "../parts/actions.tsx";
import { Heading } from "../parts/panes.tsx";
import { Empty, Facts, Loaded } from "../parts/text.tsx";
import { Choice } from "./choice.tsx";
import { Gaps } from "./gaps.tsx";
import { useKept } from "./kept.ts";
import { UsageChart } from "./usage-chart.tsx";

const SPANS = {
  7: "7 days",
  14: "14 days",
  30: "30 days",
  90: "90 days",
  365: "365 days",
  all: "All time",
  date: "Since a date",
} as Record<string, string>;
const GROUPINGS: Record<Grouping, string> = {
  day: "By day",
  week: "By week",
  month: "By month",
  project: "By project",
  model: "By model",
  agent: "By agent",
};
const KINDS = { input: "Input", output: "Output", cache_write: "Cache write", cache_read: "Cache read" };
const ROWS_PER_PAGE = 40;

export function Usage(): JSX.Element {
  const [span, setSpan] = useKept("span", "14");
  const [date, setDate] = useKept("since", PERIODS.day(daysBack(30)));
  const live = useLive(
    async () => {
      const now = new Date();
      const since = startOf(span, date, now);
      return { now, since, ...(await call("token_use", { since: since?.toISOString() })) };
    },
    10 * SECOND,
    [span, date],
  );
  const choices = (
    <>
      <Choice label="Period" of={SPANS} value={span} onChange={setSpan} />
      {span === "date" && (
        <input
          type="date"
          aria-label="Since"
          max="9999-12-31"
          value={date}
          onChange={(event) => setDate(event.currentTarget.value)}
        />
      )}
    </>
  );
  return (
    <>
      <Heading title="Tokens and costs" actions={choices}>
        Of all agents. Each response counts once, subagents included.
      </Heading>
      <Loaded live={live}>
        {({ now, since, use, plan_limits, indexing, warnings }) => (
          <>
            <Gaps indexing={indexing} warnings={warnings} />
            {use.length > 0 ? (
              <>
                <Facts
                  of={{
                    Cost: costPhrase(sumOf(use)),
                    Tokens: allTokens(sumOf(use)),
                    Plan: plan_limits.map((limit) => `${limit.agent}: ${limitPhrase(limit)}`).join("; "),
                  }}
                />
                <UsageChart now={now} since={since} use={use} />
                <UsageTable since={since} use={use} />
              </>
            ) : indexing ? null : since ? (
              <>
                <Empty
                  title={`No tokens since ${since.toLocaleDateString(undefined, { dateStyle: "medium" })}`}
                  text="Choose a longer period, or start a chat."
                />
                <More label="Show all time" onClick={() => setSpan("all")} />
              </>
            ) : (
              <Empty title="No tokens yet" text="No chat on your list has used any." />
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

/** The rows of `sessionwell usage`, with the latest period first. */
function UsageTable({ since, use }: { since: Date | undefined; use: Use[] }): JSX.Element {
  const [by, setBy] = useKept<Grouping>("by", "day");
  const [most, setMost] = useState(ROWS_PER_PAGE);
  const rows = isPeriod(by) ? usageRows(use, by).reverse() : usageRows(use, by);
  const line = ({ name, ...sums }: Sum & { name: string | null }) => (
    <tr key={name}>
      <td>{name ?? "No folder"}</td>
      {Object.keys(KINDS).map((kind) => (
        <td key={kind} class="kind-of-token">
          {sums.tokens[kind as keyof typeof KINDS].toLocaleString("en")}
        </td>
      ))}
      <td>{allTokens(sums)}</td>
      <td title={costPhrase(sums)}>{costText(sums)}</td>
    </tr>
  );
  return (
    <section class="chat-part">
      <div class="choices">
        <h3>Figures</h3>
        <Choice label="Rows" of={GROUPINGS} value={by} onChange={setBy} />
      </div>
      <div class="card usage">
        <table>
          <thead>
            <tr>
              <th>{by === "week" ? "Week of" : GROUPINGS[by]}</th>
              {Object.values(KINDS).map((kind) => (
                <th key={kind} class="kind-of-token">
                  {kind}
                </th>
              ))}
              <th>Tokens</th>
              <th>Cost</th>
            </tr>
          </thead>
          <tbody>{rows.slice(0, most).map(line)}</tbody>
          <tfoot>
            {line({ name: rows.length > most ? `Total of all ${rows.length}` : "Total", ...sumOf(use) })}
          </tfoot>
        </table>
      </div>
      {rows.length > most && (
        <More label={`Show all ${rows.length} rows`} onClick={() => setMost(Number.POSITIVE_INFINITY)} />
      )}
      {!isTeam && (
        <Copyable
          text={`sessionwell usage --by ${by}${since ? ` --since ${PERIODS.day(since)}` : ""}`}
          what="usage command"
        />
      )}
    </section>
  );
}

function allTokens({ tokens }: Sum): string {
  return sum(Object.values(tokens)).toLocaleString("en");
}

/** The local midnight at which the period starts. All time has none, and nor has a date that is empty or before any chat. */
function startOf(span: string, date: string, now: Date): Date | undefined {
  const start = span === "date" ? new Date(`${date}T00:00`) : daysBack(Number(span) - 1, now);
  return start.getTime() > 0 ? start : undefined;
}

function daysBack(count: number, now = new Date()): Date {
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() - count);
}
