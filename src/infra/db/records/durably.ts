import { exclusively } from "../exclusively.ts";
import type { Database } from "../schema.ts";
import { againIfReplaced, makeRoomIn } from "./checks.ts";

/**
 * A transaction on what cannot be rebuilt, which runs alone among such. It is on disk when it returns:
 * PostgreSQL syncs every commit, and a home on SQLite syncs the files in `records/`.
 */
export function durably<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  makeRoomIn(db);
  return againIfReplaced(() => exclusively(db, "durable", work));
}
