import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";
import { unless } from "../../../core/errors.ts";
import { childOf, isWithin } from "../../../core/paths.ts";
import type { Interpreter } from "../../../device/device.ts";
import { GPU_FILES, gpuDevices } from "../../grants/gpu.ts";
import { findPaths } from "../../programs/programs.ts";
import { closedStores, ETC, SYSTEM } from "./system-paths.ts";

export type Access = "read" | "write" | "hidden_folder" | "hidden_file";

export interface Rule {
  path: string;
  access: Access;
  /** Set on the rules that come from the search for secrets. */
  why?: "secret" | "login" | "socket" | "unsearched";
}

export interface Secrets {
  rules: Rule[];
  /** Copies to show in the place of files. */
  covered: { path: string; copy: string }[];
}

export const NO_SECRETS: Secrets = { rules: [], covered: [] };

export interface Cover {
  path: string;
  access: "copy";
  /** Shown, read-only, in the place of the file at `path`. */
  copy: string;
}

export interface Link {
  path: string;
  target: string;
}

/** What code may touch, the same for every back end. All paths are free of links. */
export interface Policy {
  /** Parents come before their children, and the last rule over a path decides. */
  rules: Rule[];
  /** The rules as they were asked for, without the secrets. */
  wanted: Rule[];
  /** Links that lead to readable paths from outside them, such as /bin to usr/bin. */
  links: Link[];
  /** The private temp folder. A sandbox without one can write nowhere. */
  temp: string | undefined;
  network: boolean;
  devices: string[];
}

const MOST_LINKS = 40;

/** What a sandbox is opened to, besides the system's programs. A path may hold links, or lead nowhere. */
export interface PolicyInput {
  userHome: string;
  privateFolders: string[];
  secrets: Secrets;
  read: string[];
  /** Programs' files. They are readable too, unless that would open the home folder, which only the person can grant. */
  programs: string[];
  /** Paths that are not opened themselves, but whose links are made. */
  unresolved: string[];
  write?: string[];
  links?: Link[];
  temp?: string;
  network?: boolean;
  gpu?: boolean;
}

export function policyOf(input: PolicyInput): Policy {
  const { userHome, secrets, temp, network = false, gpu } = input;
  const links = new Map<string, string>();
  const folders = new Set<string>();
  const rulesFor = (access: Access, paths: string[]): Rule[] =>
    paths.flatMap((given) => {
      const path = resolveLinks(given, access.startsWith("hidden") ? new Map() : links, folders);
      return path === undefined ? [] : [{ path, access }];
    });
  const needed = rulesFor("read", [
    ...SYSTEM,
    ...findPaths("/etc", ETC),
    ...input.programs,
    ...(gpu ? GPU_FILES : []),
  ]);
  const wanted = [
    ...rulesFor("write", [...(temp ? [temp] : []), ...(input.write ?? [])]),
    ...rulesFor("read", input.read),
    ...needed.filter(({ path }) => !isWithin(userHome, path)),
    ...rulesFor("hidden_folder", [userHome, ...input.privateFolders, ...closedStores(userHome)]),
  ];
  const rules = rulesWith(wanted, secrets);
  for (const path of input.unresolved) resolveLinks(path, links, folders);
  for (const { path, target } of input.links ?? []) links.set(path, target);
  const outsideRules = [...links].filter(([path]) => !isVisible(ruleOver(rules, path)));
  return {
    rules,
    wanted,
    links: outsideRules.map(([path, target]) => ({ path, target })),
    temp,
    network,
    devices: gpu ? gpuDevices() : [],
  };
}

export function isSystemPath(path: string): boolean {
  return SYSTEM.some((folder) => isWithin(path, folder));
}

/** Whether code may be able to read a path with no grant at all. */
export function isReadByAllCode(path: string, interpreter: Interpreter, userHome: string): boolean {
  const etc = ETC.map((name) => `/etc/${name}`);
  return [...SYSTEM, ...etc, ...interpreter.prefixes, ...interpreter.importPaths].some(
    (folder) => isWithin(path, folder) && !isWithin(userHome, folder),
  );
}

/** A grant of a secret itself opens it. Code makes sockets of its own where it may write, so those stay open. */
export function rulesWith(wanted: Rule[], secrets: Secrets): Rule[] {
  const granted = ruleFinder(effectiveRules(wanted));
  const folders = new Set<string>();
  const hidden = secrets.rules.flatMap((rule) => {
    const path = resolveLinks(rule.path, new Map(), folders);
    const isOpen = !path || (rule.why === "socket" && granted(path)?.access === "write");
    return isOpen ? [] : [{ ...rule, path }];
  });
  return effectiveRules([...wanted, ...hidden]);
}

/** Of several rules for one path the first wins. Rules that change nothing are dropped. */
export function effectiveRules(wanted: Rule[]): Rule[] {
  const rules = new Map<string, Rule>();
  const seen = new Set<string>();
  for (const rule of wanted.toSorted((a, b) => a.path.length - b.path.length)) {
    if (seen.has(rule.path)) continue;
    seen.add(rule.path);
    const over = nearest(rules, rule.path);
    const matters = rule.access === "write" ? over?.access !== "write" : isVisible(rule) !== isVisible(over);
    if (matters) rules.set(rule.path, rule);
  }
  return [...rules.values()];
}

/** `ruleOver` for many paths, at a cost that does not grow with the number of rules. */
export function ruleFinder(rules: Rule[]): (path: string) => Rule | undefined {
  const byPath = new Map(rules.map((rule) => [rule.path, rule]));
  return (path) => nearest(byPath, path);
}

function nearest(rules: Map<string, Rule>, path: string): Rule | undefined {
  for (let end = path.length; end > 0; end = path.lastIndexOf("/", end - 1)) {
    const rule = rules.get(path.slice(0, end));
    if (rule) return rule;
  }
  return rules.get("/");
}

export function ruleOver(rules: Rule[], path: string): Rule | undefined {
  return rules.findLast((rule) => isWithin(path, rule.path));
}

export function isVisible(rule: Rule | undefined): boolean {
  return rule?.access === "read" || rule?.access === "write";
}

/**
 * Like realpath, and notes each link on the way. Undefined where nothing is there.
 * Most paths begin alike, so `folders` remembers the real folders that were passed.
 */
function resolveLinks(given: string, links: Map<string, string>, folders: Set<string>): string | undefined {
  const ahead = given.split("/");
  const passed: [string, string][] = [];
  let real = "/";
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "" || name === ".") continue;
    const path = name === ".." ? dirname(real) : childOf(real, name);
    if (folders.has(path)) {
      real = path;
      continue;
    }
    const stats = unless(["EACCES", "ENOTDIR"], () => lstatSync(path, { throwIfNoEntry: false }));
    if (!stats || passed.length > MOST_LINKS) return undefined;
    if (stats.isDirectory()) folders.add(path);
    if (!stats.isSymbolicLink()) {
      real = path;
      continue;
    }
    const target = readlinkSync(path);
    passed.push([path, target]);
    ahead.unshift(...target.split("/"));
    if (target.startsWith("/")) real = "/";
  }
  for (const [path, target] of passed) links.set(path, target);
  return real;
}
