/** The process table of a system without /proc, such as macOS. It asks `ps` a few things, and measures nothing. */
import { errnoOf } from "../../core/errors.ts";
import { ownEnvironment } from "../../core/supplied.ts";
import { MB } from "../../core/text.ts";
import type { ProcessTable } from "./process-table.ts";

// Loaded late: the hook imports this file, and would take 6 ms more of its 37 on every tool call.
const childProcess = () => process.getBuiltinModule("node:child_process");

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
    const { promisify } = process.getBuiltinModule("node:util");
    return (await promisify(childProcess().execFile)("ps", ["-Aww", "-o", "args="], options)).stdout;
  },

  // The rest give the interface's answer for "not known".
  pids: () => [],
  newestPid: () => undefined,
  stat: () => undefined,
  commandLine: () => "",
  folderOf: () => undefined,
  markOf: () => undefined,
  roughMemory: () => 0,
  exactMemory: () => 0,
  mappedInodes: () => [],
  reservedForCode: () => 0,
  threadsOf: () => [],
  setOomScore() {},
  setSessionNiceness() {},
  hasListenerOn: () => false,
  socketNames: () => [],
  kernelSetting: () => undefined,

  /** macOS keeps few pages free whatever its load, so only the kernel's own verdict tells: 1 is normal, 2 a warning and 4 critical. */
  isShortOfMemory() {
    const { stdout } = childProcess().spawnSync(
      "/usr/sbin/sysctl",
      ["-n", "kern.memorystatus_vm_pressure_level"],
      { encoding: "utf8", env: {}, timeout: 2000 },
    );
    return Number(stdout) >= 2;
  },
};

/** Empty when the process is gone, or `ps` is missing. */
function column(name: string, pid: number): string {
  const options = { env: ownEnvironment(), encoding: "utf8" } as const;
  return childProcess().spawnSync("ps", ["-o", `${name}=`, "-p", String(pid)], options).stdout ?? "";
}
