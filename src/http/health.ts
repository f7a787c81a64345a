import { within } from "../core/timing.ts";
import type { Database } from "../db/schema.ts";

const WAIT_MS = 2000;

/** Anyone may ask, so all who ask at one time share one query. */
export function databaseProbe(db: Database): () => Promise<boolean> {
  let asking: Promise<boolean> | undefined;
  return () => {
    asking ??= within(WAIT_MS, db.selectFrom("tokens").select("token_id").limit(1).execute())
      .then(Boolean, () => false)
      .finally(() => {
        asking = undefined;
      });
    return asking;
  };
}
