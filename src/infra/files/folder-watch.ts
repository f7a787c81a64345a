/**
 * `fs.watch` that notices lost events. All of a process's watches share one queue in the kernel, and Node drops the
 * notice that the queue overflowed. Node does empty the queue in one go, so a long burst is the sign.
 */
import { type PathLike, type WatchEventType, watch } from "node:fs";
import { processTable } from "../processes/processes.ts";

export interface FolderWatch {
  close(): void;
}

const USUAL_QUEUE = 16_384;

let longBurst: number | undefined;
let burst = 0;
let overflows = 0;

/** Grows whenever events may have been lost. */
export function possibleOverflows(): number {
  return overflows;
}

/** Throws where the folder cannot be watched. */
export function watchFolder(
  path: PathLike,
  encoding: BufferEncoding,
  listener: (event: WatchEventType, name: string | null) => void,
): FolderWatch {
  const watcher = watch(path, { persistent: false, encoding }, (event, name) => {
    count();
    listener(event, name);
  }).on("error", () => overflows++);
  return {
    close() {
      // The rest of a burst must still be counted, and the end of a watch takes a place in the queue too.
      setImmediate(() => {
        count();
        watcher.close();
      });
      listener = () => {};
    },
  };
}

function count(): void {
  longBurst ??= (Number(processTable.kernelSetting("fs/inotify/max_queued_events")) || USUAL_QUEUE) >> 1;
  if (burst === 0) setImmediate(() => (burst = 0));
  if (++burst === longBurst) overflows++;
}
