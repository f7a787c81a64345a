import { exclusively } from "../../db/exclusively.ts";
import type { Database } from "../../db/schema.ts";

/** Every write to a person's transcripts. On PostgreSQL it holds up nobody else's. */
export function changingIndex<T>(
  db: Database,
  personId: string,
  work: (tx: Database) => Promise<T>,
): Promise<T> {
  return exclusively(db, `transcripts of ${personId}`, work);
}
