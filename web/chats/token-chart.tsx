import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call, type Results } from "../api.ts";
import { compact, folderName, sum } from "../format.ts";
import { SECOND, useLive } from "../live.ts";
import { Heading } from "../parts/panes.tsx";
import { Empty, Loaded } from "../parts/text.tsx";

type Use = Results["token_use"]["use"][number];

const COLOURS = 6;
const LABELS = 7;
const MEASURES: Record<string, (use: Use) => number> = {
  "All tokens": ({ tokens }) => sum(Object.values(tokens)),
  "Without cache reads": ({ tokens }) => tokens.input + tokens.cache_write + tokens.output,
  "Output only": ({ tokens }) => tokens.output,
};

export function TokenChart(): JSX.Element {
  const [count, setCount] = useState(14);
  const [measure, setMeasure] = useState("All tokens");
  const live = useLive(
    async () => {
      const days = lastDays(count);
      return { days, ...(await call("token_use", { since: days[0]?.toISOString() })) };
    },
    10 * SECOND,
    [count],
  );
  const choices = (
    <>
      <select
        aria-label="Which tokens"
        value={measure}
        onChange={(event) => setMeasure(event.currentTarget.value)}
      >
        {Object.keys(MEASURES).map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
      <select
        aria-label="Period"
        value={count}
        onChange={(event) => setCount(Number(event.currentTarget.value))}
      >
        {[7, 14, 30].map((days) => (
          <option key={days} value={days}>
            {days} days
          </option>
        ))}
      </select>
    </>
  );
  return (
    <>
      <Heading title="Tokens by day and project" actions={choices}>
        Each response counts once, subagents included.
      </Heading>
      <Loaded live={live}>
        {({ days, use }) =>
          use.length === 0 ? (
            <Empty
              title={`No tokens in the last ${days.length} days`}
              text="Choose a longer period, or start a chat."
            />
          ) : (
            <Bars days={days} use={use} size={MEASURES[measure] ?? (() => 0)} />
          )
        }
      </Loaded>
    </>
  );
}

function Bars({ days, use, size }: { days: Date[]; use: Use[]; size(use: Use): number }): JSX.Element {
  const series = seriesOf(use, size).map(({ name, path, uses }) => {
    const byDay = Map.groupBy(uses, ({ at }) => new Date(at).toDateString());
    return { name, path, counts: days.map((day) => sum((byDay.get(day.toDateString()) ?? []).map(size))) };
  });
  const totals = days.map((_, index) => sum(series.map(({ counts }) => counts[index] ?? 0)));
  const top = roundedUp(Math.max(1, ...totals));
  const every = Math.ceil(days.length / LABELS);
  return (
    <figure class="card chart">
      <div class="plot">
        <div class="scale" aria-hidden="true">
          {[top, top / 2, 0].map((mark) => (
            <span key={mark} data-mark={compact(mark)} />
          ))}
        </div>
        {days.map((day, index) => {
          const label = day.toLocaleDateString(undefined, { month: "short", day: "numeric" });
          const parts = series.map(({ name, counts }) => ({ name, count: counts[index] ?? 0 }));
          const lines = parts
            .filter(({ count }) => count > 0)
            .map(({ name, count }) => `${name}: ${compact(count)}`);
          const description = [`${label}: ${compact(totals[index] ?? 0)}`, ...lines].join("\n");
          return (
            <div
              key={label}
              class="day"
              role="img"
              aria-label={description}
              title={description}
              data-label={(days.length - 1 - index) % every ? "" : label}
            >
              {parts.map(
                ({ name, count }, colour) =>
                  count > 0 && (
                    <i key={name} class={`colour${colour}`} style={{ height: `${(100 * count) / top}%` }} />
                  ),
              )}
            </div>
          );
        })}
      </div>
      <ul class="lines legend">
        {series.map(({ name, path, counts }, colour) => (
          <li key={path}>
            <i class={`colour${colour}`} />
            <span>
              {name} <span class="quiet">{path}</span>
            </span>
            <strong>{compact(sum(counts))}</strong>
          </li>
        ))}
      </ul>
    </figure>
  );
}

/** The largest projects, and the rest as one. */
function seriesOf(use: Use[], size: (use: Use) => number): { name: string; path: string; uses: Use[] }[] {
  const projects = [...Map.groupBy(use, ({ project }) => project ?? "")]
    .map(([path, uses]) => ({
      name: folderName(path) || "No folder",
      path,
      uses,
      total: sum(uses.map(size)),
    }))
    .sort((a, b) => b.total - a.total);
  if (projects.length <= COLOURS) return projects;
  const rest = projects.splice(COLOURS - 1);
  return [...projects, { name: `${rest.length} others`, path: " ", uses: rest.flatMap(({ uses }) => uses) }];
}

function lastDays(count: number): Date[] {
  const now = new Date();
  return Array.from(
    { length: count },
    (_, index) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - count + 1 + index),
  );
}

function roundedUp(count: number): number {
  const power = 10 ** Math.floor(Math.log10(count));
  return ([1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10].find((step) => step * power >= count) ?? 10) * power;
}
