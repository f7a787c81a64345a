import { once } from "node:events";
import { onTestFinished } from "vitest";
import { Postgres, psql } from "../../scripts/services/postgres.mjs";
import { freePorts } from "../../scripts/services/programs.mjs";

/** Listens on loopback for one test, and gives the port. */
export async function listening(server, host = "127.0.0.1", port = 0) {
  await once(server.listen(port, host), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

export async function freePort() {
  return (await freePorts(1))[0];
}

/** A real PostgreSQL for one test, where the user `team` needs the password. Gives the port. */
export async function startPostgres(password, sql) {
  const postgres = await Postgres.start(password);
  onTestFinished(() => postgres.dispose());
  psql(postgres.url, sql);
  return postgres.port;
}
