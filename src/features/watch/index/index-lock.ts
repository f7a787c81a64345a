import { exclusively } from "../../../infra/db/exclusively.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { fileSessions, unfiledSessions } from "./filing.ts";

/**
 * The transaction for every write to a person's transcripts and watched sessions. On PostgreSQL it holds up no
 * other person. Changed sessions are filed before the commit, so no list sees half of a change, and erased text
 * leaves the filed columns too.
 */
export function changingIndex<T>(
  db: Database,
  personId: string,
  work: (tx: Database) => Promise<T>,
): Promise<T> {
  return exclusively(db, `transcripts of ${personId}`, async (tx) => {
    const result = await work(tx);
    await fileSessions(tx, personId, await unfiledSessions(tx, personId));
    return result;
  });
}
