/** The paths at which the session has departed from the project, each with its base. They travel with snapshots. */
import { closeSync, existsSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Damaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { DRAFT_SUFFIX } from "../../core/durable.ts";
import { attempt, isNewerFormat, newerFormat, unless } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import type { RawName } from "../../infra/files/folder.ts";
import { makeInSession } from "../files/session-folder.ts";
import { hashOfBytes, hashOfFile } from "./contents.ts";
import type { Version } from "./ledger.ts";
import { isAtOrBelow, PathMap } from "./path-map.ts";

const FORMAT = 1;
const CHANGES_FILE = "changes.json";
const HASH = /^[\da-f]{32}$/;
/** A view can come from an archive, so its paths are checked. */
export const STAYS_INSIDE = /^(?!(?:.*\/)?\.{0,2}(?:\/|$))[^\0]+$/s;

/** The folder of the workdir where private files wait while a write grant shows the real ones in their place. */
export const SHELF = ".before-grant";

export interface Departure {
  /** What the session started from. Null for a file of its own at a path that the project has too. */
  base: Version | null;
  isDeleted: boolean;
  /** The project's file as last seen, where that is no longer the base. Null if it is gone. The conflict has been told. */
  theirs?: { size: number; mtimeMs: number } | null | undefined;
  /** When the session first changed the path. */
  sinceMs?: number | undefined;
}

/** The folders into which a session's absolute links may lead. */
export interface Roots {
  workdir: string;
  project: string;
}

interface Stored {
  format: number;
  roots?: Roots | undefined;
  paths: [RawName, Departure][];
  shelved: RawName[];
}

export class Departures {
  readonly paths = new PathMap<Departure>();
  /** The granted paths whose private files wait on the shelf. */
  shelved: RawName[] = [];
  /** Where the view lay when it was last opened. A fork or an import lies elsewhere. */
  roots: Roots | undefined;
  revision = 0;
  private savedRevision = 0;
  private readonly bases: string;
  private hasUnusedBases = false;

  constructor(private readonly folder: string) {
    this.bases = join(folder, "bases");
    const file = join(folder, CHANGES_FILE);
    const text = unless(["ENOENT"], () => readFileSync(file, "utf8"));
    if (text === undefined) return;
    const format = attempt(() => JSON.parse(text).format);
    if (isNewerFormat(format, FORMAT)) throw newerFormat("The session's view", format, FORMAT);
    const stored = parseChecked<Stored>(text);
    if (!stored?.paths || !stored.shelved) {
      throw new Damaged(
        `${file}, which lists the session's changes to the project, is damaged.`,
        "Roll the session back to a snapshot. Or the person can delete that file: the changed files stay, and their bases are looked for in the project.",
      );
    }
    for (const [path, departure] of stored.paths)
      if (STAYS_INSIDE.test(path)) this.paths.set(path, departure);
    this.shelved = stored.shelved.filter((path) => STAYS_INSIDE.test(path));
    this.roots = stored.roots;
  }

  get(path: RawName): Departure | undefined {
    return this.paths.get(path);
  }

  set(path: RawName, departure: Departure): void {
    this.paths.set(path, { ...departure, sinceMs: this.paths.get(path)?.sinceMs ?? Date.now() });
    this.revision++;
  }

  delete(path: RawName): void {
    if (!this.paths.get(path)) return;
    this.paths.delete(path);
    this.hasUnusedBases = true;
    this.revision++;
  }

  isShelved(path: RawName): boolean {
    return this.shelved.some((top) => isAtOrBelow(path, top));
  }

  setShelved(shelved: RawName[]): void {
    this.shelved = shelved;
    this.revision++;
    this.save();
  }

  setRoots(roots: Roots): void {
    this.roots = roots;
    this.revision++;
  }

  /** The file that holds a base, if it was kept. */
  fileOf({ content }: Version): string | undefined {
    const file = join(this.bases, content);
    return HASH.test(content) && existsSync(file) ? file : undefined;
  }

  /** Keeps a file's content as a base, and returns its hash. */
  keepFile(fd: number, size: number): string {
    return this.keep((copy) => hashOfFile(fd, size, copy));
  }

  keepBytes(bytes: Buffer): string {
    return this.keep((copy) => {
      writeFileSync(copy, bytes);
      return hashOfBytes(bytes);
    });
  }

  save(): void {
    if (this.revision === this.savedRevision) return;
    const stored: Stored = {
      format: FORMAT,
      roots: this.roots,
      paths: [...this.paths],
      shelved: this.shelved,
    };
    const file = join(this.folder, CHANGES_FILE);
    writeFileSync(file + DRAFT_SUFFIX, withChecksum(stored), { mode: 0o600 });
    renameSync(file + DRAFT_SUFFIX, file);
    this.savedRevision = this.revision;
  }

  /** Call it after `save`. */
  removeUnusedBases(): void {
    if (!this.hasUnusedBases) return;
    const used = new Set([...this.paths].map(([, { base }]) => base?.content));
    for (const name of namesIn(this.bases))
      if (!used.has(name)) rmSync(join(this.bases, name), { force: true });
    this.hasUnusedBases = false;
  }

  private keep(write: (copy: number) => string): string {
    makeInSession(this.bases);
    const draft = join(this.bases, DRAFT_SUFFIX);
    rmSync(draft, { force: true });
    const copy = openSync(draft, "wx", 0o600);
    try {
      const hash = write(copy);
      renameSync(draft, join(this.bases, hash));
      return hash;
    } finally {
      closeSync(copy);
    }
  }
}
