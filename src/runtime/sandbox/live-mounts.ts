import { closeSync, openSync } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import { tempInside } from "./back-ends/bubblewrap.ts";
import { runHelper, type Target } from "./helpers.ts";
import { isRule, type Layout, type Mount, type Step, stepsFor } from "./mounts.ts";
import { isVisible, type Rule, ruleOver } from "./policy/policy.ts";

const O_PATH = 0o10000000;

/** The mounts of one running bubblewrap sandbox. */
export class LiveMounts {
  /** The visible rules that have a mount. A wider grant takes a rule out of the policy, and leaves its mount. */
  private mounted: Rule[];
  /** Paths that code could see before they were mounted anew. */
  private readonly remounted: string[] = [];

  private readonly held: number[] = [];

  constructor(
    private layout: Layout,
    private readonly target: Target,
  ) {
    this.mounted = layout.policy.rules.filter(isVisible);
    this.hold(this.mounted);
  }

  close(): void {
    for (const fd of this.held.splice(0)) closeSync(fd);
  }

  /** A folder that the host removes loses its mount. While it is held, its successor gets another inode, which tells. */
  private hold(rules: Rule[]): void {
    for (const { path, access } of rules)
      if (access === "write") attempt(() => this.held.push(openSync(path, O_PATH)));
  }

  /** Makes the `fresh` mounts of `next`, or says why it cannot. */
  async change(fresh: Mount[], next: Layout): Promise<string | undefined> {
    const { policy } = this.layout;
    const opened = fresh.filter(isRule).filter(isVisible);
    const temp = tempInside(policy);
    if (temp !== tempInside(next.policy) || opened.some(({ path }) => path === "/"))
      return "the sandbox's own /tmp would have to make way";
    const devices = next.policy.devices.filter((path) => !policy.devices.includes(path));
    const steps: Step[] = [
      ...stepsFor(fresh, this.mounted, next, temp === "/tmp").map((step) =>
        this.remounted.some((path) => isWithin(step.path, path)) ? { ...step, hasOlderMount: true } : step,
      ),
      ...devices.map((path): Step => ({ path, access: "device" })),
    ];
    const known = new Set(policy.links.map(({ path }) => path));
    for (const link of opened.length > 0 ? [] : next.policy.links)
      if (!known.has(link.path)) steps.push({ ...link, access: "link" });
    const input = JSON.stringify(steps);
    const complaint = steps.length > 0 && (await runHelper("mount_inside.py", this.target, { input }));
    if (complaint) return complaint;
    const isReplaced = ({ path, access }: Rule) =>
      opened.some((rule) => rule.path === path) || ruleOver(next.policy.rules, path)?.access !== access;
    const wasVisible = opened.filter(({ path }) => isVisible(ruleOver(policy.rules, path)));
    this.remounted.push(...[...wasVisible, ...this.mounted.filter(isReplaced)].map(({ path }) => path));
    this.mounted = [...this.mounted.filter((rule) => !isReplaced(rule)), ...opened];
    this.hold(opened);
    this.layout = next;
    return undefined;
  }
}
