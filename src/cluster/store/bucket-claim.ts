/** The objects that tie a bucket's prefix to one cluster. */
import { sql } from "kysely";
import { attempt, isNewerFormat, newerFormat, Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import type { Bucket } from "../../infra/blobs/bucket.ts";
import type { Database } from "../../infra/db/schema.ts";

const BUCKET_FORMAT = 1;
const LAYOUT = "sessionwell.json";
const COLLECTOR = "collector.json";

/** Returns the folder of this cluster's blobs. Its name has the cluster's id, so even two clusters that race share no blob. */
export async function claimBucket(db: Database, bucket: Bucket): Promise<string> {
  const { cluster_id, is_stamped } = await identity(db);
  const ours = { format: BUCKET_FORMAT, cluster_id };
  const stamp = (await read(bucket, LAYOUT)) ?? (is_stamped ? undefined : await write(bucket, LAYOUT, ours));
  if (isNewerFormat(stamp?.format, BUCKET_FORMAT))
    throw newerFormat(bucket.url, stamp?.format, BUCKET_FORMAT);
  if (stamp?.cluster_id !== cluster_id) {
    throw new Refusal(
      "conflict",
      is_stamped
        ? `${bucket.url} is not where this cluster keeps its snapshots and checkpoints. It was left untouched.`
        : `${bucket.url} belongs to another cluster. It was left untouched.`,
      is_stamped
        ? `Give every machine the same SESSIONWELL_S3_URL. To move, copy all that is under the old prefix, with ${LAYOUT}.`
        : "Give this cluster a prefix of its own in SESSIONWELL_S3_URL, or check SESSIONWELL_DATABASE_URL.",
    );
  }
  if (!is_stamped) await db.updateTable("blob_store").set({ is_stamped: 1 }).execute();
  return `blobs/${cluster_id}/`;
}

/** A copy of the database has the cluster's id, and would take the original's newer blobs for orphans. */
export async function requireCollector(db: Database, bucket: Bucket): Promise<void> {
  const { rows } = await sql<{ database: string }>`select oid || '/' || case
      when has_function_privilege('pg_control_system()', 'execute')
      then (select system_identifier::text from pg_control_system()) else '' end as database
    from pg_database where datname = current_database()`.execute(db);
  const ours = { format: BUCKET_FORMAT, database: rows[0]?.database };
  const stamp = (await read(bucket, COLLECTOR)) ?? (await write(bucket, COLLECTOR, ours));
  if (stamp?.database === ours.database) return;
  throw new Refusal(
    "conflict",
    `This database is a copy of the one that reclaims blobs in ${bucket.url}, so nothing was reclaimed.`,
    `If it has replaced that one for good, as after a restore or an upgrade, delete ${bucket.url}${COLLECTOR}. Otherwise give it a copy of the bucket.`,
  );
}

async function identity(db: Database) {
  const find = db.selectFrom("blob_store").selectAll();
  const known = await find.executeTakeFirst();
  if (known) return known;
  await db
    .insertInto("blob_store")
    .values({ one: 1, cluster_id: newToken(), is_stamped: 0, listed_ms: 0 })
    .onConflict((clash) => clash.doNothing())
    .execute();
  return find.executeTakeFirstOrThrow();
}

async function read(bucket: Bucket, key: string): Promise<Record<string, unknown> | undefined> {
  const bytes = await bucket.get(key);
  return bytes && (attempt(() => JSON.parse(bytes.toString())) ?? {});
}

/** Returns what the key holds afterwards, which is a rival's stamp if two raced. Not every S3 server has conditional writes. */
async function write(
  bucket: Bucket,
  key: string,
  stamp: object,
): Promise<Record<string, unknown> | undefined> {
  await bucket.put(key, Buffer.from(JSON.stringify(stamp)));
  return read(bucket, key);
}
