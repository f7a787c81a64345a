import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { isLinuxShortOfMemory } from "./memory-pressure.ts";

const machine = (available) => ({
  "proc/meminfo": `MemTotal:  1000 kB\nMemFree:  5 kB\nMemAvailable:  ${available} kB\n`,
});
const group = (path, limits, used, cache) => ({
  ...machine(900),
  "proc/self/cgroup": "0::/user.slice/app\n",
  ...Object.fromEntries(
    Object.entries({
      max: "max",
      high: "max",
      ...limits,
      current: used,
      stat: `anon 1\ninactive_file ${cache}\nactive_file ${cache}`,
    }).map(([name, value]) => [`sys/fs/cgroup/${path}/memory.${name}`, `${value}\n`]),
  ),
});

test.for([
  ["a tenth available, though little is free", machine(100), false],
  ["less than a tenth available", machine(99), true],
  ["nothing to read", {}, false],
  ["a group with no limit", group("user.slice/app", {}, 950, 0), false],
  ["a full group", group("user.slice/app", { max: 1000 }, 950, 0), true],
  ["a group that is full of cached files", group("user.slice/app", { max: 1000 }, 1000, 50), false],
  ["a throttled group above ours", group("user.slice", { high: 1000 }, 950, 0), true],
  ["a container's group, mounted as the top", group("", { max: 1000 }, 950, 0), true],
  [
    "a full group of version 1",
    {
      "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/abc\n",
      "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
      "sys/fs/cgroup/memory/memory.usage_in_bytes": "990\n",
      "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 10\ntotal_active_file 10\n",
    },
    true,
  ],
])("with %s", ([, files, isShort]) => {
  const root = scratchFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  expect(isLinuxShortOfMemory(root)).toBe(isShort);
});
