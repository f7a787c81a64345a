import { existsSync, lstatSync, rmSync, type Stats, writeFileSync } from "node:fs";
import type { RawName } from "../../infra/files/folder.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { stampOf } from "./contents.ts";
import { Departures } from "./departures.ts";
import { Ledger, type Version } from "./ledger.ts";
import { asListed, type Listing } from "./listing.ts";
import { isAtOrBelow } from "./path-map.ts";

const swapMark = (folder: SessionFolder) => `${folder.ledger}.swapped`;

/** Call it after replacing anything in the workdir or the view's folder. A missing copy is then filled in, and is no deletion. */
export function markSwapped(folder: SessionFolder): void {
  if (existsSync(folder.ledger)) writeFileSync(swapMark(folder), "");
}

/** Whether a version is a file or a link of the project's own, as against a folder or a part of a package. */
export function isProjectFile(version: Version | null): boolean {
  return !version || (!version.isDependency && ["copy", "link", "linkedFile"].includes(version.type));
}

/** A view's state, as its session's folder holds it. */
export class StoredView {
  readonly ledger: Ledger;
  readonly departures: Departures;

  private constructor(readonly folder: SessionFolder) {
    this.ledger = new Ledger(folder.ledger);
    this.departures = new Departures(folder.view);
  }

  static read(folder: SessionFolder): StoredView {
    return new StoredView(folder);
  }

  /** Whether the view put this file or link into the workdir, and it is as it was. */
  isUnchanged(path: RawName, stats: Stats): boolean {
    if (stats.isDirectory() || this.departures.get(path)) return false;
    const entry = this.ledger.get(path);
    return (entry !== undefined && entry.stamp === stampOf(stats)) || this.isUnfinished(path);
  }

  /** What the view has at a path from which the session has not departed, as far as is recorded. */
  shownAt(path: RawName): "file" | "folder" | undefined {
    const type = this.departures.get(path) ? undefined : this.ledger.get(path)?.type;
    return type === "folder" ? type : type && "file";
  }

  isProjectFolder(path: RawName): boolean {
    return this.ledger.get(path)?.type === "folder" || this.isUnfinished(path);
  }

  isUnfinished(path: RawName): boolean {
    for (const top of this.ledger.unfinished) if (isAtOrBelow(path, top)) return true;
    return false;
  }

  /** How many files that the project has were changed or deleted. */
  get changedCount(): number {
    return [...this.departures.paths].filter(([, { base }]) => isProjectFile(base)).length;
  }

  /** Whether the ledger was written for other folders than those that are there now. */
  get isSwapped(): boolean {
    return this.ledger.identity !== this.identity() || existsSync(swapMark(this.folder));
  }

  /** Writes the ledger for the folders that are there now. */
  claimFolders(): void {
    this.ledger.rewrite(this.identity());
    rmSync(swapMark(this.folder), { force: true });
  }

  /** The ledger comes first: a departure that a crash then loses is found again from its entry. */
  save(): void {
    this.ledger.save();
    this.departures.save();
  }

  listing(): Listing {
    const listing: Listing = new Map();
    for (const [path, entry] of this.ledger.entries)
      if (isProjectFile(entry)) listing.set(path, asListed(entry));
    for (const [path, { base, theirs = base }] of this.departures.paths) {
      if (theirs && isProjectFile(base)) listing.set(path, asListed(theirs));
      else listing.delete(path);
    }
    return listing;
  }

  private identity(): string {
    return [this.folder.workdir, this.folder.view]
      .map((path) => lstatSync(path, { throwIfNoEntry: false }))
      .map((stats) => stats?.ino)
      .join(" ");
  }
}
