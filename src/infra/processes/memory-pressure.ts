/** Whether a Linux machine, or a cgroup that holds this process, is short of memory. */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../core/errors.ts";

const SHORT_BELOW_PERCENT = 10; // @limit shortOfMemoryPercent

/** For each version of cgroups: our line in /proc/self/cgroup, where the tree is mounted, and the names of its figures. */
const HIERARCHIES = [
  {
    line: /^0::(.*)/m,
    mount: "sys/fs/cgroup",
    limits: ["memory.max", "memory.high"],
    used: "memory.current",
    prefix: "",
  },
  {
    line: /^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)/m,
    mount: "sys/fs/cgroup/memory",
    limits: ["memory.limit_in_bytes"],
    used: "memory.usage_in_bytes",
    prefix: "total_",
  },
];

/** `root` stands for `/`. The cache of files counts as free, since the kernel gives it up when asked. */
export function isLinuxShortOfMemory(root = "/"): boolean {
  const read = (...path: string[]) => attempt(() => readFileSync(join(root, ...path), "utf8")) ?? "";
  const machine = read("proc/meminfo");
  if (isShort(figure(machine, "MemAvailable:"), figure(machine, "MemTotal:"))) return true;
  return HIERARCHIES.some(({ line, mount, limits, used, prefix }) =>
    // A limit on any group above ours binds too, and a container sees its own group as the top one.
    upFrom(line.exec(read("proc/self/cgroup"))?.[1]).some((group) => {
      const limit = Math.min(...limits.map((name) => Number(read(mount, group, name)) || Infinity));
      if (limit === Infinity) return false;
      const stat = read(mount, group, "memory.stat");
      const cache = figure(stat, `${prefix}active_file`) + figure(stat, `${prefix}inactive_file`);
      return isShort(limit - Number(read(mount, group, used)) + cache, limit);
    }),
  );
}

function isShort(available: number, total: number): boolean {
  return 100 * available < SHORT_BELOW_PERCENT * total;
}

/** NaN where the text lacks the figure, which then shows no shortage. */
function figure(text: string, name: string): number {
  return Number(new RegExp(`^${name} +(\\d+)`, "m").exec(text)?.[1]);
}

function upFrom(group: string | undefined): string[] {
  if (!group?.startsWith("/")) return [];
  return group === "/" ? [group] : [group, ...upFrom(dirname(group))];
}
