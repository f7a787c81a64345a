/** Holds a running sandbox against what must be closed now. */
import { lstatSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { filesBelow } from "../../core/paths.ts";
import type { LaunchPlan } from "../sandbox/launch/launch-plan.ts";
import type { Mount } from "../sandbox/mounts.ts";
import { isVisible, type Rule, ruleFinder, type Secrets } from "../sandbox/policy/policy.ts";
import { stampOf } from "../sandbox/policy/secret-search.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";

// What editors, file managers and git put beside a file for a while.
const PASSING = /(\.sw[a-p]|~|\/\.DS_Store|\/\.git\/.*\.lock)$/;

/** What the running sandbox was last held against. */
export interface Held {
  grantsStamp: string;
  secrets: Secrets;
  /** The stamp of each path when it was closed. */
  closed: Map<string, string | undefined>;
  /** What code should be able to read, and cannot in this sandbox. */
  unreadable: Set<string>;
}

/** For a sandbox that cannot change. Gives a secret that it leaves open, and notes what it closes wrongly. */
export function compare(
  held: Held,
  rules: Rule[],
  changed: string[],
  reach: NonNullable<LaunchPlan["reach"]>,
): string | undefined {
  const [reachOf, ruleOver] = [reach(), ruleFinder(rules)];
  // A file keeps its rights when it is moved into a closed folder.
  const hidden = rules.flatMap(({ path, access, why }) =>
    isVisible({ path, access })
      ? []
      : [path, ...(why === "secret" && access === "hidden_folder" ? filesBelow(path) : [])],
  );
  for (const path of new Set([...changed, ...held.unreadable])) {
    const isMissed = isVisible(ruleOver(path)) && !PASSING.test(path) && reachOf(path) === "closed";
    held.unreadable[isMissed ? "add" : "delete"](path);
  }
  return hidden.find((path) => reachOf(path) === "open" && !isVisible(ruleOver(path)));
}

/** Gives a path that could not be mended. A mount goes when its file is replaced, and follows a file that is renamed. */
export async function remount(
  held: Held,
  rules: Rule[],
  secrets: Secrets,
  changed: string[],
  sandbox: Sandbox,
): Promise<string | undefined> {
  const ruleOver = ruleFinder(rules);
  const covers = secrets.covered.flatMap(({ path, copy }): Mount[] =>
    isVisible(ruleOver(path)) ? [{ path, access: "copy", copy }] : [],
  );
  const wanted = [...rules.filter(({ why }) => why), ...covers];
  const closed = stampsOf(wanted);
  const isNewPlan = sandbox.granted.stamp !== held.grantsStamp;
  const toClose = wanted.filter(({ path }) => isNewPlan || closed.get(path) !== held.closed.get(path));
  const identities = new Set(
    [...held.closed].flatMap(([path, stamp]) => (closed.has(path) || !stamp ? [] : identityIn(stamp))),
  );
  const freed = identities.size === 0 ? [] : [...new Set([...held.closed.keys(), ...changed])];
  const toOpen = freed.flatMap((path): Mount[] => {
    const rule = ruleOver(path);
    const wasClosed = !closed.has(path) && identities.has(identityIn(stampOf(path)));
    return rule && wasClosed && isVisible(rule) && attempt(() => !lstatSync(path).isSymbolicLink())
      ? [{ path, access: rule.access }]
      : [];
  });
  // Opening a folder shows all that is in it afresh.
  const mounts = [...toOpen, ...(toOpen.length > 0 ? wanted : toClose)];
  if (mounts.length > 0 && (await sandbox.changeMounts(mounts))) return (toClose[0] ?? toOpen[0])?.path;
  held.closed = closed;
  return undefined;
}

export function stampsOf(things: { path: string }[]): Map<string, string | undefined> {
  return new Map(things.map(({ path }) => [path, stampOf(path)]));
}

function identityIn(stamp: string | undefined): string {
  return stamp?.split(" ", 2).join(" ") ?? "";
}
