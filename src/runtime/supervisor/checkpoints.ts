import {
  createReadStream,
  linkSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, writeDurably } from "../../core/durable.ts";
import { attempt, errnoOf, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { MB } from "../../core/text.ts";
import type { SessionDetails, Skipped } from "../../device/device.ts";
import { Folder, OUR_PREFIX } from "../../infra/files/folder.ts";
import { removeTree } from "../../infra/files/trees.ts";
import type { Held } from "../../snapshots/drafts.ts";
import {
  CHECKPOINT_FILES,
  DATA,
  PIECE_LIST,
  piecesAddedBy,
  piecesOf,
  SUMMARY,
} from "../../snapshots/pieces.ts";
import { PIECE_LIST_SUFFIX, pieceListOf } from "../../workers/protocol.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import { checkpointsInJournal, type Journal } from "./journal.ts";
import { PieceStore } from "./piece-store.ts";
import { type Fields, readSaved, type Saved } from "./worker-replies.ts";

const LARGEST_SUMMARY = 32 * MB;
const BLOCK_BYTES = 4096;

interface Checksum {
  bytes: number;
  crc32: number;
}

/** A folder in the sandbox's temp folder, into which a worker saves its variables. */
export interface Transfer {
  folder: Folder;
  /** The file's path, relative to the temp folder. */
  file: string;
  /** Where the worker finds the checkpoint to build on. */
  earlier: string;
  mostBytes: number;
}

/** Saved variables on disk. They are opaque here: only a worker ever loads them. */
export class Checkpoints {
  private readonly root: string;
  private readonly pieces: PieceStore;
  private readonly removals = new Set<Promise<void>>();
  private kept: Promise<unknown> | undefined;
  /** Whether an undo point has this checkpoint. */
  isKept = (_name: string) => false;

  constructor(
    private readonly session: SessionFolder,
    private readonly journal: Journal,
    private readonly openTransfers: Set<string>,
  ) {
    this.root = join(session.path, "checkpoints");
    this.pieces = new PieceStore(session.pieces, () =>
      piecesAddedBy(namesIn(this.root).map((name) => this.pathOf(name))),
    );
  }

  pathOf(name: string): string {
    return join(this.root, name);
  }

  /** Undefined when the worker has no checkpoint, or its summary is damaged. */
  summaryOf(workerName: string): Saved | undefined {
    const name = this.journal.workers.get(workerName)?.checkpoint;
    const summary = name && this.readSummary(name);
    return summary ? readSaved(summary) : undefined;
  }

  /** Reads all of the worker's checkpoint, and gives a sentence if it is not as it was stored. */
  async damageOf(workerName: string): Promise<string | undefined> {
    const name = this.journal.workers.get(workerName)?.checkpoint;
    const fault = name && (await this.faultIn(name));
    // A checkpoint that was replaced meanwhile may have been removed under the reading, and is not damaged.
    const isInUse = this.journal.workers.get(workerName)?.checkpoint === name;
    return fault && isInUse ? `The ${workerName} checkpoint is damaged: ${fault}.` : undefined;
  }

  /** Finds a worker's newest checkpoint on the disk, for when the journal is damaged and cannot name it. */
  newestOf(workerName: string): { checkpoint: string; sinceRun: number } | undefined {
    const timeOf = (name: string) => statSync(this.pathOf(name)).mtimeMs;
    const [checkpoint] = namesIn(this.root)
      .filter((name) => name.split("-")[1] === workerName && this.readSummary(name))
      .sort((a, b) => timeOf(b) - timeOf(a));
    return checkpoint ? { checkpoint, sinceRun: Number(checkpoint.split("-")[2] ?? 0) } : undefined;
  }

  /** The size of a checkpoint's variables, whatever it shares with others. */
  bytesOf(name: string): number {
    const path = this.pathOf(name);
    return piecesOf(path).reduce((sum, { size }) => sum + size, sizeOf(join(path, DATA)));
  }

  /** The disk that each checkpoint takes beyond those before it in `names`. */
  diskOfEach(names: string[]): number[] {
    const paths = names.map((name) => this.pathOf(name));
    return Array.from(piecesAddedBy(paths), (added, at) => {
      const path = paths[at] as string;
      const sizes = [
        ...added.map(({ size }) => size),
        ...CHECKPOINT_FILES.map((file) => sizeOf(join(path, file))),
      ];
      return sizes.reduce((sum, size) => sum + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES, BLOCK_BYTES);
    });
  }

  latest(): SessionDetails["checkpoint"] {
    const saved = this.inUse().map(([workerName, name]) => ({
      at: this.summaryOf(workerName)?.savedAt ?? "",
      bytes: this.bytesOf(name),
    }));
    const at = saved
      .map((one) => one.at)
      .sort()
      .at(-1);
    return at ? { at, bytes: saved.reduce((sum, { bytes }) => sum + bytes, 0) } : null;
  }

  contents(
    isWanted = (_workerName: string) => true,
  ): Pick<Held, "checkpoints" | "variables" | "skipped_variables"> {
    const wanted = this.inUse().filter(([workerName]) => isWanted(workerName));
    const summaries = wanted.flatMap(([workerName]) => this.summaryOf(workerName) ?? []);
    return {
      checkpoints: Object.fromEntries(wanted.map(([workerName, name]) => [workerName, this.pathOf(name)])),
      variables: summaries.flatMap(({ variables }) => variables),
      skipped_variables: summaries.flatMap(({ skipped_variables }) => skipped_variables),
    };
  }

  /** Like `contents`, but a damaged checkpoint is left out, its variables are skipped, and `note` says so. */
  async checkedContents(): Promise<Omit<Held, "mappedInodes">> {
    const damages = new Map<string, string>();
    for (const [workerName] of this.inUse()) {
      const damage = await this.damageOf(workerName);
      if (damage) damages.set(workerName, damage);
    }
    const intact = this.contents((workerName) => !damages.has(workerName));
    const lost = [...damages].flatMap(([workerName, damage]) => lostWith(this.summaryOf(workerName), damage));
    const note = [...damages.values()].join(" ") || undefined;
    return { ...intact, skipped_variables: [...intact.skipped_variables, ...lost], note };
  }

  /** `work` has a worker save, building on the checkpoint `last`, and calls `store`. */
  withTransfer<T>(work: (transfer: Transfer) => Promise<T>, mostBytes: number, last?: string): Promise<T> {
    return this.pieces.keeping(async () => {
      const name = OUR_PREFIX + newToken();
      const path = join(this.session.temp, name);
      const earlier = this.pieces.newPath();
      this.openTransfers.add(name);
      try {
        mkdirSync(path);
        // Without its list, a worker only takes longer to find the stored pieces.
        if (last) attempt(() => linkSync(join(this.pathOf(last), PIECE_LIST), earlier + PIECE_LIST_SUFFIX));
        const transfer = { file: `${name}/${DATA}`, earlier, mostBytes };
        return await Folder.open(path).useAsync((folder) => work({ folder, ...transfer }));
      } finally {
        rmSync(earlier + PIECE_LIST_SUFFIX, { force: true });
        // Nobody should wait for a large half-written checkpoint to go.
        void removeTree(path)
          .catch(console.error)
          .finally(() => this.openTransfers.delete(name));
      }
    });
  }

  /** Links a checkpoint in among the pieces, where a worker can read it and code cannot change it. */
  lend<T>(name: string, load: (file: string) => Promise<T>): Promise<T> {
    return this.pieces.keeping(async () => {
      const file = this.pieces.newPath();
      try {
        linkSync(join(this.pathOf(name), DATA), file);
        unless(["ENOENT"], () => linkSync(join(this.pathOf(name), PIECE_LIST), file + PIECE_LIST_SUFFIX));
        return await load(file);
      } finally {
        for (const path of [file, file + PIECE_LIST_SUFFIX]) rmSync(path, { force: true });
      }
    });
  }

  /** Moves what a worker wrote out of its reach and onto the disk. Returns the checkpoint's name. */
  async store(
    { folder, mostBytes }: Transfer,
    summary: Saved,
    workerName: string,
    sinceRun: number,
  ): Promise<string> {
    const name = [newToken(), workerName, sinceRun].join("-");
    const data = join(this.pathOf(name), DATA);
    try {
      const pieces = await this.pieces.takeIn(folder, DATA, mostBytes);
      const list = pieces && pieceListOf(pieces);
      makeInSession(this.root);
      mkdirSync(this.pathOf(name));
      renameSync(folder.pathOf(DATA), data);
      if (!lstatSync(data).isFile()) throw new Error("Something replaced the saved variables.");
      const [checksum] = await Promise.all([
        checksumOf(data),
        syncPath(data),
        list && writeFile(join(this.pathOf(name), PIECE_LIST), list, { mode: 0o600, flush: true }),
      ]);
      const listChecksum = list && { bytes: list.length, crc32: crc32(list) };
      await writeDurably(
        join(this.pathOf(name), SUMMARY),
        withChecksum({ ...summary, checksum, listChecksum }),
      );
      await syncPath(this.root);
      return name;
    } catch (error) {
      this.remove(name);
      throw error;
    }
  }

  /** Moves a restored folder in as the checkpoint `name`. Gives false when neither exists. */
  adopt(path: string, name: string): boolean {
    makeInSession(this.root);
    unless(["ENOENT"], () => renameSync(path, this.pathOf(name)));
    if (!lstatSync(this.pathOf(name), { throwIfNoEntry: false })?.isDirectory()) return false;
    this.pieces.absorb(this.pathOf(name));
    return true;
  }

  /** Makes what `adopt` moved in durable. */
  async sync(): Promise<void> {
    if (this.inUse().length > 0) await syncPath(this.root);
  }

  remove(name: string | undefined): void {
    if (!name || this.isKept(name)) return;
    const remove = () => removeTree(this.pathOf(name)).then(() => this.pieces.sweep());
    const removal = (this.kept?.then(remove) ?? remove()).catch(console.error);
    this.removals.add(removal);
    void removal.then(() => this.removals.delete(removal));
  }

  /** Waits for the removals that have begun. */
  async settle(): Promise<void> {
    if (!this.kept) await Promise.all(this.removals);
  }

  /** Removes a checkpoint that an undo point has given up, unless a worker has it. */
  release(name: string): void {
    if (!this.inUse().some(([, used]) => used === name)) this.remove(name);
  }

  /** The disk that these checkpoints take, beyond what the others and the workers' own take. */
  diskBeyond(names: string[], others: string[]): number {
    const base = [...others, ...this.inUse().map(([, name]) => name)];
    return this.diskOfEach([...base, ...names])
      .slice(base.length)
      .reduce((sum, bytes) => sum + bytes, 0);
  }

  /** Puts off every removal until `ended`, while another process reads the folder. */
  keepUntil(ended: Promise<unknown> | undefined): void {
    const kept: Promise<unknown> = Promise.all([this.kept, ended]).then(() => {
      if (this.kept === kept) this.kept = undefined;
    });
    this.kept = kept;
    this.pieces.keeping(() => kept).catch(console.error);
  }

  /** Call it only while no save is under way, since a new checkpoint is not yet in the journal. */
  removeUnused(): void {
    const used = this.inUse().map(([, name]) => name);
    for (const name of namesIn(this.root)) if (!used.includes(name)) this.remove(name);
    void this.pieces.sweep();
  }

  /** Reads all of a checkpoint, and says how it is not as it was stored. */
  async faultIn(name: string): Promise<string | undefined> {
    const summary = this.readSummary(name);
    if (!summary) return "its summary is missing or altered";
    const path = this.pathOf(name);
    return (
      (await faultInFile(join(path, DATA), summary.checksum, "its data")) ??
      (summary.listChecksum
        ? await faultInFile(join(path, PIECE_LIST), summary.listChecksum, "its list of pieces")
        : undefined) ??
      (await this.pieces.faultIn(piecesOf(path)))
    );
  }

  private readSummary(name: string): Fields | undefined {
    return summaryIn(this.pathOf(name));
  }

  private inUse(): [workerName: string, name: string][] {
    return [...this.journal.workers].flatMap(([workerName, { checkpoint }]) =>
      checkpoint ? [[workerName, checkpoint]] : [],
    );
  }
}

function summaryIn(checkpoint: string): Fields | undefined {
  const path = join(checkpoint, SUMMARY);
  return attempt(() =>
    statSync(path).size > LARGEST_SUMMARY ? undefined : parseChecked<Fields>(readFileSync(path, "utf8")),
  );
}

/** The variables that a session's checkpoints list, for a process other than its supervisor. */
export function savedVariablesIn(session: SessionFolder): string[] {
  return checkpointsInJournal(session.path).flatMap((name) =>
    readSaved(summaryIn(join(session.path, "checkpoints", name)) ?? {}).described.variables.map(
      (one) => one.name,
    ),
  );
}

/** All that a checkpoint held or had skipped, once it cannot be loaded. "*" stands for names that are not known. */
export function lostWith(saved: Saved | undefined, reason: string): Skipped[] {
  return [
    ...(saved?.skipped_variables ?? []),
    ...(saved?.variables ?? ["*"]).map((name) => ({ name, reason })),
  ];
}

function sizeOf(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

async function faultInFile(path: string, checksum: unknown, what: string): Promise<string | undefined> {
  const found = await checksumOf(path).catch((error: unknown) => {
    if (!["ENOENT", "EIO"].includes(errnoOf(error) ?? "")) throw error;
  });
  if (!found) return `${what} is missing or unreadable`;
  // Release 0.1.0 stored no checksum.
  const stored = (checksum as Checksum | undefined) ?? found;
  if (found.bytes < stored.bytes) return `${what} is cut short`;
  return found.crc32 === stored.crc32 ? undefined : `${what} does not match its checksum`;
}

async function checksumOf(path: string): Promise<Checksum> {
  const checksum = { bytes: 0, crc32: 0 };
  for await (const part of createReadStream(path, { highWaterMark: MB })) {
    checksum.bytes += part.length;
    checksum.crc32 = crc32(part, checksum.crc32);
  }
  return checksum;
}
