/** Decides how each of the project's entries shows in the view: as a copy, as a link to the real one, or not at all. */
import { posix } from "node:path";
import { freeBytes } from "../../core/file-systems.ts";
import { canonical, isWithin } from "../../core/paths.ts";
import { KB, MB } from "../../core/text.ts";
import { OUR_PREFIX, type RawName } from "../../infra/files/folder.ts";
import { type EntryKind, isGitName } from "../project/entry-kinds.ts";
import type { ProjectScan } from "../project/project-scan.ts";
import { SHELF } from "./departures.ts";
import type { Entry, Ledger } from "./ledger.ts";
import { below, isAtOrBelow, nameOf, parentOf, toRaw, toText } from "./path-map.ts";

export const LARGE_BYTES = 8 * MB; // @limit viewLargeBytes
export const SMALL_BYTES = 128 * KB; // @limit viewSmallBytes
// Small files have a budget of their own, so that a folder of data cannot crowd out the source code.
const BUDGET_BYTES = { small: 384 * MB, others: 128 * MB }; // @limit viewBytes
const MOST_FILES = 100_000; // @limit viewFiles
const SHARE_OF_FREE_DISK = 1 / 8;
const BLOCK_BYTES = 4 * KB;
const OUR_OWN = [".packages", SHELF];

export type Wanted = "folder" | "file" | "link" | "linkedFolder" | "granted";

const WANTED: Partial<Record<EntryKind, Wanted>> = {
  file: "file",
  link: "link",
  folder: "folder",
  dependencies: "folder",
  package: "linkedFolder",
};

export class Layout {
  /** The paths with a write grant. "" is the whole project. */
  granted: RawName[] = [];
  /** The paths with a grant of their own to read. A secret among them shows as a link. */
  readable: RawName[] = [];
  private readonly used = { small: 0, others: 0 };
  private readonly budget = { ...BUDGET_BYTES };
  /** The folders that are to be linked whole, because they hold too many files. */
  private readonly crowded = new Set<RawName>();

  constructor(
    private readonly scan: ProjectScan,
    private readonly ledger: Ledger,
    workdir: string,
  ) {
    for (const [, entry] of ledger.entries) this.count(entry, 1);
    ledger.onChange = (before, after) => {
      this.count(before, -1);
      this.count(after, 1);
    };
    const free = freeBytes(workdir);
    for (const size of ["small", "others"] as const)
      this.budget[size] = Math.min(this.budget[size], this.used[size] + free * SHARE_OF_FREE_DISK);
  }

  wanted(path: RawName, kind: EntryKind | undefined, entry: Entry | undefined): Wanted | undefined {
    const name = nameOf(path);
    const wanted = kind && WANTED[kind];
    if (isGitName(name) || name.startsWith(OUR_PREFIX) || OUR_OWN.includes(path)) return undefined;
    const isHidden = ["secret", "secret_folder", "socket", "unsearched"].includes(kind ?? "");
    if (isHidden && (this.readable.includes(path) || this.granted.includes(path))) return "granted";
    const isGranted = this.granted.includes(path) || (name === path && this.granted.includes(""));
    if (isGranted && (wanted || kind === "cache") && kind !== "link") return "granted";
    const isLinked = entry ? entry.type === "linkedFolder" : this.crowded.has(path);
    if (wanted === "folder" && isLinked && !this.holdsGrant(path)) return "linkedFolder";
    // A package that code has written to stays a folder.
    return wanted === "linkedFolder" && entry?.type === "folder" ? "folder" : wanted;
  }

  holdsGrant(path: RawName): boolean {
    return this.granted.some((granted) => isAtOrBelow(granted, path));
  }

  /** Whether a file is copied. One that `replaces` a copy stays one, unless it has grown large. */
  copies(size: number, isDependency: boolean, replaces: Entry | undefined): boolean {
    if (size > (isDependency ? SMALL_BYTES : LARGE_BYTES)) return false;
    const budget = size > SMALL_BYTES ? "others" : "small";
    return replaces?.type === "copy" || this.used[budget] + size <= this.budget[budget];
  }

  /** Where one of the project's own links leads in the view. What led into the project leads into the view. */
  targetFor(path: RawName, target: RawName): RawName {
    const root = toRaw(this.scan.root);
    const from = posix.join(root, parentOf(path));
    if (!target.startsWith("/") && !/^\.\.(\/|$)/.test(posix.join(parentOf(path), target))) return target;
    const given = posix.resolve(from, target);
    // The project may be named through a link, as /tmp is on macOS.
    const real = isWithin(given, root) ? given : toRaw(canonical(toText(given)));
    return isWithin(real, root) ? posix.relative(from, real) || "." : given;
  }

  /** Chooses the folders to link whole, if the project has too many files to show one by one. */
  async chooseCrowded(ignoredOf: (folders: RawName[]) => Promise<Set<RawName>>): Promise<void> {
    if (this.scan.size <= MOST_FILES) return;
    const counts = new Map<RawName, number>();
    const count = (folder: RawName): number => {
      let files = 0;
      for (const [name, kind] of this.scan.entries(toText(folder)) ?? []) {
        const path = below(folder, toRaw(name));
        const wanted = this.wanted(path, kind, this.ledger.get(path));
        files += Number(wanted !== undefined) + (wanted === "folder" ? count(path) : 0);
      }
      if (folder && !this.ledger.get(folder) && !this.holdsGrant(folder)) counts.set(folder, files);
      return files;
    };
    let excess = count("") - MOST_FILES;
    if (excess <= 0) return;
    const largest = [...counts].filter(([, files]) => files > 100).sort(([, a], [, b]) => b - a);
    const ignored = await ignoredOf(largest.map(([path]) => path));
    const isFree = (path: RawName) =>
      ![...this.crowded].some((other) => isAtOrBelow(path, other) || isAtOrBelow(other, path));
    // Of a folder that git tracks, a subfolder that is enough by itself is linked, and not the source code beside it.
    const hasEnoughBelow = (path: RawName) =>
      largest.some(([other, files]) => files >= excess && other !== path && isAtOrBelow(other, path));
    for (const [path, files] of [...largest.filter(([path]) => ignored.has(path)), ...largest]) {
      if (excess <= 0) break;
      if (!isFree(path) || (!ignored.has(path) && hasEnoughBelow(path))) continue;
      this.crowded.add(path);
      excess -= files;
    }
  }

  private count(entry: Entry | undefined, sign: number): void {
    if (entry?.type !== "copy" || entry.size > LARGE_BYTES) return;
    this.used[entry.size > SMALL_BYTES ? "others" : "small"] +=
      sign * Math.ceil(entry.size / BLOCK_BYTES) * BLOCK_BYTES;
  }
}
