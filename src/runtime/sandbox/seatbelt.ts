import type { Access, Policy } from "./policy.ts";

export const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

const BASE = [
  "(version 1)",
  "(deny default)",
  // Apple's own list of what any process needs in order to start.
  '(import "system.sb")',
  "(allow process-fork process-exec sysctl-read file-read-metadata)",
  "(allow signal process-info* (target same-sandbox))",
  // multiprocessing's locks and shared memory.
  "(allow ipc-posix-sem ipc-posix-shm)",
];

const METAL = [
  "(allow iokit-open iokit-get-properties)",
  '(allow mach-lookup (global-name "com.apple.MTLCompilerService"))',
];

const OPERATIONS: Record<Access, string> = {
  read: "allow file-read* file-map-executable",
  write: "allow file-read* file-map-executable file-write* network-bind network-outbound",
  hidden_folder: "deny file-read-data file-write*",
  hidden_file: "deny file-read-data file-write*",
};

/** Paths go in as parameters, so that no folder's name is ever read as part of the profile. */
export function seatbeltArguments({ rules, network }: Policy, hasGpu = false): string[] {
  const profile = [
    ...BASE,
    ...(network ? ["(allow network* system-socket mach-lookup)"] : []),
    ...(hasGpu ? METAL : []),
    // The last rule that matches decides, as in the policy.
    ...rules.map(({ access }, index) => `(${OPERATIONS[access]} (subpath (param "PATH${index}")))`),
  ];
  return [...rules.flatMap(({ path }, index) => ["-D", `PATH${index}=${path}`]), "-p", profile.join("\n")];
}
