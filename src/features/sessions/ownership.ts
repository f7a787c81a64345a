import type { Call, Caller } from "../../core/call.ts";
import { newToken } from "../../core/ids.ts";
import type { Actor, Owner } from "../../device/device.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { SessionRow } from "./store.ts";

const UNCLAIMED = { workspace_id: "ws_unclaimed", name: "Unclaimed", parent_id: null };

export function ownerOf(call: Call, workspaceId = call.writeWorkspaceId()): Owner {
  return { workspaceId, personId: call.caller.personId, conversationId: call.conversationId };
}

/** Gives the owner under whom a record on disk is indexed. */
export type OwnerOrHeir = (owner: Owner) => Promise<Owner>;

/** A lost database takes its people and workspaces with it. What was theirs goes to the home's own person. */
export function inheritance(db: Database, heir: Caller): OwnerOrHeir {
  return async (owner) => {
    const [person, workspace] = await Promise.all([
      db.selectFrom("people").select("name").where("person_id", "=", owner.personId).executeTakeFirst(),
      db
        .selectFrom("workspaces")
        .select("name")
        .where("workspace_id", "=", owner.workspaceId)
        .executeTakeFirst(),
    ]);
    if (person && workspace) return owner;
    const workspaceId = workspace ? owner.workspaceId : await privateWorkspace(db, heir);
    return { workspaceId, personId: heir.personId, conversationId: null };
  };
}

/** The heir's own workspace, unless other people have been let into it. */
async function privateWorkspace(db: Database, { personId, workspaces: [own] }: Caller): Promise<string> {
  const guest = await db
    .selectFrom("members")
    .select("person_id")
    .where("workspace_id", "=", own.id)
    .where("person_id", "<>", personId)
    .executeTakeFirst();
  if (!guest) return own.id;
  await db
    .insertInto("workspaces")
    .values({ ...UNCLAIMED, created_at: new Date().toISOString() })
    .onConflict((clash) => clash.doNothing())
    .execute();
  return UNCLAIMED.workspace_id;
}

let thisServer: string | undefined;

/** Who makes a call. A server on stdio has one client. A team server has many, and knows only whose they are. */
export function actorOf(call: Call, session: SessionRow, isTeam: boolean): Actor {
  const { via, conversationId, isConversationNamed: isNamed } = call;
  thisServer ??= newToken();
  const client = `${via} ${via === "mcp" && !isTeam ? thisServer : call.caller.personId}`;
  const holder = session.conversation_id;
  const isLasting = isNamed || (via === "mcp" && conversationId === holder);
  return {
    via,
    conversation: (isLasting && conversationId) || client,
    isNamed,
    client,
    holder,
    person: call.caller.name,
  };
}
