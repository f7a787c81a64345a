/**
 * Finds what a rewind took back. Claude Code writes nothing for the rewind itself: the person's next input names the
 * parent that an earlier input had. Parallel tool calls branch too, but only at tool results, which are no inputs.
 */
import { idOf, type Loose } from "../../transcripts/loose.ts";
import type { Summary } from "../../transcripts/summary.ts";

const MOST_INPUTS = 200;
const MOST_ABANDONED = 5;
const ROOT = "";

/** `parent` is null for a prompt that was absorbed into a turn, to which no rewind leads. */
type Input = [uuid: string, parent: string | null, isPrompt: boolean];

interface State {
  /** The latest inputs of the branch that stands, oldest first. */
  inputs: Input[];
  /** The latest record, and whether it was an input. */
  last?: [uuid: string, isInput: boolean];
  /** A note of Claude Code's own beside an earlier input. It starts a branch only once an input follows it. */
  side?: [uuid: string, parent: string] | undefined;
  abandoned?: [lastUuid: string, promptKeys: string[]][];
}

/** An input is anything that the person enters: a prompt, a slash command or a shell command. */
export type RecordKind = "prompt" | "input" | "other";

/** Takes each record of the chat's own thread. Gives the keys of the prompts that this record shows to be taken back. */
export function followBranch(summary: Summary, record: Loose, kind: RecordKind): string[] {
  const uuid = idOf(record.uuid);
  const named = record.parentUuid === null ? ROOT : idOf(record.parentUuid);
  if (!uuid || named === undefined) return [];
  summary.own ??= {};
  summary.own.branches ??= { inputs: [] };
  const state = summary.own.branches as State;
  const { inputs, last, side } = state;
  const isInput = kind !== "other" && record.type === "user";
  state.last = [uuid, isInput];
  // Some releases write a record again.
  if (kind !== "other" && (inputs.some(([known]) => known === uuid) || summary.rewound?.includes(uuid)))
    return [];
  revive(summary, state, named);

  const parent = named === side?.[0] ? side[1] : named;
  // A compaction has no parent either, and takes nothing back.
  const mayBranch = parent === ROOT ? isInput && kind === "prompt" : parent !== last?.[0];
  const from = mayBranch ? inputs.findIndex((input) => input[1] === parent) : -1;
  state.side = from >= 0 && !isInput && record.type !== "assistant" ? [uuid, parent] : undefined;
  const takenBack = from >= 0 && isInput ? inputs.splice(from) : [];
  // A command is several records, of which only the first is a place to rewind to.
  if (kind === "prompt" || (isInput && !last?.[1]))
    inputs.push([uuid, isInput ? parent : null, kind === "prompt"]);
  inputs.splice(0, inputs.length - MOST_INPUTS);

  const keys = takenBack.flatMap(([key, , isPrompt]) => (isPrompt ? [key] : []));
  if (keys.length > 0 && last) {
    state.abandoned = (state.abandoned ?? []).slice(1 - MOST_ABANDONED);
    state.abandoned.push([last[0], keys]);
  }
  return keys;
}

/** Two terminals on one chat also branch. A branch that goes on was not abandoned. */
function revive(summary: Summary, { abandoned = [] }: State, parent: string): void {
  const keys = abandoned.find(([lastUuid]) => lastUuid === parent)?.[1];
  if (keys) summary.rewound = summary.rewound?.filter((key) => !keys.includes(key));
}
