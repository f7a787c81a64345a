/** Confines code in new Linux namespaces, where it sees only what is mounted for it. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { canonical, isWithin } from "../../../core/paths.ts";
import { isWsl } from "../../../core/wsl.ts";
import { PROMISES, type Promised } from "../../../device/device.ts";
import { processTable } from "../../../infra/processes/processes.ts";
import { findTrustedProgram } from "../../programs/programs.ts";
import { isVisible, type Policy, type Rule } from "../policy/policy.ts";
import { type BackEnd, failureOf, type LaunchOptions, LINUX, noLongerWorks } from "./back-end.ts";
import { forEverySpelling } from "./spellings.ts";
import { withoutVmSockets } from "./vm-sockets.ts";

export const bubblewrap: BackEnd = {
  title: "bubblewrap",
  system: LINUX,
  isTested: true,
  program: "bwrap",
  enforces: PROMISES,
  hasOwnFileSystem: true,
  hasOwnNetwork: true,
  hasOwnProcesses: true,
  wrapperStays: true,
  cleansUpOnSigterm: false,
  teamWeakness: undefined,

  async probe() {
    const bwrap = findTrustedProgram("bwrap");
    if (!bwrap) {
      const remedy = "Install bubblewrap: sudo apt install bubblewrap (or dnf, or pacman).";
      return { obstacle: { problem: "bwrap is not installed.", remedy } };
    }
    const mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"];
    const [program = bwrap, ...args] = bubblewrapCommand(bwrap);
    const problem = await failureOf(program, [...args, ...ISOLATION, ...mounts, "/bin/sh", "-c", ":"]);
    return problem === undefined
      ? {}
      : { obstacle: { problem, remedy: bubblewrapRemedy(problem, hostSigns()) } };
  },

  launch(asked, { pythons, hostsFile, replacedFiles = [], runtime }) {
    const bwrap = findTrustedProgram("bwrap", pythons.supplied);
    if (!bwrap) throw noLongerWorks("bwrap is not installed");
    const covered = replacedFiles.map(({ path }) => path);
    const { policy, hidesAll, reach } = forEverySpelling(asked, covered);
    const gaps: Promised[] = hidesAll ? [] : ["hidden_files"];
    // The kernel exempts root from RLIMIT_NPROC.
    if (IS_ROOT) gaps.push("processes");
    // Abstract sockets come with the network.
    if (policy.network) gaps.push("unix_sockets");
    const command = bubblewrapCommand(bwrap);
    const start = isWsl() ? withoutVmSockets(command, runtime) : command;
    const wrapperFor = (rules: Rule[]) => [
      ...start,
      ...bubblewrapArguments({ ...policy, rules }, hostsFile, replacedFiles),
      ...SEALED_FOR_ROOT,
    ];
    const late = lateMounts(policy);
    const early = policy.rules.filter((rule) => !late.has(rule));
    const waiting =
      !reach && late.size > MOST_HIDDEN_BY_ARGUMENT
        ? { wrapper: [...wrapperFor(early), ...WAIT_FOR_MOUNTS], mounts: [...late] }
        : undefined;
    return { wrapper: wrapperFor(policy.rules), waiting, temp: tempInside(policy), gaps, reach };
  },
};

// Bubblewrap's time grows with the square of the number of mounts, and it takes at most 9,000 arguments.
const MOST_HIDDEN_BY_ARGUMENT = 100;
// The interpreter may run the project's code as it starts, so the system's shell does the waiting, on descriptor 3.
const WAIT_FOR_MOUNTS = ["/bin/sh", "-c", 'echo >&3 && read -r _ <&3 && exec "$@" 3>&-', "sh"];

/** The hidden paths that have nothing to show inside them. */
function lateMounts({ rules, links }: Policy): Set<Rule> {
  const shown = [...rules.filter(isVisible), ...links];
  const isEmpty = (folder: string) => !shown.some(({ path }) => isWithin(path, folder));
  return new Set(
    rules.filter(
      ({ path, access }) => access === "hidden_file" || (access === "hidden_folder" && isEmpty(path)),
    ),
  );
}

export const ISOLATION = [
  // New user, mount, pid, network, IPC and UTS namespaces. A new network also cuts off abstract sockets.
  "--unshare-all",
  "--unshare-user",
  // Root keeps its uid, to reach an interpreter under a 0700 folder, but none of its powers.
  ...["--cap-drop", "ALL"],
  // A double-forked child would otherwise outlive a killed supervisor.
  "--die-with-parent",
  // No controlling terminal to push input into.
  "--new-session",
  // The launcher is process 1: code cannot signal it, and its end is the end of every process.
  "--as-pid-1",
];

const IS_ROOT = process.getuid?.() === 0;
// Root owns the devices, so it could change their modes without any power. Bubblewrap has no read-only bind for a device,
// but its binds keep the flags of the mount that they come from.
const READ_ONLY_DEV = '/bin/mount -o remount,bind,ro /dev && exec "$@"';

/** Root could otherwise set the kernel's parameters, and through core_pattern run a program outside. */
const SEALED_FOR_ROOT = IS_ROOT ? ["--remount-ro", "/proc"] : [];

/** For root, `unshare` and `sh` come first. Each replaces itself with the next, so no process is added. */
function bubblewrapCommand(bwrap: string): string[] {
  return IS_ROOT
    ? [
        findTrustedProgram("unshare") ?? "/usr/bin/unshare",
        "-Urm",
        "/bin/sh",
        "-c",
        READ_ONLY_DEV,
        "sh",
        bwrap,
      ]
    : [bwrap];
}

/** The private temp folder stands in for /tmp, unless the real one has been granted. */
export function tempInside({ rules, temp }: Policy): string | undefined {
  return !temp || rules.some(({ path }) => isWithin("/tmp", path)) ? temp : "/tmp";
}

export function bubblewrapArguments(
  policy: Policy,
  hostsFile?: string,
  replacedFiles: LaunchOptions["replacedFiles"] = [],
): string[] {
  const { rules, links, temp, network, devices } = policy;
  const hasPrivateTmp = tempInside(policy) === "/tmp";
  const parents = hasPrivateTmp ? parentsUnderTmp(policy) : [];
  const [atRoot, others] = [
    rules.filter(({ path }) => path === "/"),
    rules.filter(({ path }) => path !== "/"),
  ];
  const emptyFolders = [
    ...parents,
    ...rules.filter(({ access }) => access === "hidden_folder").map(({ path }) => path),
  ];
  return [
    ...ISOLATION,
    ...(network ? ["--share-net"] : []),
    // The root starts empty. A read-only / would still let code connect to the host's sockets.
    ...atRoot.flatMap(mount),
    ...["--proc", "/proc", "--dev", "/dev"],
    ...devices.flatMap((path) => ["--dev-bind-try", path, path]),
    // multiprocessing keeps its semaphores in /dev/shm. That lies on disk here, where the disk limit sees it.
    ...(temp ? ["--bind", join(temp, ".shm"), "/dev/shm"] : []),
    ...(temp && hasPrivateTmp ? ["--bind", temp, "/tmp"] : []),
    ...parents.flatMap((path) => ["--tmpfs", path]),
    ...others.flatMap(mount),
    // The hosts file leads the names of granted services to their relays.
    ...(hostsFile ? ["--ro-bind", hostsFile, canonical("/etc/hosts")] : []),
    ...replacedFiles.flatMap(({ path, copy }) => ["--ro-bind", copy, path]),
    ...links.flatMap(({ path, target }) => ["--symlink", target, path]),
    // Until it is sealed, each empty folder is a writable tmpfs of half the machine's memory.
    ...[...emptyFolders, "/dev", ...(atRoot.length ? [] : ["/"])].flatMap((path) => ["--remount-ro", path]),
    ...["--chdir", temp ?? "/"],
  ];
}

function mount({ path, access }: Rule): string[] {
  switch (access) {
    case "read":
      return ["--ro-bind-try", path, path];
    case "write":
      return ["--bind", path, path];
    case "hidden_folder":
      return ["--tmpfs", path];
    case "hidden_file":
      // A device on a mount that forbids devices: opening it is refused, and never looks like an empty file.
      return ["--ro-bind", "/dev/null", path];
  }
}

/** The way to a mount under /tmp would otherwise be writable folders that pass for the host's. */
export function parentsUnderTmp({ rules, links }: Policy): string[] {
  const tops = [...rules, ...links].flatMap(({ path }) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? []);
  return [...new Set(tops)].filter((top) => !rules.some(({ path }) => path === top));
}

interface HostSigns {
  appArmorRestrictsNamespaces: boolean;
  inContainer: boolean;
}

export function isInContainer(): boolean {
  return ["/.dockerenv", "/run/.containerenv"].some(existsSync);
}

function hostSigns(): HostSigns {
  return {
    appArmorRestrictsNamespaces:
      processTable.kernelSetting("kernel/apparmor_restrict_unprivileged_userns") === "1",
    inContainer: isInContainer(),
  };
}

const APPARMOR_REMEDY =
  "Ubuntu 24.04 lets only programs with an AppArmor profile make user namespaces. Load bubblewrap's, once: " +
  "sudo apt install apparmor-profiles && " +
  "sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && " +
  "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";

const DOCKER_REMEDY =
  "Docker's default profile forbids new namespaces and a fresh /proc. Landlock works there as it is. For " +
  "bubblewrap, start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
  "--security-opt systempaths=unconfined, which weakens the container's own isolation.";

export function bubblewrapRemedy(problem: string, host: HostSigns): string {
  if (/RTM_NEWADDR|uid map/.test(problem)) return APPARMOR_REMEDY;
  if (host.inContainer || /mount proc/.test(problem)) return DOCKER_REMEDY;
  if (host.appArmorRestrictsNamespaces) return APPARMOR_REMEDY;
  return `Allow user namespaces: sudo sysctl user.max_user_namespaces=15000. If this is a container: ${DOCKER_REMEDY}`;
}
