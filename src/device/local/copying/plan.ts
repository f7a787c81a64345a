import { closeSync, constants, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { Refusal } from "../../../core/errors.ts";
import { counted, quote } from "../../../core/text.ts";
import type { CopyResult } from "../../copying.ts";
import { type Folder, OUR_PREFIX, type RawName, readableName } from "../files/folder.ts";
import { explained } from "./faults.ts";

const MOST_DEPTH = 128;
const BLOCK_BYTES = 4096;
const CLASHES_SHOWN = 5;

/** A name in an open folder. At the destination, the folder may be still to make. */
export interface Entry<Parent = Folder> {
  parent: Parent;
  name: RawName;
  shown: string;
}

export interface Item {
  name: RawName;
  stats: Pick<Stats, "mode" | "size" | "atimeMs" | "mtimeMs">;
  children?: Item[];
  linkTarget?: RawName;
}

export function entryIn<Parent>(parent: Parent, { shown }: { shown: string }, name: RawName): Entry<Parent> {
  return { parent, name, shown: join(shown, readableName(name)) };
}

/** Looks at both ends before anything is written, so that a copy which cannot work changes nothing. */
export class Plan {
  readonly skipped: CopyResult["skipped"] = [];
  /** Each file's path at the destination. */
  readonly files: string[] = [];
  bytes = 0;
  private readonly clashes: string[] = [];
  private netGrowth = 0;
  private largestReplaced = 0;

  constructor(private readonly step: () => Promise<void> | undefined) {}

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

  /** Undefined for what is left out. */
  async add(from: Entry, to: Entry<Folder | undefined>, depth = 0): Promise<Item | undefined> {
    await this.step();
    try {
      const stats = from.parent.stat(from.name);
      if (!stats) return this.skip(from, "it is gone, or its folder may not be entered");
      const { mode, size, atimeMs, mtimeMs } = stats;
      const item: Item = { name: from.name, stats: { mode, size, atimeMs, mtimeMs } };
      if (stats.isSymbolicLink()) {
        item.linkTarget = readlinkSync(from.parent.pathOf(from.name), "latin1");
        if (!staysInside(item.linkTarget, depth))
          return this.skip(from, `it is a link out of the copy, to ${quote(readableName(item.linkTarget))}`);
      } else if (stats.isFile()) {
        closeSync(from.parent.openFile(from.name, constants.O_RDONLY));
        this.files.push(to.shown);
        this.bytes += size;
      } else if (!stats.isDirectory()) return this.skip(from, "it is a pipe, a socket or a device");
      const existing = to.parent?.stat(to.name);
      this.weigh(stats, existing, to.shown);
      if (stats.isDirectory()) item.children = await this.addChildren(from, to, Boolean(existing), depth);
      return item;
    } catch (error) {
      throw explained(error, from.shown);
    }
  }

  private async addChildren(
    from: Entry,
    to: Entry<Folder | undefined>,
    exists: boolean,
    depth: number,
  ): Promise<Item[]> {
    if (depth >= MOST_DEPTH) {
      throw new Refusal(
        "resource_exhausted",
        `${quote(from.shown)} lies over ${MOST_DEPTH} folders deep.`,
        "Pack the folder with tar, and copy that.",
      );
    }
    const target = exists ? to.parent?.enter(to.name) : undefined;
    try {
      return await from.parent.enter(from.name).useAsync(async (source) => {
        const children: Item[] = [];
        for (const name of source.names().sort()) {
          const entry = entryIn(source, from, name);
          const child = name.startsWith(OUR_PREFIX)
            ? this.skip(entry, "it is a temporary file of Sessionwell's")
            : await this.add(entry, entryIn(target, to, name), depth + 1);
          if (child) children.push(child);
        }
        return children;
      });
    } finally {
      target?.close();
    }
  }

  private weigh(stats: Stats, existing: Stats | undefined, shown: string): void {
    if (existing && existing.isDirectory() !== stats.isDirectory()) {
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
    if (existing) this.clashes.push(shown);
    const freed = existing ? roomFor(existing) : 0;
    this.netGrowth += roomFor(stats) - freed;
    this.largestReplaced = Math.max(this.largestReplaced, freed);
  }

  private skip({ shown }: Entry, reason: string): undefined {
    this.skipped.push({ path: shown, reason });
  }
}

function roomFor({ size }: Stats): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}

/** A `..` after a name could climb out through another link, so only leading ones are trusted. */
function staysInside(target: RawName, depth: number): boolean {
  const names = target.split("/").filter((name) => name !== "" && name !== ".");
  const climbs = names.lastIndexOf("..") + 1;
  return !target.startsWith("/") && climbs < depth && names.slice(0, climbs).every((name) => name === "..");
}
