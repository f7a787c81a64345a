import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  lutimesSync,
  mkdirSync,
  readSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { unless } from "../../../core/errors.ts";
import { newToken } from "../../../core/ids.ts";
import { MB } from "../../../core/text.ts";
import { OUR_PREFIX, type RawName } from "../files/folder.ts";
import { changedMeanwhile, explained } from "./faults.ts";
import { type Entry, entryIn, type Item } from "./plan.ts";

const { O_CREAT, O_EXCL, O_RDONLY, O_WRONLY } = constants;
const CHUNK_BYTES = MB;

/** Carries out a plan. Each file is written under another name and renamed, so none is ever half there. */
export class Copier {
  readonly done = { files: 0, folders: 0, links: 0, bytes: 0, changed: [] as string[] };
  private readonly chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  private readonly zeros = Buffer.alloc(CHUNK_BYTES);

  constructor(
    private readonly force: boolean,
    /** By how much the files may have grown since the plan. */
    private spareBytes: number,
    private readonly step: () => Promise<void> | undefined,
  ) {}

  async copy(item: Item, from: Entry, to: Entry): Promise<void> {
    await this.step();
    try {
      if (item.children) await this.copyFolder(item, item.children, from, to);
      else if (item.linkTarget) await this.copyLink(item, item.linkTarget, to);
      else await this.copyFile(item, from, to);
    } catch (error) {
      throw explained(error, from.shown, to.shown);
    }
  }

  private async copyFolder({ stats }: Item, children: Item[], from: Entry, to: Entry): Promise<void> {
    const isNew = !to.parent.stat(to.name);
    if (isNew) mkdirSync(to.parent.pathOf(to.name), 0o700);
    await to.parent.enter(to.name).useAsync(async (target) => {
      await from.parent.enter(from.name).useAsync(async (source) => {
        for (const child of children)
          await this.copy(child, entryIn(source, from, child.name), entryIn(target, to, child.name));
      });
      if (isNew) await using(target.openFile(".", O_RDONLY), (fd) => keepModeAndTimes(fd, stats));
    });
    this.done.folders++;
  }

  private async copyLink({ stats }: Item, target: RawName, to: Entry): Promise<void> {
    await this.publish(to, (draft) => {
      symlinkSync(Buffer.from(target, "latin1"), to.parent.pathOf(draft));
      lutimesSync(to.parent.pathOf(draft), new Date(stats.atimeMs), new Date(stats.mtimeMs));
    });
    this.done.links++;
  }

  private copyFile(item: Item, from: Entry, to: Entry): Promise<void> {
    return using(from.parent.openFile(from.name, O_RDONLY), async (source) => {
      const stats = fstatSync(source);
      this.spareBytes -= stats.size - item.stats.size;
      if (!stats.isFile() || this.spareBytes < 0) throw changedMeanwhile(from.shown);
      await this.publish(to, (draft) =>
        using(to.parent.openFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0o600), async (target) => {
          await this.pour(source, target, stats.size, from);
          keepModeAndTimes(target, stats);
        }),
      );
      const after = fstatSync(source);
      if (after.mtimeMs !== stats.mtimeMs || after.size !== stats.size) this.done.changed.push(from.shown);
      this.done.files++;
    });
  }

  /** Stops at `size`, so that a file which keeps growing has an end. Long runs of zeros become holes. */
  private async pour(source: number, target: number, size: number, from: Entry): Promise<void> {
    const { chunk, zeros } = this;
    for (let offset = 0; offset < size; ) {
      const length = readSync(source, chunk, 0, Math.min(CHUNK_BYTES, size - offset), offset);
      if (length === 0) throw changedMeanwhile(from.shown);
      for (let sent = length === CHUNK_BYTES && chunk.equals(zeros) ? length : 0; sent < length; )
        sent += writeSync(target, chunk, sent, length - sent, offset + sent);
      offset += length;
      this.done.bytes += length;
      await this.step();
    }
    ftruncateSync(target, size);
  }

  /** A rename replaces a link, and never writes through it. */
  private async publish(to: Entry, write: (draft: RawName) => Promise<void> | void): Promise<void> {
    const draft = OUR_PREFIX + newToken();
    try {
      await write(draft);
      if (!this.force && to.parent.stat(to.name)) throw changedMeanwhile(to.shown);
      renameSync(to.parent.pathOf(draft), to.parent.pathOf(to.name));
    } catch (error) {
      unless(["ENOENT"], () => unlinkSync(to.parent.pathOf(draft)));
      throw error;
    }
  }
}

async function using(fd: number, work: (fd: number) => Promise<void> | void): Promise<void> {
  try {
    await work(fd);
  } finally {
    closeSync(fd);
  }
}

function keepModeAndTimes(fd: number, { mode, atimeMs, mtimeMs }: Item["stats"]): void {
  // Some file systems, such as FAT, have no modes.
  unless(["EPERM", "ENOTSUP"], () => fchmodSync(fd, mode & 0o777));
  futimesSync(fd, new Date(atimeMs), new Date(mtimeMs));
}
