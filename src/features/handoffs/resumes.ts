import { type Call, confinedTo, LOCAL_NAME } from "../../core/call.ts";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { ago, REPLY_CHARACTERS } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import { type Damage, describeDamage, durably, requireWhole } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Clock } from "../../infra/home/clock.ts";
import { SessionStore } from "../sessions/store.ts";
import type { CallingChat, CallOrigin } from "./calling-chat.ts";
import { canCarryOn, type EndedChats } from "./ended-chats.ts";
import type { Story } from "./from-transcript.ts";
import { listed, oldestOpenTime } from "./listing.ts";
import { conversationOf, type ProgressStore } from "./progress-store.ts";
import type { HandoffRecord } from "./record.ts";
import type { SessionCopies } from "./session-copies.ts";
import { sessionsNow } from "./session-drift.ts";
import type { ListedHandoff, resumed, resumeInput, unclear } from "./shapes.ts";
import { damageOf, type HandoffStore, type StoredHandoff } from "./store.ts";
import { treeDrift } from "./tree-drift.ts";

const MOST_CANDIDATES = 20;
const MOST_CONSIDERED = 1000;
const DAMAGED_ON_SERVER =
  "A handoff's file on the server is damaged. The operator's `sessionwell handoff list` names it.";

type Copies = Record<string, string>;
type Preview = Omit<Returned<typeof resumed>, "handoff_id">;

declare module "../../core/tool.ts" {
  interface Services {
    resumes: Resumes;
  }
}

/** Resumes handoffs, for the chat that takes over. */
export class Resumes {
  constructor(
    private readonly db: Database,
    private readonly store: HandoffStore,
    private readonly progress: ProgressStore,
    private readonly copies: SessionCopies,
    private readonly device: Device,
    private readonly chat: CallingChat,
    private readonly endedChats: EndedChats,
    private readonly clock: Clock,
  ) {}

  async resume(
    call: Call,
    input: Parsed<typeof resumeInput>,
  ): Promise<Returned<typeof resumed> | Preview | Returned<typeof unclear>> {
    if (input.handoff_id && input.chat_id)
      throw new Refusal("validation", "handoff_id and chat_id were both given.", "Pass only one of them.");
    const place = await this.chat.placeOf(call);
    const damage = await this.store.check();
    const chat = input.chat_id ? await this.endedChats.find(call, input.chat_id) : undefined;
    const wanted = !chat
      ? input.handoff_id
      : input.preview
        ? (await this.endedChats.currentHandoff(call, chat))?.handoff_id
        : await this.endedChats.handOff(call, chat);
    if (chat && !wanted) return this.previewOf(call, chat);
    const found = wanted
      ? await this.latestRevision(call, wanted, damage)
      : await this.choose(call, place, damage);
    if ("candidates" in found) return found;
    const { stored, goneOn } = chat
      ? { stored: found }
      : await this.upToDate(call, found, input.preview, damage);
    const { handoff } = stored;
    if (!input.preview && !input.fork && !stored.claimedBy) {
      const claims = damageOf(damage, "handoff_claims", stored.handoff_id);
      requireWhole(
        claims,
        "Who has claimed that handoff",
        "Pass fork=true to go on with copies of its sessions. ",
      );
    }
    const copies = input.preview
      ? ((await this.earlierCopies(call, stored)) ?? {})
      : await this.claim(confinedTo(call, stored.workspace_id), stored, input.fork);
    const [tree, now] = await Promise.all([
      treeDrift(handoff, place, stored.person_id === call.caller.personId),
      sessionsNow(handoff, copies, this.device),
    ]);
    const { not_checked, ...told } = toldOf(handoff);
    const { handoff_id, created_at, awaiting_user } = told;
    const notes = [
      input.preview && "This is a preview, and nothing was claimed.",
      input.handoff_id &&
        !input.handoff_id.includes(handoff_id) &&
        "That handoff was revised, and this is the revision.",
      goneOn &&
        `Its chat was given more prompts afterwards, which it lacks. Tell the user: session_resume with chat_id ${goneOn.claude_code_session_id} has them.`,
      chat?.pid &&
        !input.preview &&
        `That chat is still open in its terminal, as process ${chat.pid}. Tell the user not to work in both.`,
      `It was written ${ago(created_at)}. The rules still hold. Where the prompt differs from observed or drift, trust those.`,
      awaiting_user.length > 0 &&
        "What is in awaiting_user is still unanswered: a handoff grants no approval.",
      told.observed.sessions.length > 0 &&
        "session_history has all the code that each session ran; with variable, the runs that made one.",
    ];
    const result = {
      ...told,
      rules: input.preview ? told.rules : await this.unretired(call, told.rules),
      workspace_id: stored.workspace_id,
      author: stored.author,
      drift: [...tree.drift, ...now.drift],
      not_checked: [
        ...new Set([
          ...tree.notChecked,
          ...now.notChecked,
          ...this.doubts(call, damage, handoff_id),
          ...not_checked.map((what) => `At the handoff: ${what}`),
        ]),
      ],
      ai_session_id: call.conversationId,
      note: notes.filter(Boolean).join(" "),
    };
    return { ...result, sessions: now.sessionsWithin(REPLY_CHARACTERS - JSON.stringify(result).length) };
  }

  /**
   * A chat often goes on after a handoff, as when its limit resets. One that the server wrote is then written again.
   * One in the model's own words stands, and `goneOn` is its chat.
   */
  private async upToDate(
    call: Call,
    stored: StoredHandoff,
    isPreview: boolean,
    damage: Damage[],
  ): Promise<{ stored: StoredHandoff; goneOn?: Story | undefined }> {
    const goneOn = stored.claimedBy ? undefined : await this.endedChats.goneOnSince(call, stored);
    if (!goneOn || isPreview || stored.handoff.written_by === "model" || !canCarryOn(call, goneOn))
      return { stored, goneOn };
    return { stored: await this.latestRevision(call, await this.endedChats.handOff(call, goneOn), damage) };
  }

  /** A repeated resume must not bring back a rule that the chat has retired since. */
  private async unretired(call: Call, rules: string[]): Promise<string[]> {
    const held: string[] = JSON.parse((await this.progress.toRead(call, conversationOf(call))).rules);
    return rules.filter((rule) => held.includes(rule));
  }

  private async previewOf(call: Call, chat: Story): Promise<Preview> {
    const draft = await this.endedChats.draft(call, chat);
    const now = await sessionsNow(draft, {}, this.device);
    const result = {
      ...toldOf(draft),
      handoff_id: undefined,
      workspace_id: chat.workspace_id,
      author: call.caller.name,
      drift: now.drift,
      not_checked: [...draft.not_checked, ...now.notChecked],
      ai_session_id: call.conversationId,
      note: `This is a preview: nothing was stored or claimed. The chat's activity is ${chat.activity}.`,
    };
    return { ...result, sessions: now.sessionsWithin(REPLY_CHARACTERS - JSON.stringify(result).length) };
  }

  async list(call: Call): Promise<{ handoffs: ListedHandoff[]; damaged: string[] }> {
    const damaged = this.named(call, await this.store.check());
    return { handoffs: (await this.store.since(call, "")).map(listed), damaged };
  }

  /** Nobody can tell whose a lost record was, so a team's members are not given its name. */
  named({ caller }: Call, damage: Damage[]): string[] {
    if (caller.name === LOCAL_NAME) return damage.map(describeDamage);
    return damage.some(({ isMended }) => !isMended) ? [DAMAGED_ON_SERVER] : [];
  }

  doubts(call: Call, damage: Damage[], handoffId: string): string[] {
    const own = damage.filter(({ name }) => name.startsWith(`${handoffId}.`));
    const others = damage.filter((one) => one.table === "handoffs" && !one.isMended);
    return [
      ...own.map(describeDamage),
      ...this.named(call, others).map((text) => `Whether this handoff was revised: ${text}`),
    ];
  }

  /** A model may pass the whole resume phrase for the id. */
  async latestRevision(call: Call, idOrPhrase: string, damage: Damage[]): Promise<StoredHandoff> {
    const handoffId = /hand_[0-9a-z]{16}/.exec(idOrPhrase)?.[0] ?? idOrPhrase;
    requireWhole(damageOf(damage, "handoffs", handoffId), "That handoff");
    const stored = await this.store.find(call, "handoff_id", handoffId);
    if (!stored)
      throw new Refusal(
        "not_found",
        "There is no such handoff.",
        "Call session_resume without handoff_id to see the open ones, or run `sessionwell handoff list`. A chat's id goes in chat_id.",
      );
    return stored.revisedBy ? this.latestRevision(call, stored.revisedBy, damage) : stored;
  }

  private async choose(
    call: Call,
    place: CallOrigin,
    damage: Damage[],
  ): Promise<StoredHandoff | Returned<typeof unclear>> {
    const { folder, git } = place;
    const worktree = folder === null ? null : ((await git.worktreeOf(folder)) ?? folder);
    const current = (await this.store.since(call, oldestOpenTime(), MOST_CONSIDERED)).filter(
      (one) => !one.revisedBy,
    );
    const isOwn = (one: StoredHandoff) =>
      one.conversation_id !== null && one.conversation_id === call.conversationId;
    const recent = current.filter((one) => !isOwn(one));
    // A colleague's handoff is offered, and never claimed on a guess.
    const isHere = (one: StoredHandoff) =>
      one.worktree === worktree && one.person_id === call.caller.personId;
    const open = recent.filter(({ claimedBy }) => !claimedBy);
    const [only, another] = open.filter(isHere);
    const ownClaim = recent.find(({ claimedBy }) => claimedBy !== null && claimedBy === call.conversationId);
    // A repeated call must find the handoff that it claimed, and not go on to claim the next one.
    // That ends once the work has moved on from this chat.
    if (ownClaim) {
      const claimedAt = await this.claimTime(call, ownClaim);
      const isLater = (one: StoredHandoff) => one.created_at > claimedAt;
      const hasMovedOn = current.some((one) => isOwn(one) && one.claimedBy && isLater(one));
      if (!hasMovedOn && !(only && isLater(only))) return ownClaim;
    }
    // With a damaged handoff there is no safe guess, since that may be the one that is meant.
    const lost = damage.filter((one) => one.table === "handoffs" && !one.isMended);
    if (only && !another && lost.length === 0) return only;
    // The chat's own handoff is open, so saying that none is would be false. The claim's refusal explains the
    // rest.
    const written = current.find((one) => isOwn(one) && isHere(one) && !one.claimedBy);
    if (written && !only) return written;
    const candidates = [
      ...open.filter(isHere),
      ...open.filter((one) => !isHere(one)),
      ...recent.filter((one) => one.claimedBy && isHere(one)),
    ];
    const hasColleagues = open.some(({ person_id }) => person_id !== call.caller.personId);
    const none =
      worktree === null
        ? "It is not known which worktree this chat is in."
        : `No handoff${hasColleagues ? " of this person's" : ""} is open in this worktree.`;
    const several = another
      ? `Several handoffs are open${worktree === null ? "" : " in this worktree"}.`
      : "";
    const why = [only ? several : none, ...this.named(call, lost)].filter(Boolean).join(" ");
    const next =
      candidates.length > 0
        ? " Ask the user which is meant, and pass its handoff_id."
        : " One older than 14 days resumes by its id.";
    const offer =
      only || worktree === null
        ? undefined
        : await this.endedChats.offer(call, place, worktree).catch(unlisted);
    return {
      candidates: candidates.slice(0, MOST_CANDIDATES).map(listed),
      chats: offer?.chats,
      note: [`${why} Nothing was resumed.${next}`, ...(offer?.notes ?? [])].join(" "),
    };
  }

  private async claimTime(call: Call, { handoff_id }: StoredHandoff): Promise<string> {
    return (await this.store.claimOf(handoff_id, conversationOf(call)))?.claimed_at ?? "";
  }

  /** The caller's copies of the sessions. Undefined unless the caller has claimed or forked the handoff before. */
  private async earlierCopies(
    { conversationId }: Call,
    { handoff_id }: StoredHandoff,
    db = this.db,
  ): Promise<Copies | undefined> {
    const claim = conversationId ? await this.store.claimOf(handoff_id, conversationId, db) : undefined;
    return claim && JSON.parse(claim.copies);
  }

  /** Claims or forks a handoff. Returns the sessions that stand in for the handoff's own. */
  private async claim(call: Call, stored: StoredHandoff, isFork: boolean): Promise<Copies> {
    const conversationId = conversationOf(call);
    const { handoff, handoff_id } = stored;
    if (stored.conversation_id === conversationId) {
      throw new Refusal(
        "conflict",
        "This chat wrote that handoff, and cannot resume it.",
        "Have the user paste the resume phrase into a new chat. To only read it, pass preview.",
      );
    }
    const earlier = await this.earlierCopies(call, stored);
    if (earlier) return earlier;
    if (!isFork) requireUnclaimed(stored);
    await this.progress.check(conversationId);
    await call.willChange(stored.workspace_id, handoff_id, isFork ? "as a fork" : undefined);
    const copies = isFork || handoff.snapshots ? await this.copies.fork(call, handoff) : {};
    let kept: Copies | undefined;
    try {
      kept = await durably(this.db, (tx) => this.recordClaim(tx, call, handoff_id, isFork, copies));
      return kept;
    } finally {
      if (kept !== copies) await this.copies.discard(copies);
    }
  }

  private async recordClaim(
    tx: Database,
    call: Call,
    handoff_id: string,
    isFork: boolean,
    copies: Copies,
  ): Promise<Copies> {
    const conversation_id = conversationOf(call);
    const stored = (await this.store.find(call, "handoff_id", handoff_id, tx)) as StoredHandoff;
    const earlier = await this.earlierCopies(call, stored, tx);
    if (earlier) return earlier;
    if (stored.revisedBy)
      throw new Refusal("conflict", "The handoff has just been revised.", "Call again to get the revision.");
    if (!isFork) requireUnclaimed(stored);
    const { workspace_id, handoff } = stored;
    const { personId: person_id } = call.caller;
    await this.store.addClaim(tx, {
      handoff_id,
      conversation_id,
      workspace_id,
      person_id,
      is_fork: isFork ? 1 : 0,
      copies: JSON.stringify(copies),
      claimed_at: this.clock.latest(),
    });
    const handed = [...handoff.observed.sessions, ...handoff.observed.running_runs].map(
      ({ session_id }) => session_id,
    );
    if (!isFork && !handoff.snapshots)
      await new SessionStore(tx).handOver(handed, conversation_id, person_id);
    const before = await this.progress.of(call, conversation_id, tx);
    // The rules that the chat has passed on or inherited in this workflow give way to the handoff's. Otherwise one
    // that was retired since would come back.
    const shared = await this.store.rulesSharedBy(conversation_id, handoff, tx);
    const own = (JSON.parse(before.rules) as string[]).filter((rule) => !shared.has(rule));
    const rules = JSON.stringify([...new Set([...handoff.rules, ...own])]);
    await this.progress.update(tx, conversation_id, {
      task_count: 0,
      trigger_count: null,
      handed_off: 0,
      action_id: newId("act"),
      workflow_id: handoff.workflow_id,
      rules,
    });
    return copies;
  }
}

/** The handoffs are still worth offering when the watch list cannot be read. */
function unlisted(error: unknown) {
  return {
    chats: undefined,
    notes: [`This folder's chats could not be listed: ${asRefusal(error).message}`],
  };
}

/** A handoff without the fields that only the server reads. */
export function toldOf({ format, request_hash, tree, last_runs, snapshots, ...told }: HandoffRecord) {
  return told;
}

function requireUnclaimed({ claimedBy }: StoredHandoff): void {
  if (!claimedBy) return;
  throw new Refusal(
    "conflict",
    `The conversation ${claimedBy} has claimed that handoff, and holds its sessions.`,
    "Pass fork=true to go on with copies of the sessions, or preview=true to only read it.",
    { claimed_by: claimedBy },
  );
}
