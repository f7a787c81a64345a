import { mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { Damaged } from "../../core/damage.ts";
import { DRAFT_SUFFIX } from "../../core/durable.ts";
import { Refusal } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import type { Limits } from "../../device/device.ts";
import type { Database } from "../../infra/db/schema.ts";
import { Capture, type ProjectCopies } from "../../snapshots/capture.ts";
import { SIZE_PER_DISK_LIMIT } from "../../snapshots/drafts.ts";
import { FILES, VIEW } from "../../snapshots/layout.ts";
import { materialise } from "../../snapshots/materialise.ts";
import { isPieceName, PIECES_FOLDER } from "../../snapshots/pieces.ts";
import { isLeftOutOfTemp } from "../../snapshots/temp-files.ts";
import { DamagedTree, type Page, TreeWriter } from "../../snapshots/tree.ts";
import { blobsHeldBy, hold, releaseBlobs } from "./blob-index.ts";
import type { DeviceCache } from "./device-cache.ts";
import { earlierTrees, LAST_BACKUP, lastTreesOf } from "./earlier-trees.ts";
import { blobsOfTree } from "./shared-blobs.ts";

const PIECES = `${FILES}/${PIECES_FOLDER}/`;

/** Keeps each session's backup in S3. Only the blobs that S3 lacks cross the network. */
export class BackupStore {
  constructor(private readonly cache: DeviceCache) {}

  /** When this returns, the new backup has replaced the last one. When it throws, the last one stands. */
  save(holder: string, folder: string, steps: SaveSteps): Promise<void> {
    const { db } = this.cache.shared;
    return this.cache.transfer(async (transfer) => {
      transfer.trustsRows = !steps.checks;
      transfer.know(await blobsHeldBy(db, holder));
      const earlier = await earlierTrees(transfer, folder, "backup");
      const tree = new TreeWriter(transfer, earlier.entries);
      let capture: Capture | undefined;
      await steps.whileReading((mappedInodes, copies) => {
        capture = new Capture(tree, {
          unchanged: earlier.unchanged,
          mappedInodes: new Set(mappedInodes),
          mostBytes: mostBytesOf(steps.limits),
          onBytes() {},
          tooLarge,
          copies,
          workdirAt: `${FILES}/work`,
          leavesOut: (path) => isLeftOut(path, steps),
          isPiece: (path) => path.startsWith(PIECES),
        });
        return capture.addFolder(folder);
      });
      if (!capture) throw new Error("the folder was not read");
      const { entries, stamps, skipped } = capture;
      const pages = await tree.finish(entries);
      await transfer.announce();
      await transfer.upload();
      await db.transaction().execute(async (tx) => {
        // The commit comes first, since its fence is what keeps other writers from this holder's references.
        await steps.commit(tx, pages, skipped);
        await hold(tx, holder, blobsOfTree(pages, entries));
      });
      lastTreesOf(folder).backup.write(pages, stamps);
    });
  }

  /** `destination` does not exist yet, and is on the home's file system. */
  async restore(pages: Page[], destination: string): Promise<void> {
    try {
      await this.cache.staging(async (transfer, staged) => {
        const { entries, reader } = await transfer.readTree(pages, "");
        await materialise(entries, reader, staged, () => {});
        lastTreesOf(join(staged, FILES)).backup.write(pages, []);
        mkdirSync(dirname(destination), { recursive: true });
        renameSync(join(staged, FILES), destination);
      });
    } catch (error) {
      throw error instanceof DamagedTree ? damagedBackup(error.how) : error;
    }
  }

  /** Call it in the transaction that removes the session. */
  release(tx: Database, holder: string): Promise<void> {
    return releaseBlobs(tx, holder);
  }
}

function isLeftOut(path: string, steps: SaveSteps): boolean {
  if (path.startsWith(PIECES)) return !isPieceName(path.slice(PIECES.length));
  const name = path.slice(FILES.length + 1);
  if (name.startsWith(`${VIEW}/`)) return name.endsWith(DRAFT_SUFFIX);
  if (name.includes("/")) return name.startsWith("tmp/") && isLeftOutOfTemp(name.slice("tmp/".length));
  return name === LAST_BACKUP || !steps.includes(name);
}

/** This bound is meant only for sparse files, so it leaves room for the variables and the output beside the disk limit. */
function mostBytesOf(limits: Limits | undefined): number {
  return limits
    ? SIZE_PER_DISK_LIMIT * (limits.disk_mb + limits.memory_mb + limits.output_mb) * MB
    : Infinity;
}

function tooLarge(limit: string): Refusal {
  return new Refusal(
    "resource_exhausted",
    `A checkpoint of this session holds at most ${limit}, so it cannot be saved or moved.`,
    "Delete what is not needed from the workdir and the temp folder.",
  );
}

function damagedBackup(how: string): Refusal {
  return new Damaged(
    `The session's checkpoint is damaged in S3: ${how}.`,
    "Ask the operator to bring that object back from the bucket's backup, or restore a snapshot into a new session.",
  );
}

export interface SaveSteps {
  /** The session's limits, which bound the size of its backup. */
  limits: Limits | undefined;
  /** Whether to read back the blobs that the store holds already, and upload a damaged one again. */
  checks?: boolean;
  /** Whether a name directly in the folder is backed up. */
  includes(name: string): boolean;
  /** Wraps the reading of the folder, which comes before any upload. `read` takes the inodes that code has mapped, and what to leave out of a view. */
  whileReading(read: (mappedInodes: number[], copies?: ProjectCopies) => Promise<void>): Promise<void>;
  /** Runs in the transaction that makes the new backup the session's. */
  commit(tx: Database, pages: Page[], skipped: { path: string; reason: string }[]): Promise<void>;
}
