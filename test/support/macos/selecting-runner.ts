import { basename } from "node:path";
import { type RunnerTask, type RunnerTestFile, TestRunner } from "vitest";
import { ALSO_AS_ON_MACOS } from "./selection.ts";

function keepSelected(file: RunnerTestFile) {
  const parts = ALSO_AS_ON_MACOS[basename(file.name, ".test.ts")];
  const unused = new Set(parts);
  function isKept(task: RunnerTask) {
    const part = parts.find((one) => task.name.includes(one));
    unused.delete(part);
    if (part !== undefined || task.type !== "suite") return part !== undefined;
    task.tasks = task.tasks.filter(isKept);
    return task.tasks.length > 0;
  }
  file.tasks = file.tasks.filter(isKept);
  if (unused.size > 0 && file.result?.state !== "fail")
    throw new Error(`selection.ts names "${[...unused][0]}", which is no test of ${file.name}.`);
}

/** Leaves out the tests that are not selected. Vitest's own filters would report each of them as skipped. */
export default class SelectingRunner extends TestRunner {
  private report: ((files: RunnerTestFile[]) => unknown) | undefined;

  /** By now vitest has set the `onCollected` that reports the tests, and the selection must come before it. */
  onBeforeCollect() {
    this.report ??= this.onCollected;
    this.onCollected = (files: RunnerTestFile[]) => {
      files.forEach(keepSelected);
      return this.report(files);
    };
  }
}
