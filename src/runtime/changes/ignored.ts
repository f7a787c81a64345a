/** Asks git which paths the real project's rules ignore. No rule of the view counts. */
import { existsSync, lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { makeFolderWhole } from "../../core/durable.ts";
import { attempt } from "../../core/errors.ts";
import { type RawName, rawName, readableName } from "../../infra/files/folder.ts";
import { PATCHES_FOLDER } from "../../infra/home/home.ts";
import { Git } from "../git/run-git.ts";
import { findTrustedProgram } from "../programs/programs.ts";

type Homes = { home: string; userHome: string };

/** The top of the git worktree that holds a folder. */
export function worktreeOf(folder: string): string | undefined {
  if (existsSync(join(folder, ".git"))) return folder;
  return dirname(folder) === folder ? undefined : worktreeOf(dirname(folder));
}

export async function ignoredAmong(project: string, paths: RawName[], homes: Homes): Promise<Set<RawName>> {
  const ignored = new Set<RawName>();
  if (paths.length === 0 || !existsSync(project) || !findTrustedProgram("git")) return ignored;
  const repositories = new Map<RawName, RawName[]>();
  const repositoryOf = repositoryFinder(project);
  for (const path of paths) {
    const top = repositoryOf(path);
    repositories.get(top)?.push(path) ?? repositories.set(top, [path]);
  }
  // A repository that the project ignores is ignored whole.
  const nested = [...repositories.keys()].filter(Boolean);
  const outer = await ignoredIn(project, [...(repositories.get("") ?? []), ...nested], homes);
  for (const [top, own] of repositories) {
    const prefix = top && `${top}/`;
    const below = own.map((path) => path.slice(prefix.length));
    const found = !top
      ? outer
      : outer.has(top)
        ? new Set(below)
        : await ignoredIn(join(project, readableName(top)), below, homes);
    for (const path of below) if (found.has(path)) ignored.add(prefix + path);
  }
  return ignored;
}

/** Gives the nested repository that holds a path, or "" for the project's own. */
function repositoryFinder(project: string): (path: RawName) => RawName {
  const known = new Map<RawName, RawName>([[".", ""]]);
  return function find(path): RawName {
    const folder = dirname(path);
    const isTop = () => existsSync(join(project, readableName(folder), ".git"));
    const top = known.get(folder) ?? (isTop() ? folder : find(folder));
    known.set(folder, top);
    return top;
  };
}

async function ignoredIn(folder: string, paths: RawName[], homes: Homes): Promise<Set<RawName>> {
  if (paths.length === 0) return new Set();
  const git = new Git(folder, homes.userHome, "latin1");
  const top = worktreeOf(folder);
  // A project that an outer repository ignores whole, as one for a home's dotfiles may, is not part of it.
  const isOutside = async () =>
    top !== undefined &&
    top !== folder &&
    (await new Git(top, homes.userHome).ask("check-ignore", "--", `./${relative(top, folder)}`));
  const isRepository =
    top && (await git.ask("rev-parse", "--is-inside-work-tree")) === "true" && !(await isOutside());
  const place = isRepository ? [] : ["--git-dir", emptyRepository(homes.home), "--work-tree", "."];
  // Git refuses a path that leads through a link, so there it is asked about the link.
  const asked = paths.map((path) => `./${upToLink(folder, path)}`);
  const answer = await git.find(
    `${asked.join("\0")}\0`,
    ...place,
    "check-ignore",
    "--no-index",
    "--stdin",
    "-z",
  );
  if (!answer) return new Set();
  const matching = new Set(answer.split("\0"));
  const tracked = new Set(isRepository ? (await git.run("ls-files", "-z")).split("\0") : []);
  return new Set(paths.filter((path, index) => matching.has(asked[index] ?? "") && !tracked.has(path)));
}

function upToLink(folder: string, path: RawName): RawName {
  for (let end = path.indexOf("/"); end >= 0; end = path.indexOf("/", end + 1)) {
    const whole = Buffer.from(`${rawName(folder)}/${path.slice(0, end)}`, "latin1");
    const stats = attempt(() => lstatSync(whole, { throwIfNoEntry: false }));
    if (stats?.isSymbolicLink()) return path.slice(0, end);
    if (!stats?.isDirectory()) break;
  }
  return path;
}

/** Git reads `.gitignore` only for a repository, so a project that is none borrows this one. */
function emptyRepository(home: string): string {
  const folder = join(home, PATCHES_FOLDER, "empty.git");
  if (existsSync(folder)) return folder;
  makeFolderWhole(folder, (draft) => {
    for (const name of ["objects", "refs"]) mkdirSync(join(draft, name));
    writeFileSync(join(draft, "HEAD"), "ref: refs/heads/main\n");
  });
  return folder;
}
