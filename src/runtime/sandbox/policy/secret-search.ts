import { existsSync, lstatSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { canonical, isFolder, isSocket, isWithin } from "../../../core/paths.ts";
import type { Promised, SessionSetup } from "../../../device/device.ts";
import { processTable } from "../../../infra/processes/processes.ts";
import type { EntryKind } from "../../project/entry-kinds.ts";
import { type Changes, ProjectScan } from "../../project/project-scan.ts";
import { findLogins } from "./git-logins.ts";
import { NO_SECRETS, type Rule, type Secrets } from "./policy.ts";
import { projectGit } from "./project-git.ts";

// Linux allows 100,000 mounts in all.
const MOST_HIDDEN = 20_000; // @limit hiddenPaths
const MOST_GRANTED_FOLDERS = 1000;
const SOCKETS_EVERY_MS = 1000;
const KERNELS_OWN = ["/proc", "/sys", "/dev"];

const RULES: Partial<Record<EntryKind, Omit<Rule, "path">>> = {
  secret: { access: "hidden_file", why: "secret" },
  secret_folder: { access: "hidden_folder", why: "secret" },
  socket: { access: "hidden_file", why: "socket" },
  unsearched: { access: "hidden_folder", why: "unsearched" },
};

export interface SearchSetting extends Pick<SessionSetup, "project" | "userHome" | "privateFolders"> {
  /** The interpreter's. An environment can lie outside the project, and its own pip.conf can hold a login. */
  prefixes: string[];
  /** Where git's configurations are copied to, without their logins. */
  copies?: string;
  mostHidden?: number;
}

/** Knows what a sandbox must close in the folders that it opens, and keeps that current. */
export class SecretSearch {
  readonly project: ProjectScan | undefined;
  private readonly closed: string[];
  private readonly searched = new Map<string, ProjectScan>();
  private readonly granted = new Map<string, ProjectScan>();
  private readonly feeds = new Map<ProjectScan, { take(): Changes }>();
  private latest: { secrets: Secrets; stamp: string } | undefined;
  private gitSources: string[] = [];
  private realSocketPaths = new Map<string, string>();
  private sockets = { paths: [] as string[], at: Number.NEGATIVE_INFINITY };

  constructor(
    private readonly setting: SearchSetting,
    private readonly backEnd: {
      enforces: readonly Promised[];
      hasOwnFileSystem: boolean;
      mostHidden?: number;
    },
  ) {
    this.closed = [setting.userHome, ...setting.privateFolders];
    this.project = setting.project ? new ProjectScan(setting.project, this.closed) : undefined;
    if (this.project) this.searched.set(this.project.root, this.project);
  }

  get isWanted(): boolean {
    return this.backEnd.enforces.includes("hidden_files");
  }

  /** Only a mount lets code connect to a socket that it may read, so only there are granted folders searched for them. */
  async refresh(readGrants: string[]): Promise<void> {
    if (!this.isWanted) return;
    const roots = this.backEnd.hasOwnFileSystem ? readGrants.filter((path) => !this.searched.has(path)) : [];
    for (const [root, scan] of this.granted) {
      if (roots.includes(root)) continue;
      scan.close();
      this.granted.delete(root);
    }
    const options = { socketsOnly: true, mostEntries: MOST_GRANTED_FOLDERS };
    for (const root of roots)
      if (!this.granted.has(root))
        this.granted.set(root, new ProjectScan(root, [...this.closed, ...KERNELS_OWN], options));
    await Promise.all(this.scans.map((scan) => scan.refresh()));
  }

  /**
   * As of the last `refresh`, and the same object while nothing has changed.
   * `sources` are the folders that editable installs make readable outside the project.
   */
  find(sources: string[] = []): Secrets {
    if (!this.isWanted) return NO_SECRETS;
    for (const root of sources)
      if (!this.searched.has(root)) this.searched.set(root, new ProjectScan(root, this.closed).walkNow());
    this.lookForSockets();
    if (this.latest?.stamp === this.stamp(this.gitSources)) return this.latest.secrets;
    const { prefixes, copies } = this.setting;
    const mostHidden = this.backEnd.mostHidden ?? this.setting.mostHidden ?? MOST_HIDDEN;
    const searched = [...this.searched.values()];
    const nested = searched.flatMap((scan) => [...scan.repositories].map((path) => scan.absolute(path)));
    const repositories = [...new Set([...projectGit(this.setting).folders, ...nested])];
    // The stamp is of the files before they are read, so that a write in between shows at the next look.
    const stamp = this.stamp(this.gitSources);
    const { logins, reflogs, sources: gitSources } = findLogins(repositories, copies);
    const settings = prefixes.map((prefix) => join(prefix, "pip.conf"));
    this.gitSources = [...gitSources, ...settings].filter((path) => !this.isWatched(path));
    const secret = (path: string): Rule => ({ path, access: "hidden_file", why: "secret" });
    const found = [
      // A bare repository that the project is a worktree of gets its copy, like any other.
      ...this.scans
        .flatMap((scan) => this.rulesOf(scan))
        .filter(({ path }) => !logins.some((login) => login.path === path)),
      ...reflogs.map((path): Rule => ({ path, access: "hidden_folder", why: "secret" })),
      ...this.sockets.paths.map((path): Rule => ({ path, access: "hidden_file", why: "socket" })),
      ...[...settings.filter(existsSync), ...searched.flatMap((scan) => scan.secretsOutside)].map(secret),
    ];
    const roots = [...this.searched.keys()];
    const canCover = this.backEnd.hasOwnFileSystem;
    const rules = [
      ...folded(found, mostHidden, roots),
      ...(canCover ? [] : logins).map(({ path }): Rule => ({ path, access: "hidden_file", why: "login" })),
    ];
    this.latest = { secrets: { rules, covered: canCover ? logins : [] }, stamp };
    return this.latest.secrets;
  }

  /** The paths in the searched folders that may have been made or replaced since the last call. */
  takeChanged(): string[] {
    return [...this.searched.values()].flatMap((scan) => {
      const known = this.feeds.get(scan);
      const feed = known ?? scan.follow();
      this.feeds.set(scan, feed);
      const { paths, folders } = feed.take();
      if (!known) return [];
      const listed = [...folders].flatMap((folder) =>
        [...(scan.entries(folder)?.keys() ?? [])].map((name) => (folder ? `${folder}/${name}` : name)),
      );
      return [...paths, ...listed].map((path) => scan.absolute(path));
    });
  }

  close(): void {
    for (const scan of this.scans) scan.close();
  }

  private get scans(): ProjectScan[] {
    return [...this.searched.values(), ...this.granted.values()];
  }

  private rulesOf(scan: ProjectScan): Rule[] {
    const isSearched = this.searched.get(scan.root) === scan;
    return [...scan.hidden].flatMap(([path, kind]) => {
      const rule = (kind === "socket" ? this.backEnd.hasOwnFileSystem : isSearched) && RULES[kind];
      return rule ? [{ path: scan.absolute(path), ...rule }] : [];
    });
  }

  /** The kernel's list has the sockets in folders that are not walked: packages, and the depths of a large grant. */
  private lookForSockets(): void {
    const isDue = this.granted.size > 0 || performance.now() > this.sockets.at + SOCKETS_EVERY_MS;
    if (!this.backEnd.hasOwnFileSystem || !isDue || this.scans.length === 0) return;
    const roots = this.scans.map(({ root }) => root);
    const known = this.realSocketPaths;
    this.realSocketPaths = new Map(
      processTable.socketNames().map((name) => [name, known.get(name) ?? canonical(name)]),
    );
    const paths = [...this.realSocketPaths.values()]
      .filter((path) => roots.some((root) => isWithin(path, root)) && isSocket(path))
      .sort();
    this.sockets = { paths, at: performance.now() };
  }

  /** A scan's version follows what lies directly in a git folder, but not what happens inside `modules`. */
  private isWatched(path: string): boolean {
    const [folder, scan] = [dirname(path), this.project];
    return Boolean(
      scan &&
        isWithin(folder, scan.root) &&
        scan.repositories.has(relative(scan.root, folder)) &&
        !isFolder(path),
    );
  }

  private stamp(files: string[]): string {
    const versions = this.scans.map(({ root, version }) => `${root} ${version}`);
    return [...versions, ...[...files, ...this.sockets.paths].map(stampOf)].join("\0");
  }
}

/** Changes when the file is written or replaced. Undefined where there is none. */
export function stampOf(path: string): string | undefined {
  const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }));
  return stats && `${stats.ino} ${stats.birthtimeMs} ${stats.ctimeMs} ${stats.size}`;
}

/** With more rules than a sandbox can take, the folders that have the most are closed whole, as deep down as will do. */
export function folded(rules: Rule[], most: number, roots: string[], folder = ""): Rule[] {
  if (rules.length <= most) return rules;
  const own = rules.find(({ path }) => path === folder);
  if (own) return [own];
  const byChild = new Map<string, Rule[]>();
  for (const rule of rules) {
    const end = rule.path.indexOf("/", folder.length + 1);
    const child = end < 0 ? rule.path : rule.path.slice(0, end);
    if (!byChild.get(child)?.push(rule)) byChild.set(child, [rule]);
  }
  const mayClose = !roots.includes(folder) && roots.some((root) => isWithin(folder, root));
  if (mayClose && byChild.size > most) return [{ path: folder, access: "hidden_folder", why: "unsearched" }];
  let excess = rules.length - most;
  return [...byChild]
    .sort(([, a], [, b]) => b.length - a.length)
    .flatMap(([child, group]) => {
      const left = folded(group, Math.max(1, group.length - excess), roots, child);
      excess -= group.length - left.length;
      return left;
    });
}
