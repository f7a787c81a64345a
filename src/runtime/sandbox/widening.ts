/** Decides whether a running sandbox can be given what is granted now, and what that takes. */
import { canonical } from "../../core/paths.ts";
import { GPU_FILES } from "../grants/gpu.ts";
import type { Granted } from "../grants/session-grants.ts";
import type { LaunchPlan } from "./launch/launch-plan.ts";
import { type Mount, mountsAdded } from "./mounts.ts";
import { isVisible, ruleOver } from "./policy/policy.ts";

// The loader, the interpreters and their libraries read these as they start, and the launcher adds to the last.
const READ_AT_START =
  /^(LD_|DYLD_|PYTHON|NODE_(?!ENV$|AUTH_TOKEN$)|LC_|OMP_|OPENBLAS_|MKL_|(GCONV_PATH|BASH_ENV|LANG|TZ|PYTEST_ADDOPTS)$)/;

export interface Opening {
  granted: Granted;
  plan: LaunchPlan;
}

export interface Widening extends Opening {
  mounts: Mount[];
  variables: Record<string, string>;
}

/** Code keeps what it has opened or read, so only a new sandbox can take something away. */
export function takesNothingAway(before: Granted, after: Granted): boolean {
  const all = ({ grants, aliases, values, inodes }: Granted) => [
    ...(["read", "write", "net", "env"] as const).flatMap((kind) =>
      grants[kind].map((one) => `${kind} ${one}`),
    ),
    ...(grants.gpu ? ["gpu"] : []),
    ...aliases.map((alias) => `alias ${alias}`),
    ...Object.keys(values).map((name) => `value ${name}`),
    ...Object.keys(inodes).map((path) => `file ${path}`),
  ];
  const kept = new Set(all(after));
  return all(before).every((one) => kept.has(one));
}

/** Gives undefined where the grants only reach processes that start anew. */
export function wideningOf(before: Opening, after: Opening): Widening | undefined {
  const { grants, values, inodes, ports } = after.granted;
  if (ports.join() !== before.granted.ports.join()) return undefined;
  // With a write grant for the whole project, `$PROJECT` and Python's imports no longer lead to the view.
  if (after.plan.env.PROJECT !== before.plan.env.PROJECT) return undefined;
  const plan = withOnlyGrantsAdded(before.plan, after);
  const isNew = (name: string) => values[name] !== before.granted.values[name];
  // Python drops a .pth file's folder that it cannot see as it starts.
  const opensImports = before.plan.opened.closed.some(
    (path) =>
      isVisible(ruleOver(plan.policy.rules, path)) && !isVisible(ruleOver(before.plan.policy.rules, path)),
  );
  if (opensImports || Object.keys(values).some((name) => isNew(name) && READ_AT_START.test(name)))
    return undefined;
  const isReplaced = (path: string) => (before.granted.inodes[path] ?? inodes[path]) !== inodes[path];
  const added = mountsAdded(before.plan, plan);
  const replaced = plan.policy.rules.filter((rule) => isReplaced(rule.path) && !added.includes(rule));
  const changed = Object.entries(plan.env).filter(
    ([name, value]) => name !== "PATH" && value !== before.plan.env[name],
  );
  // A service's address inside comes from its place in the list.
  const net = [...new Set([...before.granted.grants.net, ...grants.net])];
  return {
    granted: { ...after.granted, grants: { ...grants, net } },
    plan: { ...plan, toolchains: before.plan.toolchains, reach: before.plan.reach },
    mounts: [...added, ...replaced],
    variables: Object.fromEntries(changed),
  };
}

/** Code was running while the plan was made, and could have swapped a granted path for a link that the plan followed. */
function withOnlyGrantsAdded(before: LaunchPlan, { granted: { grants }, plan }: Opening): LaunchPlan {
  const readable = [...grants.read, ...(grants.gpu ? GPU_FILES.map(canonical) : [])];
  const rules = plan.policy.rules.filter(
    (rule) =>
      !isVisible(rule) ||
      before.policy.rules.some(({ path, access }) => path === rule.path && access === rule.access) ||
      (rule.access === "write" ? grants.write : readable).includes(rule.path),
  );
  return { ...plan, policy: { ...plan.policy, rules } };
}
