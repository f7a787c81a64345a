import type { TranscriptFile } from "../../transcripts/files.ts";
import { objectOf, textOf } from "../../transcripts/loose.ts";
import { emptySummary } from "../../transcripts/summary.ts";
import { lastRecordsOf } from "../../transcripts/tail.ts";
import type { TranscriptEnd } from "../agent.ts";
import { ClaudeCodeDigest } from "./digest.ts";

export function endOf(file: TranscriptFile): TranscriptEnd {
  let cwd: string | undefined;
  for (const record of lastRecordsOf(file)) {
    if (record.isSidechain === true) continue;
    cwd ??= textOf(record.cwd);
    if (record.subtype === "compact_boundary") break;
    if (record.type !== "assistant") continue;
    const digest = new ClaudeCodeDigest(emptySummary(), file);
    // Only the usage is wanted, and any text would be masked first.
    const message = { ...objectOf(record.message), content: [] };
    digest.add({ type: record.type, isApiErrorMessage: record.isApiErrorMessage, message }, 0);
    if (digest.summary.contextTokens) return { cwd, contextTokens: digest.summary.contextTokens };
  }
  return { cwd, contextTokens: undefined };
}
