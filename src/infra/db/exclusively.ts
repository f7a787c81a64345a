import { createHash } from "node:crypto";
import { PostgresAdapter, sql } from "kysely";
import pLimit, { type LimitFunction } from "p-limit";
import { Outage } from "./postgres-errors.ts";
import type { Database } from "./schema.ts";

interface Queue {
  limit: LimitFunction;
  /** An outage fails all who wait. Otherwise each would wait in turn for a database that is away. */
  outage?: Outage;
}

/** Transactions wait for a lock in this process. Waiting on a connection each would use up the pool. */
export class QueueingAdapter extends PostgresAdapter {
  private readonly queues = new Map<string, Queue>();

  inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    const queue = this.queues.get(name) ?? { limit: pLimit(1) };
    this.queues.set(name, queue);
    return queue.limit(async () => {
      try {
        if (queue.outage) throw queue.outage;
        return await work();
      } catch (error) {
        if (error instanceof Outage) queue.outage = error;
        throw error;
      } finally {
        if (queue.limit.pendingCount === 0) this.queues.delete(name);
      }
    });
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
