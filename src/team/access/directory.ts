import type { Caller } from "../../core/call.ts";
import { LOCAL_NAME } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import { checkRecords, durably } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import { auditAccess } from "./audit.ts";

const LONGEST_NAME = 255; // @limit teamNameCharacters

export interface ListedWorkspace {
  workspace_id: string;
  name: string;
  parent_id: string | null;
  members: string[];
}

/** The team's workspaces, its people, and who is a member of which. */
export class Directory {
  constructor(private readonly db: Database) {}

  createWorkspace(givenName: string, parent: string | undefined): Promise<ListedWorkspace> {
    const name = checkedName("A workspace's name", givenName);
    return durably(this.db, async (tx) => {
      const parent_id = parent === undefined ? null : await workspaceIdOf(tx, parent);
      const workspace = { workspace_id: newId("ws"), name, parent_id };
      await tx
        .insertInto("workspaces")
        .values({ ...workspace, created_at: new Date().toISOString() })
        .execute();
      await auditAccess(tx, [workspace.workspace_id], {
        action: "create_workspace",
        subject: workspace.workspace_id,
      });
      return { ...workspace, members: [] };
    });
  }

  async workspaces(): Promise<ListedWorkspace[]> {
    await checkAccess(this.db);
    const rows = await this.db
      .selectFrom("workspaces")
      .select(["workspace_id", "name", "parent_id"])
      .orderBy("created_at")
      .execute();
    const members = await this.db
      .selectFrom("members")
      .innerJoin("people", "people.person_id", "members.person_id")
      .select(["members.workspace_id", "people.name"])
      .orderBy("people.name")
      .execute();
    return rows.map((row) => ({
      ...row,
      members: members
        .filter(({ workspace_id }) => workspace_id === row.workspace_id)
        .map(({ name }) => name),
    }));
  }

  addMember(workspace: string, user: string): Promise<string> {
    return durably(this.db, async (tx) => {
      const workspaceId = await workspaceIdOf(tx, workspace);
      await enrol(tx, user, [workspaceId]);
      await auditAccess(tx, [workspaceId], { action: "add_member", subject: user.trim() });
      return workspaceId;
    });
  }

  /** The members' tokens lose the workspace for good, so that adding a person again revives no old token. */
  async removeMembers(
    workspace: string,
    user: string | undefined,
  ): Promise<{ workspaceId: string; users: string[] }> {
    await checkAccess(this.db);
    return durably(this.db, async (tx) => {
      const workspaceId = await workspaceIdOf(tx, workspace);
      const members = await tx
        .selectFrom("members")
        .innerJoin("people", "people.person_id", "members.person_id")
        .select(["people.person_id", "people.name"])
        .where("members.workspace_id", "=", workspaceId)
        .execute();
      const leaving = members.filter(({ name }) => user === undefined || name === user.trim());
      if (user !== undefined && leaving.length === 0) throw notAMember(user);
      for (const { person_id, name } of leaving) {
        await auditAccess(tx, [workspaceId], { action: "remove_member", subject: name });
        const theirTokens = tx.selectFrom("tokens").select("token_id").where("person_id", "=", person_id);
        await tx
          .deleteFrom("token_workspaces")
          .where("workspace_id", "=", workspaceId)
          .where("token_id", "in", theirTokens)
          .execute();
        await tx
          .deleteFrom("members")
          .where((where) => where.and({ person_id, workspace_id: workspaceId }))
          .execute();
      }
      return { workspaceId, users: leaving.map(({ name }) => name) };
    });
  }

  /**
   * The caller for a person whom an OpenID provider vouches for. The workspace that they joined first is the
   * primary.
   */
  async callerNamed(name: string, readOnly = false): Promise<Caller | undefined> {
    if (name === LOCAL_NAME) return undefined;
    const rows = await this.db
      .selectFrom("people")
      .innerJoin("members", "members.person_id", "people.person_id")
      .innerJoin("workspaces", "workspaces.workspace_id", "members.workspace_id")
      .select(["people.person_id", "workspaces.workspace_id", "workspaces.name", "parent_id"])
      .where("people.name", "=", name)
      .orderBy("added_at")
      .orderBy("workspaces.created_at")
      .execute();
    return callerFrom(rows, name, readOnly);
  }
}

/** Checks the access tables against their records. A lost record grants nothing, so a loss needs no refusal. */
export async function checkAccess(db: Database): Promise<void> {
  for (const table of ["workspaces", "people", "members", "tokens", "token_workspaces"] as const)
    await checkRecords(db, table);
}

interface Authorised {
  person_id: string;
  workspace_id: string;
  name: string;
  parent_id: string | null;
}

/** Takes a row for each workspace, the primary first. A person with no workspace is no caller. */
export function callerFrom(
  [first, ...others]: Authorised[],
  name: string,
  readOnly: boolean,
): Caller | undefined {
  const workspaceOf = (row: Authorised) => ({
    id: row.workspace_id,
    name: row.name,
    parentId: row.parent_id,
  });
  return (
    first && {
      personId: first.person_id,
      name,
      readOnly,
      workspaces: [workspaceOf(first), ...others.map(workspaceOf)],
    }
  );
}

/** Creates the person if need be, and makes them a member of each workspace. Returns the person's id. */
export async function enrol(
  tx: Database,
  user: string,
  workspaceIds: [string, ...string[]],
): Promise<string> {
  const name = checkedName("A user's name", user);
  const now = new Date().toISOString();
  const { person_id } = await tx
    .insertInto("people")
    .values({ person_id: newId("person"), workspace_id: workspaceIds[0], name, created_at: now })
    .onConflict((clash) => clash.column("name").doUpdateSet({ name }))
    .returning("person_id")
    .executeTakeFirstOrThrow();
  await tx
    .insertInto("members")
    .values(workspaceIds.map((workspace_id) => ({ person_id, workspace_id, added_at: now })))
    .onConflict((clash) => clash.doNothing())
    .execute();
  return person_id;
}

/** The operator may give a workspace's name in place of its id, if only one workspace has that name. */
export async function workspaceIdOf(db: Database, idOrName: string): Promise<string> {
  const wanted = idOrName.trim();
  const rows = await db
    .selectFrom("workspaces")
    .select("workspace_id")
    .where((where) => where.or({ workspace_id: wanted, name: wanted }))
    .execute();
  const ids = rows.map(({ workspace_id }) => workspace_id);
  if (ids.includes(wanted)) return wanted;
  if (ids.length > 1)
    throw new Refusal(
      "conflict",
      `Several workspaces are named ${quote(wanted)}.`,
      `Use an id: ${ids.join(", ")}.`,
    );
  if (ids[0]) return ids[0];
  throw new Refusal(
    "not_found",
    `There is no workspace ${quote(wanted)}.`,
    "`sessionwell workspace list` shows them, and `sessionwell workspace create NAME` makes one.",
  );
}

export function checkedName(what: string, text: string): string {
  const name = text.trim();
  if (name !== "" && name.length <= LONGEST_NAME && !/\p{Cc}/u.test(name)) return name;
  throw new Refusal(
    "validation",
    `${what} must be one line of 1 to ${LONGEST_NAME} characters.`,
    "Give another.",
  );
}

function notAMember(user: string): Refusal {
  return new Refusal(
    "not_found",
    `${quote(user)} is not a member of that workspace.`,
    "`sessionwell workspace list` shows the members.",
  );
}
