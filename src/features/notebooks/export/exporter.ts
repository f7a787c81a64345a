/** Makes an export's text, by its file's extension. */
import { extname } from "node:path";
import { Refusal } from "../../../core/errors.ts";
import { counted, quote } from "../../../core/text.ts";
import type { Device } from "../../../device/device.ts";
import { type Document, documentOf } from "./document.ts";
import { ipynb } from "./ipynb.ts";
import { NODE_LANGUAGES, nodeScript, SHELL_LANGUAGES, shellScript } from "./other-scripts.ts";
import { pythonScript } from "./python-script.ts";
import { readSource } from "./source.ts";
import { isCode } from "./steps.ts";

interface Format {
  write(document: Document): AsyncIterable<string>;
  /** The only languages that it can run. */
  languages?: string[];
}

const NODE_SCRIPT: Format = { write: (document) => nodeScript(document, false), languages: NODE_LANGUAGES };
const FORMATS: Record<string, Format> = {
  ".ipynb": { write: ipynb },
  ".html": {
    async *write(document) {
      yield* (await import("./html.ts")).html(document);
    },
  },
  ".py": { write: pythonScript },
  ".sh": { write: shellScript, languages: SHELL_LANGUAGES },
  ".js": NODE_SCRIPT,
  ".mjs": NODE_SCRIPT,
  ".ts": { write: (document) => nodeScript(document, true), languages: NODE_LANGUAGES },
};

export interface Export {
  /** The session without the runs that the format cannot run. */
  runnable: Document;
  text: AsyncIterable<string>;
  summary: { cells: number; not_run: number; note: string | undefined };
}

export async function exportOf(
  device: Device,
  sessionId: string,
  file: string,
  variable?: string,
): Promise<Export> {
  const extension = extname(file).toLowerCase();
  const format = FORMATS[extension];
  if (!format) {
    throw new Refusal(
      "validation",
      `The extension of ${quote(file)} names no kind of export.`,
      `End the name with one of ${Object.keys(FORMATS).join(", ")}.`,
    );
  }
  const document = await documentOf(device, await readSource(device, sessionId, variable));
  const code = document.steps.filter(isCode);
  const ours = code.filter(({ language }) => format.languages?.includes(language) ?? true);
  if (format.languages && ours.length === 0) {
    throw new Refusal(
      "validation",
      `The session has no run that a ${extension} script could hold.`,
      "Export it as .ipynb or .py, which run every language.",
    );
  }
  const others = code.length - ours.length;
  const notes = [
    ...(extension === ".html" ? [] : document.notes),
    ...(others > 0
      ? [`It has ${counted(others, "run")} in other languages as comments: .ipynb and .py run them.`]
      : []),
  ];
  return {
    runnable: others > 0 ? { ...document, runs: ours.map(({ run }) => run) } : document,
    text: format.write(document),
    summary: {
      cells: ours.length,
      not_run: document.steps.length - ours.length,
      note: notes.join(" ") || undefined,
    },
  };
}
