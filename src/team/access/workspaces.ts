import { sql } from "kysely";
import type { Call, Caller, Workspace } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { quote, similarity } from "../../core/text.ts";
import type { Database } from "../../infra/db/schema.ts";

const MOST_CANDIDATES = 5;
const MOST_CHOICES = 50; // @limit workspaceChoices
const LEAST_SIMILARITY = 0.5;

export interface WorkspaceClues {
  argument: string | undefined;
  isFamily: boolean;
  /** The workspace that the conversation last chose, possibly with another token. */
  remembered(): Promise<string | undefined>;
}

export type Scope = Pick<Call, "workspaceId" | "writeWorkspaceId" | "readableWorkspaceIds">;

/** Decides which workspaces a call reads, and in which one it writes. */
export class Workspaces {
  constructor(private readonly db: Database) {}

  async resolve(caller: Caller, clues: WorkspaceClues): Promise<Scope> {
    const offered = clues.isFamily ? await this.familyOf(caller) : caller.workspaces;
    const ids = offered.map(({ id }) => id);
    const { argument } = clues;
    if (argument !== undefined && !ids.includes(argument)) throw noSuchWorkspace(offered, argument);
    const primary = caller.workspaces[0].id;
    const choice = argument ?? (ids.length === 1 || caller.isOperator ? primary : await clues.remembered());
    const chosen = ids.find((id) => id === choice);
    return {
      workspaceId: chosen ?? primary,
      readableWorkspaceIds: argument === undefined ? ids : [argument],
      writeWorkspaceId() {
        if (chosen === undefined) throw workspaceRequired(offered);
        return chosen;
      },
    };
  }

  /** The line from the primary to a descendant may pass through workspaces that the caller lacks. */
  private async familyOf({ workspaces }: Caller): Promise<Workspace[]> {
    if (workspaces.length === 1) return workspaces;
    const { rows } = await sql<{ workspace_id: string }>`
      with recursive family (workspace_id) as (
        select workspace_id from workspaces where workspace_id = ${workspaces[0].id}
        union select child.workspace_id from workspaces child join family on child.parent_id = family.workspace_id)
      select workspace_id from family`.execute(this.db);
    const family = new Set(rows.map((row) => row.workspace_id));
    return workspaces.filter(({ id }) => family.has(id));
  }
}

function workspaceRequired(offered: Workspace[]): Refusal {
  return new Refusal(
    "workspace_required",
    `A write lands in one workspace, and this call could mean any of ${offered.length}.`,
    "Ask the person which of choices is meant, and call again with its workspace_id. This conversation then remembers it.",
    {
      choices: offered
        .slice(0, MOST_CHOICES)
        .map(({ id, name }) => ({ workspace_id: id, workspace_name: name })),
      choices_truncated: offered.length > MOST_CHOICES,
    },
  );
}

function noSuchWorkspace(offered: Workspace[], requested: string): Refusal {
  const near = nearest(offered, requested);
  return new Refusal(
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
  // A random id would resemble a short name by chance.
  const isId = /^ws_[0-9a-z]{12,}$/.test(text);
  return workspaces
    .map((workspace) => ({
      workspace,
      score: Math.max(similarity(workspace.id, text), isId ? 0 : similarity(workspace.name, text)),
    }))
    .filter(({ score }) => score >= LEAST_SIMILARITY)
    .sort((a, b) => b.score - a.score)
    .map(({ workspace }) => workspace);
}
