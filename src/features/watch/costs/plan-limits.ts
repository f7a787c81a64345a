/** How much of a subscription's allowance is used, as an agent last wrote it down. The page uses this file too. */

import type { PlanLimit as Reading } from "../transcripts/summary.ts";

const MINUTE_MS = 60_000;
/** The shortest window of any plan, which is how long a reading with no reset and no window can be trusted. */
const SHORTEST_WINDOW_MINUTES = 300;

export interface PlanLimit {
  window_minutes: number | null;
  used_percent: number | null;
  resets_at: string | null;
  as_of: string;
}

/** The readings whose window has not ended. An older one says nothing about the allowance now. */
export function currentLimits(readings: Reading[] = []): PlanLimit[] | undefined {
  const current = readings
    .filter(({ resetsAt, at, windowMinutes = SHORTEST_WINDOW_MINUTES }) => {
      const end = resetsAt ? Date.parse(resetsAt) : Date.parse(at) + windowMinutes * MINUTE_MS;
      return end > Date.now();
    })
    .map(({ windowMinutes, usedPercent, resetsAt, at }) => ({
      window_minutes: windowMinutes ?? null,
      used_percent: usedPercent ?? null,
      resets_at: resetsAt ?? null,
      as_of: at,
    }));
  return current.length > 0 ? current : undefined;
}

/** A plan is shared by all of an agent's chats, so for each agent and window only the latest reading counts. */
export function latestLimits<Agent>(
  chats: { agent: Agent; plan_limits?: PlanLimit[] | undefined }[],
): (PlanLimit & { agent: Agent })[] {
  const oldestFirst = chats
    .flatMap(({ agent, plan_limits = [] }) => plan_limits.map((limit) => ({ agent, ...limit })))
    .sort((a, b) => a.as_of.localeCompare(b.as_of));
  const latest = new Map(oldestFirst.map((limit) => [`${limit.agent} ${limit.window_minutes}`, limit]));
  return [...latest.values()].sort(
    (a, b) => `${a.agent}`.localeCompare(`${b.agent}`) || (a.window_minutes ?? 0) - (b.window_minutes ?? 0),
  );
}

/** As in "68% of the 7-day limit used, resets Aug 20, 06:00", in the reader's time zone. */
export function limitPhrase({ window_minutes, used_percent, resets_at }: PlanLimit): string {
  const limit = `the ${window_minutes ? `${spanOf(window_minutes)} ` : ""}limit`;
  const used = used_percent === null ? limit : `${Math.floor(used_percent)}% of ${limit} used`;
  if (!resets_at) return used;
  const reset = new Date(resets_at).toLocaleString("en", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
  return `${used}, resets ${reset}`;
}

/** Codex has written five hours as 299 minutes. */
function spanOf(minutes: number): string {
  const hours = Math.round(minutes / 60);
  if (hours === 0) return `${minutes}-minute`;
  return hours % 24 === 0 ? `${hours / 24}-day` : `${hours}-hour`;
}
