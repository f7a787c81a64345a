import { statfsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { Kysely, type SqliteDatabase, SqliteDialect, type SqliteStatement } from "kysely";
import { asRefusal, diskFull, Refusal } from "../core/errors.ts";
import { withReserve } from "../core/reserve.ts";
import type { Database, Schema } from "./schema.ts";
import { storable } from "./storable.ts";

const BUSY_WAIT_MS = 10_000;
const FEW_BLOCKS = 64;
const MOST_PREPARED = 200;
const SQLITE = {
  busy: 5,
  readOnly: 8,
  inputOutput: 10,
  corrupt: 11,
  full: 13,
  cannotOpen: 14,
  notADatabase: 26,
};

export async function openSqlite(path: string): Promise<Database> {
  const connection = explained(path, () => new DatabaseSync(path, { timeout: BUSY_WAIT_MS }));
  await useWriteAheadLog(connection, path);
  return new Kysely<Schema>({ dialect: new SqliteDialect({ database: forKysely(connection, path) }) });
}

/** Changing the journal mode ignores the busy timeout, so processes that start together retry. */
async function useWriteAheadLog(connection: DatabaseSyncInstance, path: string): Promise<void> {
  const giveUp = performance.now() + BUSY_WAIT_MS;
  for (;;) {
    try {
      explained(path, () =>
        connection.exec(
          "pragma journal_mode = wal; pragma synchronous = normal; pragma secure_delete = on; pragma cache_size = -16000; pragma temp_store = memory",
        ),
      );
      return;
    } catch (error) {
      if (asRefusal(error).code !== "timeout" || performance.now() > giveUp) throw error;
      await sleep(5 + Math.random() * 20);
    }
  }
}

function forKysely(connection: DatabaseSyncInstance, path: string): SqliteDatabase {
  const prepared = new Map<string, SqliteStatement>();
  function prepare(text: string): SqliteStatement {
    // A deferred transaction that reads first fails at once when another process has written.
    const statement = explained(path, () => connection.prepare(text === "begin" ? "begin immediate" : text));
    // A full disk can end a transaction, and the statement must not then run by itself.
    const execute = <T>(work: () => T) => explained(path, work, !connection.isTransaction);
    return {
      reader: statement.columns().length > 0,
      all: (values) => execute(() => statement.all(...values.map(storable))),
      run: (values) => execute(() => statement.run(...values.map(storable))),
      iterate: (values) => statement.iterate(...values.map(storable)),
    };
  }
  return {
    close: () => connection.close(),
    prepare(text) {
      if (text === "rollback" && !connection.isTransaction) return prepare("select 1");
      if (prepared.size > MOST_PREPARED) prepared.clear();
      const statement = prepared.get(text) ?? prepare(text);
      prepared.set(text, statement);
      return statement;
    },
  };
}

function resultCode(error: unknown): number {
  return Number((error as { errcode?: number }).errcode) & 0xff;
}

function explained<T>(path: string, work: () => T, mayRepeat = true): T {
  const once = () => {
    try {
      return work();
    } catch (error) {
      throw explain(error, path);
    }
  };
  return mayRepeat ? withReserve(dirname(path), once) : once();
}

function explain(error: unknown, path: string): unknown {
  switch (resultCode(error)) {
    case SQLITE.full:
      return diskFull();
    case SQLITE.inputOutput:
      return statfsSync(dirname(path)).bavail < FEW_BLOCKS ? diskFull() : error;
    case SQLITE.busy:
      return new Refusal("timeout", `Another process has locked ${path} for too long.`, "Try again.");
    case SQLITE.readOnly:
    case SQLITE.cannotOpen:
      return new Refusal(
        "permission_denied",
        `The database ${path} cannot be written.`,
        "Set SESSIONWELL_HOME to a folder that this user can write.",
      );
    case SQLITE.corrupt:
    case SQLITE.notADatabase:
      return new Refusal(
        "internal",
        `The database ${path} is damaged.`,
        "Move it and its -wal and -shm files aside, and restart every server. Sessions and snapshots are found again on disk; handoffs are not.",
      );
    default:
      return error;
  }
}
