import { type SelectQueryBuilder, sql } from "kysely";
import type { Schema } from "./schema.ts";

export function ageKey(createdAt: string, id: string): string {
  return `${createdAt} ${id}`;
}

/** The rows that follow the one whose `ageKey` is given. */
export function newestFirst<Table extends keyof Schema, Row>(
  rows: SelectQueryBuilder<Schema, Table, Row>,
  idColumn: keyof Schema[Table] & string,
  after: string | undefined,
  most: number,
): SelectQueryBuilder<Schema, Table, Row> {
  const [createdAt = "", id = ""] = after?.split(" ") ?? [];
  const rest =
    after === undefined
      ? rows
      : rows.where(sql<boolean>`(created_at, ${sql.ref(idColumn)}) < (${createdAt}, ${id})`);
  return rest.orderBy(sql`created_at`, "desc").orderBy(sql.ref(idColumn), "desc").limit(most);
}
