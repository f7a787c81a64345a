import { sql } from "kysely";
import { newToken } from "../../core/ids.ts";
import { shorten } from "../../core/text.ts";
import type { Database } from "../../infra/db/schema.ts";

const LONGEST_NAME = 80;
const MOST_TOLD_AT_ONCE = 20; // @limit newlyConnected
const MOST_REMEMBERED = 10_000;

/** The clients and devices that have connected to a workspace, and whether anyone has been told of each. */
export class NewConnections {
  private readonly noted = new Set<string>();

  constructor(
    private readonly db: Database,
    private readonly isCluster = false,
  ) {}

  /** Records an arrival. Connecting to several workspaces at once is one arrival, and is announced once. */
  async note(workspaceIds: string[], clientName: string | undefined): Promise<void> {
    const name = tidy(clientName);
    const key = `${workspaceIds} ${name}`;
    if (!name || this.noted.has(key)) return;
    const arrival = {
      name,
      arrival_id: newToken(),
      connected_at: new Date().toISOString(),
      told: 0,
    } as const;
    await this.db
      .insertInto("connections")
      // Rows go in in a fixed order, so that two such inserts never wait for each other.
      .values(workspaceIds.toSorted().map((workspace_id) => ({ ...arrival, workspace_id })))
      .onConflict((clash) => clash.doNothing())
      .execute();
    if (this.noted.size >= MOST_REMEMBERED) this.noted.clear();
    this.noted.add(key);
  }

  /** Takes the unannounced arrivals. One statement reads and marks them, so only one server gets each. */
  async take(workspaceIds: string[], ownClient: string | undefined): Promise<{ name: string }[]> {
    if (this.isCluster) await this.noteDevices(workspaceIds);
    const untold = this.db
      .selectFrom("connections")
      .select("arrival_id")
      .where("workspace_id", "in", workspaceIds)
      .where("told", "=", 0)
      .where("name", "<>", tidy(ownClient))
      .groupBy("arrival_id")
      .orderBy(({ fn }) => fn.min("connected_at"))
      .limit(MOST_TOLD_AT_ONCE);
    const rows = await this.db
      .updateTable("connections")
      .set({ told: 1 })
      .where("told", "=", 0)
      .where("arrival_id", "in", untold)
      .returning(["name", "connected_at"])
      .execute();
    rows.sort((a, b) => a.connected_at.localeCompare(b.connected_at));
    return [...new Set(rows.map(({ name }) => name))].map((name) => ({ name }));
  }

  /** A device is news to each workspace that was there before it. */
  private async noteDevices(workspaceIds: string[]): Promise<void> {
    const arrivals = this.db
      .selectFrom("devices")
      .innerJoin("workspaces", (on) => on.onRef("created_at", "<=", "first_seen_at"))
      .select([
        "workspace_id",
        "devices.name",
        "first_seen_at",
        sql.lit(0).as("told"),
        sql`device_id || workspace_id`.as("arrival_id"),
      ])
      .where("workspace_id", "in", workspaceIds)
      .orderBy("workspace_id")
      .orderBy("devices.name");
    await this.db
      .insertInto("connections")
      .columns(["workspace_id", "name", "connected_at", "told", "arrival_id"])
      .expression(arrivals)
      .onConflict((clash) => clash.doNothing())
      .execute();
  }
}

/** A client chooses its own name, and a model will repeat it. */
function tidy(name: string | undefined): string {
  return shorten(
    (name ?? "")
      .toWellFormed()
      .replaceAll(/[\s\p{Cc}]+/gu, " ")
      .trim(),
    LONGEST_NAME,
  );
}
