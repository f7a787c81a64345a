/** All the sandbox back ends, and the choice among them. */
import { Refusal } from "../../../core/errors.ts";
import { SANDBOX_NAMES, type SandboxName, type Settings } from "../../../core/settings/settings.ts";
import type { BackEnd, Host, Obstacle, Probe } from "./back-end.ts";
import { bubblewrap } from "./bubblewrap.ts";
import { landlock } from "./landlock.ts";
import { none } from "./none.ts";
import { seatbelt } from "./seatbelt.ts";

export const BACK_ENDS: Record<SandboxName, BackEnd> = { bubblewrap, landlock, seatbelt, none };

// A system with no back end of its own is told that it needs Linux.
const PLATFORM = process.platform === "darwin" ? "darwin" : "linux";

/** The back ends that `auto` tries on this system, the strongest first. */
export const CANDIDATES = SANDBOX_NAMES.filter((name) => BACK_ENDS[name].system?.platform === PLATFORM);

/** Tries the back end for real, unless it is another system's. */
export async function probeSandbox(name: SandboxName, host: Host): Promise<Probe> {
  const { system } = BACK_ENDS[name];
  if (!system || system.platform === process.platform) return BACK_ENDS[name].probe(host);
  return { obstacle: { problem: `It needs ${system.title}.`, remedy: "Set SESSIONWELL_SANDBOX=auto." } };
}

export interface Strongest {
  /** Undefined where no back end works. */
  name: SandboxName | undefined;
  /** The warnings of the back end that works. */
  warnings: string[];
  /** What stands in the way of this system's strongest back end. */
  obstacle: Obstacle | undefined;
}

export async function strongestSandbox(host: Host): Promise<Strongest> {
  let first: Obstacle | undefined;
  for (const name of CANDIDATES) {
    const { obstacle, warnings = [] } = await probeSandbox(name, host);
    if (!obstacle) return { name, warnings, obstacle: first };
    first ??= obstacle;
  }
  return { name: undefined, warnings: [], obstacle: first };
}

export async function chooseSandbox(wanted: Settings["sandbox"], host: Host): Promise<SandboxName> {
  if (wanted !== "auto" && wanted !== "require") {
    const { obstacle } = await probeSandbox(wanted, host);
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
