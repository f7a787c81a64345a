/** What the commands that remove old things share. */
import { createInterface } from "node:readline/promises";
import type { Settings } from "../../core/settings/settings.ts";
import { momentOf } from "../../features/watch/rows/selection.ts";
import { Clock } from "../../infra/home/clock.ts";
import { UsageError } from "./terminal.ts";

/** The time before which things count as old. It is never later than now, so what is used after a preview is newer. */
export function cutOffOf(age: string, { home }: Settings): string {
  new Clock(home).requireSteady();
  // Whoever means six months would lose all that has been idle for six minutes.
  if (/^[\d.]+ ?m$/i.test(age))
    throw new UsageError(`--older-than ${age} could mean minutes or months. Use h, d or w, as in 30d.`);
  try {
    return new Date(Math.min(Date.now(), momentOf("--older-than", age))).toISOString();
  } catch {
    throw new UsageError("--older-than takes an age such as 30d, or a date.");
  }
}

export async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface(process.stdin, process.stderr);
  const answer = await terminal.question(`${question} [y/N] `).catch(() => "");
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
