import { sql } from "kysely";
import { isPostgres } from "./dialect.ts";
import { exclusively } from "./exclusively.ts";
import type { Database } from "./schema.ts";

/**
 * A transaction that is on disk when it returns, and runs alone among the durable ones.
 * On SQLite the others survive any crash but a power cut.
 */
export function durably<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  // There every commit is durable.
  if (isPostgres(db)) return exclusively(db, "durable", work);
  return db.connection().execute(async (connection) => {
    await sql`pragma synchronous = full`.execute(connection);
    try {
      return await connection.transaction().execute(work);
    } finally {
      await sql`pragma synchronous = normal`.execute(connection);
    }
  });
}
