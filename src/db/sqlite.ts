import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { Kysely, type SqliteDatabase, SqliteDialect, type SqliteStatement } from "kysely";
import { diskFull, Refusal } from "../core/errors.ts";
import type { Database, Schema } from "./schema.ts";

const BUSY_WAIT_MS = 10_000;
const MOST_PREPARED = 200;
const SQLITE = { busy: 5, readOnly: 8, corrupt: 11, full: 13, cannotOpen: 14, notADatabase: 26 };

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
      connection.exec("pragma journal_mode = wal; pragma synchronous = normal");
      return;
    } catch (error) {
      if (resultCode(error) !== SQLITE.busy || performance.now() > giveUp) throw explain(error, path);
      await sleep(5 + Math.random() * 20);
    }
  }
}

function forKysely(connection: DatabaseSyncInstance, path: string): SqliteDatabase {
  const prepared = new Map<string, SqliteStatement>();
  function prepare(text: string): SqliteStatement {
    // A deferred transaction that reads first fails at once when another process has written.
    const statement = explained(path, () => connection.prepare(text === "begin" ? "begin immediate" : text));
    return {
      reader: statement.columns().length > 0,
      all: (values) => explained(path, () => statement.all(...values)),
      run: (values) => explained(path, () => statement.run(...values)),
      iterate: (values) => statement.iterate(...values),
    };
  }
  return {
    close: () => connection.close(),
    prepare(text) {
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

function explained<T>(path: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw explain(error, path);
  }
}

function explain(error: unknown, path: string): unknown {
  switch (resultCode(error)) {
    case SQLITE.full:
      return diskFull();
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
        "Move it and its -wal and -shm files aside, and restart every server. Sessions are found again on disk.",
      );
    default:
      return error;
  }
}
