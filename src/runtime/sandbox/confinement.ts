import { Refusal } from "../../core/errors.ts";
import type { SandboxName } from "../../core/settings/settings.ts";
import { PROMISES, type Promised } from "../../device/device.ts";
import { findOwnProgram } from "../programs/programs.ts";
import type { OwnPythons } from "../python/own-pythons.ts";
import { bubblewrapArguments, bubblewrapCommand, SEALED_FOR_ROOT, tempInside } from "./bubblewrap.ts";
import { landlockConfinement, landlockSupport } from "./landlock.ts";
import type { Policy } from "./policy.ts";
import { SANDBOX_EXEC, seatbeltArguments } from "./seatbelt.ts";

export interface Confinement {
  /** The command to confine goes after it. It runs unconfined itself, so none of it is the project's. */
  wrapper: string[];
  /** The temp folder as code sees it, where that differs. */
  temp?: string | undefined;
  misses: Promised[];
}

export function confinement(
  sandbox: SandboxName,
  policy: Policy,
  own: OwnPythons,
  runtime: string,
  { hostsFile, gpu }: { hostsFile?: string | undefined; gpu?: boolean } = {},
): Confinement {
  // Abstract sockets come with the network.
  const withNetwork: Promised[] = policy.network ? ["unix_sockets"] : [];
  switch (sandbox) {
    case "bubblewrap": {
      const bwrap = findOwnProgram("bwrap", own.supplied);
      if (!bwrap) throw gone("bwrap is not installed");
      // The kernel exempts root from RLIMIT_NPROC.
      const misses: Promised[] = process.getuid?.() === 0 ? ["processes", ...withNetwork] : withNetwork;
      return {
        wrapper: [...bubblewrapCommand(bwrap), ...bubblewrapArguments(policy, hostsFile), ...SEALED_FOR_ROOT],
        temp: tempInside(policy),
        misses,
      };
    }
    case "landlock": {
      const python = pythonForLandlock(own, runtime);
      if (!python) throw gone("Landlock does not work here");
      return landlockConfinement(policy, python, runtime);
    }
    case "seatbelt":
      return {
        wrapper: [SANDBOX_EXEC, ...seatbeltArguments(policy, gpu)],
        misses: ["descendants", "processes", ...withNetwork],
      };
    case "none":
      return { wrapper: [], misses: PROMISES.filter((promise) => promise !== "memory_total") };
  }
}

/** Undefined also on a kernel without Landlock. */
export function pythonForLandlock(own: OwnPythons, runtime: string): string | undefined {
  return own.find(({ program }) => landlockSupport(program, runtime).abi > 0)?.program;
}

function gone(problem: string): Refusal {
  return new Refusal(
    "dependency_missing",
    `This session's sandbox cannot start, since ${problem}.`,
    "Run `sessionwell doctor`, which says how to get it back. The workdir is intact.",
  );
}
