/** Works out how a running bubblewrap sandbox gets from one set of mounts to another. `mount_inside.py` takes the steps. */
import { dirname } from "node:path";
import { isWithin } from "../../core/paths.ts";
import { parentsUnderTmp } from "./back-ends/bubblewrap.ts";
import { type Cover, isVisible, type Policy, type Rule, ruleOver } from "./policy/policy.ts";

export type Mount = Rule | Cover;

/** All that a sandbox shows. */
export interface Layout {
  policy: Policy;
  covers: Cover[];
}

export interface Step {
  path: string;
  /** `keep` moves a mount that an earlier step has covered back on top. */
  access: Mount["access"] | "device" | "link" | "keep";
  copy?: string;
  target?: string;
  /** What is closed inside a folder before code gets to see the folder. */
  closed?: Mount[];
  /** The path may be made in the private folder that stands in for /tmp. */
  isInTemp?: boolean;
  /** A process may still stand in an older mount of this path, where the step would not reach. */
  hasOlderMount?: boolean;
}

export function layoutWith({ policy, covers }: Layout, changes: Mount[]): Layout {
  const latest = new Map([...policy.rules, ...changes.filter(isRule)].map((rule) => [rule.path, rule]));
  const copies = new Map([...covers, ...changes.filter(isCover)].map((cover) => [cover.path, cover]));
  return { policy: { ...policy, rules: parentsFirst([...latest.values()]) }, covers: [...copies.values()] };
}

/** The mounts that `next` has and `now` lacks. A path that is no longer hidden is mounted anew, over what hid it. */
export function mountsAdded(now: Layout, next: Layout): Mount[] {
  const had = new Map(now.policy.rules.map(({ path, access }) => [path, access]));
  const has = new Set(next.policy.rules.map(({ path }) => path));
  const uncovered = now.policy.rules.flatMap((rule) => {
    const over = isVisible(rule) || has.has(rule.path) ? undefined : ruleOver(next.policy.rules, rule.path);
    return over && isVisible(over) ? [{ ...over, path: rule.path }] : [];
  });
  return [
    ...next.policy.rules.filter(({ path, access }) => had.get(path) !== access),
    ...uncovered,
    ...next.covers.filter(({ path }) => !now.covers.some((cover) => cover.path === path)),
  ];
}

/** `mounted` is every rule that has a mount in the sandbox, which may be more than its policy needs. */
export function stepsFor(fresh: Mount[], mounted: Rule[], next: Layout, hasPrivateTmp: boolean): Step[] {
  const { policy, covers } = next;
  const opened = fresh.filter(isRule).filter(isVisible);
  const closed = opened.length > 0 ? [...policy.rules.filter((rule) => !isVisible(rule)), ...covers] : [];
  const kept = mounted.filter(
    ({ path, access }) =>
      opened.some((rule) => isWithin(dirname(path), rule.path)) &&
      !opened.some((rule) => rule.path === path) &&
      ruleOver(policy.rules, path)?.access === access,
  );
  const inTemp = hasPrivateTmp && opened.length > 0 ? parentsUnderTmp(policy) : [];
  const steps: Step[] = [
    ...inTemp.map((path): Step => ({ path, access: "hidden_folder", isInTemp: true })),
    ...kept.map(({ path }): Step => ({ path, access: "keep" })),
    ...opened.map((rule) => ({
      ...rule,
      closed: parentsFirst(closed.filter(({ path }) => path !== rule.path && isWithin(path, rule.path))),
      isInTemp: hasPrivateTmp,
    })),
    ...fresh.filter((mount) => isCover(mount) || !isVisible(mount)),
  ];
  // A folder that is hidden anew has lost the links that were made in it.
  const links = opened.length > 0 ? policy.links : [];
  return [
    ...parentsFirst(steps),
    ...links.map((link): Step => ({ ...link, access: "link", isInTemp: hasPrivateTmp })),
  ];
}

export function isRule(mount: Mount): mount is Rule {
  return mount.access !== "copy";
}

function isCover(mount: Mount): mount is Cover {
  return mount.access === "copy";
}

function parentsFirst<T extends { path: string }>(items: T[]): T[] {
  return items.toSorted((a, b) => a.path.length - b.path.length);
}
