/** The interface of a sandbox back end. Other code asks its members, and never compares its name. */
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { messageOf, Refusal } from "../../../core/errors.ts";
import { PROMISES, type Promised } from "../../../device/device.ts";
import type { TrustedPythons } from "../../python/trusted-pythons.ts";
import type { Policy, Rule } from "../policy/policy.ts";

export interface BackEnd {
  /** The name as it is written in a sentence. */
  readonly title: string;
  /** The system on which `auto` may choose this back end. */
  readonly system: { platform: NodeJS.Platform; title: string } | undefined;
  /** False for a back end that has never run on a real machine, which `doctor` then says. */
  readonly isTested: boolean;
  /** The program whose `--version` goes into `doctor`'s report. */
  readonly program?: string;

  /** Tries the back end for real on this machine. */
  probe(host: Host): Promise<Probe>;
  /** Says how to start a command under the policy. It starts nothing, and refuses if the back end has gone. */
  launch(policy: Policy, options: LaunchOptions): Launch;
  /** The promises that hold at best. One machine or policy can take some away: see `Launch.gaps`. */
  readonly enforces: readonly Promised[];

  /** Code sees only mounts: a closed path is absent, a refused write gives EROFS, and a file can be replaced. */
  readonly hasOwnFileSystem: boolean;
  /** Code has a loopback of its own, into which single services can be relayed. */
  readonly hasOwnNetwork: boolean;
  /** Code sees no other process, and none of its own outlives the launcher, so no strays are looked for. */
  readonly hasOwnProcesses: boolean;
  /** Whether the wrapper lives on as the launcher's parent, and does not replace itself with it. */
  readonly wrapperStays: boolean;
  /** On SIGTERM the wrapper ends what code has left, so it is asked to stop before it is killed. */
  readonly cleansUpOnSigterm: boolean;
  /** Why a team server refuses the back end, completing "code would have ...". Undefined if it keeps people apart. */
  readonly teamWeakness: string | undefined;
  /** How many paths it can close one by one, if fewer than the search for secrets allows. */
  readonly mostHidden?: number;
}

/** What a back end may run outside the sandbox. */
export interface Helpers {
  pythons: TrustedPythons;
  /** The folder that holds our Python programs. */
  runtime: string;
}

export interface Host {
  /** Undefined where there are none. Finding them writes to the home, so only a probe that needs them asks. */
  helpers(): Promise<Helpers | undefined>;
}

export interface Obstacle {
  problem: string;
  remedy: string;
}

export interface Probe {
  /** Undefined where the back end works. */
  obstacle?: Obstacle | undefined;
  /** The ways out that stay open on this machine and would not on another, a sentence for each. */
  warnings?: string[];
  /** Where the probe learns it anyway. */
  version?: string;
}

export interface LaunchOptions extends Helpers {
  /** Stands in for /etc/hosts, to lead the names of granted services to their relays. */
  hostsFile?: string | undefined;
  /** Copies to show in the place of files. Only a back end with its own file system is given any. */
  replacedFiles?: { path: string; copy: string }[];
  gpu?: boolean;
  /** Where rules may be written that would not fit on a command line. No code can read or write it. */
  rulesFile?: string;
  /** Code may listen on these, on the host's loopback. Only a back end with no network of its own is given any. */
  ports?: number[];
}

export interface Launch {
  /** Goes before the command to confine. The wrapper runs unconfined, so no part of it may be the project's. */
  wrapper: string[];
  /** The temp folder as code sees it, where that differs. */
  temp?: string | undefined;
  /** Where the policy hides very many files: a quicker wrapper that leaves them out, and waits until they are mounted. */
  waiting?: { wrapper: string[]; mounts: Rule[] } | undefined;
  /** Whether `ports` has its effect. */
  canListen?: boolean;
  /** The promises of `enforces` that do not hold on this machine, or under this policy. */
  gaps: Promised[];
  /**
   * For a sandbox whose rules are fixed: what it does with a path as that is now, after the host's changes.
   * The inner function may remember what it has seen of the disk. Undefined from it means neither open nor closed.
   */
  reach?: () => (path: string) => "open" | "closed" | undefined;
}

export const LINUX = { platform: "linux", title: "Linux" } as const;
const TRIAL_MS = 10_000;

export function allPromisesBut(...missed: Promised[]): Promised[] {
  return PROMISES.filter((promise) => !missed.includes(promise));
}

/** Runs a trial for a probe, and gives its complaint. Undefined means that it worked. */
export async function failureOf(program: string, args: string[]): Promise<string | undefined> {
  try {
    await promisify(execFile)(program, args, { timeout: TRIAL_MS, env: {} });
    return undefined;
  } catch (error) {
    return (error as { stderr?: string }).stderr?.trim() || messageOf(error);
  }
}

/** For a session whose back end worked when the session began. */
export function noLongerWorks(problem: string): Refusal {
  return new Refusal(
    "dependency_missing",
    `This session's sandbox cannot start, since ${problem}.`,
    "Run `sessionwell doctor`, which says how to get it back. The workdir is intact.",
  );
}
