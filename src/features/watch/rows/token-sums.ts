import { type RawBuilder, sql } from "kysely";
import { total } from "../../../infra/db/dialect.ts";
import type { Database, TokenKind } from "../../../infra/db/schema.ts";

const TOKEN_KINDS: TokenKind[] = ["input", "output", "cache_write", "cache_read"];

export function tokenSums(db: Database, table: string): RawBuilder<unknown> {
  return sql.join(TOKEN_KINDS.map((kind) => sql`${total(db, `${table}.${kind}`)} as ${sql.ref(kind)}`));
}
