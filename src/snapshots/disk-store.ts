import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { asRefusal, Refusal, unless } from "../core/errors.ts";
import { isUndoId, newToken } from "../core/ids.ts";
import { namesIn } from "../core/paths.ts";
import { noSuchSnapshot } from "../device/missing.ts";
import { undoExpiry } from "../device/snapshot-device.ts";
import { BlobStore } from "../infra/blobs/blob-store.ts";
import { FolderLock } from "../infra/blobs/folder-lock.ts";
import { removeTree } from "../infra/files/trees.ts";
import { Clock } from "../infra/home/clock.ts";
import { keepReserve, withReserve } from "../infra/home/reserve.ts";
import { blobsOf, type Entry } from "./entries.ts";
import { type SnapshotRecord, SnapshotRecords } from "./records.ts";
import { TreeReader } from "./tree.ts";

const STAGED = "staged";
const DISCARDED = "discarded";

export interface Opened {
  record: SnapshotRecord;
  entries: Entry[];
  reader: TreeReader;
}

/** The snapshots in a home: their records, their blobs, and the rules for reclaiming blobs while other processes use them. */
export class DiskStore {
  readonly blobs: BlobStore;
  readonly records: SnapshotRecords;
  private readonly lock: FolderLock;
  /** Each piece of work has a folder here while it could leave garbage, so a folder that stays calls for a sweep. */
  private readonly scratch: string;

  constructor(
    private readonly home: string,
    quotaBytes: number,
  ) {
    this.blobs = new BlobStore(join(home, "blobs"), quotaBytes);
    this.records = new SnapshotRecords(join(home, "snapshots"));
    this.lock = new FolderLock(join(home, "locks"));
    this.scratch = join(home, "scratch");
  }

  /**
   * Nothing is reclaimed while `work` runs. What it leaves if it fails or is killed is reclaimed later,
   * and so is a tree that it builds at `staged`.
   */
  async use<T>(work: (staged: string) => Promise<T>): Promise<T> {
    try {
      return await this.lock.shared(async () => {
        const scratch = this.noteGarbage();
        const result = await work(join(scratch, STAGED));
        await removeTree(scratch);
        return result;
      });
    } finally {
      await this.tidy();
    }
  }

  /** Call inside `use`. */
  async open(snapshotId: string): Promise<Opened> {
    const record = this.records.read(snapshotId);
    if (!record) throw noSuchSnapshot(snapshotId);
    const reader = new TreeReader(this.blobs, snapshotId);
    return { record, reader, entries: await reader.entries(record.pages) };
  }

  async delete(snapshotIds: string[]): Promise<number> {
    if (snapshotIds.length === 0) return 0;
    const deleted = await this.lock.shared(() => {
      this.noteGarbage();
      return this.records.delete(snapshotIds);
    });
    await this.tidy();
    return deleted;
  }

  /** A snapshot that is damaged, or is deleted meanwhile, counts for nothing. */
  async storedBytes(snapshotIds: string[]): Promise<number> {
    return this.blobs.storedBytes([...(await this.blobsOf(snapshotIds, () => {}))]);
  }

  /** What only undo snapshots take. Nobody asked for those, so they must not use up the quota. */
  async undoBytes(): Promise<number> {
    const ids = this.records.ids();
    const listed = ids.filter((id) => !isUndoId(id));
    return listed.length === ids.length
      ? 0
      : (await this.storedBytes(ids)) - (await this.storedBytes(listed));
  }

  async collectGarbage(): Promise<number> {
    const expiry = Date.parse(undoExpiry(new Clock(this.home).earliest()));
    const freed = await this.lock.exclusive(true, async () => {
      await this.records.delete(
        this.records.ids().filter((id) => isUndoId(id) && this.records.savedAtMs(id) < expiry),
      );
      return this.sweep();
    });
    await this.lock.tidy();
    return freed ?? 0;
  }

  private noteGarbage(): string {
    const path = join(this.scratch, newToken());
    withReserve(this.home, () => mkdirSync(path, { recursive: true }));
    return path;
  }

  /** Sweeps, unless other work is under way: whichever work finishes last comes here too. */
  private async tidy(): Promise<void> {
    if (!namesIn(this.scratch).length) return;
    // A damaged snapshot stops the sweep, and `gc` names it. It must not fail the work that came before.
    await this.lock.exclusive(false, () => this.sweep()).catch(() => {});
  }

  private async sweep(): Promise<number> {
    const leftOver = namesIn(this.scratch);
    // Staged trees go first, since a damaged snapshot stops the rest of the sweep.
    for (const name of leftOver) await discardStaged(join(this.scratch, name));
    this.records.removeDrafts();
    const freed = await this.blobs.sweep(await this.blobsOf(this.records.ids(), refuseSweep));
    for (const name of leftOver) await removeTree(join(this.scratch, name));
    keepReserve(this.home);
    return freed;
  }

  private async blobsOf(snapshotIds: string[], onDamage: OnDamage): Promise<Set<string>> {
    const used = new Set<string>();
    const seenPages = new Set<string>();
    for (const snapshotId of snapshotIds) {
      try {
        const pages = (this.records.read(snapshotId)?.pages ?? []).filter(
          (page) => !seenPages.has(page.join()),
        );
        const entries = await new TreeReader(this.blobs, snapshotId).entries(pages);
        for (const hash of [...pages.flat(), ...entries.flatMap(blobsOf)]) used.add(hash);
        for (const page of pages) seenPages.add(page.join());
      } catch (error) {
        onDamage(snapshotId, error);
      }
    }
    return used;
  }
}

type OnDamage = (snapshotId: string, error: unknown) => void;

function refuseSweep(snapshotId: string, error: unknown): never {
  const { code, message } = asRefusal(error);
  throw new Refusal(
    code,
    `${message} Nothing is reclaimed while its blobs are unknown.`,
    `Delete ${snapshotId}, or upgrade if it is newer.`,
  );
}

/** A dead server's roll-back may still be queued, and its supervisor must find the tree whole or gone. */
async function discardStaged(scratch: string): Promise<void> {
  unless(["ENOENT"], () => renameSync(join(scratch, STAGED), join(scratch, DISCARDED)));
  await removeTree(join(scratch, DISCARDED));
}

/** Removes a scratch folder, with the tree that was staged in it. */
export async function removeStaged(scratch: string): Promise<void> {
  await discardStaged(scratch);
  await removeTree(scratch);
}
