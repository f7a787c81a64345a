import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type Call, confinedTo } from "../../core/call.ts";
import { attempt } from "../../core/errors.ts";
import { newId } from "../../core/ids.ts";
import { counted, fitting, sentences, shellWord, shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { isMasked, mask } from "../../infra/secrets/screen.ts";
import type { Conversations } from "../conversations/conversations.ts";
import { hostChatOf } from "../conversations/host-chat.ts";
import { agentNamed } from "../watch/agents/registry.ts";
import type { detailed, Row } from "../watch/rows/shapes.ts";
import type { Watch } from "../watch/watch.ts";
import type { CallingChat } from "./calling-chat.ts";
import { gapsOf, withContext } from "./chat-context.ts";
import { type Choice, choosePrompts } from "./chosen-prompts.ts";
import { type HandoffInput, type Handoffs, recordOf } from "./handoffs.ts";
import { observedLines } from "./markdown.ts";
import type { Observation, Observer } from "./observer.ts";
import type { Progress, ProgressStore } from "./progress-store.ts";
import type { HandoffRecord } from "./record.ts";
import {
  type handedOff,
  LONGEST_PROMPT,
  LONGEST_RULE,
  LONGEST_TITLE,
  MOST_RULES,
  type Observed,
} from "./shapes.ts";
import type { HandoffStore } from "./store.ts";

// The most characters for each part. With the prompts, they stay under the longest prompt.
const MOST_CHARACTERS = { reply: 4000, list: 2500 };

export type Story = Returned<typeof detailed>;

declare module "../../core/tool.ts" {
  interface Services {
    transcriptHandoffs: TranscriptHandoffs;
  }
}

/** Hands over a chat that cannot write its own prompt, since it is too full or has ended. No model is involved. */
export class TranscriptHandoffs {
  constructor(
    private readonly watch: Watch,
    private readonly conversations: Conversations,
    private readonly progress: ProgressStore,
    private readonly store: HandoffStore,
    private readonly observer: Observer,
    private readonly handoffs: Handoffs,
    private readonly chat: CallingChat,
  ) {}

  /** The chat's story, with all its prompts. */
  read(call: Call, claude_code_session_id: string): Promise<Story> {
    return this.watch.getWhole(call, claude_code_session_id);
  }

  /** The conversation in which the chat called Sessionwell, if it is known to have. */
  async conversationOf(call: Call, chat: Row): Promise<string | undefined> {
    const { conversations, watch } = this;
    const own = await conversations.find(call.caller, "host_chat", hostChatOfRow(chat));
    if (own) return own;
    const named = await watch.conversationNamedIn(call, chat.claude_code_session_id);
    // A fork's transcript repeats its original's results, so a conversation with a chat of its own is not taken.
    const isFree =
      named &&
      (await conversations.find(call.caller, "conversation_id", named)) &&
      !(await conversations.hostChatOf(named));
    return isFree ? named : undefined;
  }

  /** The folder in which the chat began, or the linked worktree that it moved to. A masked name gives way to the last folder. */
  async folderOf(call: Call, chat: Row): Promise<string | null> {
    const { folder: last, git } = await this.chat.placeOfChat(call, chat);
    if (!chat.cwd || isMasked(chat.cwd)) return last;
    const worktree = last && last !== chat.cwd && (await git.worktreeOf(last));
    const hasMoved = worktree && isLinked(worktree) && worktree !== (await git.worktreeOf(chat.cwd));
    return hasMoved ? worktree : chat.cwd;
  }

  /** `hasGoneOn` says that the chat has worked since any handoff of its own, so that a claimed one is no obstacle. */
  async create(command: Call, story: Story, hasGoneOn: boolean): Promise<Returned<typeof handedOff>> {
    const { call, progress, isKnown } = await this.asChat(command, story);
    const { input, observation } = await this.compose(call, story, progress, { saves: true, isKnown });
    if (hasGoneOn) await this.progress.reopen(progress);
    return this.handoffs.commit(call, input, observation, "server", []);
  }

  /**
   * Gives the id of a new handoff, or else the one that `current` finds. Two callers that both find none have the
   * same action_id by then, and so get the same handoff.
   */
  async createUnless(
    command: Call,
    story: Story,
    current: () => Promise<string | undefined>,
  ): Promise<string> {
    const { call, progress, isKnown } = await this.asChat(command, story);
    const found = await current();
    if (found) return found;
    const { input, observation } = await this.compose(call, story, progress, { saves: true, isKnown });
    // The chat has gone on since any handoff that was claimed, so that one is not revised.
    await this.progress.reopen(progress);
    return (await this.handoffs.commit(call, input, observation, "server", [])).handoff_id;
  }

  /** What `create` would store. This stores nothing, and saves no session. */
  async draft(command: Call, story: Story): Promise<HandoffRecord> {
    const known = await this.conversationOf(command, story);
    const call = { ...confinedTo(command, story.workspace_id), conversationId: known ?? newId("conv") };
    const progress = await this.progress.toRead(call, call.conversationId);
    const { input, observation } = await this.compose(call, story, progress, {
      saves: false,
      isKnown: !!known,
    });
    return recordOf(input, observation, {
      handoff_id: "",
      workflow_id: progress.workflow_id,
      created_at: new Date().toISOString(),
      written_by: "server",
      rules: [...JSON.parse(progress.rules), ...input.rules],
      warnings: [],
    });
  }

  /** The call as the chat itself would have made it. */
  private async asChat(command: Call, story: Story) {
    const hostChat = hostChatOfRow(story);
    const known = await this.conversationOf(command, story);
    const conversationId = known ?? (await this.conversations.ofHostChat(command.caller, hostChat));
    const call: Call = {
      ...confinedTo(command, story.workspace_id),
      conversationId,
      hostChat: () => hostChat,
    };
    await this.handoffs.check(call);
    return { call, progress: await this.progress.of(call, conversationId), isKnown: known !== undefined };
  }

  /** A fork remembers its original's conversation_id, so its rules are recorded there. */
  private async rulesOfOriginal(call: Call, story: Story): Promise<string[]> {
    const { forked_from } = story;
    const original =
      forked_from && (await this.conversationOf(call, { ...story, claude_code_session_id: forked_from }));
    return original ? JSON.parse((await this.progress.toRead(call, original)).rules) : [];
  }

  private async compose(
    call: Call,
    story: Story,
    { conversation_id, action_id, task_count, rules }: Progress,
    { saves, isKnown }: { saves: boolean; isKnown: boolean },
  ): Promise<{ input: HandoffInput; observation: Observation }> {
    const at = await this.chat.placeOfChat(call, story);
    const observation = await this.observer.observe(call, conversation_id, { saves, at });
    const own = await this.store.latestBy(call, conversation_id);
    const hasLeftSome = (await this.handoffs.leftBehind(call)).length > 0;
    observation.notChecked.push(
      ...gapsOf(story, { isKnown, hasLeftSome, claimed: own?.claimedBy ? own : undefined }),
    );
    const earlier = await this.store.latestKnownTo(call, conversation_id);
    const isUnanswered = earlier && !story.prompts.slice(1).some(({ at }) => at > earlier.created_at);
    const questions = [
      ...(isUnanswered ? earlier.handoff.awaiting_user : []),
      ...(story.cut_off ? [] : [story.waiting_for ?? story.question].flatMap((asked) => asked || [])),
    ];
    const prompt = withContext(promptFrom(story, observation.observed), story, earlier);
    const input = {
      ai_session_id: conversation_id,
      action_id,
      task_count,
      rules: rules === "[]" ? await this.rulesOfOriginal(call, story) : [],
      retire_rules: [],
      handoff_prompt: storable(prompt, LONGEST_PROMPT),
      summary_title: story.title ? storable(story.title, LONGEST_TITLE) : undefined,
      awaiting_user: questions.slice(-MOST_RULES).map((question) => storable(question, LONGEST_RULE)),
    };
    return { input, observation };
  }
}

export function hostChatOfRow({ claude_code_session_id, agent }: Row): string {
  return hostChatOf(claude_code_session_id, agent);
}

/** A submodule has such a file too, but a chat only visits one. */
function isLinked(worktree: string): boolean {
  return /\/worktrees\/[^/]+$/.test(attempt(() => readFileSync(join(worktree, ".git"), "utf8")) ?? "");
}

/** The text is held to what a model may send. Otherwise the handoff could be exported and never imported. */
function storable(text: string, most: number): string {
  return shorten(mask(text.replaceAll("\0", "")), most);
}

function promptFrom(story: Story, observed: Observed): string {
  const quoted = (text: string, most: number) => shorten(text, most).replaceAll(/^/gm, "> ");
  const section = (title: string, parts: string[], joint = "\n") =>
    parts.length > 0 ? [`## ${title}\n\n${parts.join(joint)}`] : [];
  const bullets = (items: string[]) => fitting(items, MOST_CHARACTERS.list).map((item) => `- ${item}`);
  const choice = choosePrompts(story.prompts);
  return [
    `Sessionwell's server wrote this from the transcript of the ${agentNamed(story.agent).label} session ${story.claude_code_session_id}. No model summarised it. The quotes are a record, in order of time, and may include requests that were done or withdrawn. Standing rules and decisions may be among them, and a later one overrides an earlier one. If this handoff's list of rules lacks one that still holds, record it with session_rules.`,
    ...section("The person's prompts", [...omissionsIn(choice, story), ...choice.quotes], "\n\n"),
    ...section("The last reply", story.last_reply ? [quoted(story.last_reply, MOST_CHARACTERS.reply)] : []),
    ...section("Open todos", bullets(story.open_todos.map(({ text }) => text))),
    ...section("Files changed", bullets(story.files_changed)),
    ...section("What the server saw", fitting(observedLines(observed), 2 * MOST_CHARACTERS.list)),
    ...section("First next step", [
      // The person has said what they want, and asking again would cost them a turn.
      story.cut_off
        ? "Check how far the last request got, and finish it. Repeat no step that has taken effect, and ask the person where you cannot tell."
        : "Compare the last request with the last reply, and confirm with the person what is left before changing anything.",
    ]),
  ].join("\n\n");
}

function omissionsIn(
  { leftOut, shortened, rewound }: Choice,
  { claude_code_session_id: id, prompts }: Story,
): string[] {
  const note = sentences(
    rewound > 0 &&
      `The person took back ${counted(rewound, "prompt")} by a rewind, not quoted here. Files changed in answer may still be changed.`,
    leftOut + shortened > 0 &&
      `Of ${counted(prompts.length, "prompt")}, ${leftOut} did not fit and ${shortened} had to be cut at […]. What reads as a rule, a correction or a decision was kept first, by its wording alone. ` +
        `To read the rest, call well_get_claude_code_session with claude_code_session_id ${id} and page_size 10, and then with each next_cursor; or run \`sessionwell watch show ${shellWord(id)}\`.`,
  );
  return note ? [note] : [];
}
