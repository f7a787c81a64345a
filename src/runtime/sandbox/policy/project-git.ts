import { existsSync, lstatSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { attempt } from "../../../core/errors.ts";
import { isWithin } from "../../../core/paths.ts";
import type { SessionRecord } from "../../../device/device.ts";

const LARGEST_FILE = 1_000_000;

export interface ProjectGit {
  /** What git needs from outside the project. */
  readable: string[];
  folders: string[];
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
  record: Pick<SessionRecord, "project" | "userHome" | "privateFolders">,
): ProjectGit {
  const { project, userHome } = record;
  const way = project ? wayToRepository(project, userHome) : [];
  const { top, common } = (project && repositoryOf(project, record)) || {};
  if (!common) return { readable: [], folders: [] };
  const folders = [common];
  const rulesAbove = way.slice(1).flatMap((path) => [join(path, ".gitignore"), join(path, ".gitattributes")]);
  return {
    readable: [...folders, ...[join(top ?? "", ".git"), ...rulesAbove].filter(isPlainFile)],
    folders,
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

function follow(from: string, path: string | undefined): string | undefined {
  return path ? attempt(() => realpathSync(resolve(from, path.trim()))) : undefined;
}

function isPlainFile(path: string): boolean {
  return attempt(() => lstatSync(path).isFile()) ?? false;
}

/** What we cannot read, git in the sandbox cannot read either. */
export function textOf(path: string): string | undefined {
  return isPlainFile(path) && statSync(path).size <= LARGEST_FILE
    ? attempt(() => readFileSync(path, "utf8"))
    : undefined;
}
