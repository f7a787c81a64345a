import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { Refusal } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";

const LOOK_EVERY_MS = 250;

/** Marks a device as draining. The device finds the mark when it next renews its lease. */
export async function askToDrain(
  db: Database,
  nameOrId: string,
): Promise<{ device_id: string; name: string }> {
  const running = await db
    .selectFrom("devices")
    .select(["device_id", "name"])
    .where("lease_until_ms", ">", NOW_MS)
    .execute();
  const [device, ...namesakes] = running.filter(({ device_id, name }) =>
    [device_id, name].includes(nameOrId),
  );
  if (!device) {
    throw new Refusal(
      "not_found",
      `No running device is called ${quote(nameOrId)}.`,
      running.length > 0 ? `These are: ${running.map(({ name }) => name).join(", ")}.` : "None is running.",
    );
  }
  if (namesakes.length > 0) {
    throw new Refusal(
      "conflict",
      `Several devices are called ${quote(nameOrId)}.`,
      `Name one by its id: ${[device, ...namesakes].map(({ device_id }) => device_id).join(", ")}.`,
    );
  }
  await db.updateTable("devices").set({ draining: 1 }).where("device_id", "=", device.device_id).execute();
  return device;
}

export async function awaitDrained(
  db: Database,
  deviceId: string,
  progress: (message: string) => void,
): Promise<void> {
  for (; ; await sleep(LOOK_EVERY_MS)) {
    const { isLive, draining, sessions } = await db
      .selectFrom("devices")
      .select([
        "draining",
        sql<boolean>`lease_until_ms > ${NOW_MS}`.as("isLive"),
        sql<number>`(select count(*) from placements where device_id = ${deviceId})`.as("sessions"),
      ])
      .where("device_id", "=", deviceId)
      .executeTakeFirstOrThrow();
    if (sessions === 0 && !(isLive && draining)) return;
    if (!isLive || !draining) {
      throw new Refusal(
        "conflict",
        `The device ${isLive ? "was restarted" : "fell silent"} with ${counted(sessions, "session")} still on it.`,
        "Drain it again once it runs. If it stays away, they wake elsewhere from their last checkpoints.",
      );
    }
    progress(`${counted(sessions, "session")} left`);
  }
}
