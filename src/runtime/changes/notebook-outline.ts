/** A notebook as a person reviews it. Its JSON is mostly pictures and quoting, which would bury the code. */
import { attempt } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import { counted, formatBytes } from "../../core/text.ts";
import { isShownAsText } from "./patch-text.ts";
import { LINK, type Version } from "./versions.ts";

type Sides = Record<"before" | "after", Version | undefined>;

const HEADING = "[A notebook's cells, with outputs folded. `sessionwell diff` shows the whole file.]";
const CELL_TYPES = ["code", "markdown", "raw"];
// An export carries input files in this line of its first cell. Elsewhere, the same characters can be code.
const CARRIED_FILES = '    "files": {';
const LONG_BASE_64 = /(?<=":")[A-Za-z0-9+/=]{1000,}(?="[,}])/g;

/** Gives the sides as they are unless both are notebooks, and their outlines show that something has changed. */
export function outlined(path: string, sides: Sides): Sides {
  if (!path.endsWith(".ipynb") || !isShownAsText(sides.before, sides.after)) return sides;
  const outlines = attempt(() => ({ before: outlineOf(sides.before), after: outlineOf(sides.after) }));
  const [before, after] = [outlines?.before?.bytes, outlines?.after?.bytes];
  return !outlines || (before && after?.equals(before)) ? sides : outlines;
}

/** Throws for anything but nbformat 4. */
function outlineOf(side: Version | undefined): Version | undefined {
  if (!side) return undefined;
  const { nbformat, cells, ...others } = JSON.parse(side.bytes.toString());
  if (side.mode === LINK || nbformat !== 4) throw new TypeError("Not a notebook.");
  const text = [HEADING, ...fieldLines(others), ...cells.map(cellText), ""].join("\n");
  // A NUL would have the outline shown as a binary file.
  return { mode: side.mode, bytes: Buffer.from(text.replaceAll("\0", "^@")) };
}

function cellText(cell: Record<string, unknown>): string {
  const { cell_type, source, outputs = [], attachments, id: _id, execution_count: _count, ...others } = cell;
  const parts = [source].flat();
  const isCell = CELL_TYPES.includes(cell_type as string) && parts.every((part) => typeof part === "string");
  if (!isCell || !Array.isArray(outputs)) throw new TypeError("Not a cell.");
  const lines = parts.join("").split("\n");
  return [
    `[${cell_type} cell]`,
    ...fieldLines(others),
    // The indent keeps a cell's text from passing for a line of the outline.
    ...lines.map((line) => `  ${line.startsWith(CARRIED_FILES) ? withFilesFolded(line) : line}`),
    ...(attachments ? [folded("attachments", JSON.stringify(attachments))] : []),
    ...(outputs.length > 0 ? [folded(counted(outputs.length, "output"), JSON.stringify(outputs))] : []),
  ].join("\n");
}

function fieldLines(fields: Record<string, unknown>): string[] {
  return Object.entries(fields)
    .map(([name, value]) => `[${JSON.stringify(name)}: ${JSON.stringify(value)}]`)
    .filter((line) => line !== '["metadata": {}]');
}

function withFilesFolded(line: string): string {
  return line.replaceAll(LONG_BASE_64, (text) => folded("base64", text));
}

/** With the hash, a change that keeps the size still shows in a diff. */
function folded(what: string, text: string): string {
  return `[${what}, ${formatBytes(text.length)}, ${sha256(text).slice(0, 16)}]`;
}
