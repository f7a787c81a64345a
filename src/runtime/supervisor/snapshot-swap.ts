import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, syncPathNow } from "../../core/durable.ts";
import { unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { KB } from "../../core/text.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import { FILES, HISTORY, TEMP, VARIABLES, VIEW } from "../../snapshots/layout.ts";
import { STATEFUL_WORKERS } from "../../workers/descriptors.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { MarkSpan } from "../history/run-index.ts";
import type { Marking } from "../history/run-log.ts";
import type { RollBack } from "../link/protocol.ts";
import { applyPatch, type FilePatch } from "../undo/file-patch.ts";
import { removeDeleted } from "../view/restoring.ts";
import { markSwapped } from "../view/stored-view.ts";
import type { View } from "../view/view.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Journal } from "./journal.ts";
import type { Meanwhile } from "./meanwhile.ts";

const COMMITTED = "restoring-";
const DISCARDED = "discarded-";
/** This note lies in the committed tree, so that whichever supervisor completes the swap also announces it. */
const ROLL_BACK = "roll-back.json";
/** In the committed tree of an undo, which holds only the files that change. */
const UNDO = "undo.json";
const ROOM = "room";
const ROOM_BYTES = 64 * KB;

/** What an undo changes. */
export interface UndoPlan {
  patch: FilePatch;
  /** By worker: the name of a checkpoint that the session has. */
  checkpoints: Record<string, string>;
}

export function isSwapping(folder: SessionFolder): boolean {
  return namesIn(folder.path).some((name) => name.startsWith(COMMITTED));
}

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

  /** Where to build an undo's tree. Unless it is committed, it goes with the next `finishPending`. */
  newStagingPath(): string {
    return join(this.folder.path, DISCARDED + newToken());
  }

  commitUndo(staged: string, rollBack: RollBack, plan: UndoPlan, marks: MarkSpan[]): void {
    const markings = this.history.prepareUndo(marks);
    writeFileSync(join(staged, UNDO), withChecksum(plan), { flush: true });
    writeFileSync(join(staged, ROLL_BACK), withChecksum({ ...rollBack, markings }), { flush: true });
    syncPathNow(staged);
    commitTo(this.folder, staged);
    syncPathNow(this.folder.path);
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

  /** A view that was half-way through a look would take the swap for changes. */
  async finishBeside(view: View | undefined): Promise<void> {
    if (view) await view.alone(async () => this.finishPending());
    else this.finishPending();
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
    const undo = unless(["ENOENT"], () => readFileSync(join(committed, UNDO), "utf8"));
    const plan = undo && parseChecked<UndoPlan>(undo);
    markSwapped(this.folder);
    if (plan) this.goBack(committed, plan);
    else if (undo === undefined) this.takeSnapshot(committed, name);
    // An undo's tree is no whole workdir, so with its plan damaged it is given up.
    else rmSync(join(committed, ROLL_BACK), { force: true });
    const noted = unless(["ENOENT"], () => readFileSync(join(committed, ROLL_BACK), "utf8"));
    const rollBack = noted && parseChecked<RollBack & { markings?: Marking[] }>(noted);
    if (rollBack) {
      this.history.applyRollBack(rollBack.markings ?? []);
      this.meanwhile.noteRollBack(rollBack);
    }
    this.discard(committed);
    this.journal.sync().catch(console.error);
  }

  private topsFor(committed: string): Record<string, string> {
    const { workdir, temp, view } = this.folder;
    return { [FILES]: workdir, [TEMP]: temp, ...(existsSync(join(committed, VIEW)) && { [VIEW]: view }) };
  }

  private takeSnapshot(committed: string, name: string): void {
    for (const [top, place] of Object.entries(this.topsFor(committed))) {
      if (!existsSync(join(committed, top))) continue;
      unless(["ENOENT"], () => this.discard(place));
      renameSync(join(committed, top), place);
    }
    for (const workerName of STATEFUL_WORKERS) {
      const checkpoint = `${name.slice(COMMITTED.length)}-${workerName}`;
      const hasVariables = this.checkpoints.adopt(join(committed, VARIABLES, workerName), checkpoint);
      this.restoreWorker(workerName, hasVariables ? checkpoint : undefined);
    }
  }

  private goBack(committed: string, { patch, checkpoints }: UndoPlan): void {
    applyPatch(patch, committed, this.topsFor(committed));
    removeDeleted(this.folder);
    for (const workerName of STATEFUL_WORKERS) {
      const checkpoint = checkpoints[workerName];
      // A damaged journal is mended from the checkpoint with the latest time.
      if (checkpoint)
        unless(["ENOENT"], () => utimesSync(this.checkpoints.pathOf(checkpoint), new Date(), new Date()));
      this.restoreWorker(workerName, checkpoint);
    }
  }

  private restoreWorker(workerName: string, checkpoint: string | undefined): void {
    const { journal } = this;
    const before = journal.workers.get(workerName)?.checkpoint;
    const restored = {
      sinceRun: journal.lastStarted,
      checkpoint,
      lostBecause: "was replaced by a restored snapshot",
    };
    journal.replaceWorker(workerName, checkpoint ? restored : null);
    if (before !== checkpoint) this.checkpoints.remove(before);
  }

  private discard(path: string): void {
    renameSync(path, join(this.folder.path, DISCARDED + newToken()));
  }

  private namesWith(prefix: string): string[] {
    return readdirSync(this.folder.path).filter((name) => name.startsWith(prefix));
  }
}
