import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

/** Every live process, with its whole command line. */
export function processes() {
  return processesMentioning("");
}

/** Tests poll this, and `ps` takes six times as much CPU as a reading of /proc. */
export function processesMentioning(text) {
  if (process.platform !== "linux") return listedByPs().filter(({ command }) => command.includes(text));
  return readdirSync("/proc").flatMap((name) =>
    Number(name) ? (readFromProc(Number(name), text) ?? []) : [],
  );
}

function readFromProc(pid, text) {
  try {
    const command = readFileSync(`/proc/${pid}/cmdline`, "utf8")
      .replace(/[\0\n]/g, " ")
      .trimEnd();
    if (!command.includes(text)) return undefined;
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const [state, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return state === "Z" ? undefined : { pid, parent: Number(parent), command, isStopped: state === "T" };
  } catch (error) {
    if (!["ENOENT", "ESRCH"].includes(error.code)) throw error;
  }
}

function listedByPs() {
  const lines = execFileSync("ps", ["-Aww", "-o", "pid=,ppid=,state=,args="], {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  });
  return lines.split("\n").flatMap((line) => {
    const [, pid, parent, state, command] = /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)$/.exec(line) ?? [];
    if (!pid || state.startsWith("Z")) return [];
    return [{ pid: Number(pid), parent: Number(parent), command, isStopped: state.startsWith("T") }];
  });
}

export function treeOf(root) {
  const all = processes();
  const tree = [root];
  for (const pid of tree) tree.push(...all.filter(({ parent }) => parent === pid).map((child) => child.pid));
  return tree;
}

export function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export function kill(pid, signal = "SIGKILL") {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}
