import { ownProcess } from "./own-process.ts";

// V8 aborts when it cannot grow, and a collection needs room of its own.
const FULL = 0.85;
const GROWTH = 0.02;

/** Sees the memory limit coming, while a loop can still be stopped and the variables kept. */
export class MemoryWatch {
  private limit: number | undefined;
  /** Code that holds much memory may go on for as long as it takes no more. */
  private tolerated = 0;

  /** `unused` is address space that the limit counts, but that never holds data. */
  constructor(private readonly unused: number) {}

  isRunningOut(): boolean {
    this.limit ??= ownProcess.dataLimit() ?? Number.POSITIVE_INFINITY;
    const full = this.unused + (this.limit - this.unused) * FULL;
    const before = ownProcess.dataBytes();
    if (before < full) this.tolerated = 0;
    if (before < Math.max(full, this.tolerated)) return false;
    collectGarbage();
    const after = ownProcess.dataBytes();
    this.tolerated = after + this.limit * GROWTH;
    return after >= full;
  }
}

function collectGarbage(): void {
  const { setFlagsFromString } = process.getBuiltinModule("node:v8");
  setFlagsFromString("--expose-gc");
  const collect = process.getBuiltinModule("node:vm").runInNewContext("gc");
  // Buffers are freed in the background, which the second collection waits for.
  collect();
  collect();
}
