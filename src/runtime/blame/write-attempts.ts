import { basename } from "node:path";
import type { Evidence } from "./evidence.ts";

const NEARBY = 300;
const MOST_USES = 20;
const WRITER =
  "(?:write_(?:text|bytes|csv|parquet)|(?:write|append)File(?:Sync)?|createWriteStream|save(?:fig|txt|z)?|to_(?:csv|excel|parquet|json|html|markdown|pickle)|mkdir(?:Sync)?|makedirs|touch)";
const MODE = String.raw`,\s*(?:mode=)?['"][wax][bt+]{0,2}['"]`;
const SAYS_SO = /(can ?not|can't|could not|unable to|failed to) (create|save|write|touch)|^tee:|for writing/i;
const IN_A_WRITER = new RegExp(
  String.raw`^ +(?:File "(?!<cell).*, in |at (?:async )?(?:\w+\.)*)${WRITER}\b`,
  "m",
);
const BEFORE_TARGET = new RegExp(
  String.raw`(?:(?<![=-])>\s*(?:\\ |[^\s;|<>])*|>\s*["'][^"'\n]*|\b${WRITER}\([^(),\n]*)$`,
);
const AFTER_TARGET = new RegExp(String.raw`^['"]\)*(?:${MODE}|\.(?:write_text|write_bytes|mkdir|touch)\()`);

/**
 * A new file in a closed folder fails in the same words as a missing one, so the code has to tell.
 * Only what is done to this very path counts: most lines that read one file also write another.
 */
export function isBeingWritten(path: string, line: string, { code, output }: Evidence): boolean {
  if (SAYS_SO.test(line) || IN_A_WRITER.test(output)) return true;
  const pieces = code.split(basename(path), MOST_USES);
  const isTarget = (after: string, index: number) =>
    BEFORE_TARGET.test(pieces[index]?.slice(-NEARBY) ?? "") || AFTER_TARGET.test(after);
  if (pieces.slice(1).some(isTarget)) return true;
  const failedAt = output.split("\n").findLast((text) => /^ +\S/.test(text) && /\bopen\(/.test(text));
  const opens = failedAt?.split(/\bopen\(/).slice(1) ?? [];
  return opens.length > 0 && opens.every((call) => new RegExp(MODE).test(call));
}
