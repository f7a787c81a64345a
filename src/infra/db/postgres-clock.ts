import { sql } from "kysely";

/** Leases and grace periods go by the database's clock, the one that all machines share. */
export const NOW_MS = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;
