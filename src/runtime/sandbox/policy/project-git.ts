import { existsSync, lstatSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { entriesOf, isWithin } from "../../../core/paths.ts";
import type { SessionRecord } from "../../../device/device.ts";
import { makeInSession, type SessionFolder } from "../../files/session-folder.ts";

const LARGEST_FILE = 1_000_000;
const LOGIN_IN_URL = /(?<=\b(?:https?|ftps?):\/\/)[^\s/]+@|(?<=:\/\/[^\s/:@]+):[^\s/]+(?=@)/gi;
const LOGIN_SETTING =
  /(?<=^|\])[ \t]*(extraheader|helper|[\w-]*(pass|password|token|secret|key))[ \t]*=(.*\\\r?\n)*.*/gim;

export interface ProjectGit {
  /** What git needs from outside the project. */
  readable: string[];
  /** Each configuration that has a login, and a copy without it to show in its place. */
  replacedFiles: { path: string; copy: string }[];
}

export interface Repository {
  /** The folder that has `.git`. */
  top: string;
  /** The git folder with this tree's HEAD and index. */
  own: string;
  /** The git folder with the objects and refs, which linked worktrees share. */
  common: string;
}

/** Finds the repository by its files, since running git would obey a configuration that nobody has vetted. */
export function repositoryOf(
  folder: string,
  { userHome, privateFolders }: Pick<SessionRecord, "userHome" | "privateFolders">,
): Repository | undefined {
  const top = wayToRepository(folder, userHome).at(-1);
  const found = top ? gitFolders(top) : undefined;
  if (!top || !found || isWithin(userHome, found.common)) return undefined;
  return privateFolders.some((closed) => isWithin(found.common, closed)) ? undefined : { top, ...found };
}

export function projectGit(
  record: SessionRecord,
  folder: SessionFolder,
  canReplaceFiles: boolean,
): ProjectGit {
  const { project, userHome } = record;
  const way = project ? wayToRepository(project, userHome) : [];
  const { top, common } = (project && repositoryOf(project, record)) || {};
  const folders = common ? [common] : [];
  const logins = [...new Set(folders.flatMap(configsIn))].flatMap((path) => {
    const text = textOf(path) ?? "";
    const clean = text.replace(LOGIN_IN_URL, "").replace(LOGIN_SETTING, "");
    return clean === text ? [] : [{ path, clean }];
  });
  // Where a login cannot be covered, git's folders are not opened for it.
  if (folders.length === 0 || (logins.length > 0 && !canReplaceFiles))
    return { readable: record.hasView ? folders.flatMap(objectsIn) : [], replacedFiles: [] };
  const rulesAbove = way.slice(1).flatMap((path) => [join(path, ".gitignore"), join(path, ".gitattributes")]);
  const replacedFiles = logins.map(({ path, clean }, index) => {
    const copy = join(folder.path, "git-configs", String(index));
    makeInSession(dirname(copy));
    writeFileSync(copy, clean);
    return { path, copy };
  });
  return {
    readable: [...folders, ...[join(top ?? "", ".git"), ...rulesAbove].filter(isPlainFile)],
    replacedFiles,
  };
}

/** From the project up to the folder that has `.git`. A repository of the whole home folder is not the project's. */
function wayToRepository(project: string, userHome: string): string[] {
  const way: string[] = [];
  for (let path = project; !isWithin(userHome, path); path = dirname(path)) {
    way.push(path);
    if (existsSync(join(path, ".git"))) return way;
  }
  return [];
}

/** A `.git` file can name any folder, so that folder must name this tree in return. */
function gitFolders(top: string): Omit<Repository, "top"> | undefined {
  const marker = join(top, ".git");
  if (lstatSync(marker).isDirectory())
    return existsSync(join(marker, "HEAD")) ? { own: marker, common: marker } : undefined;
  const own = follow(top, /^gitdir: (.+)/.exec(textOf(marker) ?? "")?.[1]);
  if (!own || !existsSync(join(own, "HEAD"))) return undefined;
  if (follow(own, textOf(join(own, "gitdir"))) === marker) {
    const common = dirname(dirname(own));
    const isShared =
      follow(own, textOf(join(own, "commondir"))) === common && existsSync(join(common, "objects"));
    return isShared && !isWithin(top, common) && !isWithin(own, top) ? { own, common } : undefined;
  }
  const worktree = /^\s*worktree\s*=\s*"?([^"\n]+)/m.exec(textOf(join(own, "config")) ?? "")?.[1];
  return follow(own, worktree) === top && !isWithin(top, own) ? { own, common: own } : undefined;
}

/** The objects of a repository and of its submodules, which are all that a view's git needs. A link could lead anywhere. */
function objectsIn(common: string): string[] {
  const folders = new Set(configsIn(common).map((config) => join(dirname(config), "objects")));
  return [...folders].filter((path) => attempt(() => lstatSync(path).isDirectory()));
}

/** A git folder's configuration files, with those of its submodules and worktrees. */
function configsIn(folder: string): string[] {
  const isRepository = existsSync(join(folder, "HEAD"));
  const below = subfoldersOf(folder).filter(
    (name) => !isRepository || name === "modules" || name === "worktrees",
  );
  return [
    ...["config", "config.worktree"].map((name) => join(folder, name)).filter(isPlainFile),
    ...below.flatMap((name) => configsIn(join(folder, name))),
  ];
}

function subfoldersOf(folder: string): string[] {
  return entriesOf(folder)
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => name);
}

function follow(from: string, path: string | undefined): string | undefined {
  return path ? attempt(() => realpathSync(resolve(from, path.trim()))) : undefined;
}

function isPlainFile(path: string): boolean {
  return attempt(() => lstatSync(path).isFile()) ?? false;
}

/** What we cannot read, git in the sandbox cannot read either. */
function textOf(path: string): string | undefined {
  return isPlainFile(path) && statSync(path).size <= LARGEST_FILE
    ? attempt(() => readFileSync(path, "utf8"))
    : undefined;
}
