import { Postgres } from "../../scripts/services/postgres.mjs";

export * from "../../scripts/services/postgres.mjs";

/** Vitest's global setup. With SESSIONWELL_TEST_DATABASE=postgres, every world gets a database of its own here. */
export async function setup() {
  if (process.env.SESSIONWELL_TEST_DATABASE !== "postgres") return undefined;
  const postgres = await Postgres.start();
  process.env.SESSIONWELL_TEST_POSTGRES_URL = postgres.url;
  return () => postgres.dispose();
}
