/** The process table of a system without /proc, such as macOS. It asks `ps` a few things, and measures nothing. */
import { execFile, spawnSync } from "node:child_process";
import { promisify } from "node:util";
import { errnoOf } from "../../core/errors.ts";
import { ownEnvironment } from "../../core/supplied.ts";
import { MB } from "../../core/text.ts";
import type { ProcessTable } from "./process-table.ts";

export const psTable: ProcessTable = {
  canMeasure: false,
  parentOf: (pid) => Number(column("ppid", pid)),

  isRunning(pid) {
    try {
      return pid > 0 && process.kill(pid, 0);
    } catch (error) {
      return errnoOf(error) === "EPERM";
    }
  },

  isInBackground() {
    const state = column("stat", process.pid);
    return state !== "" && !state.includes("+");
  },

  async allCommandLines() {
    const options = { env: ownEnvironment(), maxBuffer: 64 * MB };
    return (await promisify(execFile)("ps", ["-Aww", "-o", "args="], options)).stdout;
  },

  // The rest give the interface's answer for "not known".
  pids: () => [],
  newestPid: () => undefined,
  stat: () => undefined,
  commandLine: () => "",
  markOf: () => undefined,
  roughMemory: () => 0,
  exactMemory: () => 0,
  mappedInodes: () => [],
  reservedForCode: () => 0,
  threadsOf: () => [],
  setOomScore() {},
  setSessionNiceness() {},
  hasListenerOn: () => false,
  kernelSetting: () => undefined,
};

/** Empty when the process is gone, or `ps` is missing. */
function column(name: string, pid: number): string {
  const options = { env: ownEnvironment(), encoding: "utf8" } as const;
  return spawnSync("ps", ["-o", `${name}=`, "-p", String(pid)], options).stdout ?? "";
}
