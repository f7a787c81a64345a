import { mkdirSync, readlinkSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt, Refusal, unless } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { Folder, type RawName, rawName, readableName } from "../../infra/files/folder.ts";
import { relativePath } from "../files/locate.ts";
import { changedMeanwhile, explained, isALink, notAFolder } from "./refusals.ts";

/** A name in an open folder. At the destination, the folder may be still to make. */
export interface Entry<Parent = Folder> {
  parent: Parent;
  name: RawName;
  shown: string;
  /** The entry's path in the real project, where a view's link has led there. */
  realPath?: RawName | undefined;
}

/** The real project, as far as a view's links lead into it. Paths are relative to it. */
export interface RealFiles {
  project: string;
  /** Where a path of the workdir lies in the project, if it passes through a link to there. */
  placeOf(path: string): RawName | undefined;
  isClosed(path: RawName): boolean;
  isGranted(path: RawName): boolean;
  /** Takes a path of the workdir. */
  isUnchanged(path: string, stats: Stats): boolean;
  makePrivate(paths: string[]): Promise<unknown>;
}

export function entryIn<Parent>(
  parent: Parent,
  { shown, realPath }: Pick<Entry, "shown" | "realPath">,
  name: RawName,
): Entry<Parent> {
  return {
    parent,
    name,
    shown: join(shown, readableName(name)),
    realPath: realPath && `${realPath}/${name}`,
  };
}

/** The real entry that one of a view's links stands for. The caller closes its parent. */
export function realEntry(
  { parent, name, shown, realPath }: Entry,
  real: RealFiles | undefined,
): Entry | undefined {
  if (!real || realPath) return undefined;
  const top = `${rawName(real.project)}/`;
  const target = attempt(() => readlinkSync(parent.pathOf(name), "latin1"));
  const path = target?.startsWith(top) ? attempt(() => real.placeOf(shown)) : undefined;
  const names = path?.split("/") ?? [];
  const folder = path && attempt(() => Folder.openBelow(real.project, names.slice(0, -1)));
  return folder ? { parent: folder, name: names.at(-1) ?? "", shown, realPath: path } : undefined;
}

/** One end of a copy: a trusted folder, and names below it of which none may be a link. */
export class CopyPath {
  private constructor(
    private readonly root: string,
    private readonly names: RawName[],
    /** As the person would write it. */
    readonly shown: string,
    private readonly isInProject = false,
  ) {}

  static inWorkdir(workdir: string, given: string): CopyPath {
    const path = relativePath(workdir, given);
    return new CopyPath(workdir, rawName(path).split("/").filter(Boolean), path || ".");
  }

  /** The same place, where a view's link leads to `path` in the project. */
  inProject(project: string, path: RawName): CopyPath {
    return new CopyPath(project, path.split("/"), this.shown, true);
  }

  /** The same place by its path with no link on the way. */
  movedTo(path: RawName): CopyPath {
    return new CopyPath(this.root, path.split("/"), this.shown);
  }

  /** The folders that the person typed may be links, as /tmp is on macOS. The last name is not followed. */
  static onHost(given: string): CopyPath {
    try {
      const isFolder = meansFolder(given) && statSync(given, { throwIfNoEntry: false });
      const path = isFolder
        ? realpathSync.native(given)
        : join(realpathSync.native(dirname(given)), basename(given));
      return new CopyPath(dirname(path), [rawName(basename(path))].filter(Boolean), path);
    } catch (error) {
      if (unless(["ENOENT", "ENOTDIR"], () => statSync(dirname(given)))?.isDirectory())
        throw meansFolder(given) ? notAFolder(given) : explained(error, given);
      throw new Refusal(
        "not_found",
        `There is no folder ${quote(dirname(given))}.`,
        "Check the path, or make the folder first.",
      );
    }
  }

  get name(): RawName {
    return this.names.at(-1) ?? ".";
  }

  child(name: RawName): CopyPath {
    return new CopyPath(
      this.root,
      [...this.names, name],
      join(this.shown, readableName(name)),
      this.isInProject,
    );
  }

  stat(): Stats | undefined {
    return this.openParent({ makeFolders: false })?.use((parent) => parent.stat(this.name));
  }

  async open<T>(options: { makeFolders: boolean }, work: (entry: Entry) => Promise<T>): Promise<T> {
    const parent = this.openParent(options);
    if (!parent) throw changedMeanwhile(this.shown);
    const realPath = this.isInProject ? this.names.join("/") : undefined;
    return parent.useAsync(() => work({ parent, name: this.name, shown: this.shown, realPath }));
  }

  /** Undefined where a folder on the way is missing. */
  openParent({ makeFolders }: { makeFolders: boolean }): Folder | undefined {
    let folder: Folder | undefined = Folder.open(this.root);
    for (const name of this.names.slice(0, -1)) {
      folder = folder?.use((parent): Folder | undefined => {
        if (makeFolders) unless(["EEXIST"], () => mkdirSync(parent.pathOf(name)));
        const stats = parent.stat(name);
        if (stats?.isSymbolicLink()) throw isALink(readableName(name));
        if (stats && !stats.isDirectory()) throw notAFolder(readableName(name));
        return stats && parent.enter(name);
      });
    }
    return folder;
  }
}

export function meansFolder(path: string): boolean {
  return path.endsWith("/") || meansContents(path);
}

/** `data/.` is what the folder holds, without the folder itself. */
export function meansContents(path: string): boolean {
  return path === "" || path === "/" || /(^|\/)\.\.?\/*$/.test(path);
}
