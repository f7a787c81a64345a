/** One file's change in git's format. Until it is shown, a text here has one byte to a character. */
import { createHash } from "node:crypto";
import { deflateSync } from "node:zlib";
import { structuredPatch } from "diff";
import { formatBytes, KB, MB } from "../../core/text.ts";
import { decoded, isDeceiving, visible, withoutDeceit } from "../../core/visible.ts";
import { type RawName, rawName } from "../../infra/files/folder.ts";
import { isText, LINK, type Version } from "./versions.ts";

const LARGEST_TEXT_BYTES = 16 * MB; // @limit diffTextBytes
// The search takes the square of this. Past it, one hunk replaces all from the first difference to the last.
const MOST_EDITS = 3000;
const CONTEXT = 3;
const NO_NEWLINE = "\\ No newline at end of file";
const NOTHING = Buffer.of();
const BASE_85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_PER_LINE = 52;
const SAMPLE_BYTES = 64 * KB;

type Side = Version | undefined;

/** A path as git quotes it, where it has anything that could not be read off a screen. */
export function shownPath(path: RawName): string {
  const text = decoded(path);
  if (rawName(text) === path && visible(text) === text && !/["\\\t\n]/.test(text)) return text;
  const octal = (byte: string) => `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`;
  return `"${path.replaceAll(/["\\]/g, "\\$&").replaceAll(/[^ -~]/g, octal)}"`;
}

/** The change for a reader. A binary file is only named. */
export function readableDiff(path: RawName, before: Side, after: Side): string {
  const sizeOf = (side: Side) => formatBytes(side?.bytes.length ?? 0);
  return withoutDeceit(
    decoded(
      sections(path, before, after, (from, to) =>
        isShownAsText(from, to)
          ? textBody(path, from, to)
          : `Binary files ${nameOf("a", path, from)} and ${nameOf("b", path, to)} differ (${sizeOf(from)} to ${sizeOf(to)})\n`,
      ),
    ),
  );
}

/**
 * The change for `git apply`. A patch may end up on a screen, so a text that would deceive there, or that
 * `isUnfitToShow`, is encoded as a binary file is.
 */
export function exactPatch(
  path: RawName,
  before: Side,
  after: Side,
  isUnfitToShow: (text: Buffer) => boolean,
): string {
  return sections(path, before, after, (from, to) => {
    const text = isShownAsText(from, to) ? textBody(path, from, to) : undefined;
    const isFit = text && !isDeceiving(decoded(text)) && !isUnfitToShow(Buffer.from(text, "latin1"));
    return isFit ? text : binaryBody(from, to);
  });
}

export function isShownAsText(...sides: Side[]): boolean {
  return sides.every((side) => !side || (side.bytes.length <= LARGEST_TEXT_BYTES && isText(side)));
}

function sections(path: RawName, before: Side, after: Side, body: (from: Side, to: Side) => string): string {
  // Git takes a file that becomes a link, or the reverse, only as a deletion and an addition.
  if (before && after && (before.mode === LINK) !== (after.mode === LINK))
    return sections(path, before, undefined, body) + sections(path, undefined, after, body);
  const modes = !before
    ? `new file mode ${after?.mode}\n`
    : !after
      ? `deleted file mode ${before.mode}\n`
      : before.mode === after.mode
        ? ""
        : `old mode ${before.mode}\nnew mode ${after.mode}\n`;
  const differs = !(before?.bytes ?? NOTHING).equals(after?.bytes ?? NOTHING);
  return `diff --git ${nameOf("a", path, true)} ${nameOf("b", path, true)}\n${modes}${differs ? body(before, after) : ""}`;
}

function nameOf(prefix: string, path: RawName, exists: unknown): string {
  return exists ? rawName(shownPath(`${prefix}/${path}`)) : "/dev/null";
}

function textBody(path: RawName, before: Side, after: Side): string {
  // The tab tells `patch` where a name with a space ends.
  const end = (side: Side) => (side && path.includes(" ") ? "\t\n" : "\n");
  const [from = "", to = ""] = [before, after].map((side) => side?.bytes.toString("latin1"));
  const options = { context: CONTEXT, maxEditLength: MOST_EDITS };
  const found = from && to ? structuredPatch("", "", from, to, "", "", options)?.hunks : undefined;
  const range = (start: number, count: number) =>
    count === 1 ? `${start}` : `${count === 0 ? start - 1 : start},${count}`;
  const hunks = (found ?? [to && !from ? hunkOfNew(to) : oneHunk(from, to)]).map(
    ({ oldStart, oldLines, newStart, newLines, lines }) =>
      `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join("\n")}\n`,
  );
  return `--- ${nameOf("a", path, before)}${end(before)}+++ ${nameOf("b", path, after)}${end(after)}${hunks.join("")}`;
}

/** A new file, which may be a table of a million rows, is not split into lines. */
function hunkOfNew(text: string) {
  const isEnded = text.endsWith("\n");
  const body = isEnded ? text.slice(0, -1) : text;
  const marked = `+${body.replaceAll("\n", "\n+")}`;
  const lines = isEnded ? [marked] : [marked, NO_NEWLINE];
  // Each line has gained one character.
  return { oldStart: 1, newStart: 1, oldLines: 0, newLines: marked.length - body.length, lines };
}

function oneHunk(from: string, to: string) {
  const [old = [], fresh = []] = [from, to].map((text): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? []);
  const shorter = Math.min(old.length, fresh.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === fresh[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const [start, cut] = [Math.max(0, head - CONTEXT), Math.max(0, tail - CONTEXT)];
  const marked = (mark: string, lines: string[]) =>
    lines.map((line) => mark + (line.endsWith("\n") ? line.slice(0, -1) : `${line}\n${NO_NEWLINE}`));
  return {
    oldStart: start + 1,
    newStart: start + 1,
    oldLines: old.length - start - cut,
    newLines: fresh.length - start - cut,
    lines: marked(" ", old.slice(start, head)).concat(
      marked("-", old.slice(head, old.length - tail)),
      marked("+", fresh.slice(head, fresh.length - tail)),
      marked(" ", old.slice(old.length - tail, old.length - cut)),
    ),
  };
}

function binaryBody(before: Side, after: Side): string {
  const bytes = after?.bytes ?? NOTHING;
  // Deflating takes most of the time, and gains nothing on what is compressed already, as most large files are.
  const sample = bytes.subarray(bytes.length >> 1).subarray(0, SAMPLE_BYTES);
  const isDense =
    sample.length === SAMPLE_BYTES && deflateSync(sample, { level: 1 }).length > 0.9 * SAMPLE_BYTES;
  const encoded = base85Lines(deflateSync(bytes, { level: isDense ? 0 : 1 }));
  return `index ${blobId(before)}..${blobId(after)}\nGIT binary patch\nliteral ${bytes.length}\n${encoded}\n`;
}

function blobId(side: Side): string {
  if (!side) return "0".repeat(40);
  return createHash("sha1").update(`blob ${side.bytes.length}\0`).update(side.bytes).digest("hex");
}

/** Each line's first letter gives its count of bytes: A to Z, then a to z. */
function base85Lines(bytes: Buffer): string {
  const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
  const text = Buffer.alloc((padded.length / 4) * 5 + 2 * Math.ceil(bytes.length / BYTES_PER_LINE), "\n");
  for (let start = 0, to = 0; start < bytes.length; start += BYTES_PER_LINE, to++) {
    const count = Math.min(BYTES_PER_LINE, bytes.length - start);
    text[to++] = BASE_85.charCodeAt(9 + count);
    for (let at = start; at < start + count; at += 4, to += 5) {
      let word = padded.readUInt32BE(at);
      for (let digit = 4; digit >= 0; digit--, word = (word / 85) >>> 0)
        text[to + digit] = BASE_85.charCodeAt(word % 85);
    }
  }
  return text.toString("latin1");
}
