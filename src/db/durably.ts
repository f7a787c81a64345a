import { sql } from "kysely";
import type { Database } from "./schema.ts";

/** A transaction that is on disk when it returns. The others survive any crash but a power cut. */
export function durably<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  return db.connection().execute(async (connection) => {
    await sql`pragma synchronous = full`.execute(connection);
    try {
      return await connection.transaction().execute(work);
    } finally {
      await sql`pragma synchronous = normal`.execute(connection);
    }
  });
}
