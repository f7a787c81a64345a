/** What a laptop sends when text is off. Both functions list what stays, so a new field is withheld by default. */
import type { SentLive, SentSummary } from "./wire.ts";

export function summaryWithoutText(summary: SentSummary): SentSummary {
  const { isMain, forkedFrom, bridgeId, cwd, branch, branches, model, startedAt, lastAt } = summary;
  const { titles, contextTokens, contextWindow, tail, cutOff, planLimits, pending } = summary;
  return {
    ...{ isMain, forkedFrom, bridgeId, cwd, branch, branches, model, startedAt, lastAt, contextTokens, tail },
    ...{
      contextWindow,
      planLimits,
      conversationId: summary.conversationId,
      cutOff: cutOff && { by: cutOff.by, resetsAt: cutOff.resetsAt, message: "" },
    },
    // The other titles are the start of a prompt.
    titles: { custom: titles.custom, ai: titles.ai },
    pending: Object.fromEntries(
      Object.entries(pending).map(([id, { name, isSubagents }]) => [id, { name, isSubagents, detail: "" }]),
    ),
    todos: [],
  };
}

export function liveWithoutText(live: SentLive): SentLive {
  const { dead, stopped, hasLiveFiles, autoCompactWindow, otherAgents, windows, ends } = live;
  return {
    ...{ dead, stopped, hasLiveFiles, autoCompactWindow, otherAgents, windows, ends },
    running: live.running.map(([id, { pid, agent, status, waitingFor, cwd, updatedAt }]) => [
      id,
      { pid, agent, status, cwd, updatedAt, waitingFor: waitingFor && kindOfWait(waitingFor) },
    ]),
    waits: live.waits.map(([id, { at, kind, tool, agent, client }]) => [
      id,
      { at, kind: kindOfWait(kind), tool, agent, client, detail: "" },
    ]),
  };
}

/** An agent's words for a wait are its own to change, and might one day quote the question. */
function kindOfWait(words: string): string {
  return words === "permission prompt" ? words : "input needed";
}
