import {
  type CompiledQuery,
  type DatabaseConnection,
  type Driver,
  Kysely,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
} from "kysely";
import pg from "pg";
import { messageOf } from "../../core/errors.ts";
import { storable } from "./dialect.ts";
import { QueueingAdapter } from "./exclusively.ts";
import { explain, Outage, sqlStateOf } from "./postgres-errors.ts";
import type { Database, Schema } from "./schema.ts";
import { placeOf } from "./url.ts";

const MOST_CONNECTIONS = 10;
const CONNECT_MS = 5000;
const PATIENCE_MS = 2000;
const PROBE_MS = 3000;
const IDLE_MS = 60_000;
const { INT8, NUMERIC } = pg.types.builtins;

// A transaction of a frozen server must not keep its locks, and an answer must mean that the write is on disk.
const SESSION_SETTINGS = `set statement_timeout = '30s'; set idle_in_transaction_session_timeout = '30s';
  set default_transaction_isolation = 'read committed'; set jit = off;
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'`;

export function openPostgres(url: string): Database {
  // pg warns of its next release when it reads ~/.pgpass, which would break a log of JSON lines.
  process.noDeprecation ||= true;
  return new Kysely<Schema>({
    dialect: {
      createAdapter: () => new QueueingAdapter(),
      createDriver: () => new PoolDriver(url),
      createIntrospector: (db) => new PostgresIntrospector(db),
      createQueryCompiler: () => new PostgresQueryCompiler(),
    },
  });
}

/** After a failed sign-in, pg leaves the socket open, and with it the process. */
class ClosingClient extends pg.Client {
  constructor(config?: string | pg.ClientConfig) {
    super(config);
    this.connection.on("error", () => this.connection.stream.destroy());
  }
}

/** Kysely's own driver waits for ever on a frozen server, and ends the process when a connection in use breaks. */
class PoolDriver implements Driver {
  readonly place: string;
  private readonly config: pg.ClientConfig;
  private readonly pool: pg.Pool;
  private readonly connections = new WeakMap<pg.PoolClient, Connection>();
  private probe: Promise<boolean> | undefined;

  constructor(url: string) {
    this.place = placeOf(url);
    const types = new pg.TypeOverrides();
    for (const type of [INT8, NUMERIC]) types.setTypeParser(type, Number);
    this.config = {
      connectionString: url,
      fallback_application_name: "sessionwell",
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      types,
    };
    this.pool = new pg.Pool({
      ...this.config,
      Client: ClosingClient,
      max: MOST_CONNECTIONS,
      connectionTimeoutMillis: CONNECT_MS,
      idleTimeoutMillis: IDLE_MS,
      allowExitOnIdle: true,
    });
    // The pool drops an idle connection that breaks.
    this.pool.on("error", () => {});
  }

  async init(): Promise<void> {}

  async acquireConnection(): Promise<Connection> {
    const client = await this.connect();
    const known = this.connections.get(client);
    if (known) return known;
    const connection = new Connection(client, this);
    this.connections.set(client, connection);
    try {
      await connection.run(SESSION_SETTINGS);
    } catch (error) {
      client.release(true);
      throw error;
    }
    return connection;
  }

  private async connect(): Promise<pg.PoolClient> {
    try {
      return await this.pool.connect();
    } catch (error) {
      throw explain(error, this.place);
    }
  }

  async beginTransaction(connection: Connection): Promise<void> {
    await connection.run("begin");
  }

  async commitTransaction(connection: Connection): Promise<void> {
    const { command } = await connection.run("commit");
    if (command === "ROLLBACK")
      throw new Error("a transaction went on after a failed statement, and was undone");
  }

  /** Closing the connection rolls back too, and the first error is the one to report. */
  async rollbackTransaction(connection: Connection): Promise<void> {
    await connection.run("rollback").catch((error: unknown) => connection.abandon(messageOf(error)));
  }

  async releaseConnection(connection: Connection): Promise<void> {
    connection.release();
  }

  destroy(): Promise<void> {
    return this.pool.end();
  }

  /** Tells a slow statement from a silent server. Even a refused connection counts as an answer. */
  async isAnswering(): Promise<boolean> {
    if (this.probe) return this.probe;
    const client = new ClosingClient({ ...this.config, connectionTimeoutMillis: PROBE_MS }).on(
      "error",
      () => {},
    );
    this.probe = client
      .connect()
      .then(
        () => true,
        (error: unknown) => sqlStateOf(error) !== undefined,
      )
      .finally(() => {
        this.probe = undefined;
        void client.end().catch(() => {});
      });
    return this.probe;
  }
}

class Connection implements DatabaseConnection {
  private outage: Outage | undefined;

  constructor(
    private readonly client: pg.PoolClient,
    private readonly driver: PoolDriver,
  ) {
    client.on("error", (error) => this.abandon(error.message));
  }

  async executeQuery<Row>({
    sql,
    parameters,
    name,
  }: CompiledQuery & { name?: string }): Promise<QueryResult<Row>> {
    const { rows, rowCount } = await this.run(sql, parameters.map(storable), name);
    return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
  }

  streamQuery(): never {
    throw new Error("rows are read in pages, and not streamed");
  }

  /** A statement with a name is parsed and planned once for each connection. */
  async run(text: string, values: unknown[] = [], name?: string): Promise<pg.QueryResult> {
    if (this.outage) throw this.outage;
    let isWaiting = true;
    const watchdog = setInterval(async () => {
      if (!(await this.driver.isAnswering().catch(() => true)) && isWaiting)
        this.abandon("it does not answer");
    }, PATIENCE_MS);
    try {
      return await this.client.query({ text, values, name });
    } catch (error) {
      const explained = this.outage ?? explain(error, this.driver.place);
      if (explained instanceof Outage) this.outage = explained;
      throw explained;
    } finally {
      isWaiting = false;
      clearInterval(watchdog);
    }
  }

  abandon(reason: string): void {
    this.outage ??= new Outage(this.driver.place, reason);
    this.client.connection.stream.destroy();
  }

  release(): void {
    this.client.release(this.outage !== undefined);
  }
}
