/** Compares a run with its repetition, leaving out what changes from one run to the next by itself. */
import { shorten } from "../../../core/text.ts";
import type { HistoryRun, RunOutput } from "../../../device/history.ts";
import { PLOTLY } from "./html-charts.ts";
import { textOf } from "./ipynb.ts";

export interface Difference {
  what: "outcome" | "output" | "charts";
  was: string;
  now: string;
}

type Finished = Pick<HistoryRun, "verdict" | "blocked" | "outputs_dropped"> & { outputs: RunOutput[] };

const SHOWN_CHARACTERS = 200;
const TIMING = /^(CPU times|Wall time):| per loop \(|\d ?(it\/s|s\/it)\b|^The slowest run took/;
const NAMES_AN_OBJECT = /^(<[\w.<>]+( object)?( at 0x\w+)?>)?$/;
const MARKUP = /<(style|script|metadata)\b.*?(<\/\1>|$)|<[^<>]*>/gis;
const CHART = /^image\/(png|jpeg|gif|webp)$|^application\/vnd\.vega/;
const NOISE: [RegExp, string][] = [
  [/\b0x[0-9a-f]{6,}\b/gi, "0x…"],
  [/(?<![\d.])\d+(\.\d+)?(e-?\d+)? ?([nuµμm]s|s|secs?|seconds?)\b/g, "DURATION"],
  [/\b(took|elapsed|duration|runtime|pid)\b[^\d\n]{0,12}[\d.e-]+/gi, "$1 …"],
  [/(?<=\/tmp\/)tmp[.\w]+/g, "tmp…"],
  [/<cell \d+>/g, "<cell>"],
];
const TIME_OF_DAY = /\b\d\d:\d\d(:\d\d([.,]\d+)?)?/g;
/** Code that reads the clock, or a summary that is stamped with it. Elsewhere a time is data. */
const SHOWS_THE_TIME =
  /\b(now|today|ctime|strftime|summary|logging|logger|log)\b|\bnew Date\(\)|\b(date|ls)\b(?!["'\]])/;
const DATE = /\b\d{4}-\d\d-\d\d|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (\d\d \w{3}|\w{3} +\d+)/g;

/** `samePlaces` gives the scratch copy's paths their names in the session. */
export function differenceOf(
  { code, language, cut }: HistoryRun,
  was: Finished,
  now: Finished,
  samePlaces: (text: string) => string,
): Difference | undefined {
  // An export's shell or Node cell fails with an error of Python's own.
  const outcomeOf = ({ verdict, outputs, blocked }: Finished, isNamed: boolean) => {
    const error = outputs.findLast((one) => one.kind === "error");
    if (verdict === "OK") return "it succeeded";
    const detail = blocked ? `blocked by ${blocked.what}` : error && `${error.name}: ${error.message}`;
    return isNamed ? `it failed with ${detail ?? verdict}` : "it failed";
  };
  const hasOutputs = !was.outputs_dropped && !cut;
  const errorName = ({ outputs }: Finished) => outputs.findLast((one) => one.kind === "error")?.name;
  const isPython = language === "python3";
  if (
    was.verdict !== now.verdict ||
    (isPython && hasOutputs && errorName(was) && errorName(was) !== errorName(now))
  ) {
    const complaint = now.outputs.findLast((one) => one.kind === "stream" && one.name === "stderr");
    const said = !isPython && complaint ? `: ${textOf(complaint).trim()}` : "";
    return shortened("outcome", outcomeOf(was, isPython), outcomeOf(now, isPython) + said);
  }
  if (!hasOutputs) return undefined;
  const [before, after] = [linesOf(was, (text) => text), linesOf(now, samePlaces)];
  const calm = (line = "") => {
    const steady = NOISE.reduce((text, [noise, stand]) => text.replace(noise, stand), line);
    const timeless = SHOWS_THE_TIME.test(code) ? steady.replace(TIME_OF_DAY, "").replace(DATE, "") : steady;
    return timeless.replaceAll(/\s+/g, " ").trim();
  };
  const isProfile = /^%%?prun\b/m.test(code);
  for (let at = 0; !isProfile && at < Math.max(before.length, after.length); at++)
    if (calm(before[at]) !== calm(after[at]))
      return shortened("output", before[at] ?? "(nothing more)", after[at] ?? "(nothing more)");
  const [drawn, redrawn] = [picturesOf(was), picturesOf(now)];
  if (drawn.length !== redrawn.length)
    return shortened("charts", `${drawn.length} drawn`, `${redrawn.length} drawn`);
  const changed = drawn.findIndex((picture, at) => picture !== redrawn[at]);
  return changed < 0 ? undefined : shortened("charts", `chart ${changed + 1}`, "it looks different");
}

/** Warnings and progress bars are on stderr, and come and go. */
function linesOf({ outputs }: Finished, samePlaces: (text: string) => string): string[] {
  const kept = outputs.filter(
    (one) => one.kind !== "error" && !(one.kind === "stream" && one.name === "stderr"),
  );
  return samePlaces(kept.map(contentOf).join(""))
    .split("\n")
    .filter((line) => line.trim() && !TIMING.test(line));
}

/** Where the plain text only names the object, as for Markdown or a Styler, a richer form has the result. */
function contentOf(output: RunOutput): string {
  if (!("data" in output) || !NAMES_AN_OBJECT.test(String(output.data["text/plain"] ?? "")))
    return textOf(output);
  const { data } = output;
  const source = data["text/markdown"] ?? data["text/latex"] ?? JSON.stringify(data["application/json"]);
  // Tags hold ids that are drawn by chance.
  const markup = String(data["text/html"] ?? data["image/svg+xml"] ?? "").replaceAll(MARKUP, " ");
  return source === undefined && !markup.trim() ? textOf(output) : `${source ?? markup}\n`;
}

function picturesOf({ outputs }: Finished): string[] {
  return outputs.flatMap((one) => {
    if (!("data" in one)) return [];
    const isAltair = one.data["text/plain"] === "<altair chart>";
    const type = Object.keys(one.data).find((type) => CHART.test(type) || type === PLOTLY);
    const chart = JSON.stringify(one.data[type ?? (isAltair ? "text/html" : "")]);
    return chart?.replaceAll(/altair-viz-\w+/g, "") ?? [];
  });
}

/** A long line is shown from a little before the place where the two part. */
function shortened(what: Difference["what"], was: string, now: string): Difference {
  let common = 0;
  while (common < was.length && was[common] === now[common]) common++;
  const from = common > SHOWN_CHARACTERS / 2 ? common - SHOWN_CHARACTERS / 4 : 0;
  const part = (text: string) => shorten((from ? "…" : "") + text.slice(from), SHOWN_CHARACTERS);
  return { what, was: part(was), now: part(now) };
}
