import { createHash } from "node:crypto";
import { PostgresAdapter, sql } from "kysely";
import { Outage } from "./postgres-errors.ts";
import type { Database } from "./schema.ts";

/** Those who wait for one lock wait here, and not on a connection each, which would leave none for others. */
export class QueueingAdapter extends PostgresAdapter {
  private readonly lastInLine = new Map<string, Promise<unknown>>();

  inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    const result = (this.lastInLine.get(name) ?? Promise.resolve()).then(work);
    const ended: Promise<unknown> = result
      .catch((error: unknown) => {
        // Or each in the line would wait in turn for a database that is away.
        if (error instanceof Outage) throw error;
      })
      .finally(() => this.lastInLine.get(name) === ended && this.lastInLine.delete(name));
    ended.catch(() => {});
    this.lastInLine.set(name, ended);
    return result;
  }
}

/**
 * A transaction that runs alone among those of its name, in every process. SQLite runs every transaction
 * alone, and PostgreSQL none: one that reads and then writes belongs here.
 */
export function exclusively<T>(db: Database, name: string, work: (tx: Database) => Promise<T>): Promise<T> {
  const { adapter } = db.getExecutor();
  if (!(adapter instanceof QueueingAdapter)) return db.transaction().execute(work);
  const lock = createHash("sha256").update(`sessionwell ${name}`).digest().readBigInt64BE();
  return adapter.inTurn(name, () =>
    db.transaction().execute(async (tx) => {
      await sql`select pg_advisory_xact_lock(${lock})`.execute(tx);
      return work(tx);
    }),
  );
}
