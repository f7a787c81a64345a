import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { canonical, isWithin } from "../../core/paths.ts";
import { confines } from "../../core/settings/settings.ts";
import type { SessionRecord, Started } from "../../device/device.ts";
import { hasGpu, hiddenGpuAdvice } from "../grants/gpu.ts";
import { allowCommand, howToSave } from "../grants/grants.ts";
import { isSystemPath, isVisible, ruleOver } from "../sandbox/policy/policy.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

const MOST_NAMED = 3;

/** What code has in this sandbox, with a word on what was granted in vain or could be. */
export function describeAccess(session: SessionRecord, sandbox: Sandbox): Omit<Started, "workdir"> {
  const { grants, values } = sandbox.granted;
  const { obstacle } = sandbox.relay;
  const { programs, pointedTo, closed } = sandbox.plan.opened;
  const granted = [...grants.read, ...grants.write];
  const stillClosed = closed.filter((path) => !isVisible(ruleOver(sandbox.plan.policy.rules, path)));
  const remarks = [
    ...(confines(session.sandbox) ? stillClosed.slice(0, MOST_NAMED) : []).map(
      (path) =>
        `${path} is on Python's import path and stays closed, since it is not a package's source. The person can open it with: ${allowCommand("read", path, session.project)}`,
    ),
    confines(session.sandbox) && !grants.gpu && hasGpu() && hiddenGpuAdvice(session.project),
    obstacle && grants.net.length > 0 && `The grant of ${grants.net.join(", ")} has no effect: ${obstacle}.`,
    ...grants.env
      .filter((name) => !Object.hasOwn(values, name))
      .map(
        (name) =>
          `${name} is granted, but the server has no value for it. ${howToSave(name, session.project)}`,
      ),
  ];
  return {
    unenforced: sandbox.plan.unenforced,
    grants: {
      ...grants,
      read: [...grants.read, ...beyond(granted, pointedTo)],
      net: obstacle ? [] : grants.net,
    },
    programFolders: grouped(beyond(granted, programs.filter(existsSync).map(canonical))),
    note: remarks.filter(Boolean).join("\n") || undefined,
  };
}

/** The outermost of the paths that neither a grant nor the system's folders hold. */
function beyond(granted: string[], paths: string[]): string[] {
  const others = [...new Set(paths)].filter((path) => !isSystemPath(path));
  return others.filter(
    (path) =>
      !granted.some((folder) => isWithin(path, folder)) &&
      !others.some((folder) => folder !== path && isWithin(path, folder)),
  );
}

/** Groups paths as a shell does, `/opt/go/{bin,lib}`, since every chat pays for the list in tokens. */
function grouped(paths: string[]): string[] {
  return [...new Set(paths.map(dirname))].map((folder) => {
    const names = paths.filter((path) => dirname(path) === folder).map((path) => basename(path));
    return join(folder, names.length > 1 ? `{${names}}` : String(names));
  });
}
