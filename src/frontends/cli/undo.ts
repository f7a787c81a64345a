import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { type historyOutput, sessionHistory } from "../../features/sessions/history-tools.ts";
import { performRestore } from "./snapshots.ts";
import { type JsonOption, printable } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

type Run = Returned<typeof historyOutput>["runs"][number];

interface Options extends JsonOption {
  before?: string;
  fork?: boolean;
}

export async function undo(settings: Settings, session: string, options: Options): Promise<void> {
  const client = await ToolClient.open(settings);
  const session_id = await client.sessionIdOf(session);
  const last = options.before === undefined ? await lastRun(client, session_id) : undefined;
  const before_run = last?.run_id ?? options.before;
  const lead =
    last && !options.fork ? [printable(`Undid [${last.number}] ${last.run_id}: ${quote(last.code)}`)] : [];
  await performRestore(client, { session_id, before_run, replace: !options.fork }, options, lead);
}

async function lastRun(client: ToolClient, session_id: string): Promise<Run> {
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page = await client.ask<Returned<typeof historyOutput>>(sessionHistory, { session_id, cursor });
    const run = page.runs.find(isLeftToUndo);
    if (run) return run;
    cursor = page.next_cursor;
  }
  throw new Refusal(
    "not_found",
    "The session has no run left to undo.",
    "sessionwell history lists its runs.",
  );
}

/** A run that crashed its worker has lost its variables, but what it did to the files can still be undone. */
function isLeftToUndo({ fate, undoable, verdict, duration_ms }: Run): boolean {
  const neverBegan = verdict === "CANCELLED" && duration_ms === 0;
  return fate !== "undone" && (undoable === true || (!fate && !neverBegan));
}
