import { decoded, type Loose, objectOf, parseLoose, timeOf } from "../../transcripts/loose.ts";

const RECORD_START = '{"timestamp":"';
const HEAD_BYTES = 160;
// These hold most of the bytes that tools did not print, and nothing that is kept.
const UNREAD =
  /^\{"timestamp":"[^"]*",(?:"ordinal":\d+,)?"type":"(?:world_state"|response_item","payload":\{"type":"(?:reasoning|additional_tools)")/;

export interface Entry {
  type: unknown;
  payload: Loose;
  at: string | undefined;
  ordinal?: unknown;
  /** True for the first releases' records, which have no envelope and no events. */
  isBare?: boolean;
}

/** Undefined for a line that the digest has no use for. */
export function entryIn(line: Buffer): Entry | undefined {
  if (UNREAD.test(line.toString("latin1", 0, HEAD_BYTES)) && !line.includes(RECORD_START, 1))
    return undefined;
  const text = decoded(line);
  // After a crash, the next record is appended to the half of the last one.
  const record = parseLoose(text) ?? parseLoose(text.slice(Math.max(1, text.lastIndexOf(RECORD_START))));
  if (!record) return undefined;
  const { type, payload, timestamp, ordinal } = record;
  // What a compaction writes is neither a reply nor a call.
  if (objectOf(record.metadata).compaction_output === true) return undefined;
  const at = timeOf(timestamp);
  if (payload !== undefined) return { type, payload: objectOf(payload), at, ordinal };
  if (type === undefined && record.id === undefined) return undefined;
  return { type: type === undefined ? "session_meta" : "response_item", payload: record, at, isBare: true };
}
