import { readFileSync } from "node:fs";
import { reservedForCode } from "../../core/code-range.ts";
import { unless } from "../../core/errors.ts";

// V8 aborts when it cannot grow, and a collection needs room of its own.
const FULL = 0.85;
const GROWTH = 0.02;

/** Sees the memory limit coming, while a loop can still be stopped and the variables kept. */
export class MemoryWatch {
  private limit: number | undefined;
  private unused: number | undefined;
  /** Code that holds much memory may go on for as long as it takes no more. */
  private tolerated = 0;

  isRunningOut(): boolean {
    this.limit ??= figure("limits", /Max data size\s+(\d+)/) || Number.POSITIVE_INFINITY;
    this.unused ??= reservedForCode(aboutSelf("maps"));
    const full = this.unused + (this.limit - this.unused) * FULL;
    const before = reserved();
    if (before < full) this.tolerated = 0;
    if (before < Math.max(full, this.tolerated)) return false;
    collectGarbage();
    const after = reserved();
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

function reserved(): number {
  return figure("status", /VmData:\s+(\d+)/) * 1024;
}

function figure(file: string, pattern: RegExp): number {
  return Number(aboutSelf(file).match(pattern)?.[1] ?? 0);
}

function aboutSelf(file: string): string {
  return unless(["ENOENT", "EACCES", "EMFILE"], () => readFileSync(`/proc/self/${file}`, "latin1")) ?? "";
}
