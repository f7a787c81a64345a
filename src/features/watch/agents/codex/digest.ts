import { attempt } from "../../../../core/errors.ts";
import { LONGEST_MESSAGE, LONGEST_TITLE } from "../../transcripts/digest.ts";
import { eachLine } from "../../transcripts/lines.ts";
import { countOf, idOf, LONGEST_ID, type Loose, objectOf, textOf } from "../../transcripts/loose.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import { baseOf, earlierFilesOf } from "./files.ts";
import { type Replay, replayAfter, replayAt, subagentIn, topChatOf } from "./header.ts";
import { type Entry, entryIn } from "./records.ts";
import { contextIn, cutOffBy, planLimitsIn, responseOf, spentAmong, windowIn } from "./usage.ts";
import { personsCommand, personsWords, textIn } from "./words.ts";
import { WorkDigest } from "./work-digest.ts";

const CALLS: unknown[] = ["function_call", "custom_tool_call", "local_shell_call"];
const OUTPUTS: unknown[] = ["function_call_output", "custom_tool_call_output"];
const MOST_UNDOABLE_PROMPTS = 100; // @limit codexRewoundPrompts
// An older release records a usage limit only as a turn without a reply.
const SILENT_LIMIT = { message: "The plan's usage limit was reached." };

type Own = {
  hasHeader?: boolean;
  isPaginated?: boolean;
  isInternal?: boolean;
  subagentType?: string | undefined;
  replay?: Replay | undefined;
  /** The running total as last stated, which Codex often states again. */
  total?: number;
  /** True in a turn whose responses have records of their own, which the totals only repeat. */
  isCounted?: boolean;
  /** Until the file's first response, a total is that of the history before it. */
  isBorrowed?: boolean;
  isPriority?: boolean;
  isUnanswered?: boolean;
  /** For each of the latest turns, the keys of its prompt and of the answers in it. */
  promptKeys?: string[][];
};

/** Reads a rollout. Text is taken from its events, since its messages also hold what Codex injects. */
export class CodexDigest extends WorkDigest {
  private key = "";
  /** The files whose history is being taken over, the nearest first. */
  private readonly bases: string[] = [];

  private get own(): Own {
    this.summary.own ??= {};
    return this.summary.own;
  }

  /** Whether the present record tells of work that another file counts. */
  private get isInherited(): boolean {
    return this.bases.length > 0 || this.own.replay !== undefined;
  }

  addLine(line: Buffer, position: number): void {
    const entry = entryIn(line);
    if (!entry) return;
    const { summary, own } = this;
    const { type, payload } = entry;
    this.key = `@${position}`;
    this.at = entry.at ?? summary.lastAt ?? "";
    if (type !== "session_meta") this.addEntry(entry);
    else if (this.bases.length > 0) this.inherit(objectOf(payload.history_base));
    else if (!own.hasHeader) this.addHeader(entry);
  }

  private addEntry(entry: Entry): void {
    const { summary, own } = this;
    const { type, payload } = entry;
    if (!own.hasHeader) summary.isMain = true;
    own.replay &&= replayAt(entry, own.replay);
    if (type === "turn_context") this.noteSettings(payload);
    else if (type === "compacted") summary.contextTokens = undefined;
    else if (type === "token_usage_record") this.addUsage(payload);
    else if (payload.type === "token_count") this.addTotal(payload);
    else if (this.isInherited && !summary.isMain) return;
    else if (type === "event_msg") this.addEvent(payload);
    else if (type === "response_item") this.addItem(entry);
    const record = { type, payload };
    summary.contextTokens = contextIn(record) ?? summary.contextTokens;
    summary.contextWindow = windowIn(record) ?? summary.contextWindow;
  }

  private addHeader(entry: Entry): void {
    const { summary, own } = this;
    const { payload: header } = entry;
    own.hasHeader = true;
    const [subagent, branch] = [subagentIn(header), textOf(objectOf(header.git).branch)];
    if (subagent) {
      summary.parentId = this.readsOtherFiles ? topChatOf(subagent, this.file) : subagent.parentId;
      own.isInternal = subagent.isInternal;
      own.subagentType = subagent.type && safeLine(subagent.type, LONGEST_TITLE);
      if (subagent.taskName) this.addPrompt("", subagent.taskName);
    } else {
      summary.isMain = true;
      summary.forkedFrom = idOf(header.forked_from_id);
      if (this.readsOtherFiles) this.takeOverHistory(header);
    }
    this.at = entry.at ?? this.at;
    this.noteTime();
    this.noteSettings({ cwd: header.cwd });
    if (branch) this.noteBranch(branch);
    own.isPaginated = header.history_mode === "paginated";
    own.replay = replayAfter(entry);
    own.isBorrowed = header.history_base !== undefined;
  }

  /** A fork or a rewind starts a file that names its history in another. */
  private takeOverHistory(header: Loose): void {
    this.inherit(objectOf(header.history_base));
    for (const file of earlierFilesOf(this.file))
      attempt(() => eachLine(file, (line) => this.noteRewound(line)));
  }

  private inherit({ thread_id, end_byte_offset }: Loose): void {
    const base = textOf(thread_id) && baseOf(this.file, String(thread_id));
    if (!base || base.path === this.file.path || this.bases.includes(base.path)) return;
    const end = countOf(end_byte_offset);
    this.bases.push(base.path);
    // A history that cannot be read must not hide what the chat did since.
    attempt(() => eachLine(base, (line, position) => position < end && this.addLine(line, position)));
    this.bases.pop();
    if (this.bases.length > 0) return;
    this.finishTurn("done");
    this.summary.cutOff = undefined;
  }

  /** A prompt of an earlier file that was not inherited was taken back. */
  private noteRewound(line: Buffer): void {
    const isAnswer = line.includes('"output":"{\\"answers\\":');
    const { item, call_id } = ((isAnswer || line.includes("UserMessage")) && entryIn(line)?.payload) || {};
    const { type, id } = objectOf(item);
    const key = idOf(isAnswer ? call_id : type === "UserMessage" && id);
    if (key && !this.items.has(`prompt ${key}`)) this.rewind([key]);
  }

  private noteSettings({ cwd, model, service_tier }: Loose): void {
    const { summary } = this;
    if (textOf(cwd) && cwd !== summary.cwd) summary.cwd = safe(String(cwd), 4096);
    if (textOf(model) && model !== summary.model) summary.model = safeLine(String(model), LONGEST_ID);
    if (service_tier !== undefined)
      this.own.isPriority = service_tier === "priority" || service_tier === "fast";
  }

  private addEvent(event: Loose): void {
    const { summary, own } = this;
    const { type } = event;
    if (type === "item_completed") this.addCompleted(objectOf(event.item));
    else if (type === "user_message") this.addPrompt(this.key, event.message);
    else if (type === "agent_message") this.addReply(this.key, event.message);
    else if (type === "exec_command_end") this.addEndedCommand(idOf(event.call_id), event);
    else if (type === "patch_apply_end") this.addEndedPatch(event);
    else if (type === "mcp_tool_call_end")
      this.addEndedMcpCall(
        idOf(event.call_id) ?? this.key,
        objectOf(event.invocation),
        objectOf(objectOf(event.result).Ok),
      );
    else if (type === "task_started") this.finishTurn("working");
    else if (type === "turn_aborted") this.finishTurn("done");
    else if (type === "task_complete") this.addTurnEnd(event);
    else if (type === "error" && summary.tail === "working") this.fail(event);
    else if (type === "thread_settings_applied")
      this.noteSettings({ service_tier: null, ...objectOf(event.thread_settings) });
    else if (type === "thread_rolled_back" && countOf(event.num_turns))
      this.rewind(own.promptKeys?.splice(-countOf(event.num_turns)).flat() ?? []);
  }

  private addCompleted(item: Loose): void {
    const key = idOf(item.id) ?? this.key;
    if (item.type === "UserMessage") this.addPrompt(key, item.content);
    else if (item.type === "AgentMessage" || item.type === "Plan")
      this.addReply(key, item.content ?? item.text);
    else if (item.type === "CommandExecution") this.addEndedCommand(key, item);
    else if (item.type === "McpToolCall") this.addEndedMcpCall(key, item, objectOf(item.result));
    else if (item.type === "FileChange") this.addEndedPatch(item);
  }

  private addItem({ payload, isBare }: Entry): void {
    const isCall = CALLS.includes(payload.type);
    if (isCall || OUTPUTS.includes(payload.type)) {
      if (isCall) this.addCall(payload);
      else this.addOutput(payload);
      if (isCall) this.noteAnswer();
      this.noteTime();
    } else if (isBare && payload.role === "assistant") {
      this.addReply(this.key, payload.content);
      this.finishTurn("done");
    } else if (isBare && payload.role === "user") {
      const context = /^<environment_context>\s*<cwd>([^<]*)/.exec(textIn(payload.content));
      this.noteSettings({ cwd: context?.[1] });
      this.addPrompt(this.key, payload.content);
    } else if (payload.role === "user" && !this.own.isPaginated) {
      const ran = personsCommand(payload.content);
      if (ran) this.addEndedCommand(this.key, ran);
    }
  }

  private addPrompt(key: string, content: unknown): void {
    const { summary, own } = this;
    const words = personsWords(content);
    if (!words || own.isInternal) return;
    this.noteTime();
    if (!summary.isMain) {
      this.keep("subagent", this.file.name, safeLine(words, LONGEST_TITLE), own.subagentType);
      return;
    }
    this.keepPrompt(key, words);
    summary.tail = "working";
    own.isUnanswered = true;
    if (!own.isPaginated) own.promptKeys = [...(own.promptKeys ?? []), [key]].slice(-MOST_UNDOABLE_PROMPTS);
  }

  protected addAnswer(key: string, words: string): void {
    this.keepPrompt(key, words);
    this.own.promptKeys?.at(-1)?.push(key);
  }

  private addReply(key: string, content: unknown): void {
    const text = textIn(content);
    if (!text || this.own.isInternal) return;
    this.noteTime();
    this.noteAnswer();
    if (this.summary.isMain) this.keepReply(key, text);
    else this.keep("aside", `${this.file.name} ${key}`, safe(text, LONGEST_MESSAGE));
  }

  private noteAnswer(): void {
    const { summary, own } = this;
    summary.cutOff = summary.error = undefined;
    own.isUnanswered = own.isBorrowed = false;
  }

  private addTurnEnd({ error, last_agent_message: reply }: Loose): void {
    const { summary, own } = this;
    if (error) this.fail(objectOf(error));
    else if (summary.tail === "failed") return;
    else if (!reply && own.isUnanswered && spentAmong(summary.planLimits).length > 0) this.fail(SILENT_LIMIT);
    else this.finishTurn("done");
  }

  private fail(error: Loose): void {
    const { summary } = this;
    summary.cutOff = cutOffBy(error, summary.planLimits);
    summary.error = summary.cutOff.message;
    this.finishTurn("failed");
  }

  private finishTurn(tail: "working" | "done" | "failed"): void {
    this.dropCalls();
    this.noteTime();
    this.summary.tail = tail;
    this.own.isUnanswered = false;
    if (tail === "working") this.own.isCounted = false;
  }

  private addUsage({ response_id, usage, model, thread_id }: Loose): void {
    this.own.isCounted = true;
    if (!this.isInherited)
      this.count(`${idOf(thread_id)} ${idOf(response_id)} ${this.at}`, objectOf(usage), model);
  }

  private addTotal({ info, rate_limits }: Loose): void {
    const { summary, own } = this;
    const limits = own.replay ? [] : planLimitsIn(objectOf(rate_limits), this.at);
    if (limits.length > 0) summary.planLimits = limits;
    const { total_token_usage, last_token_usage } = objectOf(info);
    const total = countOf(objectOf(total_token_usage).total_tokens);
    if (!total || total === own.total) return;
    if (!this.isInherited && !own.isCounted && !own.isBorrowed)
      this.count(`${this.file.name} ${total} ${this.at}`, objectOf(last_token_usage));
    own.total = total;
  }

  private count(id: string, usage: Loose, named?: unknown): void {
    const model = textOf(named) ? safeLine(String(named), LONGEST_ID) : this.summary.model;
    const response = responseOf(
      id,
      usage,
      this.at,
      model && this.own.isPriority ? `${model} (priority)` : model,
    );
    if (response.slice(1, 5).some(Boolean)) this.keepResponse(response);
  }
}
