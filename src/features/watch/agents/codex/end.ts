import type { TranscriptFile } from "../../transcripts/files.ts";
import { objectOf, textOf } from "../../transcripts/loose.ts";
import { lastRecordsOf } from "../../transcripts/tail.ts";
import type { TranscriptEnd } from "../agent.ts";
import { contextIn, windowIn } from "./usage.ts";

export function endOf(file: TranscriptFile): TranscriptEnd {
  const end: TranscriptEnd = { cwd: undefined, contextTokens: undefined };
  let isCompacted = false;
  for (const record of lastRecordsOf(file)) {
    isCompacted ||= record.type === "compacted";
    if (!isCompacted) end.contextTokens ??= contextIn(record);
    end.contextWindow ??= windowIn(record);
    if (record.type === "turn_context") end.cwd ??= textOf(objectOf(record.payload).cwd);
    if (end.cwd && end.contextWindow && (end.contextTokens || isCompacted)) break;
  }
  return end;
}

/** Whether a second model, and not the person, answers this turn's requests for permission. */
export function isReviewedByModel(file: TranscriptFile): boolean {
  for (const { type, payload } of lastRecordsOf(file))
    if (type === "turn_context") return (objectOf(payload).approvals_reviewer ?? "user") !== "user";
  return false;
}
