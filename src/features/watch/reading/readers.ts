import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { bundled, isPackageIntact } from "../../../core/build.ts";
import { messageOf } from "../../../core/errors.ts";
import { MB } from "../../../core/text.ts";
import { type ReadReply, type ReadRequest, SegmentReader } from "./reader.ts";

// A backlog smaller than this is read sooner than a thread starts.
const WORTH_THREADS_BYTES = 2 * MB;
// Each thread costs about 40 MB, and two find about as much as the database can take on its one thread.
const MOST_THREADS = 2;

export interface Reader {
  read(request: ReadRequest): Promise<ReadReply>;
  close(): void;
}

/** A large backlog is parsed on other threads, which keeps code sessions responsive meanwhile. */
export function readersFor(bytes: number, files: number): Reader[] {
  if (bytes < WORTH_THREADS_BYTES || !isPackageIntact()) return [readerOnThisThread()];
  return Array.from({ length: Math.min(MOST_THREADS, availableParallelism(), files) }, readerOnNewThread);
}

function readerOnThisThread(): Reader {
  const reader = new SegmentReader();
  return { read: async (request) => reader.read(request), close: () => {} };
}

function readerOnNewThread(): Reader {
  const thread = new Worker(bundled("transcript-reader.cjs"), {
    resourceLimits: { maxYoungGenerationSizeMb: 8 },
  });
  const waiting: ((reply: ReadReply) => void)[] = [];
  const unsent: ReadRequest[] = [];
  let death: ReadReply | undefined;
  thread.on("message", (replies: ReadReply[]) => {
    for (const reply of replies) waiting.shift()?.(reply);
  });
  thread.on("error", (error) => {
    death = { failure: messageOf(error) };
    for (const settle of waiting.splice(0)) settle(death);
  });
  return {
    read: (request) =>
      new Promise((resolve) => {
        if (death) return resolve(death);
        waiting.push(resolve);
        if (unsent.push(request) === 1) setImmediate(() => thread.postMessage(unsent.splice(0)));
      }),
    close: () => void thread.terminate(),
  };
}
