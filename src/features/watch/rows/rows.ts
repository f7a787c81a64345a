import type { AgentName } from "../../../core/agents.ts";
import { Refusal } from "../../../core/errors.ts";
import { quote, shellWord } from "../../../core/text.ts";
import { isMasked } from "../../../infra/secrets/screen.ts";
import type { ContextWindow } from "../../conversations/hook-files.ts";
import { AGENTS, agentNamed, cloudIdOf } from "../agents/registry.ts";
import { currentLimits } from "../costs/plan-limits.ts";
import type { Summary } from "../transcripts/summary.ts";
import { openQuestion, type Status, statusOf } from "./activity.ts";
import { cutOffOf } from "./cut-off.ts";
import type { Machines } from "./machines.ts";
import type { Row } from "./shapes.ts";
import type { Watched } from "./watched.ts";

const UNKNOWN: Status = { activity: "unknown", waitingFor: null };

/** `others` is where a link finds the local session that is bridged to it. */
export function rowOf(session: Watched, others: Watched[], machines: Machines): Row {
  const { session_id: id, agent, summary, watch_state } = session;
  const isCloud = cloudIdOf(id) !== undefined;
  const local = isCloud ? bridgedTo(id, others, machines) : session;
  const { name: device, live, isSilent } = machines.of(local ?? session);
  const process = local && live.running.get(local.session_id);
  const isTracked = local && watch_state === "watching" && !isSilent;
  const { activity, waitingFor } = isTracked ? statusOf(local, live) : UNKNOWN;
  const { custom, ai, lastPrompt, firstPrompt, command } = summary.titles;
  const cwd = summary.cwd ?? process?.cwd ?? null;
  // A session that never wrote a transcript needs a time too, or it could never be pruned.
  const firstSeen = isCloud ? null : session.added_at;
  return {
    claude_code_session_id: id,
    agent,
    workspace_id: session.workspace_id,
    title:
      session.title || session.resumedTitle || custom || ai || lastPrompt || firstPrompt || command || "",
    cwd,
    git_branch: summary.branch ?? null,
    model: summary.model ?? null,
    watch_state: watch_state === "watching" ? watch_state : "stopped",
    activity,
    waiting_for: waitingFor,
    question: isTracked && activity === "idle" ? openQuestion(local, live) : undefined,
    last_reply: summary.lastReply ?? "",
    device: local ? device : null,
    pid: process?.pid ?? null,
    ...contextOf(agent, summary, live.autoCompactWindows[agent], live.windowOf(id)),
    tokens: session.tokens,
    ...session.cost,
    plan_limits: currentLimits(summary.planLimits),
    started_at: summary.startedAt ?? null,
    last_activity_at:
      session.lastAt ?? (isTracked ? (process?.updatedAt ?? local.lastAt) : null) ?? firstSeen,
    ...resumeOf(session, isCloud, cwd, process?.pid, device),
    failure: activity === "failed" ? local?.summary.error : undefined,
    cut_off: local && cutOffOf(local.summary, activity),
    forked_from: summary.forkedFrom,
  };
}

function bridgedTo(cloudId: string, others: Watched[], machines: Machines): Watched | undefined {
  const bridged = others.filter(
    ({ summary, watch_state }) => watch_state === "watching" && cloudIdOf(summary.bridgeId ?? "") === cloudId,
  );
  return bridged.find((session) => machines.of(session).live.running.has(session.session_id)) ?? bridged[0];
}

export function contextOf(
  agent: AgentName,
  {
    contextTokens: tokens,
    contextWindow: recorded,
    model,
  }: Pick<Summary, "contextTokens" | "contextWindow" | "model">,
  autoCompactWindow: number | undefined,
  reported: ContextWindow | undefined,
): Pick<Row, "context_tokens" | "context_percent" | "context_window"> {
  if (tokens === undefined) return { context_tokens: null, context_percent: null, context_window: null };
  const window = agentNamed(agent).windowOf({ tokens, model, recorded, reported, autoCompactWindow });
  return {
    context_tokens: tokens,
    context_percent: window && Math.round((100 * tokens) / window.tokens),
    context_window: window,
  };
}

function resumeOf(
  { session_id, agent: name, hasTranscript, transcriptPath }: Watched,
  isCloud: boolean,
  cwd: string | null,
  pid: number | undefined,
  device: string | null,
): Pick<Row, "resume_command" | "resume_note"> {
  const agent = agentNamed(name);
  if (pid && !agent.resumesWhileOpen) {
    const place = `process ${pid} on ${device}${cwd ? `, in ${cwd}` : ""}`;
    return {
      resume_command: null,
      resume_note: `It is still running as ${place}. Go to that terminal: resuming would start a second copy.`,
    };
  }
  if (isCloud && agent.cloud)
    return {
      resume_command: agent.cloud.resumeCommand(session_id),
      resume_note: `It is at ${agent.cloud.linkTo(session_id)}.`,
    };
  if (!hasTranscript)
    return { resume_command: null, resume_note: "Its transcript is gone, so it cannot be resumed." };
  const folder =
    cwd && isMasked(cwd) ? transcriptPath?.startsWith("/") && agent.exactFolder(transcriptPath, cwd) : cwd;
  if (cwd && !folder)
    return {
      resume_command: null,
      resume_note: `Its folder's name looks like a secret, so only ${device ?? "its own machine"} has it. There, \`sessionwell watch show ${shellWord(session_id)}\` gives the command that resumes it.`,
    };
  const resume = agent.resumeCommand(session_id, transcriptPath ?? undefined);
  return {
    resume_command: folder
      ? `cd ${shellWord(folder.startsWith("/") ? folder : `./${folder}`)} && ${resume}`
      : resume,
    resume_note: pid ? `${agent.label} still has it open, as process ${pid} on ${device}.` : undefined,
  };
}

export function sessionIdIn(idOrLink: string): string {
  const cloudId = cloudIdOf(idOrLink);
  if (cloudId || !idOrLink.includes("://")) return cloudId ?? idOrLink;
  throw new Refusal(
    "validation",
    `${quote(idOrLink)} is not a link to a session that can be watched.`,
    `Use a link of the form ${AGENTS.flatMap(({ cloud }) => cloud?.linkForm ?? []).join(" or ")}`,
  );
}
