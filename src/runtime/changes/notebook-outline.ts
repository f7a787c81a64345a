/** A notebook as a person reviews it. Its JSON is mostly pictures and quoting, which would bury the code. */
import { attempt } from "../../core/errors.ts";
import { counted, formatBytes } from "../../core/text.ts";
import { isShownAsText } from "./patch-text.ts";
import { LINK, type Version } from "./versions.ts";

type Sides = Record<"before" | "after", Version | undefined>;

const HEADING =
  "[A notebook's cells, without outputs and metadata. `sessionwell diff` shows the whole file.]";
const CELL_TYPES = ["code", "markdown", "raw"];
// An export carries input files in its first cell.
const LONG_BASE_64 = /[A-Za-z0-9+/=]{1000,}/g;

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
  const { nbformat, cells } = JSON.parse(side.bytes.toString());
  if (side.mode === LINK || nbformat !== 4) throw new TypeError("Not a notebook.");
  const text = [HEADING, ...cells.map(cellText), ""].join("\n");
  // A NUL would have the outline shown as a binary file.
  return { mode: side.mode, bytes: Buffer.from(text.replaceAll("\0", "^@")) };
}

function cellText({ cell_type, source, outputs = [] }: Record<string, unknown>): string {
  const lines = [source].flat();
  const isCell = CELL_TYPES.includes(`${cell_type}`) && lines.every((line) => typeof line === "string");
  if (!isCell || !Array.isArray(outputs)) throw new TypeError("Not a cell.");
  const size = formatBytes(JSON.stringify(outputs).length);
  return [
    `[${cell_type} cell]`,
    lines.join("").replaceAll(LONG_BASE_64, (text) => `[${formatBytes(text.length)} of base64]`),
    ...(outputs.length > 0 ? [`[${counted(outputs.length, "output")}, ${size}]`] : []),
  ].join("\n");
}
