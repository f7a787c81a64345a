import { readFileSync } from "node:fs";
import { projectFolderName, type TranscriptFile } from "./files.ts";
import { countOf, type Loose, objectOf, objectsOf, parseLoose, textOf, timeOf } from "./loose.ts";
import { spacedForSearch } from "./search-text.ts";
import type { Item, ItemKind, Response, Summary } from "./summary.ts";
import { applyTaskCreated, applyTodoUse, commandOutcome, describeToolUse } from "./tool-calls.ts";
import { blocksOf, personsWords, safe, safeLine, slashCommandIn, textsOf } from "./words.ts";

const LONGEST_MESSAGE = 100_000; // @limit messageCharacters
const LONGEST_COMMAND = 2000; // @limit commandCharacters
const LONGEST_TITLE = 120; // @limit titleCharacters
const LONGEST_ID = 200;
const REPLY_END = 200;
const MOST_PENDING = 50;
const MOST_BRANCHES = 20; // @limit branches
const ENDS_TURN = new Set(["end_turn", "stop_sequence", "refusal"]);

/** Records of every other type are skipped. Some of those have a `message` too, and repeat what was said. */
export const READ_TYPES = new Set([
  "user",
  "assistant",
  "system",
  "attachment",
  "custom-title",
  "ai-title",
  "last-prompt",
  "bridge-session",
]);

/** Folds a segment of a transcript's records into its summary, and collects what the index keeps of them. */
export class Digest {
  readonly items = new Map<string, Item>();
  readonly responses = new Map<string, Response>();
  /** The outcomes of commands that began in an earlier segment. */
  readonly lateOutcomes: [key: string, outcome: string][] = [];
  private record: Loose = {};
  private position = 0;
  private at = "";
  private isAside = false;
  private lastPlace = "";

  constructor(
    readonly summary: Summary,
    private readonly file: TranscriptFile,
  ) {}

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
    else if (record.type === "custom-title") summary.titles.custom = title(record.customTitle);
    else if (record.type === "ai-title") summary.titles.ai = title(record.aiTitle);
    else if (record.type === "last-prompt")
      summary.titles.lastPrompt =
        title(personsWords(textsOf(blocksOf(record.lastPrompt)))) || summary.titles.lastPrompt;
    else if (record.type === "bridge-session") summary.bridgeId = idOf(record.bridgeSessionId);
  }

  private addMessage(role: "user" | "assistant"): void {
    const { summary, record, at } = this;
    const message = objectOf(record.message);
    if (message.content === undefined && message.usage === undefined) return;
    // Timestamps step backwards at times.
    if (at && at > (summary.lastAt ?? "")) summary.lastAt = at;
    if (at && (!summary.startedAt || at < summary.startedAt)) summary.startedAt = at;
    if (this.isAside) summary.parentId ??= idOf(record.sessionId);
    else this.notePlace();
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
    if (!branch) return;
    summary.branch = safeLine(branch, LONGEST_ID);
    summary.branches = [...new Set([summary.branch, ...summary.branches])].slice(0, MOST_BRANCHES);
  }

  private addUser(blocks: Loose[]): void {
    const { summary, record } = this;
    for (const block of blocks) if (block.type === "tool_result") this.addToolResult(block);
    const texts = textsOf(blocks);
    const [first] = texts;
    if (!first || record.isMeta === true || record.isCompactSummary === true || first === "Warmup") return;
    if (this.isAside) {
      if (!record.parentUuid) this.addSubagent(first);
      return;
    }
    if (texts.some((text) => text.startsWith("[Request interrupted by user"))) this.endTurn("done");
    const command = slashCommandIn(first);
    if (command === "/exit") this.endTurn("exited");
    else if (command) summary.titles.command ??= safeLine(command, LONGEST_TITLE);
    const isPersons = (objectOf(record.origin).kind ?? "human") === "human";
    if (isPersons && this.addPrompt(personsWords(texts))) this.endTurn("working");
  }

  /** What a person types while the model works arrives this way. */
  private addQueued({ type, prompt, commandMode = "prompt" }: Loose): void {
    if (type === "queued_command" && commandMode === "prompt")
      this.addPrompt(personsWords(textsOf(blocksOf(prompt))));
  }

  private addPrompt(words: string): boolean {
    if (!words) return false;
    this.keep("prompt", this.recordKey(), safe(words, LONGEST_MESSAGE));
    this.summary.titles.firstPrompt ??= safeLine(words, LONGEST_TITLE);
    return true;
  }

  private addSubagent(prompt: string): void {
    const meta = this.file.isAgents ? readMeta(this.file.path) : {};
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
    const tool = Object.hasOwn(summary.pending, id) ? summary.pending[id] : undefined;
    delete summary.pending[id];
    if (tool?.name === "Bash") {
      const outcome = commandOutcome(block, this.record);
      const command = this.items.get(`command ${id}`);
      if (command) command[4] = outcome;
      else this.lateOutcomes.push([id, outcome]);
    }
    if (!tool || block.is_error === true) return;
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
    }
    if (message.model === "<synthetic>" || record.isApiErrorMessage === true) return;
    this.addUsage(message);
    const reply = text && safe(text, LONGEST_MESSAGE);
    if (reply) this.keep(this.isAside ? "aside" : "reply", this.recordKey(), reply);
    const uses = blocks.filter(({ type }) => type === "tool_use");
    for (const { id, name, input } of uses) this.addToolUse(idOf(id), textOf(name) ?? "", objectOf(input));
    if (this.isAside) return;
    if (reply) summary.lastReply = [...reply.slice(-2 * REPLY_END)].slice(-REPLY_END).join("");
    const model = textOf(message.model);
    if (model && model !== summary.model) summary.model = safeLine(model, LONGEST_ID);
    // A turn can end with nothing said. A line of thinking has the same stop reason, but its text follows.
    const isLastLine = reply ? uses.length === 0 : blocks.every(({ type }) => type === "text");
    if (isLastLine && ENDS_TURN.has(textOf(message.stop_reason) ?? "")) this.endTurn("done");
    else summary.tail = reply && uses.length === 0 && !message.stop_reason ? "replied" : "working";
  }

  /** A response is written once for each of its blocks, and its output count grows as it goes. */
  private addUsage(message: Loose): void {
    if (!message.usage) return;
    const usage = objectOf(message.usage);
    const response = responseOf(idOf(message.id) ?? this.recordKey(), usage);
    response[5] = Math.floor(Date.parse(this.at) / 1000);
    if (response[2] >= (this.responses.get(response[0])?.[2] ?? 0)) this.responses.set(response[0], response);
    if (this.isAside) return;
    // With several iterations the top level is their sum, and only the last one fills the context.
    const last = objectsOf(usage.iterations).findLast(({ type }) => type === "message");
    const [, input, , cacheWrite, cacheRead] = last ? responseOf("", last) : response;
    this.summary.contextTokens = input + cacheWrite + cacheRead || this.summary.contextTokens;
  }

  private addToolUse(id: string | undefined, name: string, input: Loose): void {
    const { pending } = this.summary;
    if (!id || id === "__proto__") return;
    pending[id] = describeToolUse(name, input, this.isAside);
    for (const oldest of Object.keys(pending).slice(0, -MOST_PENDING)) delete pending[oldest];
    const command = name === "Bash" && textOf(input.command);
    if (command) this.keep("command", id, safe(command, LONGEST_COMMAND));
    if (!this.isAside) applyTodoUse(this.summary, name, input);
  }

  private addSystem(): void {
    const { subtype } = this.record;
    if (subtype === "compact_boundary") this.summary.contextTokens = undefined;
    if (subtype === "turn_duration" && this.summary.tail !== "failed") this.endTurn("done");
  }

  private endTurn(tail: Summary["tail"]): void {
    const { pending } = this.summary;
    this.summary.tail = tail;
    for (const [id, tool] of Object.entries(pending)) if (!tool.isSubagents) delete pending[id];
  }

  private keep(kind: ItemKind, key: string, text: string, detail: string | null = null): void {
    if (!this.items.has(`${kind} ${key}`))
      this.items.set(`${kind} ${key}`, [kind, key, this.at, text, detail, spacedForSearch(text)]);
  }

  private recordKey(): string {
    return idOf(this.record.uuid) ?? `${this.file.name}@${this.position}`;
  }
}

function idOf(value: unknown): string | undefined {
  return typeof value === "string" && value.length <= LONGEST_ID && /^[!-~]+$/.test(value)
    ? value
    : undefined;
}

function responseOf(id: string, usage: Loose): Response {
  const { input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens } = usage;
  return [
    id,
    countOf(input_tokens),
    countOf(output_tokens),
    countOf(cache_creation_input_tokens),
    countOf(cache_read_input_tokens),
  ];
}

function readMeta(transcript: string): Loose {
  try {
    return parseLoose(readFileSync(transcript.replace(/\.jsonl$/, ".meta.json"), "utf8")) ?? {};
  } catch {
    return {};
  }
}
