import { Refusal } from "../core/errors.ts";
import { quote } from "../core/text.ts";

export function noSuchSession(sessionId: string): Refusal {
  return new Refusal(
    "not_found",
    `There is no session ${quote(sessionId)}.`,
    "session_list shows the sessions that exist, and session_start makes a new one.",
  );
}

export function noSuchRun(runId: string): Refusal {
  return new Refusal(
    "not_found",
    `There is no run ${quote(runId)}.`,
    "Use the run_id that execute_code gave. session_inspect lists a session's recent runs.",
  );
}

export function noSuchSnapshot(snapshotId: string): Refusal {
  return new Refusal(
    "not_found",
    `There is no snapshot ${quote(snapshotId)}.`,
    'session_snapshot with action "list" shows the ones that exist.',
  );
}

export function noSuchPoint(): Refusal {
  return new Refusal(
    "not_found",
    "That undo point is not kept any more, or never was. Nothing was changed.",
    "session_history shows the runs that can be undone. An undo_snapshot_id lasts 24 hours, and goes with its session.",
  );
}
