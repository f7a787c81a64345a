import type { Database } from "../../infra/db/schema.ts";
import { workspaceIdOf } from "./directory.ts";

export interface AuditFilter {
  user?: string | undefined;
  /** A workspace's id or name. */
  workspace?: string | undefined;
  action?: string | undefined;
  /** The id of what was acted on. A session's id also finds its runs and snapshots. */
  subject?: string | undefined;
  since?: string | undefined;
  until?: string | undefined;
}

export interface AuditEntry {
  entry_id: string;
  at: string;
  user: string;
  action: string;
  subject: string;
  detail: string | null;
  via: string;
  workspace_id: string;
  workspace_name: string;
}

/** The latest entries that pass the filter, the newest first. */
export async function auditEntries(db: Database, filter: AuditFilter, most: number): Promise<AuditEntry[]> {
  const { user, workspace, action, subject, since, until } = filter;
  let query = db
    .selectFrom("audit")
    .innerJoin("people", "people.person_id", "audit.person_id")
    .innerJoin("workspaces", "workspaces.workspace_id", "audit.workspace_id")
    .select(["entry_id", "at", "people.name as user", "action", "subject", "detail", "via"])
    .select(["audit.workspace_id", "workspaces.name as workspace_name"]);
  if (user) query = query.where("people.name", "=", user);
  if (workspace) query = query.where("audit.workspace_id", "=", await workspaceIdOf(db, workspace));
  if (action) query = query.where("action", "=", action);
  if (subject) query = query.where((where) => where.or({ subject, detail: subject }));
  if (since) query = query.where("at", ">=", since);
  if (until) query = query.where("at", "<=", until);
  return query.orderBy("at", "desc").orderBy("entry_id", "desc").limit(most).execute();
}
