import { existsSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath } from "../../core/durable.ts";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { KB } from "../../core/text.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import { FILES, HISTORY, TEMP, VARIABLES } from "../../snapshots/layout.ts";
import { STATEFUL_WORKERS } from "../../workers/descriptors.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Marking } from "../history/run-log.ts";
import type { RollBack } from "../link/protocol.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal } from "./journal.ts";
import type { Meanwhile } from "./meanwhile.ts";

const COMMITTED = "restoring-";
const DISCARDED = "discarded-";
/** This note lies in the committed tree, so that whichever supervisor completes the swap also announces it. */
const ROLL_BACK = "roll-back.json";
const ROOM = "room";
const ROOM_BYTES = 64 * KB;

/** Commits the swap: from here on, the session's next supervisor takes in the staged tree. */
export function commitTo(folder: SessionFolder, staged: string): void {
  // The swap writes a little. A full disk must show now, while the session is still as it was.
  writeFileSync(join(staged, ROOM), Buffer.alloc(ROOM_BYTES, 1));
  renameSync(staged, join(folder.path, COMMITTED + newToken()));
}

/**
 * Swaps a session's files and variables for a snapshot's. One rename decides it: before that the
 * session is as it was, and after it any supervisor completes the swap.
 */
export class SnapshotSwap {
  private removals = 0;

  constructor(
    private readonly folder: SessionFolder,
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
    private readonly meanwhile: Meanwhile,
    private readonly history: HistoryKeeper,
  ) {}

  get isTidying(): boolean {
    return this.removals > 0;
  }

  /** Gives false when the staged tree has been taken already, and this call is a repeat. */
  commit(staged: string, rollBack: RollBack | undefined): boolean {
    if (!existsSync(staged) || (rollBack && this.meanwhile.hasRollBack(rollBack.undoId))) return false;
    if (rollBack) {
      const markings = this.history.prepareRollBack(join(staged, HISTORY), rollBack.origin);
      writeFileSync(join(staged, ROLL_BACK), withChecksum({ ...rollBack, markings }), { flush: true });
    }
    commitTo(this.folder, staged);
    return true;
  }

  /** Completes any committed swap. No sandbox may be running. Every step is safe to repeat. */
  finishPending(): void {
    for (const name of this.namesWith(COMMITTED)) withReserve(this.folder.home, () => this.swap(name));
    for (const name of this.namesWith(DISCARDED)) {
      this.removals++;
      void removeTree(join(this.folder.path, name))
        .catch(console.error)
        .finally(() => this.removals--);
    }
  }

  /** Makes a swap durable. The tree's own files and folders were synced as it was staged. */
  async sync(): Promise<void> {
    await Promise.all([
      syncPath(this.folder.path),
      this.checkpoints.sync(),
      this.journal.sync(),
      this.history.sync(),
    ]);
  }

  private swap(name: string): void {
    const committed = join(this.folder.path, name);
    rmSync(join(committed, ROOM), { force: true });
    for (const [top, place] of [
      [FILES, this.folder.workdir],
      [TEMP, this.folder.temp],
    ] as const) {
      if (!existsSync(join(committed, top))) continue;
      unless(["ENOENT"], () => this.discard(place));
      renameSync(join(committed, top), place);
    }
    for (const workerName of STATEFUL_WORKERS) {
      const checkpoint = `${name.slice(COMMITTED.length)}-${workerName}`;
      const restored = {
        sinceRun: this.journal.lastStarted,
        checkpoint,
        lostBecause: "was replaced by a restored snapshot",
      };
      const before = this.journal.workers.get(workerName)?.checkpoint;
      const hasVariables = this.checkpoints.adopt(join(committed, VARIABLES, workerName), checkpoint);
      this.journal.replaceWorker(workerName, hasVariables ? restored : null);
      if (before !== checkpoint) this.checkpoints.remove(before);
    }
    const noted = unless(["ENOENT"], () => readFileSync(join(committed, ROLL_BACK), "utf8"));
    const rollBack = noted && parseChecked<RollBack & { markings?: Marking[] }>(noted);
    if (rollBack) {
      this.history.applyRollBack(rollBack.markings ?? []);
      this.meanwhile.noteRollBack(rollBack);
    }
    this.discard(committed);
    this.journal.sync().catch(console.error);
  }

  private discard(path: string): void {
    renameSync(path, join(this.folder.path, DISCARDED + newToken()));
  }

  private namesWith(prefix: string): string[] {
    return readdirSync(this.folder.path).filter((name) => name.startsWith(prefix));
  }
}
