import { SettingError } from "../../core/errors.ts";
import type { Database } from "./schema.ts";

/**
 * Refuses a cluster's database: a lone machine rebuilds the index from its own disk, and would drop the cluster's
 * rows.
 */
export async function requireNoCluster(db: Database): Promise<void> {
  if (!(await db.selectFrom("blob_store").select("one").where("is_stamped", "=", 1).executeTakeFirst()))
    return;
  throw new SettingError(
    "This database is a cluster's. Set SESSIONWELL_NATS_URL and SESSIONWELL_S3_URL too, as on its other machines.",
  );
}
