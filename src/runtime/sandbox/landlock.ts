import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { unless } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { Promised } from "../../device/device.ts";
import { isVisible, type Policy } from "./policy.ts";

export interface LandlockRule {
  path: string;
  access: "list" | "read" | "write" | "write_unlisted";
}

const UNIX_SOCKET_ABI = 9;

const ALWAYS: LandlockRule[] = [
  ...["null", "zero", "full", "random", "urandom"].map((name) => ({
    path: `/dev/${name}`,
    access: "write" as const,
  })),
  // The host's own, since Landlock mounts nothing. multiprocessing needs it for its semaphores.
  { path: "/dev/shm", access: "write_unlisted" },
  // Landlock itself closes the environment, memory and descriptors of processes outside.
  { path: "/proc", access: "read" },
  // pip does without this file where it is absent, and gives up where it is refused.
  { path: "/etc/debian_version", access: "read" },
];

export interface LandlockSupport {
  /** 0 where the kernel has no Landlock, or the Python no ctypes. */
  abi: number;
  /** Whether this machine's system calls are known to the seccomp filter. */
  filter: boolean;
  /** Whether a trial of the broker worked. It checks the calls that Landlock itself lets through. */
  broker: boolean;
}

const ASK_MS = 20_000;
const supportByPython = new Map<string, LandlockSupport>();

function confineCommand(python: string, runtime: string): [string, ...string[]] {
  return [python, "-I", "-S", join(runtime, "confine.py")];
}

/** Asks this kernel, since a session can wake on another. `python` runs unconfined. */
export function landlockSupport(python: string, runtime: string): LandlockSupport {
  const known = supportByPython.get(python);
  if (known) return known;
  const [program, ...args] = confineCommand(python, runtime);
  const asked = spawnSync(program, [...args, "support"], { cwd: "/", env: {}, timeout: ASK_MS });
  // A failure may pass, so it is not remembered.
  if (asked.status !== 0) return { abi: 0, filter: false, broker: false };
  const support: LandlockSupport = JSON.parse(asked.stdout.toString());
  supportByPython.set(python, support);
  return support;
}

/** The command to confine goes after `wrapper`. `python` runs unconfined. */
export function landlockConfinement(
  policy: Policy,
  python: string,
  runtime: string,
): { wrapper: string[]; misses: Promised[] } {
  const support = landlockSupport(python, runtime);
  const listFolder = (path: string) => unless(["EACCES", "ENOENT"], () => readdirSync(path)) ?? [];
  const settings = [
    ...(policy.network ? ["network"] : []),
    ...(support.broker ? ["broker"] : []),
    ...landlockRules(policy, listFolder).map(({ access, path }) => `${access}=${path}`),
  ];
  return {
    wrapper: [...confineCommand(python, runtime), ...settings, "--"],
    misses: landlockMisses(support),
  };
}

/** Landlock can only allow. To leave a folder out, each of its siblings is allowed by name. */
export function landlockRules(
  { rules, devices }: Policy,
  listFolder: (folder: string) => string[],
): LandlockRule[] {
  const hidden = rules.filter((rule) => !isVisible(rule)).map(({ path }) => path);
  function around(path: string, access: "read" | "write"): LandlockRule[] {
    if (hidden.includes(path)) return [];
    if (!hidden.some((closed) => isWithin(closed, path))) return [{ path, access }];
    // Python cannot import from a folder that it cannot list.
    return [
      { path, access: "list" },
      ...listFolder(path).flatMap((name) => around(join(path, name), access)),
    ];
  }
  return [
    ...ALWAYS,
    ...devices.map((path) => ({ path, access: "write" as const })),
    ...rules.flatMap(({ path, access }) =>
      access === "read" || access === "write" ? around(path, access) : [],
    ),
  ];
}

/** The ways out that this machine leaves open and another would not. Bubblewrap closes them all. */
export function landlockGaps({ abi, filter, broker }: LandlockSupport): { promise: Promised; gap: string }[] {
  const gaps: [boolean, Promised, string][] = [
    [!broker, "files", "change the mode and times of your files, and disturb your other processes"],
    [!filter, "network", "use the network"],
    [!broker && abi < UNIX_SOCKET_ABI, "unix_sockets", "connect to your Unix sockets, such as Docker's"],
  ];
  return gaps.flatMap(([isOpen, promise, what]) => (isOpen ? [{ promise, gap: `Code can ${what}.` }] : []));
}

export function landlockMisses(support: LandlockSupport): Promised[] {
  return [...landlockGaps(support).map(({ promise }) => promise), "hidden_files", "descendants", "processes"];
}
