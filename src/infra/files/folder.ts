import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  opendirSync,
  openSync,
  readdirSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { attempt, errnoOf, unless } from "../../core/errors.ts";
import { descriptorPath } from "../../core/paths.ts";
import { KB } from "../../core/text.ts";

const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;
const IS_LINUX = process.platform === "linux";
// Linux's O_PATH holds something without needing the right to read it.
const HOLD = IS_LINUX ? 0o10000000 : O_RDONLY;
// macOS has no path through a descriptor, but its O_NOFOLLOW_ANY refuses a link anywhere in a path.
const NO_LINKS = process.platform === "darwin" ? 0x20000000 : O_NOFOLLOW;
// In recent versions, this prefix does the same for every other call. /tmp is a link there, which shows that it works.
const NO_LINKS_PREFIX = !IS_LINUX && refusesLinks("/.nofollow") ? "/.nofollow" : "";
const PATH_MAX_ON_MACOS = 1024;

// A folder's own size grows with its entries. This size means some thousands.
const LARGE_FOLDER_BYTES = 128 * KB;
const NAMES_PER_BATCH = 2048;

function refusesLinks(prefix: string): boolean {
  try {
    lstatSync(`${prefix}/tmp/.`);
    return false;
  } catch (error) {
    return errnoOf(error) === "ELOOP" && attempt(() => lstatSync(`${prefix}/tmp`)) !== undefined;
  }
}

/** The errors for an entry that code has removed, replaced or locked since it was listed. */
export const ENTRY_CHANGED = ["ENOENT", "ENOTDIR", "ELOOP", "EACCES", "ENAMETOOLONG"];

export function entryChanged(): Error {
  return Object.assign(new Error("It is no longer a regular file."), { code: "ENOENT" });
}

/** Begins the names of our own short-lived entries in the folders that code can write. */
export const OUR_PREFIX = ".sessionwell-";

/** A file name's bytes, one per character, since a name need not be UTF-8. */
export type RawName = string;

export function rawName(text: string): RawName {
  return Buffer.from(text).toString("latin1");
}

export function readableName(name: RawName): string {
  return Buffer.from(name, "latin1").toString();
}

/**
 * An open folder in a tree that hostile code may be changing. Checking a path and then opening it
 * loses the race against a swapped link, so every step goes through the descriptor of the one before.
 */
export class Folder {
  private constructor(
    private readonly fd: number,
    private readonly rawPath: RawName,
  ) {}

  /** The path itself must be out of the code's reach. */
  static open(path: string): Folder {
    if (IS_LINUX) return Folder.hold(Buffer.from(path));
    const hold = (real: string) => Folder.hold(Buffer.from(NO_LINKS_PREFIX + real));
    // The links above it are the system's or the person's, as /var and /tmp are on macOS.
    const direct = isAbsolute(path) ? unless(["ELOOP"], () => hold(path)) : undefined;
    return direct ?? hold(join(realpathSync.native(dirname(path)), basename(path)));
  }

  /** Follows no link below `root`. */
  static openBelow(root: string, names: RawName[]): Folder {
    if (NO_LINKS !== O_NOFOLLOW && isAbsolute(root)) {
      // One call does it, unless the root itself lies behind a link.
      const path = Buffer.from([rawName(NO_LINKS_PREFIX + root), ...names].join("/"), "latin1");
      const direct = unless(["ELOOP"], () => Folder.hold(path));
      if (direct) return direct;
    }
    return names.reduce((parent, name) => parent.use((folder) => folder.enter(name)), Folder.open(root));
  }

  private static hold(path: Buffer): Folder {
    const fd = openSync(path, HOLD | O_DIRECTORY | NO_LINKS);
    return new Folder(fd, IS_LINUX ? descriptorPath(fd) : path.toString("latin1"));
  }

  /** A path for system calls that do not follow a link in the last component. */
  pathOf(name: RawName): Buffer {
    return Buffer.from(`${this.rawPath}/${name}`, "latin1");
  }

  /** Such an entry looks absent. Linux has none, since its paths begin at the folder's descriptor. */
  isOutOfReach(name: RawName): boolean {
    return this.pathOf(name).length >= PATH_MAX_ON_MACOS;
  }

  get path(): Buffer {
    return Buffer.from(this.rawPath, "latin1");
  }

  enter(name: RawName): Folder {
    return Folder.hold(this.pathOf(name));
  }

  names(): RawName[] {
    return readdirSync(this.path, "latin1");
  }

  /** A folder can hold millions of names, and other calls are answered between two batches. */
  async *nameBatches(): AsyncGenerator<RawName[]> {
    if (this.stats().size < LARGE_FOLDER_BYTES) return yield this.names();
    const listing = opendirSync(this.path, { encoding: "latin1", bufferSize: NAMES_PER_BATCH });
    try {
      let batch: RawName[] = [];
      for (let entry = listing.readSync(); entry; entry = listing.readSync()) {
        if (batch.push(entry.name) < NAMES_PER_BATCH) continue;
        yield batch;
        batch = [];
        await setImmediate();
      }
      yield batch;
    } finally {
      listing.closeSync();
    }
  }

  /** All the names, or those read before the listing fails with one of the `expected` errors. */
  async pacedNames(expected: readonly string[] = []): Promise<RawName[]> {
    const names: RawName[] = [];
    try {
      for await (const batch of this.nameBatches()) for (const name of batch) names.push(name);
    } catch (error) {
      if (!expected.includes(errnoOf(error) ?? "")) throw error;
    }
    return names;
  }

  stat(name: RawName): Stats | undefined {
    return unless(ENTRY_CHANGED, () => lstatSync(this.pathOf(name), { throwIfNoEntry: false }));
  }

  /** Never blocks on a FIFO. The caller checks what it got with fstat. */
  openFile(name: RawName, flags: number, mode?: number): number {
    return openSync(this.pathOf(name), flags | NO_LINKS | O_NONBLOCK, mode);
  }

  stats(): Stats {
    return fstatSync(this.fd);
  }

  /** Gives `work` a path that leads through no link, to a file or folder that may not be readable. */
  withLocked<T>(name: RawName, work: (path: Buffer | string, stats: Stats) => T): T {
    const checked = (path: Buffer | string, stats: Stats) => {
      if (!stats.isFile() && !stats.isDirectory()) throw entryChanged();
      return work(path, stats);
    };
    if (NO_LINKS_PREFIX) return checked(this.pathOf(name), lstatSync(this.pathOf(name)));
    if (!IS_LINUX) throw entryChanged();
    const fd = openSync(this.pathOf(name), HOLD | NO_LINKS);
    try {
      return checked(descriptorPath(fd), fstatSync(fd));
    } finally {
      closeSync(fd);
    }
  }

  close(): void {
    closeSync(this.fd);
  }

  /** Closes the folder once `work` has returned. */
  use<T>(work: (folder: Folder) => T): T {
    try {
      return work(this);
    } finally {
      this.close();
    }
  }

  async useAsync<T>(work: (folder: Folder) => Promise<T>): Promise<T> {
    try {
      return await work(this);
    } finally {
      this.close();
    }
  }
}
