/** Reads the code cells of a notebook in nbformat 3 or 4. */
import { messageOf, Refusal } from "../../../core/errors.ts";
import { formatBytes, MB, quote, shorten } from "../../../core/text.ts";
import { keepsState, type StatefulLanguage, usualName } from "../../../workers/languages.ts";

export const NOTEBOOK_BYTES = 400 * MB; // @limit notebookBytes

export interface NotebookCell {
  /** Counted from 1 among all cells, as an editor does. */
  position: number;
  code: string;
  mayFail: boolean;
}

export interface Notebook {
  language: StatefulLanguage;
  cells: NotebookCell[];
  /** How many cells are tagged `skip-execution`. */
  skipped: number;
}

const field = (value: unknown, key: string): unknown =>
  typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined;

export function requireReadableSize(name: string, bytes: number): void {
  if (bytes <= NOTEBOOK_BYTES) return;
  throw new Refusal(
    "resource_exhausted",
    `${quote(name)} is over ${formatBytes(NOTEBOOK_BYTES)}, the most for a notebook.`,
    "Clear its outputs first, with: jupyter nbconvert --clear-output FILE",
  );
}

export function readNotebook(name: string, bytes: Buffer): Notebook {
  const refuse = (fault: string, remedy = "Open it in Jupyter, and save it again.") =>
    new Refusal("validation", `${quote(name)} ${fault}.`, remedy);
  const root = parsed(bytes, refuse);
  const format = field(root, "nbformat");
  if (typeof format !== "number")
    throw refuse("is not a notebook: it has no nbformat", "Name an .ipynb file.");
  if (format !== 3 && format !== 4) throw refuse(`has nbformat ${format}, and only 3 and 4 can be read`);
  const sheets = format === 3 ? field(root, "worksheets") : [root];
  const lists = Array.isArray(sheets) ? sheets.map((sheet) => field(sheet, "cells")) : [undefined];
  if (!lists.every(Array.isArray)) throw refuse("has no list of cells");
  const notebook: Notebook = { language: languageOf(field(root, "metadata"), refuse), cells: [], skipped: 0 };
  for (const [index, cell] of lists.flat().entries()) {
    const position = index + 1;
    const type = field(cell, "cell_type");
    if (typeof type !== "string") throw refuse(`has no cell_type in cell ${position}`);
    if (type !== "code") continue;
    const source = field(cell, format === 3 ? "input" : "source");
    const lines = [source].flat();
    if (!lines.every((line) => typeof line === "string"))
      throw refuse(`has no text as the source of cell ${position}`);
    // The first writers of nbformat 3 left the line ends off.
    const lacksEnds = format === 3 && lines.length > 1 && !/[\r\n]$/.test(lines[0] ?? "");
    const code = lines.join(lacksEnds ? "\n" : "").replaceAll(/\r\n?/g, "\n");
    const tags = [field(field(cell, "metadata"), "tags")].flat();
    if (!code.trim()) continue;
    if (tags.includes("skip-execution")) notebook.skipped++;
    else if (/^<{7} /m.test(code) && /^>{7} /m.test(code) && !/"""|'''|^%%/m.test(code))
      throw refuse(`has the marks of a merge conflict in cell ${position}`, "Resolve the conflict first.");
    else notebook.cells.push({ position, code, mayFail: tags.includes("raises-exception") });
  }
  return notebook;
}

type Refuse = (fault: string, remedy?: string) => Refusal;

function parsed(bytes: Buffer, refuse: Refuse): unknown {
  const text = decoded(bytes, refuse);
  try {
    return JSON.parse(text);
  } catch (error) {
    const conflict = text.search(/^<{7}( |$)/m);
    if (conflict >= 0) {
      const line = text.slice(0, conflict).split("\n").length;
      throw refuse(`has the marks of a merge conflict, from line ${line}`, "Resolve the conflict first.");
    }
    if (!text.trim()) throw refuse("is empty");
    if (text.startsWith("version https://git-lfs"))
      throw refuse("is a Git LFS pointer", "Fetch it with: git lfs pull");
    if (text.trimStart().startsWith("<"))
      throw refuse("is a web page, and not a notebook", "Download the raw file.");
    if (!text.trimStart().startsWith("{"))
      throw refuse("is not a notebook", "Run a script with: sessionwell exec --file FILE");
    throw refuse(
      `is damaged or cut short: ${shorten(messageOf(error), 120)}`,
      "Restore it from a copy, or mend its JSON.",
    );
  }
}

/** PowerShell's `>` writes UTF-16. The decoder drops a byte order mark. */
function decoded(bytes: Buffer, refuse: Refuse): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw refuse("is not valid UTF-8 text", "Save it as UTF-8.");
  }
}

function languageOf(metadata: unknown, refuse: Refuse): StatefulLanguage {
  const kernel = field(metadata, "kernelspec");
  const names = [
    field(kernel, "language"),
    field(field(metadata, "language_info"), "name"),
    field(metadata, "language"),
  ];
  const given = names.find((name) => typeof name === "string" && name !== "") as string | undefined;
  // A kernel's own name is often an environment's, so only the well-known ones count.
  const byKernel = /^(ir|julia|bash)\b/.exec(
    typeof field(kernel, "name") === "string" ? (field(kernel, "name") as string) : "",
  )?.[0];
  const named = given ?? byKernel ?? "python";
  const language = /^i?python/i.test(named) ? "python3" : usualName(named);
  if (keepsState(language)) return language;
  throw refuse(
    `is for the kernel ${quote(named)}, and no session keeps that language's variables from cell to cell`,
    "Notebooks in Python, JavaScript, TypeScript and bash can be run.",
  );
}
