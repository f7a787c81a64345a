import { join } from "node:path";
import { reservedForCode } from "../../../core/code-range.ts";
import { MB } from "../../../core/text.ts";
import { PROMISES, type Promised, type SessionRecord } from "../../device.ts";
import { homeLinks } from "../grants/home-links.ts";
import type { Granted } from "../grants/session-grants.ts";
import { findProgram } from "../programs.ts";
import type { SessionFolder } from "../session-folder.ts";
import { findToolchains, type Toolchains } from "../toolchains.ts";
import { bubblewrapArguments, mountPointsInTemp, tempInside } from "./bubblewrap.ts";
import { environmentFor } from "./environment.ts";
import { landlockConfinement } from "./landlock.ts";
import { nodeCommand } from "./node-command.ts";
import { type Policy, policyFor } from "./policy.ts";
import { processMark } from "./processes.ts";
import { projectGit } from "./project-git.ts";
import { SANDBOX_EXEC, seatbeltArguments } from "./seatbelt.ts";
import { editableFolders, findSecretFiles, NO_SECRETS, type Secrets } from "./secret-files.ts";

/** Above the memory limit, for the launcher and for a worker that has to report running out. */
export const MEMORY_HEADROOM = 64 * MB;
export const CAN_MEASURE_PROCESSES = process.platform === "linux";
/** The folders that a sandbox expects in its temp folder. */
export const TEMP_FOLDERS = [".home", ".shm"];

const START_LAUNCHER =
  "import sys; sys.path[0] = sys.argv[1]; from _sessionwell.launcher import main; main()";

export interface LaunchPlan {
  command: string[];
  env: Record<string, string>;
  toolchains: Toolchains;
  policy: Policy;
  /** The temp folder, as code sees it. */
  temp: string;
  /** Sent to the launcher as its first line. */
  config: object;
  unenforced: Promised[];
  /** The names in the temp folder that are mounted on or from. */
  mountPoints: string[];
}

interface Confinement {
  wrapper: string[];
  temp?: string;
  misses: Promised[];
}

export function planLaunch(
  session: SessionRecord,
  { grants, aliases, values }: Granted,
  folder: SessionFolder,
  runtime: string,
): LaunchPlan {
  const record = {
    ...session,
    grants: { ...grants, read: [...grants.read, ...aliases] },
    // The home may have been moved since the session began.
    privateFolders: [...session.privateFolders, folder.home],
  };
  const toolchains = findToolchains(record.userHome);
  const secrets = secretsToHide(record);
  const git = projectGit(record, folder);
  const policy = policyFor(record, folder, [runtime, ...git.readable], secrets, toolchains);
  const { wrapper, temp = folder.temp, misses } = confine(record, policy, folder, runtime);
  if (!secrets.complete) misses.push("hidden_files");
  if (!CAN_MEASURE_PROCESSES) misses.push("memory_total");
  const memoryBytes = CAN_MEASURE_PROCESSES ? record.limits.memory_mb * MB : null;
  const rlimits = {
    RLIMIT_CORE: 0,
    RLIMIT_FSIZE: record.limits.disk_mb * MB,
    // Unlike RLIMIT_AS, this leaves alone the address space that runtimes reserve and never use.
    ...(memoryBytes && { RLIMIT_DATA: memoryBytes + MEMORY_HEADROOM }),
    // Outside a user namespace it would count every process of the user.
    ...(!misses.includes("processes") && { RLIMIT_NPROC: record.limits.processes }),
  };
  return {
    command: [...wrapper, ...git.mounts, record.interpreter.path, "-u", "-c", START_LAUNCHER, runtime],
    env: { ...environmentFor(record, folder, temp, toolchains), ...values },
    policy,
    temp,
    toolchains,
    config: {
      workdir: folder.workdir,
      project: record.project,
      rlimits,
      nodeRlimits: memoryBytes ? { RLIMIT_DATA: memoryBytes + MEMORY_HEADROOM + reservedForCode() } : {},
      memoryBytes,
      node: nodeCommand(runtime, record.limits),
      bash: toolchains.bash ?? null,
      homeLinks: homeLinks(record),
      // Bubblewrap leaves no strays, and a device that discards a moved session must not hit its new sandbox.
      mark: record.sandbox === "bubblewrap" ? null : processMark(record.sessionId),
    },
    unenforced: PROMISES.filter((promise) => misses.includes(promise)),
    mountPoints: mountPointsInTemp(policy),
  };
}

function secretsToHide(record: SessionRecord): Secrets {
  const { sandbox, project, userHome, privateFolders, interpreter } = record;
  if (sandbox !== "bubblewrap" && sandbox !== "seatbelt") return NO_SECRETS;
  const found = project
    ? findSecretFiles(project, [userHome, ...privateFolders], editableFolders(record))
    : NO_SECRETS;
  // An environment can lie outside the project, and its own pip.conf can hold a login.
  const logins = interpreter.prefixes.map((prefix) => join(prefix, "pip.conf"));
  return { ...found, files: [...found.files, ...logins] };
}

function confine(
  { sandbox, interpreter, grants }: SessionRecord,
  policy: Policy,
  folder: SessionFolder,
  runtime: string,
): Confinement {
  switch (sandbox) {
    case "bubblewrap": {
      const hostsFile = grants.net.length > 0 && !policy.network ? folder.hostsFile : undefined;
      const wrapper = [findProgram("bwrap") ?? "bwrap", ...bubblewrapArguments(policy, hostsFile)];
      const misses: Promised[] = [];
      // The kernel exempts root from RLIMIT_NPROC, and abstract sockets come with the network.
      if (process.getuid?.() === 0) misses.push("processes");
      if (policy.network) misses.push("unix_sockets");
      return { wrapper, temp: tempInside(policy), misses };
    }
    case "landlock":
      return landlockConfinement(policy, interpreter.realPath, runtime);
    case "seatbelt": {
      const misses: Promised[] = [
        "descendants",
        "processes",
        ...(policy.network ? ["unix_sockets" as const] : []),
      ];
      return { wrapper: [SANDBOX_EXEC, ...seatbeltArguments(policy, grants.gpu)], misses };
    }
    case "none":
      return { wrapper: [], misses: PROMISES.filter((promise) => promise !== "memory_total") };
  }
}
