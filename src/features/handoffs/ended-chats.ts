import type { Call } from "../../core/call.ts";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { LARGEST_PAGE } from "../../core/paging.ts";
import { ago, quote } from "../../core/text.ts";
import type { Conversations } from "../conversations/conversations.ts";
import { agentChatOf } from "../conversations/host-chat.ts";
import { causeOf } from "../watch/rows/cut-off.ts";
import type { Row } from "../watch/rows/shapes.ts";
import type { Watch } from "../watch/watch.ts";
import { type CallingChat, type CallOrigin, hurried } from "./calling-chat.ts";
import { hostChatOfRow, type Story, type TranscriptHandoffs } from "./from-transcript.ts";
import { oldestOpenTime } from "./listing.ts";
import type { HandoffRecord } from "./record.ts";
import type { OfferedChat } from "./shapes.ts";
import type { HandoffStore, StoredHandoff } from "./store.ts";

const MOST_OFFERED = 10; // @limit offeredChats
const SHORTEST_START = 4;
// Where nothing tells whether a chat's process is alive, this much silence counts as its end.
const QUIET_MS = 10 * 60_000;
const JUST_CUT_OFF_MS = 24 * 3600_000;

declare module "../../core/tool.ts" {
  interface Services {
    endedChats: EndedChats;
  }
}

/** Finds the chats that ended without handing off, and gives each one handoff, however often it is asked for. */
export class EndedChats {
  constructor(
    private readonly watch: Watch,
    private readonly conversations: Conversations,
    private readonly store: HandoffStore,
    private readonly transcripts: TranscriptHandoffs,
    private readonly chat: CallingChat,
  ) {}

  /** The worktree's recent chats that nobody has carried on, newest first. */
  async offer(
    call: Call,
    place: CallOrigin,
    worktree: string,
  ): Promise<{ chats: OfferedChat[]; notes: string[] }> {
    const { rows, indexing } = await this.endedIn(hurried(call), place, worktree);
    const chats = rows.map(offered);
    const notes = [
      chats.length > 0 &&
        "The chats have ended in this folder. Ask the user whether to carry one on, and pass its chat_id.",
      indexing && "Transcripts are still being indexed, so chats may be missing. Ask again shortly.",
    ];
    return { chats, notes: notes.flatMap((note) => note || []) };
  }

  /**
   * The chat that a person means who names none: the last to end in the folder's worktree, if it alone was just cut off.
   * A usage limit stops all of a person's chats at once, and then their order says nothing.
   */
  async lastCutOff(call: Call, folder: string): Promise<Story> {
    const place = await this.chat.placeOf(call);
    const worktree = (await place.git.worktreeOf(folder)) ?? folder;
    const { rows, indexing } = await this.endedIn(call, place, worktree, { exactly: true });
    const [last] = rows;
    const [meant, rival] = rows.filter(
      (row) => row.cut_off && Date.now() - Date.parse(row.last_activity_at ?? "") < JUST_CUT_OFF_MS,
    );
    if (meant && meant === last && !rival && !indexing)
      return this.transcripts.read(call, meant.claude_code_session_id);
    const lines = rows
      .map(offered)
      .map(
        ({ chat_id, age, title, cut_off }) =>
          `\n  ${chat_id}  ${quote(title)} ${cut_off ? causeOf(cut_off) : "ended"} ${age ?? ""}`,
      );
    throw new Refusal(
      "not_found",
      indexing
        ? "Transcripts are still being indexed, so the last chat is not known yet."
        : rival
          ? "Several chats were cut off in this folder."
          : last
            ? "The last chat to end in this folder was not cut off in the last 24 hours."
            : `No chat in ${quote(worktree)} is waiting to be carried on.`,
      `Name the chat, as in \`sessionwell continue CHAT --in codex\`. \`sessionwell watch\` lists them all.${lines.join("")}`,
    );
  }

  /** With `exactly`, a folder outside any repository does not stand for the folders below it, as a home would. */
  private async endedIn(
    call: Call,
    { git, isRemote }: CallOrigin,
    worktree: string,
    { exactly = false } = {},
  ) {
    const { sessions, indexing } = await this.watch.list(call, {
      agent: "all",
      watch_state: "watching",
      project: worktree,
      since: oldestOpenTime(),
      page_size: LARGEST_PAGE,
    });
    const ended = sessions
      .filter((row) => hasEnded(row) && !isCalling(call, row) && (!isRemote || row.device === git.deviceName))
      .sort((a, b) => (b.last_activity_at ?? "").localeCompare(a.last_activity_at ?? ""));
    const rows: Row[] = [];
    for (const row of ended) {
      if (rows.length === MOST_OFFERED) break;
      // A repository inside this folder is other work.
      const itsWorktree =
        row.cwd && row.cwd !== worktree
          ? ((await git.worktreeOf(row.cwd)) ?? (exactly ? row.cwd : worktree))
          : worktree;
      if (itsWorktree !== worktree) continue;
      if (!(await this.isCarriedOn(call, row))) rows.push(row);
    }
    return { rows, indexing };
  }

  /** The chat with this id, or the only one whose id starts so. */
  async find(call: Call, idOrStart: string): Promise<Story> {
    try {
      return await this.transcripts.read(call, idOrStart);
    } catch (error) {
      if (asRefusal(error).code !== "not_found") throw error;
      const ids = idOrStart.length < SHORTEST_START ? [] : await this.watch.idsStartingWith(call, idOrStart);
      const [only, another] = ids;
      if (another)
        throw new Refusal(
          "conflict",
          `Several chats start with ${quote(idOrStart)}: ${ids.join(", ")}.`,
          "Give more of the id.",
        );
      if (only) return this.transcripts.read(call, only);
      throw new Refusal(
        "not_found",
        asRefusal(error).message,
        "session_resume without an id offers this folder's chats, and `sessionwell watch` lists all. `sessionwell watch add ID` puts a removed chat back.",
      );
    }
  }

  /** The chat's handoff, unless the chat has gone on since. */
  async currentHandoff(call: Call, story: Story): Promise<StoredHandoff | undefined> {
    const latest = await this.latestHandoff(call, story);
    if (!latest) return undefined;
    // A chat says a little after its own handoff, and a claim must outlast a late record. There only a new request counts.
    const needsRequest = latest.handoff.written_by === "model" || latest.claimedBy;
    const lastAt = needsRequest ? story.prompts.at(-1)?.at : story.last_activity_at;
    return (lastAt ?? "") <= latest.created_at ? latest : undefined;
  }

  /** The chat that a handoff is from, if the person has given it a prompt since. */
  async goneOnSince(
    call: Call,
    { conversation_id, person_id, created_at }: StoredHandoff,
  ): Promise<Story | undefined> {
    if (!conversation_id || person_id !== call.caller.personId) return undefined;
    const chat = agentChatOf(await this.conversations.hostChatOf(conversation_id));
    // A handoff must resume whatever has become of its chat's transcript.
    const story = chat && (await this.transcripts.read(hurried(call), chat.id).catch(() => undefined));
    return story?.prompts.some(({ at, rewound }) => at > created_at && !rewound) ? story : undefined;
  }

  /** The id of the chat's current handoff, which is written now if there is none. It claims nothing. */
  async handOff(call: Call, story: Story): Promise<string> {
    if (isCalling(call, story))
      throw new Refusal(
        "conflict",
        "That is this chat, which cannot carry itself on.",
        "Call session_resume without an id to see the others.",
      );
    if (isAtWork(story))
      throw new Refusal(
        "conflict",
        `That chat is still ${story.activity}, and two chats would share its files and sessions.`,
        "Let its turn end, or stop it in its own terminal, and try again. session_resume with preview only reads it.",
      );
    const current = async () => (await this.currentHandoff(call, story))?.handoff_id;
    return (await current()) ?? this.transcripts.createUnless(call, story, current);
  }

  /** As `handOff`, for a chat that is about to start, and that could not resume a handoff which is claimed. */
  async openHandoff(call: Call, story: Story): Promise<string> {
    const current = await this.currentHandoff(call, story);
    if (!current?.claimedBy) return this.handOff(call, story);
    const heir = agentChatOf(await this.conversations.hostChatOf(current.claimedBy))?.id;
    throw new Refusal(
      "conflict",
      `That chat has been carried on already, by ${heir ? `the chat ${heir}` : `the conversation ${current.claimedBy}`}.`,
      `Continue that one. For copies of its sessions, tell an agent: Resume Sessionwell handoff ${current.handoff_id} with fork.`,
    );
  }

  /** The handoff that `handOff` would write. Nothing is stored. */
  draft(call: Call, story: Story): Promise<HandoffRecord> {
    return this.transcripts.draft(call, story);
  }

  private async isCarriedOn(call: Call, row: Row): Promise<boolean> {
    if (!(await this.latestHandoff(call, row))?.claimedBy) return false;
    return Boolean(
      await this.currentHandoff(call, await this.transcripts.read(call, row.claude_code_session_id)),
    );
  }

  private async latestHandoff(call: Call, row: Row): Promise<StoredHandoff | undefined> {
    const conversationId = await this.transcripts.conversationOf(call, row);
    return conversationId ? this.store.latestBy(call, conversationId) : undefined;
  }
}

function offered(row: Row): OfferedChat {
  return {
    chat_id: row.claude_code_session_id,
    agent: row.agent,
    title: row.title,
    git_branch: row.git_branch,
    activity: row.activity,
    cut_off: row.cut_off,
    age: row.last_activity_at && ago(row.last_activity_at),
  };
}

/** Whether a handoff can be written for the chat now. */
export function canCarryOn(call: Call, row: Row): boolean {
  return !isCalling(call, row) && !isAtWork(row);
}

function isCalling(call: Call, row: Row): boolean {
  return call.hostChat() === hostChatOfRow(row);
}

function isAtWork({ activity, cut_off }: Row): boolean {
  return !cut_off && (activity === "working" || activity === "waiting");
}

function hasEnded(row: Row): boolean {
  const { activity, cut_off, pid, last_activity_at, title } = row;
  if (cut_off) return true;
  if (pid !== null || isAtWork(row) || !title) return false;
  return activity === "ended" || Date.now() - Date.parse(last_activity_at ?? "") > QUIET_MS;
}
