import { type CompiledQuery, type Selectable, sql } from "kysely";
import type { Call } from "../../core/call.ts";
import { Refusal, unlessDiskFull } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { checkRecords, requireWhole } from "../../infra/db/records/checks.ts";
import type { Database, Schema } from "../../infra/db/schema.ts";

const KEPT_CHECKS = 50;

export type Progress = Selectable<Schema["conversation_progress"]>;

export function conversationOf({ conversationId }: Call): string {
  if (conversationId) return conversationId;
  throw new Refusal(
    "validation",
    "This needs a conversation.",
    "Call the tool over MCP, or with `sessionwell call`.",
  );
}

/** How far each conversation has come: its tasks, its next handoff action, and its rules. */
export class ProgressStore {
  /** Every run is counted, and building that query takes longer than running it. */
  private readonly increment: CompiledQuery<Progress>;

  constructor(private readonly db: Database) {
    this.increment =
      sql<Progress>`update conversation_progress set task_count = task_count + 1, last_run_id = ${""}
      where conversation_id = ${""} and last_run_id <> ${""} returning *`.compile(db);
  }

  /** Checks a chat's rules for damage. Call it before they are shown or passed on. */
  async check(conversationId: string): Promise<void> {
    requireWhole(
      await checkRecords(this.db, "conversation_progress", [conversationId]),
      "The record of this chat's rules",
    );
  }

  /** For a call that only reads: on a full disk, a conversation that has no row yet is shown as it would begin. */
  async toRead(call: Call, conversationId: string): Promise<Progress> {
    await this.check(conversationId);
    const conversation = this.db
      .selectFrom("conversations")
      .select("person_id")
      .where("conversation_id", "=", conversationId);
    const stored =
      (await conversation.executeTakeFirst()) && (await unlessDiskFull(this.of(call, conversationId)));
    return stored ?? beginning(call, conversationId);
  }

  async of(call: Call, conversationId: string, db = this.db): Promise<Progress> {
    const find = () =>
      db.selectFrom("conversation_progress").selectAll().where("conversation_id", "=", conversationId);
    const known = await find().executeTakeFirst();
    if (known) return known;
    await db
      .insertInto("conversation_progress")
      .values(beginning(call, conversationId))
      .onConflict((clash) => clash.doNothing())
      .execute();
    return find().executeTakeFirstOrThrow();
  }

  /** Counts a run. Gives undefined if it has just been counted, as when a keyed call is retried alongside itself. */
  async countRun(call: Call, conversationId: string, runId: string): Promise<Progress | undefined> {
    const count = async () =>
      (
        await this.db.executeQuery<Progress>({
          ...this.increment,
          parameters: [runId, conversationId, runId],
        })
      ).rows[0];
    return (await count()) ?? this.of(call, conversationId).then(count);
  }

  /** Freezes the task count, and returns the frozen count, which is another server's if that server was first. */
  async trigger({ conversation_id, task_count }: Progress): Promise<number> {
    const row = await this.db
      .updateTable("conversation_progress")
      .set({ trigger_count: sql`coalesce(trigger_count, ${task_count})` })
      .where("conversation_id", "=", conversation_id)
      .returning("trigger_count")
      .executeTakeFirstOrThrow();
    return row.trigger_count ?? task_count;
  }

  async update(tx: Database, conversationId: string, change: Partial<Progress>): Promise<void> {
    await tx
      .updateTable("conversation_progress")
      .set(change)
      .where("conversation_id", "=", conversationId)
      .execute();
  }

  /** Lets a chat hand off afresh, unless it has handed off since `progress` was read. */
  async reopen({ conversation_id, action_id }: Progress): Promise<void> {
    await this.db
      .updateTable("conversation_progress")
      .set({ handed_off: 0 })
      .where("conversation_id", "=", conversation_id)
      .where("action_id", "=", action_id)
      .execute();
  }

  async addCheck(check: Schema["conversation_checks"]): Promise<void> {
    await this.db
      .insertInto("conversation_checks")
      .values(check)
      .onConflict((clash) => clash.columns(["conversation_id", "command"]).doUpdateSet(check))
      .execute();
  }

  checks(call: Call, conversationId: string): Promise<Schema["conversation_checks"][]> {
    return this.db
      .selectFrom("conversation_checks")
      .selectAll()
      .where("conversation_id", "=", conversationId)
      .where("workspace_id", "in", call.readableWorkspaceIds)
      .orderBy("at", "desc")
      .limit(KEPT_CHECKS)
      .execute();
  }
}

function beginning(call: Call, conversation_id: string): Progress {
  return {
    conversation_id,
    workspace_id: call.workspaceId,
    person_id: call.caller.personId,
    workflow_id: newId("flow"),
    action_id: newId("act"),
    task_count: 0,
    last_run_id: "",
    trigger_count: null,
    handed_off: 0,
    rules: "[]",
  };
}
