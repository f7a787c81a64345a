import { formatBytes } from "../../core/text.ts";
import type { Progress } from "../../device/snapshot-device.ts";

const PROGRESS_EVERY_MS = 500;

export function byteCounter(progress: Progress, verb: string, total?: number): (bytes: number) => void {
  let done = 0;
  let nextAt = performance.now() + PROGRESS_EVERY_MS;
  return (bytes) => {
    done += bytes;
    if (!progress || performance.now() < nextAt) return;
    nextAt = performance.now() + PROGRESS_EVERY_MS;
    progress(`${verb} ${formatBytes(done)}${total ? ` of ${formatBytes(total)}` : ""}`);
  };
}
