import type { Stats } from "node:fs";
import { Refusal } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import type { Item } from "../../device/copying.ts";
import type { Folder } from "../../infra/files/folder.ts";
import { type Entry, entryIn } from "./copy-path.ts";
import type { Pacing } from "./pacing.ts";
import { explained } from "./refusals.ts";

const BLOCK_BYTES = 4096;
const CLASHES_SHOWN = 5;

/** Looks at the destination before anything is written, so that a copy which cannot work changes nothing. */
export class Plan {
  /** Each file's path at the destination. */
  readonly files: string[] = [];
  /** The paths whose files may be replaced without force. */
  readonly spare = new Set<string>();
  bytes = 0;
  private readonly clashes: string[] = [];
  private netGrowth = 0;
  private largestReplaced = 0;

  constructor(
    private readonly pacing: Pacing,
    /** Whether nothing is lost with this file, as with a view's unchanged copy. */
    private readonly isSpare: (shown: string, stats: Stats) => boolean = () => false,
  ) {}

  /** A replaced file keeps its room until the new one is whole. */
  get growth(): number {
    return this.netGrowth + this.largestReplaced;
  }

  requireNoClash(): void {
    const { length } = this.clashes;
    if (length === 0) return;
    const more = length > CLASHES_SHOWN ? ", …" : "";
    throw new Refusal(
      "conflict",
      `That would overwrite ${counted(length, "file")}: ${this.clashes.slice(0, CLASHES_SHOWN).map(quote).join(", ")}${more}. Nothing was copied.`,
      "Choose another destination, or pass --force.",
    );
  }

  async add(item: Item, to: Entry<Folder | undefined>): Promise<void> {
    await this.pacing.step();
    let target: Folder | undefined;
    try {
      const existing = to.parent?.stat(to.name);
      this.checkTarget(item, existing, to.shown);
      if (item.children) {
        target = existing && to.parent?.enter(to.name);
        for (const child of item.children) await this.add(child, entryIn(target, to, child.name));
      } else if (!item.linkTarget) {
        this.files.push(to.shown);
        this.bytes += item.stats.size;
      }
    } catch (error) {
      throw explained(error, to.shown);
    } finally {
      target?.close();
    }
  }

  private checkTarget({ stats, children }: Item, existing: Stats | undefined, shown: string): void {
    if (existing && existing.isDirectory() !== Boolean(children)) {
      const fault = existing.isDirectory()
        ? "is a folder, which a file cannot replace"
        : `is ${existing.isSymbolicLink() ? "a link" : "a file"}, which a folder cannot replace`;
      throw new Refusal("conflict", `${quote(shown)} ${fault}.`, "Remove it, or choose another destination.");
    }
    if (existing?.isDirectory()) return;
    if (existing && !existing.isFile() && !existing.isSymbolicLink()) {
      throw new Refusal(
        "conflict",
        `${quote(shown)} is a pipe, a socket or a device, which cp never replaces.`,
        "Choose another destination.",
      );
    }
    const isSpare = existing && this.isSpare(shown, existing);
    if (isSpare) this.spare.add(shown);
    else if (existing) this.clashes.push(shown);
    const freed = existing && !isSpare ? roomFor(existing) : 0;
    this.netGrowth += roomFor(stats) - freed;
    this.largestReplaced = Math.max(this.largestReplaced, freed);
  }
}

function roomFor({ size }: { size: number }): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}
