/** Which rows a list shows, and in what order. */
import type { AgentName } from "../../../core/agents.ts";
import { Refusal } from "../../../core/errors.ts";
import { isWithin } from "../../../core/paths.ts";
import { quote } from "../../../core/text.ts";
import type { Parsed } from "../../../core/tool.ts";
import type { listInput, Row } from "./shapes.ts";

const UNIT_MS = { m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
export const END_OF_TIME = 1e15;

/**
 * Parses an ISO date or time, in UTC unless it says otherwise, or an age such as 7d. `edge` picks a date's start
 * or end. With an empty `usualZone`, this machine's time zone takes the place of UTC.
 */
export function momentOf(
  name: string,
  text: string,
  edge: "start" | "end" = "start",
  usualZone = "Z",
): number {
  const [, count, unit] = /^(\d+(?:\.\d+)?) ?([mhdw])$/i.exec(text) ?? [];
  if (unit) return Date.now() - Number(count) * UNIT_MS[unit.toLowerCase() as keyof typeof UNIT_MS];
  const [, date, time, zone = usualZone] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i.exec(text) ?? [];
  const moment = Date.parse(`${date}T${time ?? (edge === "end" ? "23:59:59.999" : "00:00")}${zone}`);
  // Date.parse rolls 31 February over into March.
  if (!Number.isNaN(moment) && new Date(`${date}T00:00Z`).toISOString().startsWith(`${date}`)) return moment;
  throw new Refusal(
    "validation",
    `${name}: ${quote(text)} is not a time.`,
    "Use an ISO date or time, such as 2026-03-01, or an age such as 12h or 7d.",
  );
}

export interface Filter extends Pick<Parsed<typeof listInput>, "watch_state" | "activity" | "project"> {
  /** Undefined for all agents. */
  agent?: AgentName | undefined;
  since: number | undefined;
  until: number | undefined;
}

/** Where the person's home is not known, `~/shop` is looked for anywhere in a path. */
export function filterFor(input: Parsed<typeof listInput>, userHome: string | undefined): Filter {
  const project = input.project
    ?.replace(/^~(\/|$)/, (_, slash) => (userHome === undefined ? "" : userHome + slash))
    .replace(/(?<=.)\/+$/, "");
  return {
    agent: input.agent === "all" ? undefined : input.agent,
    watch_state: input.watch_state,
    activity: input.activity,
    project: project || undefined,
    since: input.since ? momentOf("since", input.since) : undefined,
    until: input.until ? momentOf("until", input.until, "end") : undefined,
  };
}

export function matches({ agent, watch_state, activity, project, since, until }: Filter, row: Row): boolean {
  // Where case is ignored, each chat records its folder as the person typed it.
  const isInProject = (cwd: string, wanted: string) =>
    wanted.startsWith("/") ? isWithin(cwd, wanted) : cwd.includes(wanted);
  return (
    (!agent || row.agent === agent) &&
    (!watch_state || row.watch_state === watch_state) &&
    (!activity || row.activity === activity) &&
    (!project || isInProject(row.cwd?.toLowerCase() ?? "", project.toLowerCase())) &&
    (since === undefined || Date.parse(row.last_activity_at ?? "") >= since) &&
    (until === undefined || Date.parse(row.started_at ?? "") <= until)
  );
}

export function timeIn(text: string | null): number | null {
  const time = Date.parse(text ?? "");
  return Number.isNaN(time) ? null : time;
}

/** A key that sorts rows by urgency, as text. `time` stands in where the row has no time of its own. */
export function urgencyKey(row: Row, time: string): string {
  const needsAttention = row.pid !== null && (row.activity === "failed" || row.activity === "idle");
  const group = row.watch_state === "stopped" ? 3 : row.activity === "waiting" ? 0 : needsAttention ? 1 : 2;
  // Keys are stored, so the chats that ask come between two groups without renumbering any.
  return `${row.question ? "0+" : group} ${descending(Date.parse(row.last_activity_at ?? time) || 0)} ${row.claude_code_session_id}`;
}

/** Chats that lack fewer words come first. The chat that asks has just said the query's words, so it goes last. */
export function relevanceKey(
  { id, activeMs }: { id: string; activeMs: number | null },
  { score, missing }: { score: number; missing: string[] },
  isAsking: boolean,
): string {
  const lacking = String(missing.length).padStart(2, "0");
  return `${Number(isAsking)} ${lacking} ${descending(Math.round(score * 1e8))} ${descending(activeMs ?? 0)} ${id}`;
}

function descending(value: number): string {
  return String(END_OF_TIME - Math.min(END_OF_TIME, value)).padStart(16, "0");
}
