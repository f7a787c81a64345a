import { exclusively } from "../../../infra/db/exclusively.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { fileSessions, unfiledSessions } from "./filing.ts";

/**
 * Every write to a person's transcripts and watched sessions. On PostgreSQL it holds up nobody else's. What it changes is
 * filed before it commits, so no list sees half of a change, and erased text is gone from there too.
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
