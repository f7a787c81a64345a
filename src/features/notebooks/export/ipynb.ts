/** Writes nbformat 4. */
import type { HistoryRun, MimeBundle, RunOutput } from "../../../device/history.ts";
import { firstCell, pythonText } from "../setup/first-cell.ts";
import { type Document, introduction, packageLines } from "./document.ts";
import { forNodeRepl } from "./javascript.ts";
import { type CodeStep, isCode, type TextStep } from "./steps.ts";

const JSON_TYPE = /^application\/(.*\+)?json$/;

/** The Python that restarts a language, puts files in place, repeats imports or sets the input before a step. */
export function preparation({ restarts, copies, imports, stdin }: CodeStep): string {
  return [
    ...restarts.map((worker) => `_session.restart("${worker}")`),
    ...copies.map((paths) => `__import__("shutil").copyfile(${paths.map(pythonText).join(", ")});`),
    ...imports,
    ...(stdin === undefined ? [] : [`_session.stdin(${pythonText(stdin)})`]),
  ].join("\n");
}

export function sourceOf(step: CodeStep): string {
  if (step.language === "python3") return step.code;
  // IPython refuses a cell magic with no body.
  return step.language === "bash" ? `%%bash\n${step.code || ":"}` : `%%node\n${forNodeRepl(step) || ";"}`;
}

export async function* ipynb(document: Document): AsyncGenerator<string> {
  const { places, mentions, inputs, record } = document;
  const metadata = {
    kernelspec: { name: "python3", display_name: "Python 3", language: "python" },
    language_info: { name: "python", version: record.interpreter.version },
    sessionwell: { session_id: record.sessionId },
  };
  const setup = codeCell("setup", firstCell(places, mentions, inputs), {
    jupyter: { source_hidden: true },
  });
  yield `{"nbformat": 4, "nbformat_minor": 5, "metadata": ${JSON.stringify(metadata)}, "cells": [\n`;
  yield `${written(setup)},\n${written(markdownCell("about", about(document)))}`;
  for (const [index, step] of document.steps.entries()) {
    const { run } = step;
    const outputs = await document.outputsOf(run);
    const id = `cell-${index + 1}`;
    if (!isCode(step)) {
      yield `,\n${written(markdownCell(id, asText(step, outputs)))}`;
      continue;
    }
    if (preparation(step)) yield `,\n${written(codeCell(`before-${id}`, preparation(step)))}`;
    const cell = codeCell(id, sourceOf(step), {
      ...(step.mayFail && { tags: ["raises-exception"] }),
      sessionwell: { run_id: run.run_id, language: run.language },
    });
    const shown = outputs.map((output) => outputOf(output, run));
    yield `,\n${written({ ...cell, execution_count: run.number, outputs: shown })}`;
  }
  yield "\n]}\n";
}

/** Python cannot write half of a surrogate pair to a file, so Jupyter could not save the notebook again. */
function written(cell: object): string {
  return JSON.stringify(cell, (_, value) => (typeof value === "string" ? value.toWellFormed() : value), 1);
}

const lines = (text: string) => text.split(/(?<=\n)/);

function codeCell(id: string, source: string, metadata = {}) {
  return { cell_type: "code", id, metadata, execution_count: null, outputs: [], source: lines(source) };
}

function markdownCell(id: string, source: string) {
  return { cell_type: "markdown", id, metadata: {}, source: lines(source) };
}

function outputOf(output: RunOutput, { number }: HistoryRun): object {
  if (output.kind === "stream") return { output_type: "stream", name: output.name, text: output.text };
  if (output.kind === "error") {
    const traceback = output.traceback.trimEnd().split("\n");
    return { output_type: "error", ename: output.name, evalue: output.message, traceback };
  }
  const shown = { data: validBundle(output.data), metadata: output.metadata ?? {} };
  if (output.kind === "display") return { output_type: "display_data", ...shown };
  return { output_type: "execute_result", execution_count: number, ...shown };
}

/** Only a JSON type may hold anything but text. */
function validBundle(data: MimeBundle): MimeBundle {
  return Object.fromEntries(
    Object.entries(data).map(([type, value]) => [
      type,
      typeof value === "string" || JSON_TYPE.test(type) ? value : JSON.stringify(value),
    ]),
  );
}

function about(document: Document): string {
  const packages = packageLines(document);
  const dropped = document.runs.some((run) => run.outputs_dropped);
  return [
    `# ${plain(document.title)}`,
    `${plain(introduction(document))} Run the first cell before any other: it moves to a scratch copy of the files.`,
    ...(packages.length > 0 ? ["The session had these packages:", fenced(packages.join("\n"), "sh")] : []),
    ...document.notes.map(plain),
    ...(dropped
      ? ["The oldest runs' outputs were dropped from the history, to keep it within its size."]
      : []),
  ].join("\n\n");
}

function asText({ run, why }: TextStep, outputs: RunOutput[]): string {
  const printed = outputs.map(textOf).join("").trimEnd();
  return [
    `**Run ${run.number} is not run here,** because ${plain(why)}.`,
    fenced(run.code, run.language.replace("python3", "python")),
    ...(printed ? [fenced(printed, "text")] : []),
  ].join("\n\n");
}

export function textOf(output: RunOutput): string {
  if (output.kind === "stream") return output.text;
  if (output.kind === "error") return `${output.traceback || `${output.name}: ${output.message}`}\n`;
  const text = output.data["text/plain"];
  return typeof text === "string" ? `${text}\n` : "";
}

function plain(text: string): string {
  return text.replaceAll(/[\\`*[\]<>&$~#|]|\b_|_\b/g, "\\$&").replaceAll(/\s+/g, " ");
}

function fenced(text: string, language: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, marks) => Math.max(most, marks.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}
