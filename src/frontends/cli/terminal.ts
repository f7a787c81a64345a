import { createInterface } from "node:readline";
import { createInterface as createPrompt } from "node:readline/promises";
import { text } from "node:stream/consumers";

export const EXIT = { ok: 0, failure: 1, usage: 2 };

export const JSON_OPTION = ["--json", "print JSON"] as const;
const QUICK_WORK_MS = 400;

export interface JsonOption {
  json?: boolean;
}

export class UsageError extends Error {}

/** Keeps a name or a path from moving the cursor or recolouring the terminal. */
export function printable(text: string): string {
  return text.replaceAll(/[^\P{Cc}\n\t]/gu, "\ufffd");
}

export function printResult({ json }: JsonOption, result: object, said: string): void {
  console.log(json ? JSON.stringify({ ok: true, ...result }) : printable(said));
}

/** Remarks go to stderr, so that stdout holds only what was asked for. */
export function printRemarks(lines: string[]): void {
  for (const line of lines) console.error(`sessionwell: ${printable(line)}`);
}

/** `figures` names the columns that line up on the right. */
export function table(header: string[], rows: string[][], figures: string[] = []): string {
  const lines = [header, ...rows].map((cells) => cells.map((cell) => printable(cell).replaceAll(/\s/g, " ")));
  const widths = header.map((_, column) => Math.max(...lines.map((cells) => cells[column]?.length ?? 0)));
  const format = (cells: string[]) =>
    cells
      .map((cell, column) =>
        cell[figures.includes(header[column] ?? "") ? "padStart" : "padEnd"](widths[column] ?? 0),
      )
      .join("  ");
  return lines.map((cells) => format(cells).trimEnd()).join("\n");
}

/** Shows long work's progress on stderr: on a terminal as one line, which is cleared at the end. */
export async function withProgress<T>(work: (progress: (message: string) => void) => Promise<T>): Promise<T> {
  const clear = process.stderr.isTTY ? "\r\x1b[K" : "";
  let [latest, shown] = ["", ""];
  const timer = setInterval(() => {
    if (latest !== shown) process.stderr.write(clear ? clear + latest : `${latest}\n`);
    shown = latest;
  }, QUICK_WORK_MS);
  try {
    return await work((message) => {
      latest = message;
    });
  } finally {
    clearInterval(timer);
    if (shown) process.stderr.write(clear);
  }
}

/** Reads a line that the terminal does not echo, or all of a pipe. */
export async function askUnseen(question: string): Promise<string> {
  if (!process.stdin.isTTY) return (await text(process.stdin)).replace(/\r?\n$/, "");
  // With no output stream, readline takes the keys and shows none.
  const terminal = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write(question);
  const answer = await new Promise<string>((resolve) =>
    terminal.on("line", resolve).on("close", () => resolve("")),
  );
  terminal.close();
  process.stderr.write("\n");
  return answer;
}

export async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createPrompt(process.stdin, process.stderr);
  const answer = await terminal.question(`${question} [y/N] `).catch(() => "");
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
