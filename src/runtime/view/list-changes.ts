/** Lists a session's changes from its folder alone. It writes nothing, so it needs no supervisor. */

import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats } from "node:fs";
import { attempt } from "../../core/errors.ts";
import { isDeletedButOpen } from "../../core/file-systems.ts";
import { pacer } from "../../core/timing.ts";
import { ENTRY_CHANGED, entryChanged, Folder, OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { MOST_DEPTH } from "../../snapshots/capture.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { hashOfBytes, hashOfFile, openFolder, targetOf } from "./contents.ts";
import { SHELF } from "./departures.ts";
import { Examiner } from "./examiner.ts";
import type { Version } from "./ledger.ts";
import { below, isAtOrBelow, nameOf, namesOf, parentOf } from "./path-map.ts";
import { isProjectFile, StoredView } from "./stored-view.ts";

const NEVER_LISTED = new Set([".git", "node_modules", "__pycache__", "site-packages"]);
const MARKS_OF_TOOLS = ["CACHEDIR.TAG", "pyvenv.cfg"];

export interface Side {
  type: "file" | "link";
  mode: number;
  size: number;
  /** A file's content, or a link's target. */
  read(): Buffer;
  /** A file's descriptor, which the caller closes. */
  open(): number;
}

export interface Change {
  path: RawName;
  kind: "added" | "modified" | "deleted";
  base: Side | "unknown" | undefined;
  now: Side | undefined;
}

type Skips = (path: RawName, isFolder: boolean) => boolean;

/** `skips` is asked about each added file and folder, and about each changed file. */
export async function listChanges(
  folder: SessionFolder,
  project: string,
  skips: Skips = () => false,
): Promise<Change[]> {
  const stored = StoredView.read(folder);
  const examiner = new Examiner(stored, project);
  examiner.forgetUnfinished();
  if (stored.isSwapped) await examiner.recheck();
  await examiner.examineBelow("");
  return new ChangeLister(stored, examiner, project, skips).list();
}

class ChangeLister {
  private readonly changes = new Map<RawName, Change>();
  private readonly pace = pacer();

  constructor(
    private readonly stored: StoredView,
    private readonly examiner: Examiner,
    private readonly project: string,
    private readonly skips: Skips,
  ) {}

  async list(): Promise<Change[]> {
    const { departures, folder } = this.stored;
    for (const [path, { base, isDeleted }] of departures.paths) {
      await this.pace();
      if (!base || !isProjectFile(base) || this.skips(path, false)) continue;
      const place = departures.isShelved(path) ? below(SHELF, path) : path;
      const sideIn = (parent: Folder) =>
        presentSide(folder.workdir, parent, place, parent.stat(nameOf(path)));
      const now = isDeleted ? undefined : openFolder(folder.workdir, parentOf(place))?.use(sideIn);
      // A pipe, a socket or a locked folder in a file's place cannot be shown, and is no deletion.
      if (now || isDeleted)
        this.add({ path, kind: now ? "modified" : "deleted", base: this.baseSide(path, base), now });
    }
    for (const root of [SHELF, ""])
      await openFolder(folder.workdir, root)?.useAsync((top) => this.addNewIn(root, top, "", false));
    return [...this.changes.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  private async addNewIn(root: string, folder: Folder, parent: RawName, wasLinked: boolean): Promise<void> {
    const { ledger, departures } = this.stored;
    const names = await folder.pacedNames(ENTRY_CHANGED);
    if (parent && !ledger.get(parent) && MARKS_OF_TOOLS.some((mark) => names.includes(mark))) return;
    for (const name of names) {
      await this.pace();
      const path = below(parent, name);
      const departure = departures.get(path);
      const known = departure ? departure.base : root === SHELF ? undefined : ledger.get(path);
      const isOurs =
        name.startsWith(OUR_PREFIX) || [".packages", SHELF].includes(path) || this.stored.isUnfinished(path);
      if (isOurs || NEVER_LISTED.has(name) || isDeletedButOpen(name) || known?.isDependency) continue;
      if (known && known.type !== "folder" && !departure) continue;
      const stats = folder.stat(name);
      if (!stats || (!stats.isDirectory() && known && isProjectFile(known))) continue;
      if (stats.isDirectory()) {
        if (namesOf(path).length >= MOST_DEPTH || this.skips(path, true)) continue;
        const isLinked = wasLinked || known?.type === "linkedFolder";
        await attempt(() => folder.enter(name))?.useAsync((child) =>
          this.addNewIn(root, child, path, isLinked),
        );
      } else if (!this.skips(path, false)) {
        const now = presentSide(this.stored.folder.workdir, folder, below(root, path), stats);
        if (now) this.add({ path, kind: "added", base: wasLinked ? "unknown" : undefined, now });
      }
    }
  }

  /** A link of ours that code has moved stands for the files that it shows. Applying the link itself would lose them. */
  private add(change: Change): void {
    const top = this.examiner.realPathOf("");
    const target = change.now?.type === "link" ? change.now.read().toString("latin1") : "";
    const origin = target.startsWith(top) ? target.slice(top.length) : undefined;
    if (origin === change.path) return;
    const moved = (origin ? [...this.stored.departures.paths] : []).flatMap(([path, { base }]) => {
      const now = base && isProjectFile(base) && isAtOrBelow(path, origin ?? "") && this.baseSide(path, base);
      return now ? [{ path: change.path + path.slice(origin?.length), now }] : [];
    });
    if (moved.length === 0) this.changes.set(change.path, change);
    for (const { path, now } of moved) {
      const side = now === "unknown" ? { now: change.now, base: now } : { now };
      this.changes.set(path, { ...change, path, ...side });
    }
  }

  private baseSide(path: RawName, base: Version): Side | "unknown" {
    if (base.type === "link") return linkSide(base.content);
    const isWhole = (fd: number) => !base.content || hashOfFile(fd, base.size) === base.content;
    const kept = this.stored.departures.fileOf(base);
    const openKept = () => openSync(kept ?? "", constants.O_RDONLY | constants.O_NOFOLLOW);
    if (kept && attempt(() => using(openKept(), isWhole))) return fileSide(base, openKept);
    const isInProject = this.examiner.withOriginal(path, base, isWhole);
    // The person may save the file between this listing and the read.
    const read = () => {
      const bytes = this.examiner.withOriginal(path, base, (fd) => readFileSync(fd));
      if (!bytes || (base.content && hashOfBytes(bytes) !== base.content)) throw entryChanged();
      return bytes;
    };
    return isInProject ? { ...fileSide(base, () => openIn(this.project, path)), read } : "unknown";
  }
}

function presentSide(
  root: string,
  folder: Folder,
  path: RawName,
  stats: Stats | undefined,
): Side | undefined {
  if (stats?.isFile()) return fileSide(stats, () => openIn(root, path));
  const target = targetOf(folder, nameOf(path));
  return target === undefined ? undefined : linkSide(target);
}

function fileSide({ mode, size }: { mode: number; size: number }, open: () => number): Side {
  return {
    type: "file",
    mode: mode & 0o777,
    size,
    open,
    read: () => using(open(), (fd) => readFileSync(fd)),
  };
}

function linkSide(target: RawName): Side {
  const open = () => {
    throw entryChanged();
  };
  return { type: "link", mode: 0o777, size: target.length, open, read: () => Buffer.from(target, "latin1") };
}

function openIn(root: string, path: RawName): number {
  const parent = Folder.openBelow(root, namesOf(parentOf(path)));
  const fd = parent.use((folder) => folder.openFile(nameOf(path), constants.O_RDONLY));
  if (fstatSync(fd).isFile()) return fd;
  closeSync(fd);
  throw entryChanged();
}

function using<T>(fd: number, work: (fd: number) => T): T {
  try {
    return work(fd);
  } finally {
    closeSync(fd);
  }
}
