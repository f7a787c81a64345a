import type { TranscriptFile } from "../../transcripts/files.ts";
import { idOf, type Loose, objectsOf, textOf } from "../../transcripts/loose.ts";
import { lastRecordsOf } from "../../transcripts/tail.ts";
import type { TranscriptEnd } from "../agent.ts";
import { folderOf } from "./files.ts";
import { contextTokensOf, historyIn, isCompression } from "./messages.ts";

// A call that is refused or malformed brings no hook event, so a compression can lie a few replies back.
const REPLIES_LOOKED_AT = 4;

/** What the last few replies tell, for a hook. */
export interface Lately {
  contextTokens?: number | undefined;
  model?: string | undefined;
  hasReply: boolean;
  /** The id of the summary of a compression among those replies. */
  compression?: string | undefined;
  lastReply?: string | undefined;
  /** The tool calls of the last reply. */
  calls: Loose[];
}

export function endOf(file: TranscriptFile): TranscriptEnd {
  const { contextTokens, model } = latelyIn(file, 1);
  return { cwd: folderOf(file.path), contextTokens, model };
}

export function latelyIn(file: TranscriptFile, most = REPLIES_LOOKED_AT): Lately {
  const replies = new Map<unknown, Loose>();
  let compression: string | undefined;
  for (const record of lastMessagesOf(file)) {
    if (contextTokensOf(record) && !replies.has(record.id)) replies.set(record.id, record);
    compression = idOf(isCompression(record) && record.id);
    if (compression || replies.size === most) break;
  }
  const [last = {}] = replies.values();
  return {
    contextTokens: contextTokensOf(last),
    model: textOf(last.model),
    hasReply: replies.size > 0 || compression !== undefined,
    compression,
    lastReply: idOf(last.id),
    calls: objectsOf(last.toolCalls),
  };
}

function* lastMessagesOf(file: TranscriptFile): Generator<Loose> {
  for (const record of lastRecordsOf(file)) yield* [record, ...historyIn(record).reverse()];
}
