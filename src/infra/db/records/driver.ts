/** Kysely over a home's SQLite file, which may be deleted or replaced while a server runs. */
import { type CompiledQuery, type DatabaseConnection, Kysely, SqliteDialect, SqliteDriver } from "kysely";
import type { Database, Schema } from "../schema.ts";
import { againIfReplaced, RecordsAdapter } from "./checks.ts";
import { IndexFile, type WorkingRows } from "./index-file.ts";
import { RecordFolder } from "./record-folder.ts";
import { IndexReplaced } from "./records.ts";

export async function openIndexed(home: string, beforeMigrating: () => void): Promise<Database> {
  const folder = new RecordFolder(home);
  let file = await IndexFile.open(folder, beforeMigrating);
  let earlierFills = 0;
  let closed: WorkingRows | undefined;

  /** Set from the look that begins a call, until this process writes or waits for anything. */
  let isJustSeen = false;

  /** Runs before each statement or transaction. A commit to the files looks once more, under their lock. */
  async function look(): Promise<void> {
    isJustSeen = false;
    if (!closed && (file.onlyReads || file.isReplaced())) {
      closed = file.handOver();
      earlierFills += file.records.catchUps + Number(!file.onlyReads);
    }
    if (closed) file = await IndexFile.open(folder, beforeMigrating, closed);
    else if (!file.records.isLevel()) file.records.catchUp();
    closed = undefined;
  }

  /** A call's first reads follow each other with no pause, so one look serves them all. */
  function beginCall(): number {
    isJustSeen = !file.onlyReads;
    // This runs once no promise is left to settle, and before any event is handled.
    process.nextTick(() => {
      isJustSeen = false;
    });
    return earlierFills + file.records.catchUps;
  }

  const config = {
    database: {
      prepare(text: string) {
        isJustSeen &&= text.startsWith("select ");
        return file.prepare(text);
      },
      close: () => closed || file.close(),
    },
  };
  class Driver extends SqliteDriver {
    override async acquireConnection(): Promise<DatabaseConnection> {
      const connection = await super.acquireConnection();
      if (!isJustSeen)
        await againIfReplaced(look).catch(async (error: unknown) => {
          await this.releaseConnection();
          throw error;
        });
      return {
        streamQuery: (query, size) => connection.streamQuery(query, size),
        executeQuery: <Row>(query: CompiledQuery) =>
          connection.executeQuery<Row>(query).catch(async (error: unknown) => {
            // A failed commit is not retried here: it stands for a whole transaction, which only its author can
            // repeat.
            if (!(error instanceof IndexReplaced) || query.sql === "commit") throw error;
            await look();
            return connection.executeQuery<Row>(query);
          }),
      };
    }
  }
  class Dialect extends SqliteDialect {
    override createDriver = () => new Driver(config);
    override createAdapter = () =>
      new RecordsAdapter(
        home,
        () => {
          isJustSeen = false;
          return file.records;
        },
        beginCall,
      );
  }
  return new Kysely<Schema>({ dialect: new Dialect(config) });
}
