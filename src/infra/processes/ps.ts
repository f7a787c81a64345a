/** The process table of a system without /proc, such as macOS. It asks `ps` a few things, and measures nothing. */
import { basename } from "node:path";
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

  /** `lsof` tells who has a file open, which for a lock file is its holder. */
  lockHolders(paths) {
    const options = { env: ownEnvironment(), encoding: "utf8", timeout: 3000 } as const;
    const { stdout, error } = childProcess().spawnSync("lsof", ["-w", "-F", "pn", "--", ...paths], options);
    if (error) return undefined;
    const holders = new Map<string, number>();
    let pid = 0;
    for (const line of stdout.split("\n")) {
      if (line.startsWith("p")) pid = Number(line.slice(1));
      const path = line.startsWith("n") && paths.find((one) => basename(one) === basename(line));
      if (path) holders.set(path, pid);
    }
    return holders;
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
