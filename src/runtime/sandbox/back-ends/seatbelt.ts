/** Confines code on macOS, with a profile for `sandbox-exec`. */

import type { Access, Policy } from "../policy/policy.ts";
import { allPromisesBut, type BackEnd, failureOf } from "./back-end.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

export const seatbelt: BackEnd = {
  title: "Seatbelt",
  system: { platform: "darwin", title: "macOS" },
  isTested: false,
  enforces: allPromisesBut("descendants", "processes"),
  hasOwnFileSystem: false,
  hasOwnNetwork: false,
  hasOwnProcesses: false,
  wrapperStays: false,
  cleansUpOnSigterm: false,
  teamWeakness: "only Seatbelt, which limits neither its memory nor its processes",

  async probe() {
    const problem = await failureOf(SANDBOX_EXEC, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
    const remedy =
      "Seatbelt cannot start inside another sandbox. Run the MCP server outside the client's own.";
    return problem === undefined ? {} : { obstacle: { problem, remedy } };
  },

  launch: (policy, { gpu }) => ({
    wrapper: [SANDBOX_EXEC, ...seatbeltArguments(policy, gpu)],
    // The rule that opens the network opens Unix sockets too.
    gaps: policy.network ? ["unix_sockets"] : [],
  }),
};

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
