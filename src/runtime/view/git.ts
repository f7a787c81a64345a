/**
 * The view's `.git`: a small repository that borrows the real one's objects. It follows the real refs and index until the
 * session changes its own. Git never runs on it outside the sandbox.
 */
import { lstatSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { attempt, messageOf, unless } from "../../core/errors.ts";
import type { SessionRecord } from "../../device/device.ts";
import { type Folder, type RawName, readableName } from "../../infra/files/folder.ts";
import { repositoryOf } from "../sandbox/policy/project-git.ts";
import { inFolder, pathBelow, refsDigest, Stamps } from "./git-files.ts";
import { markSkipped, submodulesIn } from "./git-index.ts";
import {
  isAsWritten,
  ownIndex,
  ownRefs,
  readRecord,
  writeIndex,
  writeRecord,
  writeRefs,
  writeSurroundings,
} from "./git-private.ts";
import { GitSource, type Source } from "./git-source.ts";

/** The project's paths that the view holds no copy of. A new object stands for a change. */
export interface NotCopied {
  linked: readonly RawName[];
  leftOut: readonly RawName[];
}

type Place = Pick<SessionRecord, "userHome" | "privateFolders"> & { project: string; workdir: string };

export class ViewGit {
  private readonly repositories = new Map<RawName, PrivateRepository>();
  private notCopied: NotCopied | undefined;
  private nested: RawName[] = [];

  constructor(private readonly place: Place) {}

  /** Brings each private repository up to date, after the files. Returns what the next result should say. */
  async sync(notCopied: NotCopied): Promise<string[]> {
    const hasOtherFiles = notCopied !== this.notCopied;
    if (hasOtherFiles)
      this.nested = notCopied.leftOut.flatMap((path) => /^(.+)\/\.git$/is.exec(path)?.[1] ?? []);
    this.notCopied = notCopied;
    const notes: string[] = [];
    const paths = new Set(["", ...this.nested]);
    for (const path of paths) {
      const repository = this.repositories.get(path) ?? new PrivateRepository(this.place, path);
      this.repositories.set(path, repository);
      if (hasOtherFiles || !repository.isCurrent) notes.push(...(await repository.sync(notCopied)));
      for (const submodule of repository.submodules) paths.add(submodule);
    }
    for (const path of this.repositories.keys()) if (!paths.has(path)) this.repositories.delete(path);
    return notes;
  }

  /** Whether a ref has changed since the sync, or since the last call. */
  takeRefChange(): boolean {
    return [...this.repositories.values()].filter((repository) => repository.takeRefChange()).length > 0;
  }
}

class PrivateRepository {
  submodules: RawName[] = [];
  private readonly prefix: RawName;
  private reader: GitSource | undefined;
  private realStamps: Stamps | undefined;
  private ownStamps: Stamps | undefined;
  private refs: string | undefined;
  /** The refs and the index file, as the last sync left them. */
  private synced: string | undefined;
  private failure: string | undefined;

  constructor(
    private readonly place: Place,
    private readonly path: RawName,
  ) {
    this.prefix = path && `${path}/`;
  }

  get isCurrent(): boolean {
    if (!this.realStamps?.stillHold) return false;
    if (!this.reader || this.ownStamps?.stillHold) return true;
    // The stamps are too fresh to be trusted after each of our own writes, and a sync reads both indexes whole.
    this.refs = this.lookAtRefs();
    return this.synced === this.stateNow();
  }

  async sync(notCopied: NotCopied): Promise<string[]> {
    const readAt = Date.now();
    const shown = join(this.place.project, readableName(this.path));
    const notes: string[] = [];
    try {
      const real = repositoryOf(shown, this.place);
      this.realStamps = new Stamps([join(real?.top ?? shown, ".git")], readAt);
      const isShown = real && (real.top === shown || this.path === "");
      this.reader = isShown ? (this.reader ?? new GitSource(real, shown, this.place.userHome)) : undefined;
      const source = await this.reader?.read();
      if (source && inFolder(this.place.workdir, this.path, (top) => this.update(top, source, notCopied)))
        notes.push(
          `The project's git has moved on, and git in ${this.name} does not follow, because this session has changed its refs or staged files. The files still follow, so git shows the person's later commits as changes.`,
        );
      if (source) this.realStamps = source.stamps;
      // A name in an index could lead anywhere.
      const submodules = source
        ? submodulesIn(source.index).filter((name) => !/(^|\/)\.{0,2}(\/|$)/.test(name))
        : [];
      this.submodules = submodules.map((name) => this.prefix + name);
      this.failure = undefined;
    } catch (error) {
      const failure = `Git in ${this.name} could not be brought up to date: ${messageOf(error)}.`;
      if (this.failure === undefined) notes.push(failure);
      this.failure = failure;
      this.reader = this.realStamps = undefined;
    }
    this.refs = this.lookAtRefs();
    this.synced = this.stateNow();
    return notes;
  }

  takeRefChange(): boolean {
    if (!this.reader || this.ownStamps?.stillHold) return false;
    const before = this.refs;
    this.refs = this.lookAtRefs();
    // The index may have lost our marks, which the next sync puts back.
    this.ownStamps = undefined;
    return this.refs !== undefined && this.refs !== before;
  }

  private get name(): string {
    return this.path ? readableName(this.path) : "the workdir";
  }

  private stateNow(): string {
    const index = attempt(() => lstatSync(pathBelow(this.place.workdir, `${this.prefix}.git/index`)));
    return `${this.refs} ${index?.ino} ${index?.ctimeMs} ${index?.mtimeMs}`;
  }

  private lookAtRefs(): string | undefined {
    const readAt = Date.now();
    const git = `${this.prefix}.git`;
    const found = attempt(() => inFolder(this.place.workdir, git, ownRefs));
    const folders = [git, ...(found?.folders ?? []).map((path) => `${git}/${path}`)];
    this.ownStamps = new Stamps(
      folders.map((path) => pathBelow(this.place.workdir, path)),
      readAt,
    );
    return found?.digest;
  }

  /** Returns whether this is the first time that the real repository has moved on alone. */
  private update(top: Folder, source: Source, { linked, leftOut }: NotCopied): boolean {
    unless(["EEXIST"], () => mkdirSync(top.pathOf(".git")));
    if (!top.stat(".git")?.isDirectory()) return false;
    const inside = (paths: readonly RawName[]) =>
      paths.filter((path) => path.startsWith(this.prefix)).map((path) => path.slice(this.prefix.length));
    const { digests } = source;
    const digest = `${digests.refs} ${digests.staged}`;
    const links = inside(linked);
    const isSkipped = atOrBelow([...links, ...inside(leftOut)]);
    return top.enter(".git").use((git) => {
      const isMade = git.stat("HEAD") !== undefined;
      const record = isMade ? readRecord(git) : undefined;
      if (isMade && !record) return false;
      const own = record && ownIndex(git, record.hash);
      const isBehind = record?.written?.source !== digest;
      if (!record || !own || (isBehind && isAsWritten(git, record, own.index))) {
        const { refs, shallow, index, indexMtimeMs } = source;
        const { skipped } = markSkipped(index, isSkipped, []);
        writeRecord(git, { hash: index.hash, skipped });
        writeSurroundings(git, source, links);
        writeIndex(git, index, indexMtimeMs);
        writeRefs(git, refs, shallow);
        const written = { refs: refsDigest(refs), staged: digests.staged, source: digest };
        writeRecord(git, { hash: index.hash, skipped, written });
        return false;
      }
      writeSurroundings(git, source, links);
      const { skipped, hasChanged } = own.index
        ? markSkipped(own.index, isSkipped, record.skipped)
        : { ...record, hasChanged: false };
      // While git holds its lock, as in a background job, the marks wait for a later run.
      const isLocked = hasChanged && git.stat("index.lock") !== undefined;
      if (own.index && hasChanged && !isLocked) {
        writeRecord(git, { ...record, skipped: [...new Set([...record.skipped, ...skipped])] });
        writeIndex(git, own.index, own.mtimeMs);
      }
      const hasToldOfParting = isBehind || record.hasToldOfParting === true;
      writeRecord(git, {
        ...record,
        ...(!isLocked && { skipped }),
        ...(hasToldOfParting && { hasToldOfParting }),
      });
      return isBehind && !record.hasToldOfParting;
    });
  }
}

function atOrBelow(paths: RawName[]): (name: RawName) => boolean {
  const set = new Set(paths);
  return (name) => {
    for (let end = name.length; end > 0; end = name.lastIndexOf("/", end - 1))
      if (set.has(name.slice(0, end))) return true;
    return false;
  };
}
