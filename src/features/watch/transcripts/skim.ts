/**
 * Most of a transcript's bytes are the files that tools read and edited, of which nothing is kept.
 * Inside a JSON string every quote is escaped, so these marks can only be the record's structure.
 */
import { type Loose, parseLoose } from "./loose.ts";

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
