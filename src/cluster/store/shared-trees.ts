import { mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { Damaged } from "../../core/damage.ts";
import { Refusal } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import type { Database } from "../../infra/db/schema.ts";
import { OUR_PREFIX } from "../../runtime/files/folder.ts";
import { SessionFolder } from "../../runtime/files/session-folder.ts";
import { Capture } from "../../runtime/snapshots/capture.ts";
import { SIZE_PER_DISK_LIMIT } from "../../runtime/snapshots/drafts.ts";
import { FILES } from "../../runtime/snapshots/layout.ts";
import { materialise } from "../../runtime/snapshots/materialise.ts";
import { DamagedTree, type Page, TreeWriter } from "../../runtime/snapshots/tree.ts";
import type { SaveSteps, SharedFolders } from "../seams.ts";
import { blobsHeldBy, hold, releaseBlobs } from "./blob-ledger.ts";
import { earlierTrees, LAST_CHECKPOINT, lastTreesOf } from "./earlier-trees.ts";
import { blobsOfTree } from "./transfer.ts";
import type { Workshop } from "./workshop.ts";

export class SharedTrees implements SharedFolders {
  constructor(private readonly workshop: Workshop) {}

  save(holder: string, folder: string, steps: SaveSteps): Promise<void> {
    const { db } = this.workshop.shared;
    return this.workshop.transfer(async (transfer) => {
      transfer.trustsRows = !steps.checks;
      transfer.know(await blobsHeldBy(db, holder));
      const earlier = await earlierTrees(transfer, folder, "checkpoint");
      const tree = new TreeWriter(transfer, earlier.entries);
      let capture: Capture | undefined;
      await steps.whileReading((mappedInodes) => {
        capture = new Capture(tree, {
          unchanged: earlier.unchanged,
          mappedInodes: new Set(mappedInodes),
          mostBytes: mostBytesOf(folder),
          onBytes() {},
          tooLarge,
          leavesOut: (path) => isLeftOut(path, steps),
        });
        return capture.addFolder(folder);
      });
      if (!capture) throw new Error("the folder was not read");
      const { entries, stamps, skipped } = capture;
      const pages = await tree.finish(entries);
      await transfer.announce();
      await transfer.upload();
      await db.transaction().execute(async (tx) => {
        // First, since its fence is what keeps other writers from this holder.
        await steps.commit(tx, pages, skipped);
        await hold(tx, holder, blobsOfTree(pages, entries));
      });
      lastTreesOf(folder).checkpoint.write(pages, stamps);
    });
  }

  async restore(pages: Page[], destination: string): Promise<void> {
    try {
      await this.workshop.staging(async (transfer, staged) => {
        const { entries, reader } = await transfer.readTree(pages, "");
        await materialise(entries, reader, staged, () => {});
        lastTreesOf(join(staged, FILES)).checkpoint.write(pages, []);
        mkdirSync(dirname(destination), { recursive: true });
        renameSync(join(staged, FILES), destination);
      });
    } catch (error) {
      throw error instanceof DamagedTree ? damagedCheckpoint(error.how) : error;
    }
  }

  release(tx: Database, holder: string): Promise<void> {
    return releaseBlobs(tx, holder);
  }
}

/** In the temp folder, ours are variables on their way to or from a worker. */
function isLeftOut(path: string, steps: SaveSteps): boolean {
  const name = path.slice(FILES.length + 1);
  if (name.includes("/")) return name.startsWith(`tmp/${OUR_PREFIX}`);
  return name === LAST_CHECKPOINT || !steps.includes(name);
}

/** Only a bound on sparse files: the variables and the output come on top of what the disk limit covers. */
function mostBytesOf(folder: string): number {
  const limits = new SessionFolder(folder).readRecord()?.limits;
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

function damagedCheckpoint(how: string): Refusal {
  return new Damaged(
    `The session's checkpoint is damaged in S3: ${how}.`,
    "Ask the operator to bring that object back from the bucket's backup, or restore a snapshot into a new session.",
  );
}
