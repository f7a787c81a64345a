/** All that the Node worker asks the system about processes. Another system needs only another `OwnProcess`. */
import { readFileSync } from "node:fs";
import { unless } from "../../core/errors.ts";

export interface OwnProcess {
  /** The bytes at which this process is refused memory, or undefined where there is no limit. */
  dataLimit(): number | undefined;
  /** The bytes that count against that limit now. */
  dataBytes(): number;
}

const LINUX: OwnProcess = {
  dataLimit: () => procFigure("limits", /Max data size\s+(\d+)/) || undefined,
  dataBytes: () => procFigure("status", /VmData:\s+(\d+)/) * 1024,
};
/** Without RLIMIT_DATA, the limit is that of V8's heap. */
const HEAP: OwnProcess = {
  dataLimit: () =>
    Number(/--max-old-space-size=(\d+)/.exec(process.execArgv.join())?.[1]) * 2 ** 20 || undefined,
  dataBytes() {
    const heap = process.getBuiltinModule("node:v8").getHeapStatistics();
    return heap.used_heap_size + heap.external_memory;
  },
};

export const ownProcess = process.platform === "linux" ? LINUX : HEAP;

function procFigure(file: string, pattern: RegExp): number {
  const text = unless(["ENOENT", "EACCES", "EMFILE"], () => readFileSync(`/proc/self/${file}`, "latin1"));
  return Number(text?.match(pattern)?.[1] ?? 0);
}
