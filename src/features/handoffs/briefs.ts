import { type Call, confinedTo } from "../../core/call.ts";
import type { Tool } from "../../core/tool.ts";
import { exclusively } from "../../infra/db/exclusively.ts";
import { checkRecords, type Damage } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { HookFiles } from "../conversations/hook-files.ts";
import { agentChatOf } from "../conversations/host-chat.ts";
import { SessionStore } from "../sessions/store.ts";
import { oldestOpenTime, openUntil } from "./listing.ts";
import { HandoffStore } from "./store.ts";

const MOST_HANDOFFS = 1000;

declare module "../../core/tool.ts" {
  interface Services {
    briefs: Briefs;
  }
}

export interface Briefs {
  after(tool: Tool, call: Call): Promise<void>;
}

/** A team server writes no briefs, since no caller's hook can read its home. */
export const noBriefs: Briefs = { after: async () => {} };

/** Writes out what the hook tells a model: each chat's rules and sessions, and the open handoffs. */
export class BriefFiles implements Briefs {
  constructor(
    private readonly db: Database,
    private readonly files: HookFiles,
  ) {}

  async after({ changes }: Tool, call: Call): Promise<void> {
    if (!changes) return;
    const chat = agentChatOf(call.hostChat())?.id;
    const isAll = changes === "handoffs";
    if (!isAll && !(chat && call.conversationId)) return;
    const damage = await checkRecords(
      this.db,
      "conversation_progress",
      isAll ? undefined : [call.conversationId ?? ""],
    );
    const lost = damage.filter(({ isMended }) => !isMended);
    if (chat && call.conversationId) await this.write(this.db, chat, call.conversationId, lost);
    // The transaction keeps a slower server from writing an older state over a newer one.
    if (isAll) await exclusively(this.db, "briefs", (tx) => this.writeAll(tx, call, lost));
  }

  private async writeAll(tx: Database, call: Call, lost: Damage[]): Promise<void> {
    // An operator's command covers the team's workspaces too, and this machine's chats do not.
    const own = confinedTo(call, call.caller.workspaces[0].id);
    const store = new HandoffStore(tx);
    const recent = await store.since(own, oldestOpenTime(), MOST_HANDOFFS);
    const current = recent.filter(({ revisedBy }) => !revisedBy);
    const origins = await store.originsSince(oldestOpenTime());
    this.files.writeOpenHandoffs(
      current.map(({ handoff_id, handoff, worktree, created_at }) => ({
        id: handoff_id,
        title: handoff.summary_title,
        worktree,
        createdAt: created_at,
        openUntil: origins.get(handoff_id)?.claimedAt ?? openUntil(created_at),
        ...origins.get(handoff_id),
      })),
    );
    for (const chat of this.files.chatsWith("briefs")) {
      // A damaged brief stays, so that the hook can say so, until its own chat's next call replaces it.
      const brief = this.files.read("briefs", chat);
      if (brief) await this.write(tx, chat, brief.conversationId, lost);
    }
  }

  private async write(db: Database, chat: string, conversationId: string, lost: Damage[]): Promise<void> {
    // When the record of a chat's rules is lost, the brief may be the only copy, and so is kept.
    if (lost.some(({ name }) => name.startsWith(`${conversationId}.`))) return;
    const progress = await db
      .selectFrom("conversation_progress")
      .select(["rules", "handed_off"])
      .where("conversation_id", "=", conversationId)
      .executeTakeFirst();
    const sessions = (await new SessionStore(db).heldBy(conversationId))
      .filter(({ throw_away }) => !throw_away)
      .map(({ session_id, name, language }) => ({ id: session_id, name: name && mask(name), language }))
      .reverse();
    const rules: string[] = JSON.parse(progress?.rules ?? "[]");
    const handedOff = Boolean(progress?.handed_off);
    if (!handedOff && rules.length + sessions.length === 0) this.files.remove("briefs", chat);
    else this.files.write("briefs", chat, { conversationId, handedOff, rules, sessions });
  }
}
