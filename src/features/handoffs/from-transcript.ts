import { type Call, confinedTo } from "../../core/call.ts";
import { LARGEST_PAGE } from "../../core/paging.ts";
import { fitting, shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { Conversations } from "../conversations/conversations.ts";
import { hostChatOf } from "../conversations/host-chat.ts";
import type { detailed } from "../watch/rows/shapes.ts";
import type { Watch } from "../watch/watch.ts";
import type { Handoffs } from "./handoffs.ts";
import { observedLines } from "./markdown.ts";
import type { Observer } from "./observer.ts";
import type { ProgressStore } from "./progress-store.ts";
import { type handedOff, LONGEST_PROMPT, LONGEST_RULE, LONGEST_TITLE, type Observed } from "./shapes.ts";

// The most characters for each part. Together they stay under the longest prompt.
const MOST_CHARACTERS = { first: 4000, prompt: 1500, later: 11_000, reply: 4000, list: 2500 };

type Story = Returned<typeof detailed>;

declare module "../../core/tool.ts" {
  interface Services {
    transcriptHandoffs: TranscriptHandoffs;
  }
}

/** Hands over a Claude Code chat that is too full to write its own prompt. No model is involved. */
export class TranscriptHandoffs {
  constructor(
    private readonly watch: Watch,
    private readonly conversations: Conversations,
    private readonly progress: ProgressStore,
    private readonly observer: Observer,
    private readonly handoffs: Handoffs,
  ) {}

  async create(command: Call, claude_code_session_id: string): Promise<Returned<typeof handedOff>> {
    const page = (cursor?: string) =>
      this.watch.get(command, { claude_code_session_id, page_size: LARGEST_PAGE, cursor });
    const story = await page();
    for (let next = story; next.next_cursor; story.prompts.push(...next.prompts))
      next = await page(next.next_cursor);

    const hostChat = hostChatOf(story.claude_code_session_id, story.agent);
    const conversationId = await this.conversations.ofHostChat(command.caller, hostChat);
    const call: Call = {
      ...confinedTo(command, story.workspace_id),
      conversationId,
      hostChat: () => hostChat,
    };
    await this.handoffs.check(call);
    const observation = await this.observer.observe(call, conversationId, { saves: true });
    const { action_id, task_count } = await this.progress.of(call, conversationId);
    const input = {
      ai_session_id: conversationId,
      action_id,
      task_count,
      rules: [],
      retire_rules: [],
      handoff_prompt: storable(promptFrom(story, observation.observed), LONGEST_PROMPT),
      summary_title: story.title ? storable(story.title, LONGEST_TITLE) : undefined,
      awaiting_user: story.waiting_for ? [storable(story.waiting_for, LONGEST_RULE)] : [],
    };
    return this.handoffs.commit(call, input, observation, "server", []);
  }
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
  const [first, ...later] = story.prompts;
  const latest = fitting(
    later.toReversed().map(({ text }) => quoted(text, MOST_CHARACTERS.prompt)),
    MOST_CHARACTERS.later,
  ).reverse();
  const leftOut =
    later.length > latest.length ? ` (${later.length - latest.length} earlier ones are left out)` : "";
  return [
    `Sessionwell's server wrote this from the transcript of the Claude Code session ${story.claude_code_session_id}. No model summarised it. The quotes are a record, in order of time, and may include requests that were done or withdrawn. Standing rules and decisions may be among them.`,
    ...section("The person's first request", first ? [quoted(first.text, MOST_CHARACTERS.first)] : []),
    ...section(`Their later requests${leftOut}`, latest, "\n\n"),
    ...section("The last reply", story.last_reply ? [quoted(story.last_reply, MOST_CHARACTERS.reply)] : []),
    ...section("Open todos", bullets(story.open_todos.map(({ text }) => text))),
    ...section("Files changed", bullets(story.files_changed)),
    ...section("What the server saw", fitting(observedLines(observed), 2 * MOST_CHARACTERS.list)),
    ...section("First next step", [
      "Compare the last request with the last reply, and confirm with the person what is left before changing anything.",
    ]),
  ].join("\n\n");
}
