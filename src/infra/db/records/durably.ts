import { exclusively } from "../exclusively.ts";
import type { Database } from "../schema.ts";
import { againIfReplaced, makeRoomIn } from "./checks.ts";

/**
 * A transaction on rows that cannot be rebuilt. Such transactions run one at a time, and are on disk when they
 * return: PostgreSQL syncs every commit, and a home on SQLite syncs the files in `records/`.
 */
export function durably<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  makeRoomIn(db);
  return againIfReplaced(() => exclusively(db, "durable", work));
}
