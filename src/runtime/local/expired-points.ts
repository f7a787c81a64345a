import { statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../core/errors.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import { Clock } from "../../infra/home/clock.ts";
import { FILE_FOLDERS, JOURNAL_FILE } from "../files/session-folder.ts";
import { PointStore } from "../undo/point-store.ts";
import type { LocalSessions } from "./local-sessions.ts";

const SLICE_MS = 20;

/** Frees the ways back from an undo that have expired, and gives the bytes. Only a supervisor knows what else needs them. */
export async function freeExpiredPoints(sessions: LocalSessions): Promise<number> {
  let freed = 0;
  for (const sessionId of sessions.ids()) {
    const folder = sessions.folderOf(sessionId);
    const points = new PointStore(folder.path);
    if (!points.names().some((name) => points.hasExpired(name, new Clock(folder.home)))) continue;
    const measure = () => measureTrees([folder.path], SLICE_MS, new Set(FILE_FOLDERS));
    const journal = join(folder.path, JOURNAL_FILE);
    const worked = statSync(journal, { throwIfNoEntry: false });
    // A session that is damaged, or was stopped meanwhile, must not keep the others from being tidied.
    freed += await sessions.supervisors
      .during(folder, measure, async (before, _, connection) => {
        await connection.ask("dropExpiredPoints");
        return Math.max(0, before - (await measure()));
      })
      .catch(() => 0);
    // A supervisor rewrites the journal as it starts, which must not make an old session look used.
    if (worked && !(await sessions.supervisors.status(folder)).alive)
      attempt(() => utimesSync(journal, worked.atime, worked.mtime));
  }
  return freed;
}
