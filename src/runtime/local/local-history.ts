import { within } from "../../core/timing.ts";
import type { HistoryPage, HistoryQuery } from "../../device/history.ts";
import { noSuchSession } from "../../device/missing.ts";
import { readClosingNote } from "../history/closing-note.ts";
import { readHistory } from "../history/history-reader.ts";
import { RunLog } from "../history/run-log.ts";
import { cutRunOf, endOf } from "../supervisor/history-keeper.ts";
import { runsInJournal } from "../supervisor/journal.ts";
import type { LocalSessions } from "./local-sessions.ts";

const ANSWER_MS = 5000;

/**
 * A hibernated session's history is read as it lies. After a crash a supervisor first marks what was lost, which
 * starts no sandbox. Where none can answer, or release 0.1.0's does, the journal fills in the latest runs.
 */
export async function readLocalHistory(
  sessions: LocalSessions,
  sessionId: string,
  query: HistoryQuery,
): Promise<HistoryPage> {
  const folder = sessions.folderOf(sessionId);
  if (!folder.exists) throw noSuchSession(sessionId);
  const askSupervisor = () => {
    const asked = sessions.supervisors.ask(folder, "standing", query.soFar ? query.runId : undefined);
    return within(
      ANSWER_MS,
      asked.catch(() => undefined),
    );
  };
  const closed = readClosingNote(folder.path, new RunLog(folder.path).size)?.places;
  const activity = closed === undefined ? await askSupervisor() : undefined;
  const places = closed ?? activity?.historyPlaces;
  const records = places === undefined ? runsInJournal(folder.path) : [];
  const journalRuns = records.map((record) => ({ run: cutRunOf(record), end: endOf(record) }));
  const mask = sessions.maskOf(sessionId);
  return readHistory({ folder: folder.path, mask, places, journalRuns, soFar: activity?.soFar }, query);
}
