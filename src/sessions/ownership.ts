import type { Call, Caller } from "../core/call.ts";
import type { Owner } from "../device/device.ts";

export function ownerOf(call: Call, workspaceId = call.workspaceId): Owner {
  return { workspaceId, personId: call.caller.personId, conversationId: call.conversationId };
}

/** When the database has been lost, so has the person whom a record on disk names. */
export function ownerOrHeir(owner: Owner, heir: Caller): Owner {
  if (owner.personId === heir.personId) return owner;
  return { workspaceId: heir.workspaces[0].id, personId: heir.personId, conversationId: null };
}
