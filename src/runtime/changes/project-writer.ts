/**
 * Moves the real project from one side of an apply to the other. Every new file is first written beside its place,
 * so a full disk or a closed folder shows before anything has changed, and only renames are left.
 */
import {
  closeSync,
  constants,
  fchmodSync,
  fchownSync,
  fsyncSync,
  mkdirSync,
  renameSync,
  rmdirSync,
  type Stats,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { syncPathNow } from "../../core/durable.ts";
import { attempt, unless } from "../../core/errors.ts";
import { sha256 } from "../../core/ids.ts";
import { Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { findInProject, inNearestFolder, splitPath } from "./real-project.ts";
import type { ApplyRecord, End, Step, StoredApply, StoredVersion } from "./stored-apply.ts";
import { EXECUTABLE, LINK, modeOf } from "./versions.ts";

const { O_CREAT, O_EXCL, O_WRONLY } = constants;
const NAMED_PATHS = 10;

type Side = "before" | "after";

/** The project's files are not as the apply left or found them. The message names them. */
export class ChangedMeanwhile extends Error {
  constructor(paths: string[]) {
    const more = paths.length > NAMED_PATHS ? ` and ${paths.length - NAMED_PATHS} more` : "";
    super(paths.slice(0, NAMED_PATHS).join(", ") + more);
  }
}

export class ProjectWriter {
  /** The path that was last worked on, to name in a failure. */
  current = "";
  private readonly project: string;
  private readonly steps: Step[];

  constructor(
    private readonly stored: StoredApply,
    record: ApplyRecord,
  ) {
    ({ project: this.project, steps: this.steps } = record);
  }

  /** The steps that are at one side now, and those that are at neither. */
  sort(side: Side): { there: Step[]; elsewhere: Step[] } {
    const other = otherSide(side);
    const going = new Set(this.steps.filter((step) => !step[other].version).map(({ path }) => path));
    const [there, elsewhere]: [Step[], Step[]] = [[], []];
    for (const step of this.steps) {
      const { version, obstacle } = findInProject(this.project, step.path, going);
      const hash = version && sha256(version.bytes);
      const matches = (end: End) => end.version?.mode === version?.mode && end.version?.hash === hash;
      if (!obstacle && matches(step[side])) there.push(step);
      else if (!matches(step[other])) elsewhere.push(step);
    }
    return { there, elsewhere };
  }

  /** Writes `steps` as they are on `side`. `check` is called after the slow part, just before the first change. */
  write(steps: Step[], side: Side, check: () => void = () => {}): void {
    try {
      const drafts = steps.flatMap((step) => {
        const { version } = step[side];
        return version ? [{ step, depth: this.draft(step, version, step[side].permissions) }] : [];
      });
      check();
      for (const step of steps.filter((one) => !one[side].version)) {
        this.current = step.shown.path;
        const { folders, name } = splitPath(step.path);
        this.inFolder(folders, folders.length, (folder) => unlinkSync(folder.pathOf(name)));
      }
      for (const { step, depth } of drafts) this.place(step, depth, !step[otherSide(side)].version);
    } catch (error) {
      attempt(() => this.removeDrafts());
      throw error;
    }
    for (const step of this.steps) if (!step[side].version) this.prune(step.path, step[side].depth);
    const oneInEachFolder = new Map(steps.map(({ path }) => [splitPath(path).folders.join("/"), path]));
    for (const path of oneInEachFolder.values())
      inNearestFolder(this.project, path, (folder) => attempt(() => syncPathNow(folder.path)));
  }

  removeDrafts(): void {
    for (const step of this.steps) {
      const { folders } = splitPath(step.path);
      for (let depth = 0; depth <= folders.length; depth++)
        attempt(() =>
          this.inFolder(folders, depth, (folder) => unlinkSync(folder.pathOf(this.draftOf(step)))),
        );
    }
  }

  private draftOf({ path }: Step): RawName {
    return `${OUR_PREFIX}${this.stored.id}-${sha256(path).slice(0, 16)}`;
  }

  private inFolder<T>(folders: RawName[], depth: number, work: (folder: Folder) => T): T {
    return Folder.openBelow(this.project, folders.slice(0, depth)).use(work);
  }

  /** Gives the depth of the folder that holds the draft. */
  private draft(step: Step, version: StoredVersion, permissions: number | undefined): number {
    this.current = step.shown.path;
    const bytes = this.stored.bytesOf(version);
    return inNearestFolder(this.project, step.path, (folder, name, rest) => {
      const draft = this.draftOf(step);
      const replaced = rest.length === 0 ? folder.stat(name) : undefined;
      if (version.mode === LINK) symlinkSync(bytes, folder.pathOf(draft));
      else writeFile(folder, draft, bytes, version, replaced?.isFile() ? replaced : undefined, permissions);
      return splitPath(step.path).folders.length - rest.length;
    });
  }

  private place(step: Step, draftDepth: number, isNew: boolean): void {
    this.current = step.shown.path;
    const { folders, name } = splitPath(step.path);
    for (const [depth, next] of [...folders.entries()].slice(draftDepth))
      this.inFolder(folders, depth, (folder) => unless(["EEXIST"], () => mkdirSync(folder.pathOf(next))));
    this.inFolder(folders, folders.length, (folder) => {
      if (folder.stat(name)?.isDirectory()) removeEmptyFolders(folder, name);
      // Where case is ignored, two new names can be one.
      if (isNew && folder.stat(name)) throw new ChangedMeanwhile([step.shown.path]);
      this.inFolder(folders, draftDepth, (from) =>
        renameSync(from.pathOf(this.draftOf(step)), folder.pathOf(name)),
      );
    });
  }

  /** Removes the path's empty folders below `keptDepth`. */
  private prune(path: RawName, keptDepth: number): void {
    const { folders } = splitPath(path);
    for (const [depth, name] of [...folders.entries()].slice(keptDepth).reverse())
      attempt(() => this.inFolder(folders, depth, (folder) => rmdirSync(folder.pathOf(name))));
  }
}

function otherSide(side: Side): Side {
  return side === "before" ? "after" : "before";
}

/** A file that is replaced keeps its owner and permissions, but for the right to execute it. */
function writeFile(
  folder: Folder,
  name: RawName,
  bytes: Buffer,
  { mode }: StoredVersion,
  replaced: Stats | undefined,
  permissions = replaced?.mode,
): void {
  const usual = mode === EXECUTABLE ? 0o777 : 0o666;
  const fd = folder.openFile(name, O_WRONLY | O_CREAT | O_EXCL, permissions === undefined ? usual : 0o600);
  try {
    writeFileSync(fd, bytes);
    if (replaced) attempt(() => fchownSync(fd, replaced.uid, replaced.gid));
    if (permissions !== undefined) {
      const runnable = mode === EXECUTABLE ? 0o100 | ((permissions & 0o044) >> 2) : 0;
      const wanted = modeOf(permissions) === mode ? permissions & 0o777 : (permissions & 0o666) | runnable;
      // Some file systems have no permissions to set.
      unless(["ENOTSUP", "EPERM"], () => fchmodSync(fd, wanted));
    }
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

function removeEmptyFolders(parent: Folder, name: RawName): void {
  parent.enter(name).use((folder) => {
    for (const child of folder.names()) removeEmptyFolders(folder, child);
  });
  rmdirSync(parent.pathOf(name));
}
