import type { CompiledQuery } from "kysely";
import type { Caller } from "../../core/call.ts";
import { unlessDiskFull } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import type { Database } from "../../infra/db/schema.ts";

export interface Conversation {
  id: string;
  source: "argument" | "host" | "session" | "fresh";
}

export interface ConversationClues {
  argument: string | undefined;
  hostChat(): string | undefined;
  sessionHolder(): Promise<string | undefined>;
  /**
   * False during a flood of calls, which must not fill the database: a fresh conversation is then named and not
   * stored.
   */
  mayOpen: boolean;
  /** A call that only reads or deletes must work on a full disk, and so does without a stored conversation. */
  needsNoRoom?: boolean;
}

const TOUCH_EVERY_MS = 60_000;
const FRESH_NOTE =
  "This is a new conversation, so no earlier choice was read. Pass this conversation_id on later calls in this chat.";

export function conversationFields({ id, source }: Conversation): Record<string, string> {
  const fields = { conversation_id: id, conversation_id_source: source };
  return source === "fresh" ? { ...fields, conversation_id_note: FRESH_NOTE } : fields;
}

export class Conversations {
  /** The conversations whose use has been recorded in this minute, so that a warm call need not write. */
  private touched = { minute: 0, ids: new Set<string>() };

  /** Every call looks its conversation up, and building that query takes longer than running it. */
  private readonly by: Record<"conversation_id" | "host_chat", CompiledQuery<{ conversation_id: string }>>;

  constructor(private readonly db: Database) {
    const own = db.selectFrom("conversations").select("conversation_id").where("person_id", "=", "");
    this.by = {
      conversation_id: own.where("conversation_id", "=", "").compile(),
      host_chat: own.where("host_chat", "=", "").compile(),
    };
  }

  async resolve(caller: Caller, clues: ConversationClues): Promise<Conversation> {
    const conversation = await this.identify(caller, clues);
    // A failure is ignored, since reading and deleting must work on a full disk.
    if (conversation.source !== "fresh") await this.touch(conversation.id).catch(() => {});
    return conversation;
  }

  private async touch(id: string): Promise<void> {
    const minute = Math.floor(Date.now() / TOUCH_EVERY_MS);
    if (minute !== this.touched.minute) this.touched = { minute, ids: new Set() };
    if (this.touched.ids.has(id)) return;
    this.touched.ids.add(id);
    await this.db
      .updateTable("conversations")
      .set({ last_used_at: new Date().toISOString() })
      .where("conversation_id", "=", id)
      .execute();
  }

  private async identify(caller: Caller, clues: ConversationClues): Promise<Conversation> {
    const open = (hostChat: string | null, id?: string) => {
      const opening = this.open(caller, hostChat, id);
      return clues.needsNoRoom ? unlessDiskFull(opening) : opening;
    };
    const fresh = async (): Promise<Conversation> => ({
      id: (clues.mayOpen && (await open(null))) || newId("conv"),
      source: "fresh",
    });
    const { argument } = clues;
    if (argument !== undefined && (await this.find(caller, "conversation_id", argument)))
      return { id: argument, source: "argument" };
    const hostChat = argument === undefined ? clues.hostChat() : undefined;
    if (hostChat !== undefined) {
      const id = (await this.find(caller, "host_chat", hostChat)) ?? (await open(hostChat));
      return id ? { id, source: "host" } : { id: newId("conv"), source: "fresh" };
    }
    const holder = await clues.sessionHolder();
    if (!holder || (argument !== undefined && argument !== holder)) return fresh();
    // A session's folder still names its conversation after the database is lost, so the row is made again.
    if (!(await this.find(caller, "conversation_id", holder))) await open(null, holder);
    return { id: holder, source: argument === undefined ? "session" : "argument" };
  }

  async choiceOf({ id, source }: Conversation): Promise<string | undefined> {
    if (source === "fresh") return undefined;
    const row = await this.db
      .selectFrom("conversations")
      .select("chosen_workspace_id")
      .where("conversation_id", "=", id)
      .executeTakeFirst();
    return row?.chosen_workspace_id ?? undefined;
  }

  async choose(conversationId: string, workspaceId: string): Promise<void> {
    await this.db
      .updateTable("conversations")
      .set({ chosen_workspace_id: workspaceId })
      .where("conversation_id", "=", conversationId)
      .where("chosen_workspace_id", "is distinct from", workspaceId)
      .execute();
  }

  async ofHostChat(caller: Caller, hostChat: string): Promise<string> {
    return (await this.find(caller, "host_chat", hostChat)) ?? this.open(caller, hostChat);
  }

  async hostChatOf(conversationId: string): Promise<string | undefined> {
    const row = await this.db
      .selectFrom("conversations")
      .select("host_chat")
      .where("conversation_id", "=", conversationId)
      .executeTakeFirst();
    return row?.host_chat ?? undefined;
  }

  /** The caller's conversation by that name, if there is one. */
  async find(
    caller: Caller,
    column: "conversation_id" | "host_chat",
    value: string,
  ): Promise<string | undefined> {
    const query: typeof this.by.host_chat = { ...this.by[column], parameters: [caller.personId, value] };
    return (await this.db.executeQuery(query)).rows[0]?.conversation_id;
  }

  private async open(caller: Caller, hostChat: string | null, id = newId("conv")): Promise<string> {
    await this.db
      .insertInto("conversations")
      .values({
        conversation_id: id,
        workspace_id: caller.workspaces[0].id,
        person_id: caller.personId,
        host_chat: hostChat,
        created_at: new Date().toISOString(),
      })
      // Two servers can see one chat for the first time together. Both get the first one's id.
      .onConflict((clash) => clash.doNothing())
      .execute();
    return (hostChat !== null && (await this.find(caller, "host_chat", hostChat))) || id;
  }
}
