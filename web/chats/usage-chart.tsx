import type { JSX } from "preact";
import {
  PERIODS,
  type Period,
  type Sum,
  sumOf,
  type Use,
} from "../../src/features/watch/costs/usage-rows.ts";
import { compact, costText, folderName, sum } from "../format.ts";
import { Choice } from "./choice.tsx";
import { useKept } from "./kept.ts";

const DAY_MS = 86_400_000;
const COLOURS = 6;
const LABELS = 5;
// The longest spans that are drawn by day and by week, and the longest that is drawn with its empty months.
const MOST_DAYS = { day: 45, week: 200, filled: 3660 };
// How many bars have room for their figures, on a wide and on a narrow screen. The table has every figure.
const MOST_FIGURES = { wide: 16, narrow: 7 };
const MEASURES = { all: "All tokens", uncached: "Without cache reads", output: "Output only", cost: "Cost" };
type Measure = keyof typeof MEASURES;
const SIZES: Record<Measure, (sums: Sum) => number> = {
  all: ({ tokens }) => sum(Object.values(tokens)),
  uncached: ({ tokens }) => tokens.input + tokens.cache_write + tokens.output,
  output: ({ tokens }) => tokens.output,
  cost: ({ cost_usd }) => cost_usd ?? 0,
};

export function UsageChart({
  now,
  since,
  use,
}: {
  now: Date;
  since: Date | undefined;
  use: Use[];
}): JSX.Element {
  const [measure, setMeasure] = useKept<Measure>("measure", "all");
  const size = SIZES[measure];
  const figure = (uses: Use[]) => (measure === "cost" ? costText(sumOf(uses)) : compact(size(sumOf(uses))));
  const { period, bars } = barsOf(since, now, use);
  const series = seriesOf(use, size);
  const colours = new Map(series.flatMap(({ uses }, colour) => uses.map((one) => [one, colour])));
  const top = roundedUp(
    Math.max(measure === "cost" ? 0.02 : 2, ...bars.map(({ uses }) => size(sumOf(uses)))),
  );
  const every = Math.ceil(bars.length / LABELS);
  return (
    <section class="chat-part">
      <div class="choices">
        <h3>By {period} and project</h3>
        <Choice label="Measure" of={MEASURES} value={measure} onChange={setMeasure} />
      </div>
      <figure class="card chart">
        <div
          class={bars.length > MOST_FIGURES.narrow ? "plot crowded" : "plot"}
          style={{ "--bars": bars.length }}
        >
          <div class="scale" aria-hidden="true">
            {[top, top / 2, 0].map((mark) => (
              <span key={mark} data-mark={`${measure === "cost" ? "$" : ""}${compact(mark)}`} />
            ))}
          </div>
          {bars.map(({ name, label, uses }, index) => {
            const byColour = Map.groupBy(uses, (one) => colours.get(one));
            const parts = series.flatMap((project, colour) => {
              const own = byColour.get(colour);
              return own
                ? [{ colour, line: `${project.name}: ${figure(own)}`, count: size(sumOf(own)) }]
                : [];
            });
            const description = [`${label}: ${figure(uses)}`, ...parts.map(({ line }) => line)].join("\n");
            return (
              <div
                key={name}
                class="day"
                role="img"
                aria-label={description}
                title={description}
                data-label={(bars.length - 1 - index) % every ? "" : label}
              >
                {parts.map(({ colour, count }) => (
                  <i key={colour} class={`colour${colour}`} style={{ height: `${(100 * count) / top}%` }} />
                ))}
                {uses.length > 0 && bars.length <= MOST_FIGURES.wide && (
                  <span class="figure">{figure(uses)}</span>
                )}
              </div>
            );
          })}
        </div>
        <ul class="lines legend">
          {series.map(({ name, path, uses }, colour) => (
            <li key={path}>
              <i class={`colour${colour}`} />
              <span>
                {name} <span class="quiet">{path}</span>
              </span>
              <strong>{figure(uses)}</strong>
            </li>
          ))}
        </ul>
      </figure>
    </section>
  );
}

/** A bar for each period up to today, and for any use that a wrong clock has put outside that. */
function barsOf(
  since: Date | undefined,
  now: Date,
  use: Use[],
): { period: Period; bars: { name: string; label: string; uses: Use[] }[] } {
  const start = since ?? new Date(use[0]?.at ?? now);
  const days = (now.getTime() - start.getTime()) / DAY_MS;
  const period = days <= MOST_DAYS.day ? "day" : days <= MOST_DAYS.week ? "week" : "month";
  const byName = Map.groupBy(use, ({ at }) => PERIODS[period](new Date(at)));
  const day = new Date(start.getFullYear(), start.getMonth(), start.getDate(), 12);
  const names = new Set(byName.keys());
  for (; days <= MOST_DAYS.filled && PERIODS.day(day) <= PERIODS.day(now); day.setDate(day.getDate() + 1))
    names.add(PERIODS[period](day));
  const labelOf = (name: string) =>
    period === "month"
      ? new Date(`${name}-01T12:00`).toLocaleDateString(undefined, { month: "short", year: "numeric" })
      : new Date(`${name}T12:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });
  return {
    period,
    bars: [...names].sort().map((name) => ({ name, label: labelOf(name), uses: byName.get(name) ?? [] })),
  };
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

function roundedUp(count: number): number {
  const power = 10 ** Math.floor(Math.log10(count));
  return ([1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10].find((step) => step * power >= count) ?? 10) * power;
}
