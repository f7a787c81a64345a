/** The process table of Linux, read from /proc. */

import { closeSync, openSync, readFileSync, readlinkSync, readSync, statSync, writeFileSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import { KB, MB } from "../../core/text.ts";
import { isLinuxShortOfMemory } from "./memory-pressure.ts";
import type { Listeners, ProcessStat, ProcessTable } from "./process-table.ts";

const TICKS_PER_SECOND = 100;

export const procTable: ProcessTable = {
  isExact: true,
  async readAhead() {},
  noteChange() {},
  pids,
  newestPid: () => Number(kernelSetting("kernel/ns_last_pid")) || undefined,
  stat,
  parentOf: (pid) => stat(pid)?.parent ?? 0,

  isRunning(pid, startTime) {
    const found = stat(pid);
    return found !== undefined && !found.isZombie && (!startTime || startTime === found.startTime);
  },

  isSameStart: (startTime, noted) => startTime === noted,

  isInBackground() {
    const own = stat(process.pid);
    return own !== undefined && own.foregroundGroup > 0 && own.foregroundGroup !== own.group;
  },

  commandLine,
  foldersOf: (pids) => pids.flatMap((pid) => attempt(() => readlinkSync(`/proc/${pid}/cwd`)) ?? []),
  allCommandLines: async () => pids().map(commandLine).join("\n"),

  /** The device is not compared, since on Btrfs a file's differs from its lock's. */
  lockHolders(paths) {
    const locks = read("locks").matchAll(/^\d+: FLOCK +\w+ +WRITE (\d+) \w+:\w+:(\d+) /gm);
    const byInode = new Map([...locks].map(([, pid, inode]) => [inode, Number(pid)]));
    const holderOf = (path: string) =>
      byInode.get(`${attempt(() => statSync(path, { bigint: true }).ino)}`) ?? 0;
    return new Map(paths.map((path) => [path, holderOf(path)] as const).filter(([, pid]) => pid > 0));
  },

  marked: async (mark) => pids().filter((pid) => markOf(pid) === mark && !stat(pid)?.isZombie),
  markVariables: () => ({}),

  socketNames: () => [...new Set(read("net/unix").match(/(?<=\d )\/.*/g))],

  roughMemory,
  exactMemory: (pid) =>
    sumOfFields(read(`${pid}/smaps_rollup`), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)/gm) ||
    roughMemory(pid),
  mappedInodes: async (pids) => pids.flatMap(mappedInodes),
  reservedForCode,

  threadsOf: (pid) => attempt(() => namesIn(`/proc/${pid}/task`).map(Number)) ?? [],
  setOomScore: (pid, score) => write(`${pid}/oom_score_adj`, score),

  setSessionNiceness(pid, niceness) {
    const group = read(`${pid}/autogroup`);
    if (group && !group.endsWith(` nice ${niceness}\n`)) write(`${pid}/autogroup`, niceness);
  },

  hasListenerOn(port) {
    const hex = port.toString(16).toUpperCase().padStart(4, "0");
    const listening = new RegExp(`^ *\\d+: \\w+:${hex} \\S+ 0A `, "m");
    return ["tcp", "tcp6"].some((table) => listening.test(read(`self/net/${table}`)));
  },

  listenersBeside,
  bootId: () => kernelSetting("kernel/random/boot_id"),
  kernelSetting,
  isShortOfMemory: () => isLinuxShortOfMemory(),
};

// 0.0.0.0, 127.0.0.1, ::, ::1 and ::ffff:127.0.0.1, as the kernel of a little-endian machine writes them.
const LOOPBACK_LISTENER = /^ *\d+: (?:0+|(?:0{16}FFFF0000)?0100007F|0{24}01000000):(\w{4}) \S+ 0A /gm;

/** The kernel walks the whole machine's connections to list a network's, while its counts, which are held open, cost nearly nothing. */
function listenersBeside(pid: number): Listeners {
  const counts = ["sockstat", "sockstat6"].flatMap(
    (name) => attempt(() => openSync(`/proc/${pid}/net/${name}`, "r")) ?? [],
  );
  const buffer = Buffer.alloc(512);
  const inUse = (file: number) => {
    const length = attempt(() => readSync(file, buffer, 0, buffer.length, 0)) ?? 0;
    return Number(/^TCP6?: inuse (\d+)/m.exec(buffer.toString("latin1", 0, length))?.[1] ?? 0);
  };
  return {
    sockets: () => counts.reduce((sum, file) => sum + inUse(file), 0),
    ports() {
      const found = (read(`${pid}/net/tcp`) + read(`${pid}/net/tcp6`)).matchAll(LOOPBACK_LISTENER);
      return [...new Set([...found].map(([, hex = ""]) => Number.parseInt(hex, 16)))].sort((a, b) => a - b);
    },
    close() {
      for (const file of counts.splice(0)) closeSync(file);
    },
  };
}

function read(path: string): string {
  return attempt(() => readFileSync(`/proc/${path}`, "utf8")) ?? "";
}

function write(path: string, value: number): void {
  attempt(() => writeFileSync(`/proc/${path}`, String(value)));
}

function pids(): number[] {
  return namesIn("/proc").map(Number).filter(Number.isInteger);
}

function stat(pid: number): ProcessStat | undefined {
  const text = read(`${pid}/stat`);
  if (!text) return undefined;
  // The command's name comes before these fields, and may itself hold spaces and brackets.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    foregroundGroup: Number(fields[5]),
    isZombie: fields[0] === "Z",
    startTime: fields[19] ?? "",
    threads: Number(fields[17]),
    cpuSeconds: fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_PER_SECOND,
  };
}

function commandLine(pid: number): string {
  return read(`${pid}/cmdline`);
}

/** The mark is the hard limit on file locks: Linux has long ignored that limit, and no exec resets it. */
function markOf(pid: number): number {
  return Number(/^Max file locks +\S+ +(\d+) /m.exec(read(`${pid}/limits`))?.[1]);
}

function mappedInodes(pid: number): number[] {
  return [...read(`${pid}/maps`).matchAll(/^\S+ .w.s \S+ \S+ (\d+)/gm)].map(([, inode]) => Number(inode));
}

function roughMemory(pid: number): number {
  return sumOfFields(read(`${pid}/status`), /^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)/gm);
}

function sumOfFields(text: string, fields: RegExp): number {
  return [...text.matchAll(fields)].reduce((sum, [, kb]) => sum + Number(kb) * KB, 0);
}

function kernelSetting(path: string): string | undefined {
  return read(`sys/${path}`).trim() || undefined;
}

/** Newer versions of Node reserve 512 MB for compiled code, which takes no memory. */
function reservedForCode(): number {
  const sizes = [...read("self/maps").matchAll(/^(\w+)-(\w+) rwxp/gm)].map(
    ([, start, end]) => Number(`0x${end}`) - Number(`0x${start}`),
  );
  // Neighbouring ranges of two threads show as one, so the size is not read from here.
  return sizes.some((size) => size >= 256 * MB) ? 512 * MB : 0;
}
