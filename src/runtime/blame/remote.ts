import { resolve } from "node:path";
import { isWithin } from "../../core/paths.ts";
import type { Blocked } from "../../device/device.ts";
import { allowCommand } from "../grants/grants.ts";
import { isVisible, ruleOver } from "../sandbox/policy/policy.ts";
import { type Evidence, linesMatching } from "./evidence.ts";
import { pathsInMessage } from "./path-mentions.ts";
import { KERNELS_OWN, READ_ONLY, REFUSAL } from "./paths.ts";

/** Never looks at the disk, so the answer is the same whether or not the server has such a file. */
export function blockedRemotePath({ output, sandbox }: Evidence): Blocked | undefined {
  const { policy, temp } = sandbox.plan;
  const shown = [...KERNELS_OWN, temp, ...policy.links.map(({ path }) => path)];
  for (const line of linesMatching(output, REFUSAL)) {
    const paths = pathsInMessage(line).flatMap((path) => (path.startsWith("/") ? [resolve(path)] : []));
    for (const path of paths) {
      if (READ_ONLY.test(line))
        return { what: `writing ${path}, which is outside the workdir`, remedy: "Write it in the workdir." };
      if (isVisible(ruleOver(policy.rules, path)) || shown.some((own) => isWithin(path, own))) continue;
      return {
        what: `${path}, which is outside the grants: code runs on the team's server, not on the person's machine`,
        remedy: `Send the file with session_write_file. If it is on the server, its operator can run: ${allowCommand("read", path, null)}`,
      };
    }
  }
  return undefined;
}
