import type { Caller, Workspace } from "../../core/call.ts";
import { LOCAL_NAME } from "../../core/call.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { exclusively } from "../../infra/db/exclusively.ts";
import { checkRecords } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";

/** Whoever can open the home is its one person, with one workspace. Both are made on first use. */
export async function localCaller(db: Database): Promise<Caller> {
  // With an altered name or id, the person would be taken for a new one, who has nothing.
  const known = await find(db);
  await unlessDiskFull(checkRecords(db, "people", known && [known.personId]));
  await unlessDiskFull(checkRecords(db, "workspaces", known && [known.workspaces[0].id]));
  return (await find(db)) ?? exclusively(db, "local person", async (tx) => (await find(tx)) ?? create(tx));
}

async function find(db: Database): Promise<Caller | undefined> {
  const row = await db
    .selectFrom("people")
    .innerJoin("workspaces", "workspaces.workspace_id", "people.workspace_id")
    .select(["person_id", "workspaces.workspace_id", "workspaces.name"])
    .where("people.name", "=", LOCAL_NAME)
    .executeTakeFirst();
  return row && callerIn(row.person_id, { id: row.workspace_id, name: row.name, parentId: null });
}

async function create(db: Database): Promise<Caller> {
  const workspace = { id: newId("ws"), name: "Personal", parentId: null };
  const personId = newId("person");
  const common = { workspace_id: workspace.id, created_at: new Date().toISOString() };
  await db
    .insertInto("workspaces")
    .values({ ...common, name: workspace.name, parent_id: null })
    .execute();
  await db
    .insertInto("people")
    .values({ ...common, person_id: personId, name: LOCAL_NAME })
    .execute();
  return callerIn(personId, workspace);
}

function callerIn(personId: string, workspace: Workspace): Caller {
  return { personId, name: LOCAL_NAME, readOnly: false, workspaces: [workspace] };
}

/** Whoever can open the home can read all of it, so their commands reach every workspace. */
export async function asOperator(db: Database, local: Caller): Promise<Caller> {
  const [own] = local.workspaces;
  const others = await db
    .selectFrom("workspaces")
    .select(["workspace_id as id", "name", "parent_id as parentId"])
    .where("workspace_id", "<>", own.id)
    .orderBy("created_at")
    .execute();
  return { ...local, isOperator: true, workspaces: [own, ...others] };
}
