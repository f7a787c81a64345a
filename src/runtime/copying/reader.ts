import { closeSync, constants, fstatSync, readSync } from "node:fs";
import { MB } from "../../core/text.ts";
import type { Item, Piece } from "../../device/copying.ts";
import { type Entry, entryIn, type RealFiles, realEntry } from "./copy-path.ts";
import { changedMeanwhile, explained } from "./refusals.ts";

const CHUNK_BYTES = MB;

/** Gives the contents of a scanned tree's files, in its order. */
export class Reader {
  private readonly chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  private readonly zeros = Buffer.alloc(CHUNK_BYTES);

  constructor(private readonly real?: RealFiles) {}

  *pieces({ children, linkTarget }: Item, listed: Entry): Generator<Piece, undefined> {
    const real = linkTarget ? undefined : realEntry(listed, this.real);
    const from = real ?? listed;
    try {
      if (from.realPath && this.real?.isClosed(from.realPath)) throw changedMeanwhile(from.shown);
      if (children) yield* this.ofFolder(children, from);
      else if (!linkTarget) yield* this.ofFile(from);
    } catch (error) {
      throw explained(error, from.shown);
    } finally {
      real?.parent.close();
    }
  }

  private *ofFolder(children: Item[], from: Entry): Generator<Piece> {
    const folder = from.parent.enter(from.name);
    try {
      for (const child of children) yield* this.pieces(child, entryIn(folder, from, child.name));
    } finally {
      folder.close();
    }
  }

  /** Reads a file up to the size that it first had, so that a file which keeps growing has an end. */
  private *ofFile(from: Entry): Generator<Piece> {
    const { chunk, zeros } = this;
    const fd = from.parent.openFile(from.name, constants.O_RDONLY);
    try {
      const stats = fstatSync(fd);
      if (!stats.isFile()) throw changedMeanwhile(from.shown);
      const { mode, size, atimeMs, mtimeMs } = stats;
      yield { kind: "start", stats: { mode, size, atimeMs, mtimeMs } };
      for (let offset = 0; offset < size; ) {
        const length = readSync(fd, chunk, 0, Math.min(CHUNK_BYTES, size - offset), offset);
        if (length === 0) throw changedMeanwhile(from.shown);
        const isHole = length === CHUNK_BYTES && chunk.equals(zeros);
        yield isHole ? { kind: "hole", length } : { kind: "bytes", bytes: chunk.subarray(0, length) };
        offset += length;
      }
      const after = fstatSync(fd);
      yield { kind: "end", hasChanged: after.mtimeMs !== mtimeMs || after.size !== size };
    } finally {
      closeSync(fd);
    }
  }
}
