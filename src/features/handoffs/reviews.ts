import type { Call } from "../../core/call.ts";
import { keyAfter, type PageRequest, rowsToFetch, toPage } from "../../core/paging.ts";
import type { Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import { ageKey } from "../../infra/db/paging.ts";
import type { CallingChat } from "./calling-chat.ts";
import type { EndedChats } from "./ended-chats.ts";
import { resumePhrase } from "./handoffs.ts";
import { listed } from "./listing.ts";
import { type Resumes, toldOf } from "./resumes.ts";
import { sessionsNow } from "./session-drift.ts";
import type { chainedHandoffs, reviewed } from "./shapes.ts";
import type { HandoffStore, StoredHandoff } from "./store.ts";
import { treeDrift } from "./tree-drift.ts";

const CHANGES_CODE = /^(new_commits|reset|history_rewritten|files_(edited_again|changed|no_longer_dirty))$/;

declare module "../../core/tool.ts" {
  interface Services {
    handoffReviews: HandoffReviews;
  }
}

/** Shows handoffs to a person, who takes nothing over and stands in no worktree. */
export class HandoffReviews {
  constructor(
    private readonly store: HandoffStore,
    private readonly resumes: Resumes,
    private readonly device: Device,
    private readonly chat: CallingChat,
    private readonly endedChats: EndedChats,
  ) {}

  async list(call: Call, input: PageRequest): Promise<Returned<typeof chainedHandoffs>> {
    const damaged = this.resumes.named(call, await this.store.check());
    const fetched = await this.store.page(call, keyAfter("handoffs", input), rowsToFetch(input));
    const entries = fetched.map((row) => ({ key: ageKey(row.created_at, row.handoff_id), row }));
    const { rows, next_cursor } = toPage("handoffs", input, entries, Number.POSITIVE_INFINITY);
    const passages = await this.store.passagesOf(
      call,
      rows.flatMap(({ conversation_id }) => conversation_id ?? []),
    );
    const handoffs = rows.map((row) => {
      // A handoff follows the one that its chat last took up or wrote.
      const parent = passages.findLast(
        (one) =>
          one.conversation_id === row.conversation_id &&
          one.at <= row.created_at &&
          one.handoff_id !== row.handoff_id,
      );
      return { ...standingOf(row), parent_id: parent?.handoff_id ?? null, is_fork: parent?.is_fork === 1 };
    });
    return { handoffs, next_cursor, damaged };
  }

  async review(call: Call, handoffId: string): Promise<Returned<typeof reviewed>> {
    const damage = await this.store.check();
    const stored = await this.resumes.latestRevision(call, handoffId, damage);
    const { handoff } = stored;
    const place = await this.chat.placeOf(call);
    const [tree, now, goneOn] = await Promise.all([
      treeDrift(
        handoff,
        place.isRemote ? place : { ...place, folder: stored.worktree },
        stored.person_id === call.caller.personId,
        Number.POSITIVE_INFINITY,
      ),
      sessionsNow(handoff, {}, this.device),
      stored.claimedBy ? undefined : this.endedChats.goneOnSince(call, stored),
    ]);
    const hasCodeChanged = tree.drift.some(({ kind }) => CHANGES_CODE.test(kind));
    const isCodeKnown = tree.notChecked.length === 0;
    const { observed, not_checked, ...told } = toldOf(handoff);
    return {
      ...told,
      ...standingOf(stored),
      observed: {
        ...observed,
        // A model gets only the names that fit in a reply.
        dirty_files: handoff.tree?.dirty.map(({ path }) => path) ?? observed.dirty_files,
        checks: observed.checks.map((check) => ({
          ...check,
          stale: check.stale || hasCodeChanged || (isCodeKnown ? check.stale : null),
        })),
      },
      drift: [...tree.drift, ...now.drift],
      are_files_compared: tree.isCompared,
      not_checked: [
        ...tree.notChecked,
        ...now.notChecked,
        ...this.resumes.doubts(call, damage, stored.handoff_id),
      ],
      not_observed: not_checked,
      present_sessions: now.sessionsWithin(0).flatMap((one) => (handoff.snapshots ? [] : one.session_id)),
      gone_on_chat_id: goneOn?.claude_code_session_id,
    };
  }
}

/** A claimed handoff has no phrase, since a chat that pasted it would be refused. */
function standingOf(stored: StoredHandoff) {
  const isFree = !stored.claimedBy && !stored.revisedBy;
  return {
    ...listed(stored),
    claimer: stored.claimer,
    resume_phrase: isFree ? resumePhrase(stored.handoff_id) : null,
  };
}
