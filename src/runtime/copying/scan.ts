import { closeSync, constants, readlinkSync } from "node:fs";
import { Refusal } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import type { CopyResult, Item } from "../../device/copying.ts";
import { OUR_PREFIX, type RawName, readableName } from "../../infra/files/folder.ts";
import { type Entry, entryIn, type RealFiles, realEntry } from "./copy-path.ts";
import type { Pacing } from "./pacing.ts";
import { explained } from "./refusals.ts";

const MOST_DEPTH = 128;

/** Lists what there is to copy, and tries each file, before anything is written. */
export class Scan {
  readonly skipped: CopyResult["skipped"] = [];
  files = 0;

  constructor(
    private readonly pacing: Pacing,
    private readonly real?: RealFiles,
  ) {}

  /** Scans an entry and all below it. Undefined for an entry that is left out. */
  async add(from: Entry, depth = 0): Promise<Item | undefined> {
    await this.pacing.step();
    try {
      const stats = from.parent.stat(from.name);
      if (!stats) return this.skip(from, "it is gone, or its folder may not be entered");
      if (from.realPath && this.real?.isClosed(from.realPath))
        return this.skip(from, "it is hidden from sessions");
      const real = stats.isSymbolicLink() ? realEntry(from, this.real) : undefined;
      if (real) {
        const item = await real.parent.useAsync(() => this.add(real, depth));
        return item && { ...item, name: from.name };
      }
      const { mode, size, atimeMs, mtimeMs } = stats;
      const item: Item = { name: from.name, stats: { mode, size, atimeMs, mtimeMs } };
      if (stats.isSymbolicLink()) {
        item.linkTarget = readlinkSync(from.parent.pathOf(from.name), "latin1");
        if (!staysInside(item.linkTarget, depth))
          return this.skip(from, `it is a link out of the copy, to ${quote(readableName(item.linkTarget))}`);
      } else if (stats.isFile()) {
        closeSync(from.parent.openFile(from.name, constants.O_RDONLY));
        this.files++;
      } else if (stats.isDirectory()) item.children = await this.addChildren(from, depth);
      else return this.skip(from, "it is a pipe, a socket or a device");
      return item;
    } catch (error) {
      throw explained(error, from.shown);
    }
  }

  private addChildren(from: Entry, depth: number): Promise<Item[]> {
    if (depth >= MOST_DEPTH) {
      throw new Refusal(
        "resource_exhausted",
        `${quote(from.shown)} lies over ${MOST_DEPTH} folders deep.`,
        "Pack the folder with tar, and copy that.",
      );
    }
    return from.parent.enter(from.name).useAsync(async (source) => {
      const children: Item[] = [];
      for (const name of source.names().sort()) {
        const entry = entryIn(source, from, name);
        const child = name.startsWith(OUR_PREFIX)
          ? this.skip(entry, "it is a temporary file of Sessionwell's")
          : await this.add(entry, depth + 1);
        if (child) children.push(child);
      }
      return children;
    });
  }

  private skip({ shown }: Entry, reason: string): undefined {
    this.skipped.push({ path: shown, reason });
  }
}

/** A `..` after a name could climb out through another link, so only leading ones are trusted. */
function staysInside(target: RawName, depth: number): boolean {
  const names = target.split("/").filter((name) => name !== "" && name !== ".");
  const climbs = names.lastIndexOf("..") + 1;
  return !target.startsWith("/") && climbs < depth && names.slice(0, climbs).every((name) => name === "..");
}
