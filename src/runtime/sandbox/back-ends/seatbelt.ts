/** Confines code on macOS, with a profile for `sandbox-exec`. */

import { isVisible, type Policy, ruleFinder } from "../policy/policy.ts";
import { allPromisesBut, type BackEnd, failureOf, type Launch } from "./back-end.ts";
import { seatbeltArguments } from "./seatbelt-profile.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

export const seatbelt: BackEnd = {
  title: "Seatbelt",
  system: { platform: "darwin", title: "macOS" },
  isTested: false,
  enforces: allPromisesBut("hidden_host", "descendants", "processes"),
  hasOwnFileSystem: false,
  hasOwnNetwork: false,
  hasOwnProcesses: false,
  wrapperStays: false,
  cleansUpOnSigterm: false,
  teamWeakness: "only Seatbelt, which limits neither its memory nor its processes",
  // Seatbelt refuses paths that compile to over 65,535 bytes, and thousands of short ones take it seconds.
  mostHidden: 400, // @limit seatbeltHiddenPaths

  async probe() {
    const problem = await failureOf(SANDBOX_EXEC, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
    const remedy =
      "Seatbelt cannot start inside another sandbox. Run the MCP server outside the client's own.";
    return problem === undefined ? {} : { obstacle: { problem, remedy } };
  },

  launch: (policy, { gpu, ports }) => ({
    wrapper: [SANDBOX_EXEC, ...seatbeltArguments(policy, gpu, ports)],
    canListen: true,
    gaps: [],
    reach: reachOf(policy),
  }),
};

/** A rule belongs to a name, so it holds for a file that is replaced. */
function reachOf({ rules }: Policy): NonNullable<Launch["reach"]> {
  const ruleOver = ruleFinder(rules);
  return () => (path) => (isVisible(ruleOver(path)) ? "open" : "closed");
}
