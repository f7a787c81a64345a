import type { Call, Caller, Workspace } from "../core/call.ts";
import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";

const MOST_CANDIDATES = 5;
const LEAST_SIMILARITY = 0.5;

export function resolveWorkspaces(
  caller: Caller,
  requested: string | undefined,
): Pick<Call, "workspaceId" | "readableWorkspaceIds"> {
  const ids = caller.workspaces.map(({ id }) => id);
  if (requested === undefined) return { workspaceId: caller.workspaces[0].id, readableWorkspaceIds: ids };
  if (ids.includes(requested)) return { workspaceId: requested, readableWorkspaceIds: [requested] };
  const near = nearest(caller.workspaces, requested);
  throw new Refusal(
    "not_found",
    `There is no workspace ${quote(requested)}.`,
    "Leave workspace_id out, or pass the company_id of one of near_candidates.",
    {
      near_candidates: near.slice(0, MOST_CANDIDATES).map(({ id, name }) => ({ company_id: id, name })),
      near_candidates_truncated: near.length > MOST_CANDIDATES,
    },
  );
}

function nearest(workspaces: Workspace[], text: string): Workspace[] {
  return workspaces
    .map((workspace) => ({
      workspace,
      score: Math.max(similarity(workspace.id, text), similarity(workspace.name, text)),
    }))
    .filter(({ score }) => score >= LEAST_SIMILARITY)
    .sort((a, b) => b.score - a.score)
    .map(({ workspace }) => workspace);
}

/** The share of the shorter text's letter pairs that the other has too. */
function similarity(a: string, b: string): number {
  const pairsOf = (text: string) => new Set([...text].slice(1).map((_, at) => text.slice(at, at + 2)));
  const [first, second] = [pairsOf(a.toLowerCase()), pairsOf(b.toLowerCase())];
  const shared = [...first].filter((pair) => second.has(pair)).length;
  return shared / Math.max(1, Math.min(first.size, second.size));
}
