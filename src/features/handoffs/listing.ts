import { ago } from "../../core/text.ts";
import type { ListedHandoff } from "./shapes.ts";
import type { StoredHandoff } from "./store.ts";

const OPEN_MS = 14 * 24 * 3600 * 1000;

/** A handoff from before this time resumes only by its id. */
export function oldestOpenTime(): string {
  return new Date(Date.now() - OPEN_MS).toISOString();
}

export function openUntil(createdAt: string): string {
  return new Date(Date.parse(createdAt) + OPEN_MS).toISOString();
}

export function listed({
  handoff,
  handoff_id,
  workspace_id,
  author,
  worktree,
  created_at,
  claimedBy,
  revisedBy,
}: StoredHandoff): ListedHandoff {
  const state = claimedBy
    ? "claimed"
    : revisedBy
      ? "revised"
      : created_at < oldestOpenTime()
        ? "expired"
        : "open";
  return {
    handoff_id,
    workspace_id,
    author,
    workflow_id: handoff.workflow_id,
    summary_title: handoff.summary_title,
    worktree,
    branch: handoff.observed.branch,
    state,
    created_at,
    age: ago(created_at),
  };
}
