/** Holds the files that a caller puts into the workdir to the session's disk limit. */

import { Refusal } from "../../core/errors.ts";
import { formatBytes, MB } from "../../core/text.ts";
import type { Limits } from "../../device/device.ts";
import { writeWholeFile } from "../files/workdir-files.ts";
import type { DiskMeter } from "./disk-meter.ts";
import { diskStop } from "./stops.ts";
import type { Destination } from "./view-writes.ts";

/** Lets a copy into the workdir begin if it fits. Returns the bytes that are left after it. */
export async function admitFiles(
  disk: DiskMeter,
  limits: Limits,
  { paths, growth, ended }: { paths: string[]; growth: number; ended: Promise<unknown> | undefined },
): Promise<number> {
  const room = Math.max(0, limits.disk_mb * MB - (await disk.measure()));
  if (growth > room) {
    const { what, remedy } = diskStop(limits).blocked;
    throw new Refusal(
      "resource_exhausted",
      `The copy needs ${formatBytes(growth)}, and ${what} leaves ${formatBytes(room)}. Nothing was copied.`,
      remedy,
    );
  }
  disk.expectCallersFiles(paths, ended).catch(console.error);
  return room - growth;
}

export async function writeIfItFits(
  disk: DiskMeter,
  { root, path, linkMode }: Destination,
  bytes: Buffer,
): Promise<{ path: string; size: number }> {
  const { bytes: limit, stop } = disk.limit;
  if (!disk.isMeasured || disk.estimate + bytes.length > limit) await disk.measure();
  return writeWholeFile(
    root,
    path,
    bytes,
    (growth) => {
      if (growth <= 0 || disk.estimate + growth <= limit) return;
      const { what, remedy } = stop.blocked;
      throw new Refusal("resource_exhausted", `That file would take the session past ${what}.`, remedy);
    },
    linkMode,
  );
}
