import { Refusal } from "../../core/errors.ts";
import { NOW_MS } from "../../infra/db/dialect.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { Language } from "../../workers/languages.ts";
import type { DeviceStatus } from "../format.ts";
import { CLUSTER_FORMAT } from "../format.ts";

/** The memory of a session with a library or two, which turns free memory into a count of sessions. */
const USUAL_SESSION_MB = 100;
/** A device that has the blobs counts as this many sessions emptier. The bonus is small, so that many forks still spread. */
const NEARNESS_SESSIONS = 4;
/** A session shows in its device's status about this long after it was sent there. */
const START_MS = 1000;
const MOST_REASONS = 5;
const SEE_DEVICES = "`sessionwell device list` lists the devices and their load.";
export const NO_ANSWER = "it does not answer";

export interface Need {
  language?: Language | undefined;
  /** The device that has the session's blobs in its cache. */
  near?: string | undefined;
}

/** Chooses the device for a session that has none. */
export class Placer {
  /** By device: when sessions were sent there, which its status may not count yet. */
  private readonly sentAt = new Map<string, number[]>();

  /** A device whose status shows no room comes last, since only the device knows whether that still holds. */
  choose(devices: LiveDevice[], need: Need, passed: ReadonlyMap<string, string>): LiveDevice | undefined {
    const ranked = devices
      .filter((device) => !passed.has(device.id) && !device.isDraining && suits(device, need))
      .map((device) => ({ device, isFull: Number(!hasRoom(device)), load: this.loadOf(device, need) }))
      .sort((one, other) => one.isFull - other.isFull || one.load - other.load);
    const chosen = ranked[0]?.device;
    if (chosen) this.sentAt.get(chosen.id)?.push(performance.now());
    return chosen;
  }

  private loadOf({ id, status, statusAgeMs }: LiveDevice, { near }: Need): number {
    const since = performance.now() - statusAgeMs - START_MS;
    const uncounted = (this.sentAt.get(id) ?? []).filter((at) => at > since);
    this.sentAt.set(id, uncounted);
    // The random part keeps front ends that see the same figures from choosing alike.
    const sessions = status.liveSessions + uncounted.length + 1 + Math.random() / 4;
    const capacity = Math.min(
      status.mostSessions,
      status.liveSessions + status.freeMemoryMb / USUAL_SESSION_MB,
    );
    const crowding = Math.max(1, status.load / status.cores);
    return ((sessions - (id === near ? NEARNESS_SESSIONS : 0)) * crowding) / Math.max(1, capacity);
  }
}

function suits({ status }: LiveDevice, { language }: Need): boolean {
  // A device without Python lists no language. It is asked anyway, because its refusal says why.
  const mayRun = !language || status.languages.length === 0 || status.languages.includes(language);
  return mayRun && status.format === CLUSTER_FORMAT;
}

function hasRoom({ status }: LiveDevice): boolean {
  return status.refusal === null && status.liveSessions < status.mostSessions;
}

/** Says why no device took the session. `passed` has the reason of each device that was asked. */
export function noDeviceFor(devices: LiveDevice[], need: Need, passed: ReadonlyMap<string, string>): Refusal {
  const lacking = (message: string, remedy: string) =>
    new Refusal("dependency_missing", message, `${remedy} ${SEE_DEVICES}`);
  if (devices.length === 0) {
    return lacking(
      "No device is connected, so no session can start or wake.",
      "Try again in a moment. If it lasts, the operator should start `sessionwell device` on a machine.",
    );
  }
  if (devices.every(({ status }) => status.format !== CLUSTER_FORMAT)) {
    return lacking(
      "No device runs a release of Sessionwell that this one can talk to.",
      "The operator should run the same release on every machine.",
    );
  }
  const suited = devices.filter((device) => suits(device, need));
  if (suited.length === 0) {
    const languages = [...new Set(devices.flatMap(({ status }) => status.languages))];
    return lacking(
      `No device has the language ${need.language}.`,
      `Use one of ${languages.join(", ")}, or ask the operator to install it on a device.`,
    );
  }
  const which = suited.length < devices.length ? `device with ${need.language}` : "device";
  if (suited.every((device) => device.isDraining))
    return lacking(`Every ${which} is draining, and takes no session.`, "The operator should start another.");
  const reasonOf = ({ id, name, status }: LiveDevice) => {
    const reason = (status.refusal ?? passed.get(id) ?? "it is draining").replace(/\.?$/, ".");
    return reason.startsWith(`The device ${name} `) ? reason : `${name}: ${reason}`;
  };
  const reasons = suited.slice(0, MOST_REASONS).map(reasonOf).join(" ");
  if (suited.every(({ id, isDraining }) => isDraining || passed.get(id) === NO_ANSWER)) {
    return lacking(
      `No ${which} can take the session. ${reasons}`,
      "Try again in a moment. If it lasts, the operator should check that the devices run and can reach NATS.",
    );
  }
  return new Refusal(
    "resource_exhausted",
    `No ${which} has room for the session. ${reasons}`,
    `End a session with session_stop, wait until one hibernates, or ask the operator to add a device. ${SEE_DEVICES}`,
  );
}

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
