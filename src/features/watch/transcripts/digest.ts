import type { TranscriptFile } from "./files.ts";
import { LONGEST_ID, type Loose } from "./loose.ts";
import { questionIn } from "./question.ts";
import { spacedForSearch } from "./search-text.ts";
import { cellCodeOf, conversationIn, idsIn } from "./searched-calls.ts";
import type { Item, ItemKind, PendingTool, Response, Summary, Tail } from "./summary.ts";
import { noteTurn, rewindTodos } from "./todo-history.ts";
import { safe, safeLine } from "./words.ts";

export const LONGEST_MESSAGE = 100_000; // @limit messageCharacters
export const LONGEST_COMMAND = 2000; // @limit commandCharacters
export const LONGEST_TITLE = 120; // @limit titleCharacters
export const MOST_TODOS = 100; // @limit todos
export const LONGEST_DETAIL = 300;
export const REPLY_END = 200;
const LONGEST_CELL = 20_000; // @limit searchedCellCharacters
const MOST_PENDING = 50;
const MOST_BRANCHES = 20; // @limit branches
const MOST_REWOUND = 500;

/**
 * Folds a segment of a transcript into its summary, and collects what the index keeps of it. Each agent has a
 * subclass. A segment may end after any line, so all that the next one needs must be in the summary.
 */
export abstract class Digest {
  readonly items = new Map<string, Item>();
  readonly responses = new Map<string, Response>();
  /** The outcomes of commands that began in an earlier segment. */
  readonly lateOutcomes: [key: string, outcome: string][] = [];
  /** False for a reader that cannot wait for the history which a transcript takes over from other files. */
  readsOtherFiles = true;
  /** The time of the record that is being read, which its items get. */
  protected at = "";

  constructor(
    readonly summary: Summary,
    protected readonly file: TranscriptFile,
  ) {}

  /**
   * Reads one line, or the whole of a `.json` file. The bytes may be anything, and are reused afterwards. `position`
   * is their offset, which tells apart records that have no id.
   */
  abstract addLine(line: Buffer, position: number): void;

  /** Counts the present record as activity. Timestamps step backwards at times. */
  protected noteTime(): void {
    const { summary, at } = this;
    if (at && at > (summary.lastAt ?? "")) summary.lastAt = at;
    if (at && (!summary.startedAt || at < summary.startedAt)) summary.startedAt = at;
  }

  protected noteBranch(branch: string): void {
    const { summary } = this;
    summary.branch = safeLine(branch, LONGEST_ID);
    summary.branches = [...new Set([summary.branch, ...summary.branches])].slice(0, MOST_BRANCHES);
  }

  /** `text` must be masked. Of two items with one kind and key, the first stays. */
  protected keep(
    kind: ItemKind,
    key: string,
    text: string,
    detail: string | null = null,
    at = this.at,
  ): void {
    if (!this.items.has(`${kind} ${key}`))
      this.items.set(`${kind} ${key}`, [kind, key, at, text, detail, spacedForSearch(text)]);
  }

  protected keepPrompt(key: string, words: string): void {
    this.keep("prompt", key, safe(words, LONGEST_MESSAGE));
    noteTurn(this.summary, key);
    this.summary.titles.firstPrompt ??= safeLine(words, LONGEST_TITLE);
    this.summary.question = undefined;
  }

  /** Keeps a reply of the chat itself. A subagent's is an item of the kind `aside`. */
  protected keepReply(key: string, text: string): void {
    const reply = safe(text, LONGEST_MESSAGE);
    this.keep("reply", key, reply);
    this.summary.lastReply = endOf(reply);
    this.summary.question = questionIn(reply);
  }

  /** Keeps the code of a call that runs a cell or edits a notebook, and nothing of any other call. */
  protected keepCell(key: string, tool: string, input: Loose): void {
    const code = cellCodeOf(tool, input);
    if (code) this.keep("cell", key, safe(code, LONGEST_CELL));
  }

  /** `result` is a command's output, or the result of a tool that `namesIds`. */
  protected keepIds(result: string): void {
    for (const id of idsIn(result)) this.keep("id", id, id);
  }

  /** `result` is what the chat itself got from a tool. */
  protected noteConversation(tool: string, result: string): void {
    this.summary.conversationId = conversationIn(tool, result) ?? this.summary.conversationId;
  }

  /** A response counts once by its id, in all of a person's transcripts, and where its output is greatest. */
  protected keepResponse(response: Response): void {
    if (response[2] >= (this.responses.get(response[0])?.[2] ?? 0)) this.responses.set(response[0], response);
  }

  /** `outcome` is one of `COMMAND_OUTCOMES`, and may end in an exit code, as in `failed 2`. */
  protected endCommand(key: string, outcome: string): void {
    const command = this.items.get(`command ${key}`);
    if (command) command[4] = outcome;
    else this.lateOutcomes.push([key, outcome]);
  }

  protected beginTool(id: string, tool: PendingTool): void {
    const { pending } = this.summary;
    if (id === "__proto__") return;
    pending[id] = tool;
    if (!tool.isSubagents) this.summary.question = undefined;
    for (const oldest of Object.keys(pending).slice(0, -MOST_PENDING)) delete pending[oldest];
  }

  protected endTool(id: string): PendingTool | undefined {
    const { pending } = this.summary;
    const tool = Object.hasOwn(pending, id) ? pending[id] : undefined;
    delete pending[id];
    return tool;
  }

  protected endTurn(tail: Tail): void {
    const { pending } = this.summary;
    this.summary.tail = tail;
    for (const [id, tool] of Object.entries(pending)) if (!tool.isSubagents) delete pending[id];
  }

  protected rewind(promptKeys: string[]): void {
    rewindTodos(this.summary, promptKeys);
    this.summary.rewound = [...new Set([...(this.summary.rewound ?? []), ...promptKeys])].slice(
      -MOST_REWOUND,
    );
  }
}

/** Counting by code points is slow, and only matters where there are surrogates. */
function endOf(reply: string): string {
  const end = reply.slice(-REPLY_END);
  return /[\ud800-\udfff]/.test(end) ? [...reply.slice(-2 * REPLY_END)].slice(-REPLY_END).join("") : end;
}
