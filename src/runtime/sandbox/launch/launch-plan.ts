import { basename, dirname, join } from "node:path";
import { canonical, isWithin } from "../../../core/paths.ts";
import { confines } from "../../../core/settings/settings.ts";
import { Supplied } from "../../../core/supplied.ts";
import { MB } from "../../../core/text.ts";
import { PROMISES, type Promised, type SessionRecord } from "../../../device/device.ts";
import { processMark, processTable } from "../../../infra/processes/processes.ts";
import { launcherEntries } from "../../../workers/descriptors.ts";
import type { SessionFolder } from "../../files/session-folder.ts";
import { parseEndpoint } from "../../grants/grants.ts";
import type { Granted } from "../../grants/session-grants.ts";
import { findPackageManagers, packageManagerPaths } from "../../programs/package-managers.ts";
import { findToolchains, type Toolchains, toolchainPaths } from "../../programs/toolchains.ts";
import { readablePaths } from "../../python/readable-paths.ts";
import { TrustedPythons } from "../../python/trusted-pythons.ts";
import type { Launch } from "../back-ends/back-end.ts";
import { BACK_ENDS } from "../back-ends/registry.ts";
import {
  type Cover,
  isVisible,
  type Link,
  type Policy,
  policyOf,
  type Rule,
  ruleOver,
  type Secrets,
} from "../policy/policy.ts";
import { projectGit } from "../policy/project-git.ts";
import { environmentFor, homeLinks, viewShownAsProject } from "./environment.ts";

/** Above the memory limit, for the launcher and for a worker that has to report running out. */
export const MEMORY_HEADROOM = 64 * MB; // @limit memoryHeadroomBytes

const START_LAUNCHER =
  "import sys; sys.path[0] = sys.argv[1]; from _sessionwell.launcher import main; main()";

const LOADS_LIBRARIES = /^(?:LD_|DYLD_|GCONV_PATH$|BASH_ENV$)/;

/** What the sandbox shows without a grant. */
export interface Opened {
  /** The files of the interpreter and of the toolchains. */
  programs: string[];
  /** What the project's files or the interpreter's point to: packages, their sources and git's folders. */
  pointedTo: string[];
  /** On the import path, and not shown. */
  closed: string[];
}

export interface LaunchPlan {
  command: string[];
  /** A quicker command, which waits until these are mounted from outside. */
  waiting: { command: string[]; mounts: Rule[] } | undefined;
  env: Record<string, string>;
  toolchains: Toolchains;
  policy: Policy;
  covers: Cover[];
  reach: Launch["reach"];
  opened: Opened;
  trustedPythons: TrustedPythons;
  /** The temp folder, as code sees it. */
  temp: string;
  /** Sent to the launcher as its first line. */
  config: Record<string, unknown> & { homeLinks: Record<string, string> };
  unenforced: Promised[];
  /** Whether code can be let listen on one port of the host's loopback. */
  canListen: boolean;
  /** The names in the temp folder that are mounted on. */
  mountPoints: string[];
}

/** `sources` are the folders that editable installs make readable outside the project. */
export type FindSecrets = (sources: string[]) => Secrets;

export function planLaunch(
  session: SessionRecord,
  { grants, aliases, values, ports }: Granted,
  folder: SessionFolder,
  runtime: string,
  findSecrets: FindSecrets,
): LaunchPlan {
  const record = {
    ...session,
    grants: { ...grants, read: [...grants.read, ...aliases] },
    // The home may have been moved since the session began.
    privateFolders: [...session.privateFolders, folder.home],
  };
  const { interpreter, project, userHome } = record;
  const backEnd = BACK_ENDS[record.sandbox];
  const supplied = new Supplied({ project, userHome, home: folder.home, allowWrite: grants.write });
  const own = new TrustedPythons(interpreter, userHome, supplied);
  const python = readablePaths(interpreter, record, own);
  const toolchains = findToolchains(userHome);
  const git = projectGit(record);
  const managers = findPackageManagers(project, userHome, supplied);
  const programs = [
    ...python.interpreter,
    ...toolchainPaths(toolchains, supplied),
    ...managers.flatMap(packageManagerPaths),
  ];
  const secrets = findSecrets(python.sources.filter((path) => !project || !isWithin(path, project)));
  const unsearched = secrets.rules.filter(({ why }) => why === "unsearched");
  const sources = python.sources.filter((path) => !ruleOver(unsearched, path));
  const pointedTo = [...python.packages, ...sources, ...git.readable];
  // Where a configuration cannot be covered, `project_git.py` reads its copy.
  const copies = secrets.rules.some(({ why }) => why === "login") && folder.gitConfigs;
  const policy = policyOf({
    userHome,
    privateFolders: record.privateFolders,
    secrets,
    write: [folder.workdir, ...grants.write],
    read: [runtime, folder.pieces, ...(copies ? [copies] : []), ...pointedTo, ...record.grants.read],
    programs,
    unresolved: python.unresolved,
    links: linksFor(record, folder),
    temp: folder.temp,
    network: grants.network,
    gpu: grants.gpu,
  });
  const hostsFile = grants.net.length > 0 && !grants.network ? folder.hostsFile : undefined;
  const replacedFiles = secrets.covered.filter(({ path }) => isVisible(ruleOver(policy.rules, path)));
  const options = {
    pythons: own,
    runtime,
    hostsFile,
    replacedFiles,
    gpu: grants.gpu,
    ports,
    rulesFile: folder.sandboxRules,
  };
  const {
    wrapper,
    waiting,
    temp = folder.temp,
    gaps,
    reach,
    canListen = false,
  } = backEnd.launch(policy, options);
  const misses = [...PROMISES.filter((promise) => !backEnd.enforces.includes(promise)), ...gaps];
  // Where the network is closed, `install_guard.py` lets an install go only to one of these hosts.
  const reachable = confines(record.sandbox) &&
    !grants.network && { SESSION_HOSTS: grants.net.map((one) => parseEndpoint(one).host).join(" ") };
  const { outer, setInside } = splitValues(values);
  if (!processTable.isExact) misses.push("memory_total");
  // macOS counts all address space against RLIMIT_DATA, and refuses a limit below what a process has already.
  const memoryBytes = process.platform === "linux" ? record.limits.memory_mb * MB : null;
  const rlimits = {
    RLIMIT_CORE: 0,
    RLIMIT_FSIZE: record.limits.disk_mb * MB,
    // Unlike RLIMIT_AS, RLIMIT_DATA leaves alone the address space that runtimes reserve and never use.
    ...(memoryBytes && { RLIMIT_DATA: memoryBytes + MEMORY_HEADROOM }),
    // Outside a user namespace RLIMIT_NPROC would count every process of the user.
    ...(!misses.includes("processes") && { RLIMIT_NPROC: record.limits.processes }),
  };
  const launcher = [...setInside, interpreter.path, "-u", "-c", START_LAUNCHER, runtime];
  const covers = [
    ...replacedFiles,
    ...(hostsFile ? [{ path: canonical("/etc/hosts"), copy: hostsFile }] : []),
  ];
  return {
    command: [...wrapper, ...launcher],
    waiting: waiting && { command: [...waiting.wrapper, ...launcher], mounts: waiting.mounts },
    covers: covers.map((cover) => ({ ...cover, access: "copy" })),
    env: {
      ...environmentFor(record, folder, temp, toolchains, managers),
      ...(copies && { SESSION_GIT_CONFIGS: copies }),
      ...reachable,
      ...processTable.markVariables(processMark(record.sessionId)),
      ...outer,
    },
    policy,
    reach,
    opened: { programs, pointedTo, closed: python.closed },
    trustedPythons: own,
    temp,
    toolchains,
    config: {
      workdir: folder.workdir,
      project: viewShownAsProject(record, folder) ?? record.project,
      rlimits,
      memoryBytes,
      workers: launcherEntries({
        runtime,
        node: process.execPath,
        bash: toolchains.bash,
        memoryMb: record.limits.memory_mb,
        nodeReservedBytes: processTable.reservedForCode(),
      }),
      homeLinks: homeLinks(record),
      ownVariables: "PYTHONHASHSEED" in values ? [] : ["PYTHONHASHSEED"],
      // No mark where no strays can be left: a device that discards a moved session must not hit its new sandbox.
      mark: backEnd.hasOwnProcesses ? null : processMark(record.sessionId),
    },
    unenforced: PROMISES.filter((promise) => misses.includes(promise)),
    canListen,
    mountPoints: mountPointsInTemp(policy),
  };
}

/** A fork's variables may hold paths in the folders that it came from. Links lead those to its own. */
function linksFor(
  { ancestors, workdirs = [], project, hasView }: SessionRecord,
  folder: SessionFolder,
): Link[] {
  const former = [...ancestors.map((ancestor) => folder.sibling(ancestor).workdir), ...workdirs];
  return [
    ...former
      .filter((path) => path !== folder.workdir)
      .flatMap((path) => [
        { path, target: folder.workdir },
        { path: join(dirname(path), basename(folder.temp)), target: folder.temp },
      ]),
    ...(project && !hasView ? [{ path: folder.projectPackages, target: join(project, "node_modules") }] : []),
  ];
}

/** Variables such as LD_PRELOAD would load the project's code into the unconfined wrapper, so they are set behind it. */
function splitValues(values: Granted["values"]): { outer: Granted["values"]; setInside: string[] } {
  const entries = Object.entries(values);
  const inner = entries.filter(([name]) => LOADS_LIBRARIES.test(name));
  return {
    outer: Object.fromEntries(entries.filter((entry) => !inner.includes(entry))),
    setInside: inner.length > 0 ? ["/usr/bin/env", ...inner.map((entry) => entry.join("="))] : [],
  };
}

/** The temp folder may stand in for /tmp, where it then holds a mount point for each path that is shown. */
function mountPointsInTemp({ rules, links }: Policy): string[] {
  return [...rules, ...links].flatMap(({ path }) => /^\/tmp\/([^/]+)/.exec(path)?.[1] ?? []);
}
