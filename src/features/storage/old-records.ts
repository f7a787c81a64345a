/** The handoffs and conversations that have gone unused, and that nothing newer needs. */
import { sql } from "kysely";
import type { Call } from "../../core/call.ts";
import { inSlices } from "../../core/text.ts";
import { isPostgres } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import { HandoffStore, type StoredHandoff } from "../handoffs/store.ts";

const IDS_AT_ONCE = 500;

/** A handoff and its revisions stay or go together, since the id of each leads to the latest. */
export async function sortHandoffs(
  db: Database,
  call: Call,
  before: string,
  mayGo: (handoff: StoredHandoff) => boolean,
): Promise<{ old: StoredHandoff[]; kept: StoredHandoff[] }> {
  const newestFirst = await new HandoffStore(db).since(call, "", Number.MAX_SAFE_INTEGER);
  const claims = db.selectFrom("handoff_claims").select("handoff_id").where("claimed_at", ">=", before);
  const claimedSince = new Set((await claims.execute()).map((claim) => claim.handoff_id));
  const isNeeded = (one: StoredHandoff) =>
    (one.imported_at ?? one.created_at) >= before || claimedSince.has(one.handoff_id) || !mayGo(one);
  const byId = new Map(newestFirst.map((one) => [one.handoff_id, one]));
  const kept = new Set(newestFirst.filter(isNeeded));
  for (const { revises, revisedBy } of kept) {
    for (const relative of [byId.get(revises ?? ""), byId.get(revisedBy ?? "")])
      if (relative) kept.add(relative);
  }
  return { old: newestFirst.filter((one) => !kept.has(one)), kept: [...kept] };
}

export async function removeHandoffs(tx: Database, handoffs: StoredHandoff[]): Promise<void> {
  const slices = inSlices(
    handoffs.map(({ handoff_id }) => handoff_id),
    IDS_AT_ONCE,
  );
  // A revision may lie in another slice than the handoff that it refers to.
  for (const ids of slices)
    await tx.updateTable("handoffs").set({ revises: null }).where("handoff_id", "in", ids).execute();
  for (const ids of slices) {
    await tx.deleteFrom("handoff_claims").where("handoff_id", "in", ids).execute();
    await tx.deleteFrom("handoffs").where("handoff_id", "in", ids).execute();
  }
}

/** The unused conversations that hold no session and wrote or claimed no handoff, not counting what is `going`. */
export async function oldConversations(
  db: Database,
  call: Call,
  before: string,
  going: ReadonlySet<string> = new Set(),
): Promise<string[]> {
  const ties = await db
    .selectFrom("sessions")
    .select(["session_id as id", "conversation_id"])
    .unionAll(db.selectFrom("handoffs").select(["handoff_id as id", "conversation_id"]))
    .unionAll(db.selectFrom("handoff_claims").select(["handoff_id as id", "conversation_id"]))
    .execute();
  const needed = new Set(ties.filter(({ id }) => !going.has(id)).map((tie) => tie.conversation_id));
  const unused = await db
    .selectFrom("conversations")
    .select("conversation_id")
    .where("workspace_id", "in", call.readableWorkspaceIds)
    .where(sql<string>`coalesce(last_used_at, created_at)`, "<", before)
    // The lock waits for a conversation that is in use at this moment, which then stays.
    .$if(db.isTransaction && isPostgres(db), (query) => query.forUpdate())
    .execute();
  return unused.map((row) => row.conversation_id).filter((id) => !needed.has(id));
}

export async function removeConversations(tx: Database, conversationIds: string[]): Promise<void> {
  for (const ids of inSlices(conversationIds, IDS_AT_ONCE)) {
    for (const table of ["conversation_checks", "conversation_progress", "conversations"] as const)
      await tx.deleteFrom(table).where("conversation_id", "in", ids).execute();
  }
}
