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
  const askSupervisor = async () => {
    const asked = sessions.supervisors.ask(folder, "standing").catch(() => undefined);
    return (await within(ANSWER_MS, asked))?.historyPlaces;
  };
  const places =
    readClosingNote(folder.path, new RunLog(folder.path).size)?.places ?? (await askSupervisor());
  const records = places === undefined ? runsInJournal(folder.path) : [];
  const journalRuns = records.map((record) => ({ run: cutRunOf(record), end: endOf(record) }));
  return readHistory({ folder: folder.path, mask: sessions.maskOf(sessionId), places, journalRuns }, query);
}
