/** The process table of a system without /proc, such as macOS. It asks `ps`, `lsof`, `top` and `sysctl`. */
import { basename } from "node:path";
import { errnoOf } from "../../core/errors.ts";
import type { ProcessTable } from "./process-table.ts";
import {
  askingForMarks,
  laterOutputOf,
  listing,
  markedIn,
  markVariables,
  outputOf,
  SAME_PROCESS_MS,
  secondsAt,
} from "./ps-listing.ts";

const FOOTPRINTS_LAST_MS = 1000;
// Without these, `lsof` prints warnings and looks up the names of hosts and ports.
const QUICK_LSOF = ["-w", "-n", "-P"];

let boot: string | undefined;
let footprints: { at: number; bytes: Map<number, number> } | undefined;

export const psTable: ProcessTable = {
  isExact: false,
  readAhead: () => listing.readAhead(),
  noteChange: () => listing.forget(),

  pids() {
    listing.forget();
    return [...(listing.rows()?.keys() ?? [])];
  },
  stat: (pid) => listing.row(pid),
  parentOf: (pid) => listing.row(pid)?.parent ?? 0,
  isSameStart,

  isRunning(pid, startTime) {
    if (!exists(pid)) return false;
    const found = listing.row(pid, SAME_PROCESS_MS);
    return !found || (!found.isZombie && (!startTime || isSameStart(found.startTime, startTime)));
  },

  isInBackground() {
    listing.forget();
    const own = listing.row(process.pid);
    return own !== undefined && own.foregroundGroup > 0 && own.foregroundGroup !== own.group;
  },

  /** `ps` joins the arguments with spaces, so one that holds a space reads as several. */
  commandLine: (pid) => listing.row(pid)?.command.concat(" ").replaceAll(" ", "\0") ?? "",
  allCommandLines: () => laterOutputOf("ps", ["-Aww", "-o", "args="]),

  foldersOf(pids) {
    const args = [...QUICK_LSOF, "-F", "n", "-a", "-d", "cwd", "-p", pids.join(",")];
    return (
      (pids.length > 0 &&
        outputOf("lsof", args)
          ?.match(/(?<=^n)\/.*/gm)
          ?.map(unescaped)) ||
      []
    );
  },

  /** `lsof` tells who has a file open, which for a lock file is its holder. */
  lockHolders(paths) {
    const output = outputOf("lsof", [...QUICK_LSOF, "-F", "pn", "--", ...paths]);
    if (output === undefined) return undefined;
    const holders = new Map<string, number>();
    let pid = 0;
    for (const line of output.split("\n")) {
      if (line.startsWith("p")) pid = Number(line.slice(1));
      const path = line.startsWith("n") && paths.find((one) => basename(one) === basename(line));
      if (path) holders.set(path, pid);
    }
    return holders;
  },

  markVariables,
  marked: async (mark) => markedIn(await laterOutputOf("ps", askingForMarks()), mark),

  roughMemory,
  /** Resident memory counts libraries and mapped files too. The footprint, which only `top` prints, does not. */
  exactMemory(pid) {
    if (!footprints || performance.now() - footprints.at > FOOTPRINTS_LAST_MS) {
      const output = outputOf("top", ["-l", "1", "-s", "0", "-F", "-R", "-stats", "pid,mem"]);
      footprints = { at: performance.now(), bytes: footprintsIn(output ?? "") };
    }
    // The smaller figure, since the footprint may be a second old.
    return Math.min(footprints.bytes.get(pid) ?? Number.POSITIVE_INFINITY, roughMemory(pid));
  },

  /** `lsof` does not tell whether a mapping can be written, so all count. macOS calls each one `txt`. */
  async mappedInodes(pids) {
    const args = [...QUICK_LSOF, "-F", "i", "-a", "-d", "txt,mem", "-p", pids.join(",")];
    return (pids.length > 0 && (await laterOutputOf("lsof", args)).match(/(?<=^i)\d+/gm)?.map(Number)) || [];
  },

  hasListenerOn: (port) => outputOf("lsof", [...QUICK_LSOF, "-t", `-iTCP:${port}`, "-sTCP:LISTEN"]) !== "",

  bootId() {
    boot ??= outputOf("sysctl", ["-n", "kern.bootsessionuuid"])?.trim();
    return boot || undefined;
  },

  /** macOS keeps few pages free whatever its load, so only the kernel's own verdict tells: 1 is normal, 2 a warning and 4 critical. */
  isShortOfMemory: () => Number(outputOf("sysctl", ["-n", "kern.memorystatus_vm_pressure_level"])) >= 2,

  // A priority belongs to a whole process.
  threadsOf: (pid) => [pid],

  // The rest concern what only Linux has.
  newestPid: () => undefined,
  reservedForCode: () => 0,
  setOomScore() {},
  setSessionNiceness() {},
  listenersBeside: () => undefined,
  socketNames: () => [],
  kernelSetting: () => undefined,
};

function exists(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}

/** Claude Code notes its start as `ps` prints it. A form that is not known here proves nothing. */
function isSameStart(startTime: string, noted: string): boolean {
  const seconds = /^\d{10}$/.test(noted) ? Number(noted) : secondsAt(noted.trim());
  return Number.isNaN(seconds) || seconds === Number(startTime);
}

function roughMemory(pid: number): number {
  return (listing.lastRow(pid) ?? listing.row(pid))?.residentBytes ?? 0;
}

/** `top` may put `*` or `-` after a pid, and `+` or `-` after a size. */
export function footprintsIn(output: string): Map<number, number> {
  const rows = [...output.matchAll(/^(\d+)[*-]? +(\d+)([BKMGT])[+-]? *$/gm)];
  return new Map(
    rows.map(([, pid, size, unit = ""]) => [Number(pid), Number(size) * 1024 ** "BKMGT".indexOf(unit)]),
  );
}

/** In the C locale, `lsof` prints each byte beyond ASCII as `\xNN`. */
function unescaped(name: string): string {
  return name.replace(/(?:\\x[\da-f]{2})+/g, (bytes) =>
    Buffer.from(bytes.replaceAll("\\x", ""), "hex").toString(),
  );
}
