import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { messageOf, Refusal, unless } from "../../core/errors.ts";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import { findOwnProgram } from "../programs/programs.ts";
import { bubblewrapCommand, ISOLATION } from "./bubblewrap.ts";
import { SANDBOX_EXEC } from "./seatbelt.ts";

export interface Obstacle {
  problem: string;
  remedy: string;
}

export interface HostSigns {
  appArmorRestrictsNamespaces: boolean;
  inContainer: boolean;
}

const TRIAL_MS = 10_000;
const LINUX_ONLY = { problem: "It needs Linux.", remedy: "Set SESSIONWELL_SANDBOX=auto." };

export interface Host {
  /** The ways out that Landlock leaves open here, a sentence for each. Undefined where it does not work. */
  landlockGaps(): Promise<string[] | undefined>;
}

/** This system's back ends, the strongest first. */
export const BACK_ENDS: SandboxName[] =
  process.platform === "darwin" ? ["seatbelt"] : ["bubblewrap", "landlock"];

/** Tries the back end for real. Undefined means that it works. */
export async function obstacleTo(name: SandboxName, host: Host): Promise<Obstacle | undefined> {
  if (name === "none") return undefined;
  if (name === "seatbelt") return seatbeltObstacle();
  if (process.platform !== "linux") return LINUX_ONLY;
  if (name === "bubblewrap") return bubblewrapObstacle();
  if (await host.landlockGaps()) return undefined;
  return {
    problem:
      "This kernel does not offer Landlock, or no Python outside the project has ctypes to ask for it.",
    remedy: "Use Linux 5.13 or later with landlock in its lsm= boot option, or install bubblewrap.",
  };
}

export interface Strongest {
  /** Undefined where no back end works. */
  name: SandboxName | undefined;
  /** What stands in the way of this system's strongest one. */
  obstacle: Obstacle | undefined;
}

export async function strongestSandbox(host: Host): Promise<Strongest> {
  let first: Obstacle | undefined;
  for (const name of BACK_ENDS) {
    const obstacle = await obstacleTo(name, host);
    if (!obstacle) return { name, obstacle: first };
    first ??= obstacle;
  }
  return { name: undefined, obstacle: first };
}

export async function chooseSandbox(wanted: Settings["sandbox"], host: Host): Promise<SandboxName> {
  if (wanted !== "auto" && wanted !== "require") {
    const obstacle = await obstacleTo(wanted, host);
    if (!obstacle) return wanted;
    throw new Refusal(
      "dependency_missing",
      `The sandbox ${wanted} does not work here. ${obstacle.problem}`,
      obstacle.remedy,
    );
  }
  const { name, obstacle } = await strongestSandbox(host);
  if (name) return name;
  throw new Refusal(
    "dependency_missing",
    `SESSIONWELL_SANDBOX is ${wanted}, and no sandbox works here.`,
    `${obstacle?.remedy} Or the person can choose to run code unconfined, with SESSIONWELL_SANDBOX=none, which \`sessionwell setup\` offers.`,
  );
}

async function failureOf(program: string, args: string[]): Promise<string | undefined> {
  try {
    await promisify(execFile)(program, args, { timeout: TRIAL_MS, env: {} });
    return undefined;
  } catch (error) {
    return (error as { stderr?: string }).stderr?.trim() || messageOf(error);
  }
}

async function seatbeltObstacle(): Promise<Obstacle | undefined> {
  if (process.platform !== "darwin") return { ...LINUX_ONLY, problem: "It needs macOS." };
  const problem = await failureOf(SANDBOX_EXEC, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
  const remedy = "Seatbelt cannot start inside another sandbox. Run the MCP server outside the client's own.";
  return problem === undefined ? undefined : { problem, remedy };
}

async function bubblewrapObstacle(): Promise<Obstacle | undefined> {
  const bwrap = findOwnProgram("bwrap");
  if (!bwrap) {
    return {
      problem: "bwrap is not installed.",
      remedy: "Install bubblewrap: sudo apt install bubblewrap (or dnf, or pacman).",
    };
  }
  const mounts = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"];
  const [program = bwrap, ...args] = bubblewrapCommand(bwrap);
  const problem = await failureOf(program, [...args, ...ISOLATION, ...mounts, "/bin/sh", "-c", ":"]);
  return problem === undefined ? undefined : { problem, remedy: bubblewrapRemedy(problem, hostSigns()) };
}

function hostSigns(): HostSigns {
  const restriction = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
  return {
    appArmorRestrictsNamespaces:
      unless(["ENOENT", "EACCES"], () => readFileSync(restriction, "utf8").trim()) === "1",
    inContainer: ["/.dockerenv", "/run/.containerenv"].some(existsSync),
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
