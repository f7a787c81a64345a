import { askToDrain, awaitDrained } from "../../cluster/host/ask-to-drain.ts";
import type { ClusterSettings } from "../../cluster/settings.ts";
import { SettingError } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ago, formatBytes, MB } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import { openDatabase } from "../../infra/db/records/home-database.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { listDevices } from "../../team/devices/fleet.ts";
import type { ListedDevice, listed } from "../../team/devices/shapes.ts";
import { type JsonOption, printResult, table, withProgress } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

export async function device(settings: Settings, options: JsonOption): Promise<void> {
  const cluster = clusterOf(settings);
  const [{ openDevice }, { faultOf, keepErrorsInLog, openLog }] = await Promise.all([
    import("../../cluster/host/open.ts"),
    import("../http/log.ts"),
  ]);
  const log = openLog(settings.serve.logLevel);
  const report = { info: log.info.bind(log), warn: log.warn.bind(log), fault: faultOf };
  const { deviceId, drain, drained } = await openDevice(settings, cluster, report);
  keepErrorsInLog(log);
  const stopAtOnce = (signal: string, code: number) => {
    log.warn({ signal }, "stopped without draining: its sessions pause until it is back, or they have moved");
    process.exit(code);
  };
  let isAsked = false;
  const stop = (signal: string) => {
    if (isAsked) stopAtOnce(signal, 1);
    isAsked = true;
    drain();
  };
  process
    .on("SIGTERM", stop)
    .on("SIGINT", stop)
    .on("SIGHUP", (signal) => stopAtOnce(signal, 0));
  const served = { device_id: deviceId, name: cluster.deviceName };
  log.info(served, "serving");
  printResult(options, served, `The device ${served.name} is serving.`);
  await drained;
  log.info("stopped");
  process.exit(0);
}

export async function drain(
  settings: Settings,
  name: string,
  options: JsonOption & { wait: boolean },
): Promise<void> {
  clusterOf(settings);
  prepareHome(settings);
  const db = await openDatabase(settings);
  const asked = await askToDrain(db, name);
  if (options.wait) await withProgress((progress) => awaitDrained(db, asked.device_id, progress));
  const said = options.wait ? "has given up its sessions, and stopped" : "is draining";
  printResult(options, { ...asked, drained: options.wait }, `The device ${asked.name} ${said}.`);
}

function clusterOf({ cluster }: Settings): ClusterSettings {
  if (cluster) return cluster;
  throw new SettingError(
    "A device belongs to a cluster. Set SESSIONWELL_NATS_URL, SESSIONWELL_DATABASE_URL and SESSIONWELL_S3_URL.",
  );
}

const HEADER = ["DEVICE", "STATE", "SESSIONS", "LOAD", "FREE MEMORY", "FREE DISK", "SEEN", "LANGUAGES"];

export async function list(settings: Settings, options: JsonOption): Promise<void> {
  const client = await ToolClient.open(settings);
  await client.perform<Returned<typeof listed>>(listDevices, {}, options, ({ clustered, devices }) => {
    if (!clustered)
      return ["Sessions run on this machine. Devices need SESSIONWELL_NATS_URL: see docs/scale.md."];
    if (devices.length === 0) return ["No devices. Start one with: sessionwell device"];
    const refusing = devices.filter(({ state }) => state === "refusing");
    return [table(HEADER, devices.map(cells)), ...refusing.map(({ name, refusal }) => `${name}: ${refusal}`)];
  });
}

function cells(device: ListedDevice): string[] {
  const load = [
    `${device.load.toFixed(2)}/${device.cores}`,
    formatBytes(device.free_memory_mb * MB),
    formatBytes(device.free_disk_mb * MB),
  ];
  return [
    device.name,
    device.state,
    `${device.sessions}/${device.most_sessions}`,
    ...(device.state === "down" ? load.map(() => "-") : load),
    ago(device.last_seen_at),
    device.languages.join(","),
  ];
}
