import { attempt } from "../../../../core/errors.ts";
import type { TranscriptFile } from "../../transcripts/files.ts";
import { firstLine } from "../../transcripts/lines.ts";
import { countOf, idOf, type Loose, objectOf, textOf } from "../../transcripts/loose.ts";
import { fileBeside } from "./files.ts";
import { type Entry, entryIn } from "./records.ts";

const TIMED_ID = /^[\da-f]{8}-[\da-f]{4}-7/;
const REPLAY_GAP_MS = 1000;

export interface Subagent {
  parentId: string | undefined;
  /** False where the parent may be a subagent itself. */
  isParentTop: boolean;
  type: string | undefined;
  /** Set where the task itself is sent encrypted. */
  taskName: string | undefined;
  /** True for Codex's own helpers, such as the one that reviews requests for permission. */
  isInternal: boolean;
}

export function subagentIn(header: Loose): Subagent | undefined {
  const { subagent, internal } = objectOf(header.source);
  if (!subagent && !internal) return undefined;
  const spawn = objectOf(objectOf(subagent).thread_spawn);
  // `session_id` names the chat at the top, however deep the subagent is.
  const root = header.session_id === header.id ? undefined : header.session_id;
  return {
    parentId: idOf(root ?? header.parent_thread_id ?? spawn.parent_thread_id),
    isParentTop: root !== undefined || spawn.depth === 1,
    type: textOf(header.agent_role) ?? textOf(spawn.agent_role) ?? textOf(subagent),
    taskName: textOf(header.agent_path)?.split("/").at(-1),
    isInternal: !spawn.parent_thread_id && subagent !== "review",
  };
}

/** The chat that a subagent works for. An older release names only the parent, so the parents' headers are followed. */
export function topChatOf(subagent: Subagent, file: TranscriptFile): string | undefined {
  const seen = new Set<string>();
  let { parentId, isParentTop } = subagent;
  while (parentId && !isParentTop && !seen.has(parentId)) {
    seen.add(parentId);
    const parentFile = fileBeside(file, parentId);
    const line = parentFile && attempt(() => firstLine(parentFile));
    const parent = line && subagentIn(entryIn(line)?.payload ?? {});
    if (!parent?.parentId) break;
    ({ parentId, isParentTop } = parent);
  }
  return parentId;
}

/** The copy of its parent's records with which a fork or a subagent may begin. */
export interface Replay {
  untilOrdinal: number;
  /** The start of the chat's id, which sorts by time. */
  bornId: string;
  lastMs: number;
}

export function replayAfter({ payload: header, at }: Entry): Replay | undefined {
  if (!header.forked_from_id || header.history_base) return undefined;
  return {
    untilOrdinal: countOf(header.subagent_history_start_ordinal),
    bornId: (idOf(header.id) ?? "").slice(0, 13),
    lastMs: Date.parse(at ?? "") || 0,
  };
}

/** The replay as it stands after this record, or undefined if the record is the chat's own. */
export function replayAt({ payload, ordinal, at }: Entry, replay: Replay): Replay | undefined {
  if (replay.untilOrdinal) return countOf(ordinal) < replay.untilOrdinal ? replay : undefined;
  const turn = payload.type === "task_started" ? (textOf(payload.turn_id) ?? "") : "";
  if (TIMED_ID.test(turn) && turn >= replay.bornId) return undefined;
  // The copies are all written at once, with the present time.
  const lastMs = Date.parse(at ?? "") || replay.lastMs;
  return lastMs - replay.lastMs > REPLAY_GAP_MS ? undefined : { ...replay, lastMs };
}
