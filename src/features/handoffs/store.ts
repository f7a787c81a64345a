import { type Selectable, sql } from "kysely";
import type { Call } from "../../core/call.ts";
import { newerFormat } from "../../core/errors.ts";
import { checkRecords, type Damage } from "../../infra/db/records/checks.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";
import { HANDOFF_FORMAT, type HandoffRecord } from "./record.ts";

export type HandoffRow = Selectable<Schema["handoffs"]>;
export type Claim = Selectable<Schema["handoff_claims"]>;
type Passage = Pick<Claim, "conversation_id" | "handoff_id" | "is_fork"> & { at: string };

export interface StoredHandoff extends HandoffRow {
  handoff: HandoffRecord;
  author: string;
  /** The conversation that has claimed the handoff. */
  claimedBy: string | null;
  /** The person whose conversation that is. */
  claimer: string | null;
  /** The revision that has taken the handoff's place. */
  revisedBy: string | null;
}

/** A handoff's row never changes. Its claims and revisions are other rows. */
export class HandoffStore {
  constructor(private readonly db: Database) {}

  /** Checks the records for damage. Call it before the first read, so that no altered or missing row is believed. */
  async check(): Promise<Damage[]> {
    return [...(await checkRecords(this.db, "handoffs")), ...(await checkRecords(this.db, "handoff_claims"))];
  }

  async find(
    call: Call,
    column: "handoff_id" | "action_id",
    value: string,
    db = this.db,
  ): Promise<StoredHandoff | undefined> {
    const row = await this.select(call, db).where(`h.${column}`, "=", value).executeTakeFirst();
    return row && opened(row);
  }

  /** Whether the handoff exists, in any workspace. */
  async has(handoffId: string): Promise<boolean> {
    return (
      (
        await this.db
          .selectFrom("handoffs")
          .select("handoff_id")
          .where("handoff_id", "=", handoffId)
          .execute()
      ).length > 0
    );
  }

  async latestBy(call: Call, conversationId: string, db = this.db): Promise<StoredHandoff | undefined> {
    const rows = await this.select(call, db).where("h.conversation_id", "=", conversationId).execute();
    const latest = rows.find(({ revisedBy }) => revisedBy === null);
    return latest && opened(latest);
  }

  /** The latest handoff that the conversation has resumed, or has written in its own words. */
  async latestKnownTo(call: Call, conversationId: string): Promise<StoredHandoff | undefined> {
    const rows = await this.select(call, this.db)
      .where(
        sql<boolean>`(h.conversation_id = ${conversationId} or h.handoff_id in
          (select handoff_id from handoff_claims where conversation_id = ${conversationId}))`,
      )
      .execute();
    return rows
      .map(opened)
      .find((one) => one.conversation_id !== conversationId || one.handoff.written_by === "model");
  }

  async since(call: Call, time: string, most?: number): Promise<StoredHandoff[]> {
    const rows = this.select(call, this.db).where("h.created_at", ">=", time);
    return (await (most ? rows.limit(most) : rows).execute()).map(opened);
  }

  /** The handoffs that follow the one whose `ageKey` is given. */
  async page(call: Call, after: string | undefined, most: number): Promise<StoredHandoff[]> {
    const [createdAt = "", id = ""] = after?.split(" ") ?? [];
    const all = this.select(call, this.db).orderBy("h.handoff_id", "desc");
    const rest = after ? all.where(sql<boolean>`(h.created_at, h.handoff_id) < (${createdAt}, ${id})`) : all;
    return (await rest.limit(most).execute()).map(opened);
  }

  /** Each time that one of the conversations took up or wrote a handoff, oldest first. */
  async passagesOf(call: Call, conversationIds: string[]): Promise<Passage[]> {
    if (conversationIds.length === 0) return [];
    const theirs = sql`conversation_id in (${sql.join(conversationIds)})
      and workspace_id in (${sql.join(call.readableWorkspaceIds)})`;
    const { rows } = await sql<Passage>`
      select conversation_id, handoff_id, is_fork, claimed_at as at from handoff_claims where ${theirs}
      union all select conversation_id, handoff_id, 0, created_at from handoffs where ${theirs}
      order by 4`.execute(this.db);
    return rows;
  }

  /** The host's chat that wrote each recent handoff, and when the handoff was claimed. */
  async originsSince(
    time: string,
  ): Promise<Map<string, { hostChat: string | null; claimedAt: string | null }>> {
    const rows = await this.db
      .selectFrom("handoffs as h")
      .leftJoin("conversations as c", "c.conversation_id", "h.conversation_id")
      .leftJoin("handoff_claims as k", (on) =>
        on.onRef("k.handoff_id", "=", "h.handoff_id").on("k.is_fork", "=", 0),
      )
      .select(["h.handoff_id", "c.host_chat as hostChat", "k.claimed_at as claimedAt"])
      .where("h.created_at", ">=", time)
      .execute();
    return new Map(rows.map(({ handoff_id, ...origin }) => [handoff_id, origin]));
  }

  async add(
    tx: Database,
    row: Omit<HandoffRow, "record" | "handoff_id" | "created_at" | "imported_at">,
    handoff: HandoffRecord,
    now = new Date().toISOString(),
  ): Promise<void> {
    const { handoff_id, created_at } = handoff;
    const imported_at = row.conversation_id === null ? now : null;
    await tx
      .insertInto("handoffs")
      .values({ ...row, handoff_id, created_at, imported_at, record: JSON.stringify(handoff) })
      .execute();
  }

  claimOf(handoffId: string, conversationId: string, db = this.db): Promise<Claim | undefined> {
    return db
      .selectFrom("handoff_claims")
      .selectAll()
      .where("handoff_id", "=", handoffId)
      .where("conversation_id", "=", conversationId)
      .executeTakeFirst();
  }

  /** The rules in the workflow's other handoffs that the conversation wrote or took up. */
  async rulesSharedBy(
    conversationId: string,
    { handoff_id, workflow_id }: HandoffRecord,
    db: Database,
  ): Promise<Set<string>> {
    const claimed = db
      .selectFrom("handoff_claims")
      .select("handoff_id")
      .where("conversation_id", "=", conversationId);
    const rows = await db
      .selectFrom("handoffs")
      .select("record")
      .where("handoff_id", "<>", handoff_id)
      .where((where) =>
        where.or([where("conversation_id", "=", conversationId), where("handoff_id", "in", claimed)]),
      )
      .execute();
    const records = rows.map(({ record }): HandoffRecord => JSON.parse(record));
    return new Set(records.flatMap((one) => (one.workflow_id === workflow_id ? one.rules : [])));
  }

  async addClaim(tx: Database, claim: Claim): Promise<void> {
    await tx.insertInto("handoff_claims").values(claim).execute();
  }

  private select(call: Call, db: Database) {
    return db
      .selectFrom("handoffs as h")
      .innerJoin("people", "people.person_id", "h.person_id")
      .selectAll("h")
      .select("people.name as author")
      .select(
        sql<
          string | null
        >`(select conversation_id from handoff_claims where handoff_id = h.handoff_id and is_fork = 0)`.as(
          "claimedBy",
        ),
      )
      .select(
        sql<string | null>`(select handoff_id from handoffs where revises = h.handoff_id)`.as("revisedBy"),
      )
      .select(
        sql<string | null>`(select p.name from handoff_claims k join people p on p.person_id = k.person_id
          where k.handoff_id = h.handoff_id and k.is_fork = 0)`.as("claimer"),
      )
      .where("h.workspace_id", "in", call.readableWorkspaceIds)
      .orderBy("h.created_at", "desc");
  }
}

function opened(row: Omit<StoredHandoff, "handoff">): StoredHandoff {
  const handoff: HandoffRecord = JSON.parse(row.record);
  if (handoff.format > HANDOFF_FORMAT)
    throw newerFormat(`The handoff ${row.handoff_id}`, handoff.format, HANDOFF_FORMAT);
  return { ...row, handoff };
}

/** The files of a handoff and of its claims begin with its id. */
export function damageOf(
  damage: Damage[],
  table: "handoffs" | "handoff_claims",
  handoffId: string,
): Damage[] {
  return damage.filter((one) => one.table === table && one.name.startsWith(`${handoffId}.`));
}
