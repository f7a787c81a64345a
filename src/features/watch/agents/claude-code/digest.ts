import { hash } from "node:crypto";
import {
  Digest,
  LONGEST_COMMAND,
  LONGEST_MESSAGE,
  LONGEST_TITLE,
  REPLY_END,
} from "../../transcripts/digest.ts";
import {
  countOf,
  idOf,
  LONGEST_ID,
  type Loose,
  objectOf,
  readSmallJson,
  textOf,
  timeOf,
} from "../../transcripts/loose.ts";
import { namesIds } from "../../transcripts/searched-calls.ts";
import type { CutOff } from "../../transcripts/summary.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import { followBranch, type RecordKind } from "./branches.ts";
import { projectFolderName } from "./files.ts";
import { recordIn } from "./records.ts";
import { applyTaskCreated, applyTodoUse, commandOutcome, describeToolUse } from "./tool-calls.ts";
import { promptSizeOf, reachedLimitOf, responsesOf } from "./usage.ts";
import {
  blocksOf,
  personsWords,
  resultText,
  shellCommandIn,
  slashCommandIn,
  textsOf,
  wordsInResult,
} from "./words.ts";

const ENDS_TURN = new Set(["end_turn", "stop_sequence", "refusal"]);
const STARTS_SUBAGENT = new Set(["Task", "Agent"]);
const MOST_UNPAIRED = 20;

interface Remembered {
  /** The mid-turn prompts of which only one of the two records has been seen. */
  unpaired?: { way: string; mark: string; key: string }[];
  /** The first words of a subagent whose file lacks its prompt, until it does some work. */
  opening?: string;
}

export class ClaudeCodeDigest extends Digest {
  private record: Loose = {};
  private position = 0;
  private isAside = false;
  private lastPlace = "";

  addLine(line: Buffer, position: number): void {
    const record = recordIn(line, this.summary);
    if (!record) return;
    this.add(record, position);
    if (this.isAside) return;
    const takenBack = followBranch(this.summary, record, this.kindOf(record));
    if (takenBack.length > 0) this.rewind(takenBack);
  }

  private kindOf({ type, message, isCompactSummary, uuid }: Loose): RecordKind {
    if (this.items.has(`prompt ${idOf(uuid)}`)) return "prompt";
    if (type !== "user" || isCompactSummary === true) return "other";
    return blocksOf(objectOf(message).content).some((block) => block.type === "tool_result")
      ? "other"
      : "input";
  }

  /** `position` tells the record from others that have no uuid. */
  add(record: Loose, position: number): void {
    const { summary } = this;
    const title = (value: unknown) => safeLine(textOf(value) ?? "", LONGEST_TITLE);
    this.record = record;
    this.position = position;
    const isMessage = record.type === "user" || record.type === "assistant";
    // The first message decides, since a chat that goes on to lead a team has the team's name too.
    if (isMessage) summary.isTeammates ??= textOf(record.teamName) !== undefined;
    this.isAside = this.file.isAgents || record.isSidechain === true || summary.isTeammates === true;
    this.at = timeOf(record.timestamp) ?? summary.lastAt ?? "";
    if (record.type === "user" || record.type === "assistant") this.addMessage(record.type);
    else if (this.isAside) return;
    else if (record.type === "system") this.addSystem();
    else if (record.type === "attachment") this.addQueued(objectOf(record.attachment));
    else if (record.type === "queue-operation") this.addAbsorbed();
    else if (record.type === "custom-title") summary.titles.custom = title(record.customTitle);
    else if (record.type === "ai-title") summary.titles.ai = title(record.aiTitle);
    else if (record.type === "last-prompt")
      summary.titles.lastPrompt =
        title(personsWords(textsOf(blocksOf(record.lastPrompt)))) || summary.titles.lastPrompt;
    else if (record.type === "bridge-session") summary.bridgeId = idOf(record.bridgeSessionId);
  }

  private addMessage(role: "user" | "assistant"): void {
    const { summary, record } = this;
    const message = objectOf(record.message);
    if (message.content === undefined && message.usage === undefined) return;
    if (this.file.isAgents && !summary.startedAt && (role === "assistant" || record.parentUuid))
      this.remembered.opening = safeLine(textsOf(blocksOf(message.content))[0] ?? "", LONGEST_TITLE);
    this.noteTime();
    if (this.isAside) summary.parentId ??= idOf(record.sessionId);
    else this.notePlace();
    // A subagent's own folder names its project once its chat's transcript is gone.
    if (!summary.cwd && textOf(record.cwd)) summary.cwd = safe(String(record.cwd), 4096);
    if (role === "user") this.addUser(blocksOf(message.content));
    else this.addAssistant(message);
  }

  private notePlace(): void {
    const { summary, record } = this;
    summary.isMain = true;
    summary.forkedFrom ??= idOf(objectOf(record.forkedFrom).sessionId);
    if (summary.forkedFrom || record.sessionKind === "bg") summary.isCopy = true;
    const [cwd, branch] = [textOf(record.cwd), textOf(record.gitBranch)];
    if (this.lastPlace === `${cwd}\0${branch}`) return;
    this.lastPlace = `${cwd}\0${branch}`;
    // Claude Code resumes a session only from the folder that it is filed under.
    if (cwd && (!summary.cwd || projectFolderName(cwd) === this.file.projectFolder))
      summary.cwd = safe(cwd, 4096);
    if (branch) this.noteBranch(branch);
  }

  private addUser(blocks: Loose[]): void {
    const { record } = this;
    for (const block of blocks) if (block.type === "tool_result") this.addToolResult(block);
    const texts = textsOf(blocks);
    const [first] = texts;
    if (!first || record.isMeta === true || record.isCompactSummary === true || first === "Warmup") return;
    if (this.isAside) {
      if (!record.parentUuid) this.addSubagent(first);
      return;
    }
    if (texts.some((text) => text.startsWith("[Request interrupted by user"))) this.endTurn("done");
    if (!isPersons(record)) return;
    this.addSlashCommand(first);
    const shell = shellCommandIn(first);
    if (shell) this.keep("command", this.recordKey(), safe(shell, LONGEST_COMMAND));
    if (first.startsWith("<bash-stdout>")) this.keepIds(first.slice("<bash-stdout>".length));
    if (this.addPrompt(personsWords(texts))) this.endTurn("working");
  }

  private addSlashCommand(text: string): void {
    const command = slashCommandIn(text);
    if (!command) return;
    if (command.name === "/exit") this.endTurn("exited");
    else this.summary.titles.command ??= safeLine(command.name, LONGEST_TITLE);
    if (!command.words) return;
    const typed = `${command.name} ${command.words}`;
    // A setting such as "/model opus" starts no turn, and would make a poor title.
    if (!command.isPrompt) this.keep("prompt", this.recordKey(), safe(typed, LONGEST_MESSAGE));
    else if (this.addPrompt(typed)) this.endTurn("working");
  }

  private addQueued(attachment: Loose): void {
    const { type, prompt, commandMode = "prompt" } = attachment;
    if (type !== "queued_command") return;
    this.addMidTurn("attached", prompt, commandMode === "prompt" && isPersons(attachment));
  }

  private addAbsorbed(): void {
    const { operation, reason, content } = this.record;
    if (operation === "remove" && reason === "absorbed_mid_turn") this.addMidTurn("absorbed", content, true);
  }

  /** What a person types while the model works is written as an attachment, as a queue's entry, or as both. */
  private addMidTurn(way: "attached" | "absorbed", content: unknown, isTyped: boolean): void {
    const words = personsWords(textsOf(blocksOf(content)));
    if (!words) return;
    const { unpaired = [] } = this.remembered;
    const mark = hash("sha1", safe(words, LONGEST_MESSAGE)).slice(0, 8);
    const twin = unpaired.find((one) => one.mark === mark && one.way !== way);
    this.remembered.unpaired = twin
      ? unpaired.filter((one) => one !== twin)
      : [...unpaired, { way, mark, key: this.recordKey() }].slice(-MOST_UNPAIRED);
    // The queue's entry comes just before the attachment, which alone has the sender and a place in the thread.
    const isReplaced = twin?.way === "absorbed" && this.items.delete(`prompt ${twin.key}`);
    if (isTyped && (!twin || isReplaced)) this.addPrompt(words);
  }

  private addPrompt(words: string): boolean {
    if (!words) return false;
    this.keepPrompt(this.recordKey(), words);
    return true;
  }

  private addSubagent(prompt: string): void {
    const meta = this.file.isAgents ? readSmallJson(this.file.path.replace(/\.jsonl$/, ".meta.json")) : {};
    const description = safeLine(textOf(meta.description) ?? prompt, LONGEST_TITLE);
    const type = safeLine(textOf(meta.agentType) ?? "", LONGEST_TITLE) || null;
    this.keep(
      "subagent",
      idOf(this.record.agentId) ?? (this.file.isAgents ? this.file.name : this.recordKey()),
      description,
      type,
    );
  }

  private addToolResult(block: Loose): void {
    const { summary } = this;
    const id = idOf(block.tool_use_id) ?? "";
    if (!this.isAside) summary.tail = "working";
    const tool = this.endTool(id);
    if (!tool) return;
    if (tool.name === "Bash") this.endCommand(id, commandOutcome(block, this.record));
    if (tool.name === "Bash" || namesIds(tool.name)) this.keepIds(resultText(block));
    if (!this.isAside && tool.name.startsWith("mcp__")) this.noteConversation(tool.name, resultText(block));
    const words = !this.isAside && wordsInResult(tool.name, block, this.record);
    if (words) this.addPrompt(words);
    if (block.is_error === true) return;
    const agentId = tool.subagent && idOf(objectOf(this.record.toolUseResult).agentId);
    if (agentId) this.keep("subagent", agentId, tool.detail, tool.subagent?.type, tool.subagent?.at);
    if (tool.file) this.keep("file", tool.file, tool.file);
    if (tool.name === "TaskCreate" && !this.isAside) applyTaskCreated(summary, tool, block);
  }

  private addAssistant(message: Loose): void {
    const { summary, record } = this;
    const blocks = blocksOf(message.content);
    const text = textsOf(blocks).join("\n\n");
    if (record.isApiErrorMessage === true && !this.isAside) {
      this.endTurn("failed");
      summary.error = safeLine(text || (textOf(record.error) ?? "API error"), REPLY_END);
      summary.cutOff = cutOffBy(record, summary.error);
    }
    summary.planLimits = reachedLimitOf(record, this.at) ?? summary.planLimits;
    if (message.model === "<synthetic>" || record.isApiErrorMessage === true) return;
    this.addUsage(message);
    if (text && this.isAside) this.keep("aside", this.recordKey(), safe(text, LONGEST_MESSAGE));
    else if (text) this.keepReply(this.recordKey(), text);
    const uses = blocks.filter(({ type }) => type === "tool_use");
    for (const { id, name, input } of uses) this.addToolUse(idOf(id), textOf(name) ?? "", objectOf(input));
    if (this.isAside) return;
    summary.cutOff = undefined;
    const model = textOf(message.model);
    if (model && model !== summary.model) summary.model = safeLine(model, LONGEST_ID);
    // A turn can end with nothing said. A line of thinking has the same stop reason, but its text follows.
    const isLastLine = text ? uses.length === 0 : blocks.every(({ type }) => type === "text");
    if (isLastLine && ENDS_TURN.has(textOf(message.stop_reason) ?? "")) this.endTurn("done");
    else summary.tail = text && uses.length === 0 && !message.stop_reason ? "replied" : "working";
  }

  /** A response is written once for each of its blocks, and its output count grows as it goes. */
  private addUsage(message: Loose): void {
    if (!message.usage) return;
    const id = idOf(message.id) ?? this.recordKey();
    for (const response of responsesOf(id, message, this.at)) this.keepResponse(response);
    if (this.isAside) return;
    this.summary.contextTokens = promptSizeOf(objectOf(message.usage)) || this.summary.contextTokens;
    // A reply shows that the limit no longer holds.
    this.summary.planLimits = undefined;
  }

  private addToolUse(id: string | undefined, name: string, input: Loose): void {
    if (!id) return;
    const tool = describeToolUse(name, input, this.isAside);
    if (STARTS_SUBAGENT.has(name)) {
      tool.detail = safeLine(textOf(input.description) ?? textOf(input.prompt) ?? "", LONGEST_TITLE);
      tool.subagent = {
        type: safeLine(textOf(input.subagent_type) ?? "general-purpose", LONGEST_TITLE),
        at: this.at,
      };
    }
    this.beginTool(id, tool);
    this.keepCell(id, name, input);
    // Claude Code's warm-up agents have no prompt in their files either, and they only say hello.
    if (this.summary.own?.opening !== undefined) {
      this.addSubagent(this.remembered.opening ?? "");
      delete this.remembered.opening;
    }
    const command = name === "Bash" && textOf(input.command);
    if (command) this.keep("command", id, safe(command, LONGEST_COMMAND));
    if (!this.isAside) applyTodoUse(this.summary, name, input);
  }

  private addSystem(): void {
    const { subtype, content } = this.record;
    if (subtype === "local_command") this.addSlashCommand(textOf(content) ?? "");
    if (subtype === "compact_boundary") this.summary.contextTokens = undefined;
    if (subtype === "turn_duration" && this.summary.tail !== "failed") this.endTurn("done");
  }

  private get remembered(): Remembered {
    this.summary.own ??= {};
    return this.summary.own;
  }

  private recordKey(): string {
    return idOf(this.record.uuid) ?? `${this.file.name}@${this.position}`;
  }
}

function isPersons({ origin, isMeta }: Loose): boolean {
  return isMeta !== true && (objectOf(origin).kind ?? "human") === "human";
}

/** A plan's limit comes with its reset, in seconds. Older releases had only words, which ended in that time. */
function cutOffBy({ error, quotaLimits }: Loose, message: string): CutOff {
  const inWords =
    /usage limit reached(?:\|(\d{10})$)?|hit your [\w -]{0,20}limit|limit reached . resets/i.exec(message);
  if (error !== "rate_limit" && !inWords) return { by: "error", message };
  const seconds = countOf(objectOf(quotaLimits).resetsAt) || Number(inWords?.[1]);
  return { by: "limit", message, resetsAt: seconds ? timeOf(seconds * 1000) : undefined };
}
