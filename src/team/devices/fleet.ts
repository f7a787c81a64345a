import { sql } from "kysely";
import type { DeviceStatus } from "../../cluster/format.ts";
import { defineTool } from "../../core/tool.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { ListedDevice } from "./shapes.ts";
import { listed } from "./shapes.ts";

declare module "../../core/tool.ts" {
  interface Services {
    fleet: Fleet;
  }
}

/** A cluster's devices, as they last described themselves. It asks none of them, so it works while NATS is down. */
export class Fleet {
  constructor(
    private readonly db: Database,
    readonly isCluster: boolean,
  ) {}

  async devices(): Promise<ListedDevice[]> {
    if (!this.isCluster) return [];
    const rows = await this.db
      .selectFrom("devices")
      .selectAll()
      .select([
        sql<boolean>`lease_until_ms > ${NOW_MS}`.as("is_up"),
        sql<number>`(select count(*) from placements where device_id = devices.device_id)`.as("sessions"),
      ])
      .orderBy("name")
      .orderBy("first_seen_at")
      .execute();
    return rows.map((row) => {
      const status: DeviceStatus = JSON.parse(row.status);
      return {
        device_id: row.device_id,
        name: row.name,
        state: !row.is_up ? "down" : row.draining ? "draining" : stateOf(status),
        refusal: status.refusal,
        sessions: row.sessions,
        most_sessions: status.mostSessions,
        cores: status.cores,
        load: Number(status.load.toFixed(2)),
        memory_mb: status.memoryMb,
        free_memory_mb: status.freeMemoryMb,
        free_disk_mb: status.freeDiskMb,
        languages: status.languages,
        version: status.version,
        first_seen_at: row.first_seen_at,
        last_seen_at: new Date(row.lease_until_ms - row.lease_ms).toISOString(),
      };
    });
  }
}

function stateOf(status: DeviceStatus): ListedDevice["state"] {
  if (status.liveSessions >= status.mostSessions) return "full";
  return status.refusal ? "refusing" : "ready";
}

/** Only the page and the command line have this tool, since a model has no say in where a session runs. */
export const listDevices = defineTool({
  name: "device_list",
  title: "List devices",
  description: "List the devices of the cluster, with their state and load.",
  effect: { readOnly: true },
  input: {},
  output: listed,
  run: async ({ fleet }) => ({ clustered: fleet.isCluster, devices: await fleet.devices() }),
});
