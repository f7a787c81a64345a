import { statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { Kysely, type SqliteDatabase, SqliteDialect, type SqliteStatement } from "kysely";
import { asRefusal, attempt, diskFull, messageOf, Refusal } from "../../core/errors.ts";
import { isOnLocalDisk } from "../../core/file-systems.ts";
import { withReserve } from "../home/reserve.ts";
import { storable } from "./dialect.ts";
import type { Database, Schema } from "./schema.ts";

const BUSY_WAIT_MS = 10_000;
// On macOS a plain fsync lets the drive reorder writes, so a power cut in a checkpoint could damage the file.
const WRITE_AHEAD_LOG =
  "pragma journal_mode = wal; pragma synchronous = normal; pragma checkpoint_fullfsync = on";
// WAL needs shared memory, which a network file system does not give: sqlite.org/useovernet.html.
const ROLLBACK_JOURNAL = "pragma journal_mode = delete; pragma synchronous = full";
const SETTINGS = "pragma secure_delete = on; pragma cache_size = -16000; pragma temp_store = memory";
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

/** The driver gives no code with the error of a statement that returns rows. */
const CODES_BY_MESSAGE: Record<string, number> = {
  "database is locked": SQLITE.busy,
  "attempt to write a readonly database": SQLITE.readOnly,
  "disk I/O error": SQLITE.inputOutput,
  "database disk image is malformed": SQLITE.corrupt,
  "database or disk is full": SQLITE.full,
  "unable to open database file": SQLITE.cannotOpen,
  "file is not a database": SQLITE.notADatabase,
};

/** Read-only connections are never closed: closing any descriptor of a file drops all of this process's locks on it. */
const readers = new Map<string, Statements>();

/** One connection, whose errors are turned into refusals. */
export interface Statements extends SqliteDatabase {
  all<Row>(text: string, values?: unknown[]): Row[];
  run(text: string, values?: unknown[]): void;
  exec(text: string): void;
  isInTransaction(): boolean;
}

export async function openSqlite(path: string): Promise<Database> {
  return kyselyOn(await connect(path));
}

export function kyselyOn(database: Statements): Database {
  return new Kysely<Schema>({ dialect: new SqliteDialect({ database }) });
}

/**
 * Changing the journal mode ignores the busy timeout, so processes that start together retry. Each closes its
 * connection in between, since a database cannot leave WAL while another has it open.
 */
export async function connect(path: string): Promise<Statements> {
  const isLocal = isOnLocalDisk(dirname(path));
  const giveUp = performance.now() + BUSY_WAIT_MS;
  for (;;) {
    const connection = explained(path, () => new DatabaseSync(path, { timeout: BUSY_WAIT_MS }));
    try {
      explained(path, () => connection.exec(`${isLocal ? WRITE_AHEAD_LOG : ROLLBACK_JOURNAL}; ${SETTINGS}`));
      return statementsOf(connection, path);
    } catch (error) {
      connection.close();
      if (asRefusal(error).code !== "timeout") throw error;
      if (performance.now() > giveUp) throw isLocal ? error : heldOnNetwork(path);
      await sleep(5 + Math.random() * 20);
    }
  }
}

function heldOnNetwork(path: string): Refusal {
  return new Refusal(
    "timeout",
    `${path} is not on a local disk, and cannot be locked to make it safe there.`,
    "Close the clients that still run an earlier Sessionwell, on every machine. If there are none, set SESSIONWELL_HOME to a folder on a local disk.",
  );
}

/**
 * Opens the database on a disk with no room for the `-shm` file, in which case no other process has it open
 * either. A connection that claims to be alone keeps that file's content in memory.
 */
export function connectToRead(path: string): Statements {
  const stats = ["", "-wal"].map((ending) => statSync(path + ending, { throwIfNoEntry: false }));
  const state = `${path} ${stats.map((one) => one?.size && `${one.size} ${one.mtimeMs}`)}`;
  const known = readers.get(state);
  if (known) return known;
  const address = `${pathToFileURL(path)}?vfs=unix-none`;
  const connection = explained(path, () => new DatabaseSync(address, { readOnly: true }));
  const reader = { ...statementsOf(connection, path), close() {} };
  readers.set(state, reader);
  reader.exec("pragma locking_mode = exclusive; pragma temp_store = memory");
  return reader;
}

/** Runs `work` alone among all processes. Node has no `flock`, and SQLite's lock also ends with its holder. */
export function whileLocked<T>(path: string, work: () => T): T {
  const lock = explained(path, () => new DatabaseSync(path, { timeout: BUSY_WAIT_MS }));
  try {
    explained(path, () => lock.exec("pragma journal_mode = memory; begin immediate"));
    return work();
  } finally {
    lock.close();
  }
}

function statementsOf(connection: DatabaseSyncInstance, path: string): Statements {
  const prepared = new Map<string, SqliteStatement>();
  function prepare(text: string): SqliteStatement {
    // A deferred transaction that reads first fails at once when another process has written.
    const statement = explained(path, () => connection.prepare(text === "begin" ? "begin immediate" : text));
    const isWrite = /^\s*(begin|insert|update|delete)\b/.test(text);
    // A full disk can end a transaction, and the statement must not then run by itself.
    const execute = <T>(work: () => T) => {
      if (isWrite && !connection.isTransaction) reuseLogIfFull(connection, path);
      return explained(path, work, !connection.isTransaction);
    };
    return {
      reader: statement.columns().length > 0,
      all: (values) => execute(() => statement.all(...values.map(storable))),
      run: (values) => execute(() => statement.run(...values.map(storable))),
      iterate: (values) => statement.iterate(...values.map(storable)),
    };
  }
  function cached(text: string): SqliteStatement {
    if (text === "rollback" && !connection.isTransaction) return cached("select 1");
    const known = prepared.get(text);
    if (known) return known;
    // Many pragmas take effect as they are prepared.
    if (/^pragma .*=/.test(text)) return prepare(text);
    if (prepared.size > MOST_PREPARED) prepared.clear();
    const statement = prepare(text);
    prepared.set(text, statement);
    return statement;
  }
  return {
    close: () => connection.close(),
    prepare: cached,
    all: <Row>(text: string, values: unknown[] = []) => cached(text).all(values) as Row[],
    run: (text, values = []) => void cached(text).run(values),
    exec: (text) => explained(path, () => connection.exec(text), false),
    isInTransaction: () => connection.isTransaction,
  };
}

/** Once the log is written back, it is reused from its start. Otherwise it would grow into the reserve. */
function reuseLogIfFull(connection: DatabaseSyncInstance, path: string): void {
  if (isFull(path)) attempt(() => connection.exec("pragma wal_checkpoint(passive)"));
}

function resultCode(error: unknown): number {
  return Number((error as { errcode?: number }).errcode ?? CODES_BY_MESSAGE[messageOf(error)]) & 0xff;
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

function isFull(path: string): boolean {
  const { bavail = FEW_BLOCKS, files = 0, ffree = 0 } = attempt(() => statfsSync(dirname(path))) ?? {};
  return bavail < FEW_BLOCKS || (files > 0 && ffree === 0);
}

function explain(error: unknown, path: string): unknown {
  switch (resultCode(error)) {
    case SQLITE.full:
      return diskFull();
    case SQLITE.inputOutput:
      return isFull(path) ? diskFull() : error;
    case SQLITE.busy:
      return new Refusal("timeout", `Another process has locked ${path} for too long.`, "Try again.");
    case SQLITE.readOnly:
    case SQLITE.cannotOpen:
      if (isFull(path)) return diskFull();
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
        "Move it and its -wal and -shm files aside. It is an index, and the next call builds it again from the home's files.",
      );
    default:
      return error;
  }
}
