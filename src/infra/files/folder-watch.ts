/**
 * `fs.watch` that notices lost events. All of a process's watches share one queue in the kernel, and Node drops the
 * notice that the queue overflowed. Node does empty the queue in one go, so a long burst is the sign.
 */
import { type PathLike, type WatchEventType, watch } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { processTable } from "../processes/processes.ts";

export interface FolderWatch {
  close(): void;
}

/**
 * Only inotify has queued an event by the time that the write returns. On macOS, libuv asks FSEvents for a latency of
 * 50 ms, loses what is on its way whenever a watch begins or ends, and passes on no notice of a loss.
 */
export const EVENTS_ARE_PROMPT = process.platform === "linux";

/** A file system's clock may be this coarse, so a later change could carry the same time. */
export const SETTLED_MS = 2500;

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

/**
 * For a system without prompt events, where one watch covers a whole tree. It tells some of the paths that have
 * changed, as raw names, so it can only be a hint. Undefined where the tree cannot be watched.
 */
export function watchTree(root: string, listener: (path: string) => void): FolderWatch | undefined {
  const options = { persistent: false, recursive: true, encoding: "latin1" } as const;
  const tell = (_event: WatchEventType, path: string | null) => path && attempt(() => listener(path));
  return attempt(() => watch(root, options, tell).on("error", () => {}));
}

function count(): void {
  longBurst ??= (Number(processTable.kernelSetting("fs/inotify/max_queued_events")) || USUAL_QUEUE) >> 1;
  if (burst === 0) setImmediate(() => (burst = 0));
  if (++burst === longBurst) overflows++;
}
