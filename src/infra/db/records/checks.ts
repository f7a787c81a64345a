/** What stores ask of a home's record files. PostgreSQL has no such files, so there each check finds nothing. */

import { SqliteAdapter } from "kysely";
import { Damaged } from "../../../core/damage.ts";
import { isDiskFull } from "../../../core/errors.ts";
import { makeRoom } from "../../home/reserve.ts";
import { exclusively } from "../exclusively.ts";
import type { Database } from "../schema.ts";
import { type KeptTable, KINDS } from "./kinds.ts";
import type { Damage } from "./mending.ts";
import { IndexReplaced, type Records } from "./records.ts";

export { type Damage, describeDamage } from "./mending.ts";

export class RecordsAdapter extends SqliteAdapter {
  constructor(
    readonly home: string,
    readonly records: () => Records,
    readonly fills: () => number,
  ) {
    super();
  }
}

/** `work` has changed nothing when it finds the database replaced, and its second try gets the new one. */
export function againIfReplaced<T>(work: () => Promise<T>): Promise<T> {
  return work().catch((error: unknown) => {
    if (error instanceof IndexReplaced) return work();
    throw error;
  });
}

function withAdapter<T>(db: Database, work: (adapter: RecordsAdapter) => T): Promise<T> | undefined {
  const { adapter } = db.getExecutor();
  if (!(adapter instanceof RecordsAdapter) || db.isTransaction) return undefined;
  return againIfReplaced(() => db.connection().execute(async () => work(adapter)));
}

/**
 * Checks rows against their files. Call it outside any transaction, before reading rows that a person relies on.
 * `key` may be only the first part of a key.
 */
export async function checkRecords(
  db: Database,
  table: KeptTable | "audit",
  key?: string[],
): Promise<Damage[]> {
  return (await withAdapter(db, ({ records }) => records().check(table, key))) ?? [];
}

export async function checkAllRecords(db: Database): Promise<Damage[]> {
  const damage: Damage[] = [];
  for (const { table } of [...KINDS, { table: "audit" } as const])
    damage.push(...(await checkRecords(db, table)));
  return damage;
}

/**
 * A number that changes whenever the database was refilled from the files. All else that it indexed must then be
 * found again.
 */
export async function indexGeneration(db: Database): Promise<number> {
  return (await withAdapter(db, ({ fills }) => fills())) ?? 0;
}

/** Gives a function that does `work` once, and again in each later generation. On a full disk the work is put off. */
export function oncePerGeneration(
  db: Database,
  work: (isFirst: boolean) => Promise<void>,
): () => Promise<void> {
  let latest: { generation: number; done: Promise<void> } | undefined;
  let isFirst = true;
  return async () => {
    const generation = await indexGeneration(db);
    if (latest?.generation !== generation) latest = { generation, done: work(isFirst) };
    isFirst = false;
    await latest.done.catch((error: unknown) => {
      latest = undefined;
      if (!isDiskFull(error)) throw error;
    });
  };
}

/** Frees some of the reserve, before a transaction that must work on a full disk too. */
export function makeRoomIn(db: Database): void {
  const { adapter } = db.getExecutor();
  if (adapter instanceof RecordsAdapter) makeRoom(adapter.home);
}

/** Refuses if a record is lost. `what` is the subject of the message, such as "That handoff". */
export function requireWhole(damage: Damage[], what: string, otherWay = ""): void {
  const lost = damage.find(({ isMended }) => !isMended);
  if (!lost) return;
  throw new Damaged(
    `${what} cannot be read: ${lost.path} is damaged.`,
    `${otherWay}Put that file back from a backup, or delete it to go on without what it held.`,
  );
}

/**
 * A transaction on rows that cannot be rebuilt. Such transactions run one at a time, and are on disk when they
 * return: PostgreSQL syncs every commit, and a home on SQLite syncs the files in `records/`.
 */
export function durably<T>(db: Database, work: (tx: Database) => Promise<T>): Promise<T> {
  makeRoomIn(db);
  return againIfReplaced(() => exclusively(db, "durable", work));
}
