import { join } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import { findOwnProgram } from "../programs/programs.ts";
import type { Policy, Rule } from "./policy.ts";

export const ISOLATION = [
  // New user, mount, pid, network, IPC and UTS namespaces. The network one also ends abstract sockets.
  "--unshare-all",
  "--unshare-user",
  // Root keeps its uid, to reach an interpreter under a 0700 folder, but none of its powers.
  ...["--cap-drop", "ALL"],
  // Without this, a double-forked child would outlive a killed supervisor.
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
export const SEALED_FOR_ROOT = IS_ROOT ? ["--remount-ro", "/proc"] : [];

/** Each of these programs hands its process on to the next. */
export function bubblewrapCommand(bwrap: string): string[] {
  return IS_ROOT
    ? [findOwnProgram("unshare") ?? "/usr/bin/unshare", "-Urm", "/bin/sh", "-c", READ_ONLY_DEV, "sh", bwrap]
    : [bwrap];
}

/** The private temp folder stands in for /tmp, unless the real one has been granted. */
export function tempInside({ rules, temp }: Policy): string | undefined {
  return !temp || rules.some(({ path }) => isWithin("/tmp", path)) ? temp : "/tmp";
}

export function bubblewrapArguments(policy: Policy, hostsFile?: string): string[] {
  const { rules, links, temp, network, devices } = policy;
  const hasPrivateTmp = tempInside(policy) === "/tmp";
  const frames = hasPrivateTmp ? framesUnderTmp(policy) : [];
  const [atRoot, others] = [
    rules.filter(({ path }) => path === "/"),
    rules.filter(({ path }) => path !== "/"),
  ];
  const emptyFolders = [
    ...frames,
    ...rules.filter(({ access }) => access === "hidden_folder").map(({ path }) => path),
  ];
  return [
    ...ISOLATION,
    ...(network ? ["--share-net"] : []),
    // The root starts empty. A read-only / would still let code connect to the host's sockets.
    ...atRoot.flatMap(mount),
    ...["--proc", "/proc", "--dev", "/dev"],
    ...devices.flatMap((path) => ["--dev-bind-try", path, path]),
    // On disk, where the disk limit sees it. multiprocessing needs it for its semaphores.
    ...(temp ? ["--bind", join(temp, ".shm"), "/dev/shm"] : []),
    ...(temp && hasPrivateTmp ? ["--bind", temp, "/tmp"] : []),
    ...frames.flatMap((path) => ["--tmpfs", path]),
    ...others.flatMap(mount),
    // Leads the names of granted services to their relays.
    ...(hostsFile ? ["--ro-bind", hostsFile, canonical("/etc/hosts")] : []),
    ...links.flatMap(({ path, target }) => ["--symlink", target, path]),
    // Each of these is a writable tmpfs of half the machine's memory until now.
    ...[...emptyFolders, "/dev", ...(atRoot.length ? [] : ["/"])].flatMap((path) => ["--remount-ro", path]),
    ...["--chdir", temp ?? "/"],
  ];
}

export function mountPointsInTemp({ rules, links }: Policy): string[] {
  return [".shm", ...[...rules, ...links].flatMap(({ path }) => /^\/tmp\/([^/]+)/.exec(path)?.[1] ?? [])];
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
function framesUnderTmp({ rules, links }: Policy): string[] {
  const tops = [...rules, ...links].flatMap(({ path }) => /^\/tmp\/[^/]+(?=\/)/.exec(path) ?? []);
  return [...new Set(tops)].filter((top) => !rules.some(({ path }) => path === top));
}
