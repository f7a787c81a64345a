import type { LiveSession, LiveState } from "./live.ts";
import type { PendingTool, Summary } from "./transcripts/summary.ts";

export const ACTIVITIES = ["working", "waiting", "idle", "failed", "ended", "unknown"] as const;
export type Activity = (typeof ACTIVITIES)[number];

const MINUTE_MS = 60_000;
// A model that is at work writes something at least this often, unless a tool runs.
const WORKING_MS = 2 * MINUTE_MS;
const RECENT_MS = 10 * MINUTE_MS;
const QUESTION_STANDS_MS = 24 * 60 * MINUTE_MS;

export interface Status {
  activity: Activity;
  waitingFor: string | null;
}

export interface Evidence {
  sessionId: string;
  summary: Summary;
  hasTranscript: boolean;
  lastAt: string | null;
}

export function statusOf(evidence: Evidence, live: LiveState): Status {
  const { sessionId, summary, hasTranscript } = evidence;
  const process = live.running.get(sessionId);
  if (process?.status === "waiting")
    return { activity: "waiting", waitingFor: whatIsAsked(summary, process) };
  if (process?.status === "busy") return just("working");
  if (process?.status === "idle") return just(summary.tail === "failed" ? "failed" : "idle");
  if (process) return fromTranscript(evidence, false);
  if (live.dead.has(sessionId) || !hasTranscript || summary.tail === "exited") return just("ended");
  return fromTranscript(evidence, live.hasLiveFiles);
}

function fromTranscript({ summary, lastAt }: Evidence, wouldHaveLiveFile: boolean): Status {
  const quietMs = Date.now() - Date.parse(lastAt ?? "");
  if (summary.tail === "failed") return just("failed");
  if (wouldHaveLiveFile && !(quietMs < RECENT_MS)) return just("ended");
  const pending = pendingOf(summary);
  if (pending.some(asksThePerson) && quietMs < QUESTION_STANDS_MS)
    return { activity: "waiting", waitingFor: whatIsAsked(summary) };
  // A transcript cannot tell a tool that runs from one that waits for permission.
  if (pending.length > 0) return just("unknown");
  if (summary.tail === "working") return just(quietMs < WORKING_MS ? "working" : "unknown");
  return just(summary.tail || summary.isMain ? "idle" : "unknown");
}

function just(activity: Activity): Status {
  return { activity, waitingFor: null };
}

export function pendingOf(summary: Summary): PendingTool[] {
  return Object.values(summary.pending).filter(({ isSubagents }) => !isSubagents);
}

function asksThePerson({ name }: PendingTool): boolean {
  return name === "AskUserQuestion" || name === "ExitPlanMode";
}

/** The transcript can lag the screen, and then only the kind of question is known. */
function whatIsAsked(summary: Summary, process?: LiveSession): string {
  const pending = pendingOf(summary);
  const isPermission = process?.waitingFor === "permission prompt";
  const tool = pending.find(asksThePerson) ?? (isPermission ? pending[0] : undefined);
  const kind = process?.waitingFor ?? "input needed";
  if (!tool) return kind;
  if (tool.name === "AskUserQuestion") return `${kind}: ${tool.detail}`;
  return `${kind}: ${tool.name === "ExitPlanMode" ? "approve the plan" : tool.name}${tool.detail && `: ${tool.detail}`}`;
}
