import type { Selectable } from "kysely";
import { newToken } from "../../../core/ids.ts";
import type { Database, Schema } from "../../../infra/db/schema.ts";

/** Three times the longest that a running reporter goes without a request. */
const SILENT_AFTER_MS = 30_000;

export type Laptop = Selectable<Schema["laptops"]>;
export type LaptopKey = Pick<Laptop, "person_id" | "laptop_id">;

export function isSilent({ seen_at }: Laptop): boolean {
  return !(Date.now() - Date.parse(seen_at) < SILENT_AFTER_MS);
}

/** The laptops that have synced, each under its person. */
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

  /** Changes a laptop that is still at `revision`, or else gives undefined. In a transaction, this locks its row. */
  advance(key: LaptopKey, revision: string, change: Partial<Laptop>): Promise<Laptop | undefined> {
    return this.db
      .updateTable("laptops")
      .set(change)
      .where((where) => where.and({ ...key, revision }))
      .returningAll()
      .executeTakeFirst();
  }

  /**
   * Makes a laptop's reporters ask again what the server has. Without `laptop_id`, it covers all the person's
   * laptops.
   */
  async invalidate(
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
