import type { Selectable } from "kysely";
import { newToken } from "../../../core/ids.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";

/** Three times as long as a reporter goes without a word. */
const SILENT_AFTER_MS = 30_000;

export type Laptop = Selectable<Schema["laptops"]>;
export type LaptopKey = Pick<Laptop, "person_id" | "laptop_id">;

export function isSilent({ seen_at }: Laptop): boolean {
  return !(Date.now() - Date.parse(seen_at) < SILENT_AFTER_MS);
}

/** The machines that have reported, each under its person. */
export class LaptopStore {
  constructor(private readonly db: Database) {}

  of(personId: string): Promise<Laptop[]> {
    return this.db
      .selectFrom("laptops")
      .selectAll()
      .where("person_id", "=", personId)
      .orderBy("name")
      .execute();
  }

  async put(laptop: Laptop): Promise<void> {
    await this.db
      .insertInto("laptops")
      .values(laptop)
      .onConflict((clash) => clash.columns(["person_id", "laptop_id"]).doUpdateSet(laptop))
      .execute();
  }

  /** Undefined unless it is at `revision`. In a transaction, its row is held from here on. */
  advance(key: LaptopKey, revision: string, change: Partial<Laptop>): Promise<Laptop | undefined> {
    return this.db
      .updateTable("laptops")
      .set(change)
      .where((where) => where.and({ ...key, revision }))
      .returningAll()
      .executeTakeFirst();
  }

  /** Has its reporters ask again what the server holds. Without `laptop_id`, all of the person's. */
  async unsettle(
    which: { person_id: string; laptop_id?: string },
    change: Partial<Laptop> = {},
  ): Promise<void> {
    await this.db
      .updateTable("laptops")
      .set({ ...change, revision: newToken() })
      .where((where) => where.and(which))
      .execute();
  }
}
