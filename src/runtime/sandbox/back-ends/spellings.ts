/**
 * A mount covers one spelling of a name. On a share that ignores case, such as a Windows drive in WSL, `.ENV` would
 * still open `.env`. So each folder above a hidden path starts empty there, and gets its other entries by name.
 */
import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { isOnLocalDisk } from "../../../core/file-systems.ts";
import { ignoresCase } from "../../../core/letter-case.ts";
import { childOf, entriesOf, isWithin } from "../../../core/paths.ts";
import { isVisible, type Policy, type Rule, ruleFinder } from "../policy/policy.ts";
import type { Launch } from "./back-end.ts";

// Bubblewrap takes at most 9,000 arguments.
const MOST_MOUNTS = 2000;

export interface EverySpelling extends Pick<Launch, "reach"> {
  policy: Policy;
  /** False where a folder must take new files, or has too many entries to mount. */
  hidesAll: boolean;
}

/** `covered` are the files that have a copy shown in their place. */
export function forEverySpelling(policy: Policy, covered: string[]): EverySpelling {
  const known = new Map<string, boolean>();
  // On a local disk, the kernel has one entry for all spellings.
  const hasAliases = (folder: string) =>
    known.get(folder) ?? known.set(folder, !isOnLocalDisk(folder) && ignoresCase(folder)).get(folder);
  const ruleOver = ruleFinder(policy.rules);
  const hidden = [...policy.rules.filter((rule) => !isVisible(rule)).map(({ path }) => path), ...covered];
  const emptied = new Set<string>();
  let hidesAll = true;
  for (const path of hidden) {
    const over = ruleOver(dirname(path));
    if (!over || !isVisible(over) || !hasAliases(dirname(path))) continue;
    if (over.access === "write") hidesAll = false;
    else for (const folder of foldersAbove(path, over.path)) if (hasAliases(folder)) emptied.add(folder);
  }
  // A secret may appear later in any folder that is shown.
  const mayNeedIt = policy.rules.some((rule) => isVisible(rule) && hasAliases(rule.path));
  if (emptied.size === 0 && hidesAll && !mayNeedIt) return { policy, hidesAll };
  const rebuilt = withEmptied(policy, emptied, covered);
  if (rebuilt.rules.length + rebuilt.links.length > MOST_MOUNTS) return { policy, hidesAll: false };
  return { policy: rebuilt, hidesAll, reach: reachOf(rebuilt, emptied, covered) };
}

function foldersAbove(path: string, top: string): string[] {
  const folder = dirname(path);
  return folder !== path && isWithin(folder, top) ? [folder, ...foldersAbove(folder, top)] : [];
}

function withEmptied(policy: Policy, emptied: Set<string>, covered: string[]): Policy {
  const rules = new Map(policy.rules.map((rule) => [rule.path, rule]));
  const links = [...policy.links];
  for (const path of emptied) rules.set(path, { path, access: "hidden_folder" });
  for (const folder of emptied) {
    for (const entry of entriesOf(folder)) {
      const path = childOf(folder, entry.name);
      if (rules.has(path) || covered.includes(path)) continue;
      // Mounting a link would show whatever it leads to.
      const target = attempt(() => readlinkSync(path));
      if (target === undefined) rules.set(path, { path, access: "read" });
      else links.push({ path, target });
    }
  }
  return { ...policy, links, rules: [...rules.values()].sort((a, b) => a.path.length - b.path.length) };
}

/** Such a sandbox cannot be mended with one more mount, so it is replaced as one with fixed rules is. */
function reachOf({ rules, links }: Policy, emptied: Set<string>, covered: string[]): Launch["reach"] {
  const inodeOf = (path: string) => attempt(() => lstatSync(path).ino);
  const all = [...rules, ...covered.map((path): Rule => ({ path, access: "hidden_file" }))];
  const inodes = new Map([...all, ...links].map(({ path }) => [path, inodeOf(path)]));
  const ruleOver = ruleFinder(all);
  return () => (path) => {
    const [rule, inode] = [ruleOver(path), inodeOf(path)];
    if (!rule || inode === undefined) return undefined;
    if (emptied.has(rule.path)) return inodes.get(path) === inode ? undefined : "closed";
    const isSame = inodes.get(rule.path) === inodeOf(rule.path);
    if (isVisible(rule)) return isSame ? "open" : "closed";
    // Elsewhere, a mount goes when its file is replaced.
    return isSame || emptied.has(dirname(rule.path)) ? "closed" : "open";
  };
}
