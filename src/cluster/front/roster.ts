import { NOW_MS } from "../../infra/db/postgres-clock.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { DeviceStatus } from "../seams.ts";

export interface LiveDevice {
  id: string;
  name: string;
  isDraining: boolean;
  status: DeviceStatus;
  statusAgeMs: number;
}

export async function liveDevices(db: Database): Promise<LiveDevice[]> {
  const rows = await db
    .selectFrom("devices")
    .selectAll()
    .select(NOW_MS.as("now_ms"))
    .where("lease_until_ms", ">", NOW_MS)
    .execute();
  return rows.map((row) => ({
    id: row.device_id,
    name: row.name,
    isDraining: row.draining === 1,
    status: JSON.parse(row.status),
    statusAgeMs: row.now_ms - (row.lease_until_ms - row.lease_ms),
  }));
}
