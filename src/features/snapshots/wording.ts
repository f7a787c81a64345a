/** What the results and refusals of saves and restores say. */
import type { Call } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { fitting, REPLY_CHARACTERS, sentences, shorten } from "../../core/text.ts";
import type { Parsed, Returned } from "../../core/tool.ts";
import type { Undone, VariableNames } from "../../device/snapshot-device.ts";
import type { restored, snapshotInput } from "./shapes.ts";

export const NAMES_SHOWN = 300;

export type Input = Parsed<typeof snapshotInput>;

export function required(input: Input, name: "session_id" | "snapshot_id"): string {
  const value = input[name];
  if (value) return value;
  const source = name === "session_id" ? "session_list" : 'action "list"';
  const or = input.action === "restore" ? " or before_run" : "";
  throw new Refusal("validation", `${input.action} needs ${name}${or}.`, `Pass it; ${source} shows the ids.`);
}

export function ofAnotherSession(snapshotId: string, remedy: string): Refusal {
  return new Refusal("conflict", `${snapshotId} is a snapshot of another session.`, remedy);
}

/** An undo and a fork begin from a session that the caller has, and so need not repeat how it is set up. */
export function withoutSetup(result: Returned<typeof restored>): Partial<Returned<typeof restored>> {
  const { language, stateful, project, interpreter, interpreter_version, ...rest } = result;
  const { sandbox, unenforced, limits, grants, program_folders, ...news } = rest;
  return news;
}

/** What a roll-back has discarded for good. */
export function gapsIn(undo: Undone["wayBack"]): string | undefined {
  if (!undo) return "This roll-back has no undo snapshot.";
  const names = [
    ...undo.skipped_variables.map(({ name }) => name),
    ...undo.skipped_files.map(({ path }) => path),
  ];
  const lacks =
    names.length > 0 && `An undo would not bring back: ${shorten(names.join(", "), NAMES_SHOWN)}.`;
  return [lacks, undo.note && `About the undo snapshot: ${undo.note}`].filter(Boolean).join(" ");
}

/** Only a model's reply is short of room. */
export function namesThatFit(
  { via }: Call,
  all: VariableNames,
  ...notes: (string | undefined)[]
): VariableNames & { note?: string } {
  const room = via === "page" ? Number.POSITIVE_INFINITY : REPLY_CHARACTERS;
  const variables = fitting(all.variables, room / 4);
  const skipped_variables = fitting(all.skipped_variables, room / 3);
  const isCut =
    variables.length < all.variables.length || skipped_variables.length < all.skipped_variables.length;
  const counts =
    isCut &&
    `The lists are cut: ${all.variables.length} variables were kept, and ${all.skipped_variables.length} skipped.`;
  return { variables, skipped_variables, note: sentences(...notes, counts) };
}
