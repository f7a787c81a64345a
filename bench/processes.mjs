import { readdirSync, readFileSync } from "node:fs";

export function proc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const childrenOf = (pid) => proc(pid, `task/${pid}/children`).split(" ").filter(Boolean);
export const treeOf = (pid) => [String(pid), ...childrenOf(pid).flatMap(treeOf)];

/** Every supervisor of a home, with all that is in its sandbox. */
export function sessionProcesses(home) {
  const isOfSession = (pid) => /^\d+$/.test(pid) && proc(pid, "cmdline").includes(`${home}/sessions/`);
  return [...new Set(readdirSync("/proc").filter(isOfSession).flatMap(treeOf))];
}

export function pssMb(pids) {
  return sum(pids.map((pid) => Number(/^Pss:\s+(\d+)/m.exec(proc(pid, "smaps_rollup"))?.[1] ?? 0))) / 1024;
}
