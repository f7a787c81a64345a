import {
  closeSync,
  constants,
  fstatSync,
  fsync,
  linkSync,
  lstatSync,
  openSync,
  read,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  type Stats,
  unlinkSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";
import { syncPath, syncPathNow, writeWhole } from "../../core/durable.ts";
import { attempt, errnoOf, unless } from "../../core/errors.ts";
import { newToken, sha256 } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { KB } from "../../core/text.ts";
import { pacer } from "../../core/timing.ts";
import { type Folder, OUR_PREFIX } from "../../infra/files/folder.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { isPieceName } from "../../snapshots/pieces.ts";
import { LARGEST_PIECE, PIECE_LIST_SUFFIX, type Piece, parsePieceList } from "../../workers/protocol.ts";
import { makeInSession } from "../files/session-folder.ts";

const { O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;
const FILES_AT_ONCE = 4;
// A restore checks a checkpoint before it commits and again as it loads. The second check need not read.
const CHECK_HOLDS_MS = 10_000;
// A worker's pieces are far larger than this on average, so its list cannot be longer than the bytes that it may save.
const LEAST_BYTES_PER_LISTED_BYTE = 100;
const SHORT_LIST = 64 * KB;

/** The pieces of a session's checkpoints, each stored once. The sandbox can read them, and cannot change them. */
export class PieceStore {
  /** The pieces that were found whole a moment ago, each with its file's stamp. */
  private readonly checked = new Map<string, string>();
  private users = 0;
  /** Counts the uses, since any of them may come to need a piece that a sweep has picked. */
  private uses = 0;
  private isSweepDue = false;

  /** `lists` gives the pieces of all the checkpoints on the disk, a few at a time. */
  constructor(
    readonly path: string,
    private readonly lists: () => Iterable<Piece[]>,
  ) {}

  /** No piece is removed until `work` has ended. */
  async keeping<T>(work: () => Promise<T>): Promise<T> {
    this.users++;
    this.uses++;
    try {
      return await work();
    } finally {
      this.users--;
      if (this.isSweepDue) void this.sweep();
    }
  }

  /** A path in the store that is no piece's. What a crash leaves there is swept. */
  newPath(): string {
    return join(this.path, OUR_PREFIX + newToken());
  }

  /**
   * Takes in the new pieces that a worker has listed beside its `file`, and gives the list with their true names.
   * All of them are on disk on return. Call it inside `keeping`.
   */
  async takeIn(from: Folder, file: string, mostBytes: number): Promise<Piece[] | undefined> {
    const listed = readList(from, file + PIECE_LIST_SUFFIX, mostBytes);
    if (!listed) return undefined;
    makeInSession(this.path);
    const stored = new Map<string, Piece>();
    await inLanes([...new Set(listed.map(({ name }) => name))], async (name, room) => {
      stored.set(name, isPieceName(name) ? this.find(name) : await this.take(from, name, room));
    });
    if (listed.some(({ name, size }) => stored.get(name)?.size !== size)) throw notAsListed();
    await syncPath(this.path);
    return listed.map(({ name }) => stored.get(name) as Piece);
  }

  /** Moves in the pieces that lie in a restored checkpoint's folder. It is safe to repeat. */
  absorb(checkpoint: string): void {
    const names = namesIn(checkpoint).filter(isPieceName);
    if (names.length === 0) return;
    this.uses++;
    makeInSession(this.path);
    for (const name of names) {
      const [from, to] = [join(checkpoint, name), join(this.path, name)];
      const present = lstatSync(to, { throwIfNoEntry: false });
      if (present && (present.ino === lstatSync(from).ino || this.isWholeNow(name, present))) continue;
      if (present) rmSync(to, { recursive: true });
      linkSync(from, to);
    }
    syncPathNow(this.path);
    for (const name of names) unlinkSync(join(checkpoint, name));
  }

  /** Reads all of these pieces, and says what is wrong with one of them. */
  async faultIn(pieces: Piece[]): Promise<string | undefined> {
    let fault: string | undefined;
    await inLanes([...new Map(pieces.map((piece) => [piece.name, piece])).values()], async (piece, room) => {
      const found = fault ?? (await this.faultOf(piece, room));
      fault ??= found;
    });
    return fault;
  }

  /** Removes the pieces that no checkpoint lists, as soon as nothing uses the store. */
  async sweep(): Promise<void> {
    this.isSweepDue = this.users > 0;
    if (!this.isSweepDue) await this.removeUnlisted().catch(console.error);
  }

  private async removeUnlisted(): Promise<void> {
    const { uses } = this;
    const pace = pacer(1);
    const unlisted = new Set(namesIn(this.path));
    for (const list of this.lists()) {
      for (const { name } of list) unlisted.delete(name);
      if (unlisted.size === 0) return;
      await pace();
    }
    for (const name of unlisted) {
      if (this.uses !== uses) return this.sweep();
      if (isPieceName(name)) rmSync(join(this.path, name), { force: true, recursive: true });
      else await removeTree(join(this.path, name));
      await pace();
    }
  }

  private find(name: string): Piece {
    const stats = lstatSync(join(this.path, name), { throwIfNoEntry: false });
    if (!stats) throw notAsListed();
    return { name, size: stats.size };
  }

  /** The file is read only once it is out of the code's reach, and is named by what was read. */
  private async take(from: Folder, given: string, room: Buffer): Promise<Piece> {
    const draft = this.newPath();
    renameSync(from.pathOf(given), draft);
    const fd = openSync(draft, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      const stats = fstatSync(fd);
      if (!stats.isFile() || stats.size > LARGEST_PIECE) throw notAsListed();
      const bytes = await readAll(fd, room);
      const name = `${checksumOf(bytes)}-${sha256(bytes)}`;
      const path = join(this.path, name);
      const isNew = () => !lstatSync(path, { throwIfNoEntry: false });
      if (isNew() && stats.nlink === 1) {
        await promisify(fsync)(fd);
        renameSync(draft, path);
      } else {
        // Code may still reach the worker's file, so it never takes the place of a piece that older checkpoints have.
        if (!attempt(() => readFileSync(path).equals(bytes))) await writeWhole(path, bytes);
        unlinkSync(draft);
      }
      return { name, size: bytes.length };
    } finally {
      closeSync(fd);
    }
  }

  private async faultOf({ name, size }: Piece, room: Buffer): Promise<string | undefined> {
    let fd: number | undefined;
    try {
      fd = openSync(join(this.path, name), O_RDONLY);
      const stats = fstatSync(fd);
      if (stats.size < size) return "a piece of its data is cut short";
      if (stats.size === size && this.checked.get(name) === stampOf(stats)) return undefined;
      const isWhole = stats.size === size && this.noteIfWhole(name, await readAll(fd, room), stats);
      return isWhole ? undefined : "a piece of its data does not match its checksum";
    } catch (error) {
      if (!["ENOENT", "EIO"].includes(errnoOf(error) ?? "")) throw error;
      return "a piece of its data is missing or unreadable";
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }

  private isWholeNow(name: string, stats: Stats): boolean {
    const bytes = stats.size <= LARGEST_PIECE && attempt(() => readFileSync(join(this.path, name)));
    return bytes ? this.noteIfWhole(name, bytes, stats) : false;
  }

  private noteIfWhole(name: string, bytes: Buffer, stats: Stats): boolean {
    if (!name.startsWith(checksumOf(bytes))) return false;
    if (this.checked.size === 0) setTimeout(() => this.checked.clear(), CHECK_HOLDS_MS).unref();
    this.checked.set(name, stampOf(stats));
    return true;
  }
}

/** Undefined for a worker that saves one file. */
function readList(from: Folder, name: string, mostBytes: number): Piece[] | undefined {
  const fd = unless(["ENOENT"], () => from.openFile(name, O_RDONLY));
  if (fd === undefined) return undefined;
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile() || stats.size > SHORT_LIST + mostBytes / LEAST_BYTES_PER_LISTED_BYTE)
      throw notAsListed();
    const text = Buffer.alloc(stats.size);
    const listed = parsePieceList(text.toString("latin1", 0, readSync(fd, text)));
    // The index comes on top of the variables.
    const bytes = listed.reduce((sum, { size }) => sum + size, 0);
    if (listed.length === 0 || bytes > 2 * mostBytes) throw notAsListed();
    return listed;
  } finally {
    closeSync(fd);
  }
}

function notAsListed(): Error {
  return new Error("Something replaced the saved variables.");
}

function checksumOf(bytes: Buffer): string {
  return crc32(bytes).toString(16).padStart(8, "0");
}

function stampOf({ ino, size, ctimeMs }: Stats): string {
  return `${ino} ${size} ${ctimeMs}`;
}

async function readAll(fd: number, room: Buffer): Promise<Buffer> {
  const { bytesRead } = await promisify(read)(fd, room, 0, room.length, 0);
  return room.subarray(0, bytesRead);
}

/** Works on several files at once, so that the disk's time overlaps with hashing. Each lane has room for one piece. */
async function inLanes<T>(items: T[], work: (item: T, room: Buffer) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  const pace = pacer(1);
  const waiting = items.values();
  async function lane(): Promise<void> {
    const room = Buffer.allocUnsafeSlow(LARGEST_PIECE);
    for (const item of waiting) {
      if (failures.length > 0) return;
      await work(item, room).catch((error: unknown) => failures.push(error));
      await pace();
    }
  }
  await Promise.all(items.slice(0, FILES_AT_ONCE).map(lane));
  if (failures.length > 0) throw failures[0];
}
