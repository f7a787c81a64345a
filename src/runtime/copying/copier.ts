import {
  closeSync,
  constants,
  fchmodSync,
  ftruncateSync,
  futimesSync,
  lutimesSync,
  mkdirSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import type { Item, NextPiece } from "../../device/copying.ts";
import { OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { type Entry, entryIn } from "./copy-path.ts";
import type { Pacing } from "./pacing.ts";
import { changedMeanwhile, explained } from "./refusals.ts";

const { O_CREAT, O_EXCL, O_RDONLY, O_WRONLY } = constants;

type Shown = Pick<Entry, "shown">;

/** Carries out a plan. Each file is written under another name and renamed, so none is ever half there. */
export class Copier {
  readonly done = { files: 0, folders: 0, links: 0, bytes: 0, changed: [] as string[] };

  constructor(
    private readonly mayReplace: (shown: string) => boolean,
    /** By how much the files may have grown since the plan. */
    private spareBytes: number,
    private readonly next: NextPiece,
    private readonly pacing: Pacing,
  ) {}

  async copy(item: Item, from: Shown, to: Entry): Promise<void> {
    await this.pacing.step();
    try {
      if (item.children) await this.copyFolder(item, item.children, from, to);
      else if (item.linkTarget) await this.copyLink(item, item.linkTarget, to);
      else await this.copyFile(item, from, to);
    } catch (error) {
      throw explained(error, from.shown, to.shown);
    }
  }

  private async copyFolder({ stats }: Item, children: Item[], from: Shown, to: Entry): Promise<void> {
    const isNew = !to.parent.stat(to.name);
    if (isNew) mkdirSync(to.parent.pathOf(to.name), 0o700);
    await to.parent.enter(to.name).useAsync(async (target) => {
      for (const child of children)
        await this.copy(child, entryIn(undefined, from, child.name), entryIn(target, to, child.name));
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

  private async copyFile(item: Item, from: Shown, to: Entry): Promise<void> {
    const start = await this.next();
    if (start?.kind !== "start") throw changedMeanwhile(from.shown);
    const { stats } = start;
    this.spareBytes -= stats.size - item.stats.size;
    if (this.spareBytes < 0) throw changedMeanwhile(from.shown);
    await this.publish(to, (draft) =>
      using(to.parent.openFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0o600), async (target) => {
        await this.writeContents(target, from);
        ftruncateSync(target, stats.size);
        keepModeAndTimes(target, stats);
      }),
    );
    this.done.files++;
  }

  private async writeContents(target: number, from: Shown): Promise<void> {
    let piece = await this.next();
    for (let offset = 0; piece?.kind === "bytes" || piece?.kind === "hole"; piece = await this.next()) {
      const length = piece.kind === "hole" ? piece.length : piece.bytes.length;
      for (let sent = 0; piece.kind === "bytes" && sent < length; )
        sent += writeSync(target, piece.bytes, sent, length - sent, offset + sent);
      offset += length;
      this.done.bytes += length;
      await this.pacing.step();
    }
    if (piece?.kind !== "end") throw changedMeanwhile(from.shown);
    if (piece.hasChanged) this.done.changed.push(from.shown);
  }

  /** A rename replaces a link, and never writes through it. */
  private async publish(to: Entry, write: (draft: RawName) => Promise<void> | void): Promise<void> {
    const draft = OUR_PREFIX + newToken();
    try {
      await write(draft);
      if (!this.mayReplace(to.shown) && to.parent.stat(to.name)) throw changedMeanwhile(to.shown);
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
