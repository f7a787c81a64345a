import { decoded, type Loose, parseLoose } from "../../transcripts/loose.ts";
import { namesIds } from "../../transcripts/searched-calls.ts";
import type { Summary } from "../../transcripts/summary.ts";

const LEADING_TYPE = /^\{"type":"([\w-]+)"/;
const NEEDS_RESULT = ["Bash", "TaskCreate", "AskUserQuestion"];
const RECORD_START = '{"parentUuid"';

/** Records of every other type are skipped. Some of those have a `message` too, and repeat what was said. */
const READ_TYPES = new Set([
  "user",
  "assistant",
  "system",
  "attachment",
  "queue-operation",
  "custom-title",
  "ai-title",
  "last-prompt",
  "bridge-session",
]);

/** As much of a line's record as the digest needs. Undefined for a line that it has no use for. */
export function recordIn(line: Buffer, { isMain, parentId, pending }: Summary): Loose | undefined {
  const type = LEADING_TYPE.exec(line.toString("latin1", 0, 48))?.[1];
  if (type && !READ_TYPES.has(type)) return undefined;
  const needsContent = (id: string) => {
    const name = pending[id]?.name ?? "";
    return NEEDS_RESULT.includes(name) || namesIds(name);
  };
  // The fields that say whose transcript this is may lie in the part that skimming leaves out.
  return (isMain || parentId ? skimToolResult(line, needsContent) : undefined) ?? parseLine(line);
}

function parseLine(line: Buffer): Loose | undefined {
  const text = decoded(line);
  return parseLoose(text) ?? afterTornRecord(text);
}

/** After a crash, the next record is appended to the half of the last one. */
function afterTornRecord(text: string): Loose | undefined {
  const start = text.lastIndexOf(RECORD_START);
  return start > 0 ? parseLoose(text.slice(start)) : undefined;
}

/**
 * Most of a transcript's bytes are the files that tools read and edited, of which nothing is kept.
 * Inside a JSON string every quote is escaped, so these marks can only be the record's structure.
 */

const WORTH_SKIMMING = 2048;
const HEAD_BYTES = 1024;
const RESULT_OPENS =
  /"message":\{"role":"user","content":\[\{"tool_use_id":"([\w-]+)","type":"tool_result","content":"/;
const MESSAGE_CLOSES = Buffer.from('"}]},"');
const ANOTHER_BLOCK = Buffer.from('},{"');
const DETAILS_OPEN = Buffer.from(',"toolUseResult":');
const ANOTHER_RECORD = Buffer.from('{"parentUuid"');

/** A lone tool result that succeeded, without its content. Undefined for any other line, to be parsed whole. */
export function skimToolResult(
  line: Buffer,
  needsContent: (toolUseId: string) => boolean,
): Loose | undefined {
  if (line.length < WORTH_SKIMMING) return undefined;
  const opening = RESULT_OPENS.exec(line.toString("latin1", 0, HEAD_BYTES));
  if (!opening || needsContent(opening[1] ?? "")) return undefined;
  const contentStart = opening.index + opening[0].length;
  const detailsStart = line.indexOf(DETAILS_OPEN, contentStart);
  const contentEnd = detailsStart < 0 ? -1 : line.lastIndexOf(MESSAGE_CLOSES, detailsStart);
  if (contentEnd < contentStart || line.subarray(contentStart, contentEnd).includes(ANOTHER_BLOCK))
    return undefined;
  if (line.includes(ANOTHER_RECORD, contentStart)) return undefined;
  const record = parseLoose(
    `${line.toString("utf8", 0, contentStart)}${line.toString("utf8", contentEnd, detailsStart)}}`,
  );
  return record?.timestamp ? record : undefined;
}
