/** Confines code with Landlock and seccomp, which need no privilege. `confine.py` makes the system calls. */

import { spawnSync } from "node:child_process";
import { lstatSync, readdirSync, type Stats, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { childOf } from "../../../core/paths.ts";
import type { Promised } from "../../../device/device.ts";
import { isVisible, type Policy } from "../policy/policy.ts";
import {
  allPromisesBut,
  type BackEnd,
  type Helpers,
  type Launch,
  type LaunchOptions,
  LINUX,
  noLongerWorks,
} from "./back-end.ts";

export const landlock: BackEnd = {
  title: "Landlock",
  system: LINUX,
  isTested: true,
  enforces: allPromisesBut("hidden_host", "descendants", "processes"),
  hasOwnFileSystem: false,
  hasOwnNetwork: false,
  hasOwnProcesses: false,
  wrapperStays: true,
  cleansUpOnSigterm: true,
  teamWeakness: "only Landlock, under which it shares /dev/shm and can stat other people's files",

  async probe(host) {
    const helpers = await host.helpers();
    const python = helpers && pythonForLandlock(helpers);
    if (python) {
      const support = landlockSupport(python, helpers.runtime);
      return { warnings: landlockGaps(support).map(({ warning }) => warning), version: `ABI ${support.abi}` };
    }
    const problem =
      "This kernel does not offer Landlock, or no Python outside the project has ctypes to ask for it.";
    const remedy = "Use Linux 5.13 or later with landlock in its lsm= boot option, or install bubblewrap.";
    return { obstacle: { problem, remedy } };
  },

  launch(policy, options) {
    const python = pythonForLandlock(options);
    if (!python) throw noLongerWorks("Landlock does not work here");
    return landlockLaunch(policy, python, options.runtime, options);
  },
};

interface LandlockRule {
  path: string;
  access: "list" | "read" | "write" | "write_unlisted" | "write_unread";
}

const UNIX_SOCKET_ABI = 9;

const ALWAYS: LandlockRule[] = [
  ...["null", "zero", "full", "random", "urandom"].map((name) => ({
    path: `/dev/${name}`,
    access: "write" as const,
  })),
  // multiprocessing keeps its semaphores in /dev/shm, which is the host's own, since Landlock mounts nothing.
  { path: "/dev/shm", access: "write_unlisted" },
  // Landlock itself closes the environment, memory and descriptors of processes outside.
  { path: "/proc", access: "read" },
  // DuckDB aborts where it can see the machine's limits on memory and CPU, and is refused them.
  { path: "/sys/fs/cgroup", access: "read" },
  // pip does without this file where it is absent, and gives up where it is refused.
  { path: "/etc/debian_version", access: "read" },
];

interface LandlockSupport {
  /** 0 where the kernel has no Landlock, or the Python no ctypes. */
  abi: number;
  /** Whether this machine's system calls are known to the seccomp filter. */
  filter: boolean;
  /** Whether a trial of the broker worked. It checks the calls that Landlock itself lets through. */
  broker: boolean;
}

const MOST_ARGUMENTS = 400;
const ASK_MS = 20_000;
const supportByPython = new Map<string, LandlockSupport>();

function confineCommand(python: string, runtime: string): [string, ...string[]] {
  return [python, "-I", "-S", join(runtime, "confine.py")];
}

/** Asks this kernel, since a session can wake on another. `python` runs unconfined. */
function landlockSupport(python: string, runtime: string): LandlockSupport {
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

/** Undefined where no Python has ctypes, and on a kernel without Landlock. */
function pythonForLandlock({ pythons, runtime }: Helpers): string | undefined {
  return pythons.find(({ program }) => landlockSupport(program, runtime).abi > 0)?.program;
}

/** `python` runs unconfined. */
export function landlockLaunch(
  policy: Policy,
  python: string,
  runtime: string,
  { rulesFile, ports = [] }: Partial<LaunchOptions> = {},
): Launch {
  const support = landlockSupport(python, runtime);
  const rules = landlockRules(policy, (path) => attempt(() => readdirSync(path)) ?? []);
  const listed = rules.map(({ access, path }) => `${access}=${path}`);
  const isLong = rulesFile && listed.length > MOST_ARGUMENTS;
  if (isLong) writeFileSync(rulesFile, listed.join("\0"));
  const settings = [
    ...(policy.network ? ["network"] : []),
    ...(support.broker ? ["broker", ...ports.map((port) => `listen:${port}`)] : []),
    ...(isLong ? [`rules=${rulesFile}`] : listed),
  ];
  return {
    wrapper: [...confineCommand(python, runtime), ...settings, "--"],
    canListen: support.broker,
    gaps: landlockGaps(support).map(({ promise }) => promise),
    reach: reachOf(rules),
  };
}

/** Landlock can only allow. To leave something out, each of its siblings is allowed by name. */
export function landlockRules(
  { rules, devices }: Policy,
  listFolder: (folder: string) => string[],
): LandlockRule[] {
  const hidden = new Set<string>();
  /** The folders above what is hidden, each with whether that is only files. */
  const above = new Map<string, boolean>();
  for (const { path, access } of rules.filter((rule) => !isVisible(rule))) {
    hidden.add(path);
    for (let folder = path; folder !== "/"; ) {
      folder = dirname(folder);
      above.set(folder, access === "hidden_file" && above.get(folder) !== false);
    }
  }
  function around(path: string, access: "read" | "write"): LandlockRule[] {
    if (hidden.has(path)) return [];
    if (!above.has(path)) return [{ path, access }];
    // Python cannot import from a folder that it cannot list. A right on a folder holds for what is hidden in it too.
    return [
      { path, access: access === "write" && above.get(path) ? "write_unread" : "list" },
      ...listFolder(path).flatMap((name) => around(childOf(path, name), access)),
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

/** A rule belongs to a file and not to its name, so it follows a rename and is lost by a replacement. */
function reachOf(rules: LandlockRule[]): NonNullable<Launch["reach"]> {
  const statOf = (path: string) => attempt(() => lstatSync(path, { throwIfNoEntry: false }));
  const inodeOf = (stats: Stats | undefined) => `${stats?.dev} ${stats?.ino}`;
  const accesses = new Map<string, LandlockRule["access"]>();
  for (const { path, access } of rules) {
    const stats = statOf(path);
    // The kernel holds on to a file that has a rule, so no other can get its number. A link gets no rule.
    if (stats && !stats.isSymbolicLink()) accesses.set(inodeOf(stats), access);
  }
  const opens = (stats: Stats | undefined) => ["read", "write"].includes(accesses.get(inodeOf(stats)) ?? "");
  return () => {
    const folders = new Map<string, boolean>();
    const isInOpenFolder = (path: string): boolean => {
      const folder = dirname(path);
      if (!folders.has(folder))
        folders.set(folder, opens(statOf(folder)) || (folder !== "/" && isInOpenFolder(folder)));
      return folders.get(folder) === true;
    };
    return (path) => {
      if (isInOpenFolder(path)) return "open";
      const stats = statOf(path);
      if (opens(stats)) return "open";
      return !stats || stats.isSymbolicLink() || accesses.has(inodeOf(stats)) ? undefined : "closed";
    };
  };
}

/** The ways out that this machine leaves open and another would not. Bubblewrap closes them all. */
export function landlockGaps({
  abi,
  filter,
  broker,
}: LandlockSupport): { promise: Promised; warning: string }[] {
  const gaps: [boolean, Promised, string][] = [
    [!broker, "files", "change the mode and times of your files, and disturb your other processes"],
    [!filter, "network", "use the network"],
    [!broker && abi < UNIX_SOCKET_ABI, "unix_sockets", "connect to your Unix sockets, such as Docker's"],
  ];
  return gaps.flatMap(([isOpen, promise, what]) =>
    isOpen ? [{ promise, warning: `Code can ${what}.` }] : [],
  );
}
