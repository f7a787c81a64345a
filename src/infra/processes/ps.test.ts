import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { needs, python } from "../../../test/support/programs.ts";
import { kill } from "./processes.ts";
import { footprintsIn, psTable } from "./ps.ts";
import { readableIn, rowsIn, SAME_PROCESS_MS } from "./ps-listing.ts";
import { ListedTree } from "./ps-tree.ts";

test("the columns of Apple's ps and top, and of procps, are read", () => {
  const rows =
    rowsIn(`  412     1   412    0 Ss    10240  61:02.50 Fri Jan  1 00:00:07 2027     /bin/sh -c a b
  413   412   412    0 Z         0   0:00.00 Mon Jan 11 00:00:00 2027     <defunct>
    414     412     414     414 Sl+   4 1-02:00:03 Fri Jan  1 00:00:08 2027 node`);
  expect([...rows.values()]).toMatchObject([
    {
      session: 412,
      foregroundGroup: -1,
      cpuSeconds: 3662.5,
      startTime: "1798761607",
      command: "/bin/sh -c a b",
    },
    { parent: 412, isZombie: true },
    { session: 0, foregroundGroup: 414, cpuSeconds: 93_603, residentBytes: 4096 },
  ]);
  expect([...readableIn("  412 sh -c a A=1\n  413 (sh)\n")]).toEqual([412]);
  expect([...footprintsIn("Processes: 2 total\nPID    MEM  \n412    12M+ \n9*     1024K\n")]).toEqual([
    [412, 12 * 2 ** 20],
    [9, 2 ** 20],
  ]);
});

test("a start tells a process from an earlier one, also as Claude Code notes it", () => {
  const env = { LC_ALL: "C", TZ: "UTC" };
  const printed = execFileSync("/bin/ps", ["-o", "lstart=", "-p", `${process.pid}`], {
    env,
    encoding: "utf8",
  });
  const starts = [
    psTable.stat(process.pid)?.startTime,
    printed,
    "an unknown form",
    "Thu Jan  1 00:00:00 2015",
  ];
  expect(starts.map((start) => psTable.isRunning(process.pid, start))).toEqual([true, true, true, false]);
});

const LEAVES_ORPHANS = `import mmap, subprocess, sys
def orphan(**how): return subprocess.check_output("sleep 99 >/dev/null & echo $!", shell=True, **how).decode().strip()
with open("mapped", "w+b") as file:
    file.truncate(8)
    held = mmap.mmap(file.fileno(), 8)
print(orphan(env={}), orphan(start_new_session=True), flush=True)
sys.stdin.read()`;

test("a tree holds its orphans, by their group or their mark, and lsof tells of their files", async (context) => {
  needs(context, "lsof");
  const cwd = join(scratchFolder(), "é é");
  mkdirSync(cwd);
  const mark = 2 ** 52 + process.pid;
  const root = spawn(python, ["-c", LEAVES_ORPHANS], {
    cwd,
    detached: true,
    env: psTable.markVariables(mark),
  });
  const outsider = spawn("sleep", ["99"]);
  const [inGroup, daemon] = String(await once(root.stdout, "data"))
    .split(" ")
    .map(Number);
  onTestFinished(() => [root.pid, outsider.pid, inGroup, daemon].forEach(kill));
  const tree = new ListedTree(root.pid, mark);
  const members = () => {
    psTable.noteChange();
    return tree.list().flatMap(({ pid, isZombie }) => (isZombie ? [] : pid));
  };
  const childProcess = process.getBuiltinModule("node:child_process");
  const { spawnSync } = childProcess;
  const runs = vi.spyOn(childProcess, "spawnSync");
  onTestFinished(() => vi.restoreAllMocks());
  // A `ps` that fails in silence leaves the tree in doubt, and the daemon is asked about again.
  runs.mockImplementation((program, args, how) => spawnSync(args[0] === "eww" ? "true" : program, args, how));
  expect([members(), tree.isCurrent]).toEqual([[root.pid, inGroup], false]);
  runs.mockImplementation(spawnSync);
  expect([new Set(members()), tree.isCurrent]).toEqual([new Set([root.pid, daemon, inGroup]), true]);

  runs.mockImplementation((_, args, how) => spawnSync("no-such-ps", args, how));
  expect([members()[0], tree.isCurrent, psTable.isRunning(daemon, "1000000000")]).toEqual([
    root.pid,
    false,
    true,
  ]);
  vi.spyOn(Date, "now").mockReturnValue(Date.now() + SAME_PROCESS_MS);
  expect(members()).toEqual([root.pid]);
  vi.restoreAllMocks();

  expect(new Set(await psTable.marked(mark))).toEqual(new Set([root.pid, daemon]));
  expect(psTable.foldersOf([root.pid])).toEqual([cwd]);
  expect(await psTable.mappedInodes([root.pid])).toContain(statSync(join(cwd, "mapped")).ino);
  root.stdin.end();
  await once(root, "exit");
  expect(new Set(members())).toEqual(new Set([daemon, inGroup]));

  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  expect(psTable.hasListenerOn(port)).toBe(true);
  await once(server.close(), "close");
  expect(psTable.hasListenerOn(port)).toBe(false);
});
