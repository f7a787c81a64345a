import { checksum } from "../../../../core/text.ts";
import { Digest, LONGEST_COMMAND, LONGEST_MESSAGE, LONGEST_TITLE } from "../../transcripts/digest.ts";
import {
  countOf,
  decoded,
  idOf,
  LONGEST_ID,
  type Loose,
  objectOf,
  objectsOf,
  parseLoose,
  textOf,
  timeOf,
} from "../../transcripts/loose.ts";
import { namesIds } from "../../transcripts/searched-calls.ts";
import type { CutOff } from "../../transcripts/summary.ts";
import { safe, safeLine } from "../../transcripts/words.ts";
import { projectRootOf } from "./files.ts";
import {
  contextTokensOf,
  cutOffBy,
  folderIn,
  historyIn,
  isCompression,
  isOpening,
  personsWords,
  textsOf,
} from "./messages.ts";
import {
  answersIn,
  changedFile,
  commandOutcome,
  describeCall,
  isFinished,
  resultOf,
  SHELL_TOOL,
  SUBAGENT_TOOL,
  todosAfter,
} from "./tool-calls.ts";

// A rewind to an earlier prompt than these is not marked.
const MOST_REWINDABLE = 200; // @limit geminiRewindPrompts
const RECORD_START = /\{"(id":"[\w-]+","timestamp|\$set|\$patch|\$rewindTo)":/g;
// A headless run records no error. It only takes its prompt back.
const REQUEST_FAILED: CutOff = { by: "error", message: "The request to the model did not finish." };

type Memory = {
  isSubagents?: boolean;
  /** The prompts that stand, oldest first. */
  prompts?: { key: string; copy?: string; digest: number }[];
  /** Whether the messages that come are copies, with new ids, of those that a compression kept. */
  isCopying?: boolean;
  isAnswered?: boolean;
  isCancelled?: boolean;
  lastReply?: string;
};

/**
 * Gemini CLI logs changes to its history. A reply is written again, under one id, as its tool calls go on, and
 * `$set`, `$patch` and `$rewindTo` rework what came before. Tokens that were spent count whatever is taken back.
 */
export class GeminiDigest extends Digest {
  private readonly memory: Memory = this.summary.own ?? {};
  /** This reply's commands may be stored already, so their outcomes must come as late ones. */
  private readonly carriedReply = this.memory.lastReply;

  addLine(line: Buffer, position: number): void {
    if (!line.includes("{")) return;
    const text = decoded(line);
    const record = parseLoose(text) ?? afterTornRecord(text);
    if (!record) return;
    this.summary.own = this.memory;
    if (record.$rewindTo !== undefined) this.rewindTo(textOf(record.$rewindTo));
    else if (record.$patch !== undefined) this.memory.isCopying = this.memory.isCancelled = false;
    else if (record.$set !== undefined || record.sessionId !== undefined) this.addHeading(record, position);
    else this.addMessage(record, String(position));
  }

  /** The first line, a change to it, or an older release's whole document. */
  private addHeading(record: Loose, position: number): void {
    const { summary, memory } = this;
    const { sessionId, kind, summary: title, directories } = objectOf(record.$set ?? record);
    summary.chatId ??= idOf(sessionId);
    if (memory.isSubagents === undefined) {
      memory.isSubagents = this.file.isAgents || kind === "subagent";
      this.noteFolder(projectRootOf(this.file.path) ?? (Array.isArray(directories) && directories[0]));
    }
    if (textOf(title) && !memory.isSubagents) summary.titles.ai = safeLine(String(title), LONGEST_TITLE);
    const history = historyIn(record);
    if (history.length === 0) return;
    // Any later history repeats messages that had lines of their own.
    memory.isCopying = summary.lastAt !== undefined;
    if (memory.isCopying) for (const message of history) this.addRepeated(message);
    else for (const [index, message] of history.entries()) this.addMessage(message, `${position}.${index}`);
    memory.isCopying = false;
  }

  private addRepeated(message: Loose): void {
    if (isCompression(message)) this.summary.contextTokens = undefined;
    else this.summary.contextTokens = contextTokensOf(message) ?? this.summary.contextTokens;
    if (message.type === "user") this.noteCopy(idOf(message.id), personsWords(message));
  }

  private noteFolder(folder: unknown): void {
    if (textOf(folder)) this.summary.cwd ??= safe(String(folder), 4096);
  }

  private addMessage(message: Loose, place: string): void {
    const { summary, memory } = this;
    const key = idOf(message.id) ?? `${this.file.name}@${place}`;
    this.at = timeOf(message.timestamp) ?? summary.lastAt ?? "";
    if (isCompression(message)) {
      summary.contextTokens = undefined;
      memory.isCopying = summary.lastAt !== undefined;
    } else if (message.type === "user") this.addUser(key, message);
    else if (message.type === "gemini") this.addReply(key, message);
    else if (!memory.isSubagents) this.addNotice(message.type, textsOf(message.content).join("\n"));
  }

  private addUser(key: string, message: Loose): void {
    const { summary, memory } = this;
    if (isOpening(message)) {
      this.noteFolder(folderIn(message));
      // The opening has a fixed id. With a UUID, it begins a copy of the whole history.
      if (summary.lastAt && key.includes("-")) memory.isCopying = true;
    }
    const words = personsWords(message);
    if (!words) return;
    if (memory.isCopying) {
      this.noteCopy(key, words);
      return;
    }
    this.noteTime();
    if (memory.isSubagents) return;
    summary.isMain = true;
    this.keepPrompt(key, words);
    memory.prompts = [...(memory.prompts ?? []), { key, digest: checksum(words) }].slice(-MOST_REWINDABLE);
    memory.isAnswered = memory.isCancelled = false;
    this.endTurn("working");
  }

  /** A later rewind names the prompt by its copy's id. */
  private noteCopy(key: string | undefined, words: string): void {
    const digest = checksum(words);
    const original = this.memory.prompts?.findLast((prompt) => prompt.digest === digest);
    if (original && key && key !== original.key) original.copy = key;
  }

  private addReply(key: string, message: Loose): void {
    const { summary, memory } = this;
    // What Gemini CLI writes in the model's name has no model, and its content is a list.
    if (Array.isArray(message.content) && !message.model && !message.tokens && !message.toolCalls) return;
    Object.assign(memory, { isCopying: false, isAnswered: true, isCancelled: false, lastReply: key });
    this.noteTime();
    const model = safeLine(textOf(message.model) ?? "", LONGEST_ID) || summary.model;
    if (message.tokens) this.addTokens(key, objectOf(message.tokens), model);
    summary.model = model;
    const text = textsOf(message.content).join("\n\n");
    if (text && memory.isSubagents) this.keep("aside", key, safe(text, LONGEST_MESSAGE));
    else if (text) this.keepReply(key, text);
    const calls = objectsOf(message.toolCalls);
    for (const [index, call] of calls.entries())
      this.addCall(idOf(call.id) ?? `${key}.${index}`, call, key === this.carriedReply);
    if (memory.isSubagents) return;
    summary.isMain = true;
    summary.contextTokens = contextTokensOf(message) ?? summary.contextTokens;
    summary.cutOff = summary.error = undefined;
    // The end of a turn is not recorded, but a reply that calls no tool ends it.
    if (text && calls.length === 0) this.endTurn("done");
    else summary.tail = "working";
  }

  /** The input includes what was cached. Thoughts, and the prompts of the API's own tools, are counted apart. */
  private addTokens(key: string, tokens: Loose, model: string | undefined): void {
    const cached = countOf(tokens.cached);
    const input = Math.max(0, countOf(tokens.input) - cached) + countOf(tokens.tool);
    const output = countOf(tokens.output) + countOf(tokens.thoughts);
    this.keepResponse([key, input, output, 0, cached, Math.floor(Date.parse(this.at) / 1000), model]);
  }

  private addCall(id: string, call: Loose, isCarried: boolean): void {
    const { summary, memory } = this;
    const args = objectOf(call.args);
    const command = call.name === SHELL_TOOL && textOf(args.command);
    if (command) this.keep("command", id, safe(command, LONGEST_COMMAND));
    const name = textOf(call.name) ?? "";
    this.keepCell(id, name, args);
    if (name === SUBAGENT_TOOL) {
      const type = safeLine(textOf(args.agent_name) ?? "", LONGEST_TITLE) || null;
      this.keep("subagent", id, safeLine(textOf(args.prompt) ?? "", LONGEST_TITLE), type);
    }
    if (!isFinished(call)) {
      this.beginTool(id, describeCall(call, memory.isSubagents === true));
      return;
    }
    const wasPending = this.endTool(id) !== undefined;
    if (command) {
      const outcome = commandOutcome(call.status, resultOf(call));
      this.endCommand(id, outcome);
      if (isCarried || wasPending) this.lateOutcomes.push([id, outcome]);
    }
    if (command || namesIds(name)) this.keepIds(resultOf(call));
    if (!memory.isSubagents && name.startsWith("mcp_")) this.noteConversation(name, resultOf(call));
    const answers = answersIn(call);
    if (answers && !memory.isSubagents) this.keepPrompt(id, answers);
    const file = changedFile(call, summary.cwd);
    if (file) this.keep("file", file, file);
    if (!memory.isSubagents) summary.todos = todosAfter(call) ?? summary.todos;
    const endedAt = timeOf(call.timestamp);
    if (endedAt && endedAt > (summary.lastAt ?? "")) summary.lastAt = endedAt;
  }

  private addNotice(type: unknown, text: string): void {
    const cutOff = type === "error" && cutOffBy(text, this.at);
    if (!cutOff && !(type === "info" && text.startsWith("Request cancelled"))) return;
    this.noteTime();
    this.memory.isCancelled = !cutOff;
    if (cutOff) this.fail(cutOff);
    else if (this.summary.tail !== "failed") this.endTurn("done");
  }

  private fail(cutOff: CutOff): void {
    this.endTurn("failed");
    this.summary.cutOff = cutOff;
    this.summary.error = cutOff.message;
  }

  /** Gemini CLI also rewinds by itself, when a request fails or is cancelled. The person's prompt then still stands. */
  private rewindTo(id: string | undefined): void {
    const { summary, memory } = this;
    const { prompts = [] } = memory;
    const index = prompts.findIndex(({ key, copy }) => id !== undefined && (key === id || copy === id));
    if (index < 0) return;
    const isLast = index === prompts.length - 1;
    if (isLast && summary.tail === "working") {
      this.fail(REQUEST_FAILED);
      return;
    }
    const wasCancelledLate = memory.isCancelled && memory.isAnswered;
    memory.isCancelled = false;
    if (isLast && wasCancelledLate) return;
    this.rewind(prompts.splice(index).map(({ key }) => key));
    this.endTurn("done");
    summary.cutOff = summary.error = undefined;
  }
}

/** After a crash, the next record is appended to the half of the last one. */
function afterTornRecord(text: string): Loose | undefined {
  const start = [...text.matchAll(RECORD_START)].at(-1)?.index;
  return start ? parseLoose(text.slice(start)) : undefined;
}
