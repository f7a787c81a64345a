import type { AgentName } from "../../../core/agents.ts";
import type { Wait } from "../../conversations/hook-files.ts";
import type { LiveSession } from "../agents/agent.ts";
import { questionOf } from "../agents/registry.ts";
import type { PendingTool, Summary } from "../transcripts/summary.ts";
import type { LiveState } from "./live.ts";
import { EMPTY_LIVE_STATE } from "./machines.ts";

export const ACTIVITIES = ["working", "waiting", "idle", "failed", "ended", "unknown"] as const;
export type Activity = (typeof ACTIVITIES)[number];

const MINUTE_MS = 60_000;
// A model that is at work writes something at least this often, unless a tool runs.
const WORKING_MS = 2 * MINUTE_MS;
const RECENT_MS = 10 * MINUTE_MS;
// Within this time the agent's own file says that it is waiting, unless another hook has answered for the
// person.
const LIVE_FILE_LAG_MS = 10_000;
const QUESTION_STANDS_MS = 24 * 60 * MINUTE_MS;

export interface Status {
  activity: Activity;
  waitingFor: string | null;
}

export interface Evidence {
  session_id: string;
  agent: AgentName;
  summary: Summary;
  hasTranscript: boolean;
  lastAt: string | null;
}

export function statusOf(evidence: Evidence, live: LiveState): Status {
  const { session_id: sessionId, summary, hasTranscript } = evidence;
  const process = live.running.get(sessionId);
  const wait = live.waits.get(sessionId);
  if (wait && stillStands(wait, evidence, live))
    return { activity: "waiting", waitingFor: describeWait(wait) };
  if (process?.status === "waiting")
    return { activity: "waiting", waitingFor: whatIsAsked(summary, process) };
  if (process?.status === "busy") return just("working");
  if (process?.status === "idle") return just(summary.tail === "failed" ? "failed" : "idle");
  if (process?.status === "open" && isInTurn(summary, process)) return just("working");
  if (process) return fromTranscript(evidence, false);
  if (live.dead.has(sessionId) || !hasTranscript || summary.tail === "exited") return just("ended");
  const endedAt = live.endOf(sessionId);
  // A headless run that gave up still needs the person.
  if (endedAt && endedAt >= (evidence.lastAt ?? "") && summary.tail !== "failed") return just("ended");
  return fromTranscript(evidence, live.withLiveFiles.includes(evidence.agent));
}

/** What an idle chat's last reply asks, while the chat is live. Where that cannot be known, while it is recent. */
export function openQuestion(evidence: Evidence, live: LiveState): string | undefined {
  const { session_id: sessionId, agent, summary } = evidence;
  const mayBeLive = !live.withLiveFiles.includes(agent) && Date.now() < (changingUntil(evidence) ?? 0);
  return live.running.has(sessionId) || mayBeLive ? summary.question : undefined;
}

/** The time after which the clock alone no longer changes the session's activity. */
export function changingUntil({ summary, lastAt }: Evidence): number | null {
  const changingMs = pendingOf(summary).some(asksThePerson) ? QUESTION_STANDS_MS : RECENT_MS;
  return Date.parse(lastAt ?? "") + changingMs || null;
}

/** The session's activity once it is settled, if no process, hook or live file says otherwise. */
export function settledActivity(evidence: Evidence): Activity {
  return statusOf({ ...evidence, lastAt: null }, EMPTY_LIVE_STATE).activity;
}

/** Not every agent has a hook that reports an answer or Esc, so other signs must end a wait. */
function stillStands(
  wait: Wait,
  { session_id: sessionId, agent, summary, lastAt }: Evidence,
  live: LiveState,
): boolean {
  const process = live.running.get(sessionId);
  const isPending = Object.values(summary.pending).some(({ name }) => name === wait.tool);
  const movedOnAt = (wait.agent ? lastAt : summary.lastAt) ?? "";
  if (movedOnAt > wait.at && !isPending) return false;
  const ageMs = Date.now() - Date.parse(wait.at);
  if (process?.status === "waiting") return true;
  if (process?.status === "open") return (process.updatedAt ?? "") <= wait.at;
  if (process?.status) return (process.updatedAt ?? "") <= wait.at && ageMs < LIVE_FILE_LAG_MS;
  if (process) return true;
  return (
    !live.dead.has(sessionId) && ageMs < (live.withLiveFiles.includes(agent) ? RECENT_MS : QUESTION_STANDS_MS)
  );
}

/** A turn that an earlier process left open is not this one's work. */
function isInTurn(summary: Summary, { updatedAt = "", onlyToolsAreReported }: LiveSession): boolean {
  return (
    summary.tail === "working" &&
    (summary.lastAt ?? "") >= updatedAt &&
    (!onlyToolsAreReported || pendingOf(summary).length > 0) &&
    !pendingOf(summary).some(asksThePerson)
  );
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

export function isListing(summary: Summary): boolean {
  return pendingOf(summary).some(
    ({ name, detail }) =>
      name.endsWith("well_list_claude_code_sessions") || /\bsessionwell watch .*--query/.test(detail),
  );
}

export function asksThePerson({ name }: PendingTool): boolean {
  return questionOf(name) !== undefined;
}

/** The transcript can lag the screen, and then only the kind of question is known. */
function whatIsAsked(summary: Summary, process?: LiveSession): string {
  const pending = pendingOf(summary);
  const isPermission = process?.waitingFor === "permission prompt";
  const tool = pending.find(asksThePerson) ?? (isPermission ? pending[0] : undefined);
  const kind = process?.waitingFor ?? "input needed";
  return describeWait({ kind, tool: tool?.name, detail: tool?.detail ?? "" });
}

export function describeWait({ kind, tool, detail }: Pick<Wait, "kind" | "tool" | "detail">): string {
  const action = tool && (questionOf(tool) ?? tool);
  return [kind, action, detail].filter(Boolean).join(": ");
}
