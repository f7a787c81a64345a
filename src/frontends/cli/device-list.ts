import type { Settings } from "../../core/settings/settings.ts";
import { ago, formatBytes, MB } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { ListedDevice, listed } from "../../team/devices/shapes.ts";
import { listDevices } from "../../team/devices/tools.ts";
import { type JsonOption, table } from "./terminal.ts";
import { ToolClient } from "./tool-client.ts";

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
