import { existsSync } from "node:fs";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import type { Actor, SessionRecord } from "../../device/device.ts";
import type { Held } from "../../snapshots/drafts.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { Answer, Peer, RollBack } from "../link/protocol.ts";
import { settleUnlessDamaged } from "../view/project-copies.ts";
import { fillRestored } from "../view/restoring.ts";
import type { View } from "../view/view.ts";
import { describeAccess } from "./access-report.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { DiskMeter } from "./disk-meter.ts";
import type { HistoryKeeper } from "./history-keeper.ts";
import type { Idleness } from "./idleness.ts";
import type { Meanwhile } from "./meanwhile.ts";
import type { Recovery } from "./recovery.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { SnapshotSwap } from "./snapshot-swap.ts";
import type { UndoPoints } from "./undo-points.ts";
import type { Workers } from "./workers.ts";

interface Parts {
  session: SessionRecord;
  folder: SessionFolder;
  checkpoints: Checkpoints;
  workers: Workers;
  queue: RunQueue;
  saver: Saver;
  idleness: Idleness;
  recovery: Recovery;
  meanwhile: Meanwhile;
  snapshotSwap: SnapshotSwap;
  disk: DiskMeter;
  history: HistoryKeeper;
  undo: UndoPoints;
  view: View | undefined;
}

/** The supervisor's part in snapshots: it keeps runs waiting while a server saves one, and starts the session on one. */
export class SnapshotOperations {
  /** Set while a roll-back has the session's turn. */
  private rollingBack: { peer: Peer | undefined; rollBack: RollBack; swap?: Promise<unknown> } | undefined;

  constructor(private readonly parts: Parts) {}

  async hold(evenIfBusy: boolean, peer?: Peer): Promise<Held> {
    this.parts.folder.requireWorkdir();
    this.parts.idleness.noteUse();
    if (evenIfBusy && this.parts.queue.active.size > 0) {
      await this.parts.view?.settle();
      return this.held("The session was busy, so its variables are those of its last checkpoint.");
    }
    return new Promise((resolve, reject) => {
      const holdUntilGone = async () => {
        await this.parts.saver.saveInFull();
        await this.parts.view?.settle();
        resolve(await this.held(this.parts.recovery.unsavedLoss()));
        await peer?.gone();
      };
      this.parts.queue.inTurnSoon(holdUntilGone).catch(reject);
    });
  }

  holdForRollBack(rollBack: RollBack, peer?: Peer): Promise<Held | undefined> {
    this.parts.idleness.noteUse();
    return new Promise((resolve, reject) => {
      const holdUntilSwapped = async () => {
        // A roll-back is how a session gets a lost workdir back.
        makeInSession(this.parts.folder.workdir);
        const held = this.parts.meanwhile.hasRollBack(rollBack.undoId) ? undefined : await this.heldForUndo();
        this.rollingBack = { peer, rollBack };
        resolve(held);
        await peer?.gone();
        await this.rollingBack.swap?.catch(() => {});
        this.rollingBack = undefined;
      };
      this.parts.queue.inTurnSoon(holdUntilSwapped).catch(reject);
    });
  }

  adopt(staged: string, peer?: Peer): Promise<Answer<"adopt">> {
    this.parts.idleness.noteUse();
    const { rollingBack } = this;
    if (!rollingBack || rollingBack.peer !== peer)
      return this.parts.queue.inTurnSoon(() => this.swap(staged, undefined, peer));
    const swap = this.swap(staged, rollingBack.rollBack, peer);
    rollingBack.swap = swap;
    return swap;
  }

  holdPoint(pointId: string, peer?: Peer): Promise<Held> {
    const { undo, checkpoints } = this.parts;
    return undo.kept.alone(async () => {
      const { marks: _, ...point } = await undo.checkedPoint(pointId);
      undo.kept.pin(peer?.gone());
      const paths = Object.entries(point.checkpoints).map(([worker, name]) => [
        worker,
        checkpoints.pathOf(name),
      ]);
      const files = { ...point.files, blobs: (await undo.kept.files()).blobsPath };
      return { ...point, checkpoints: Object.fromEntries(paths), files, mappedInodes: [] };
    });
  }

  async undoTo(pointId: string, wayBackId: string, by: Actor, peer?: Peer): Promise<Answer<"undoToPoint">> {
    const { rollBackToPoint, describePoint } = await import("./undo-roll-back.ts");
    const { idleness, queue, meanwhile, undo } = this.parts;
    idleness.noteUse();
    return queue.inTurnSoon(async () => {
      undo.abandon();
      const isRepeat = meanwhile.hasRollBack(wayBackId);
      const rollBack = { snapshotId: `before ${pointId}`, undoId: wayBackId, by };
      if (!isRepeat) await rollBackToPoint(this.parts, pointId, rollBack, () => this.saveForUndo(), peer);
      const described = await describePoint(undo, pointId, wayBackId);
      undo.kept.trimSoon();
      return { ...(await this.startRestored(peer)), ...described };
    });
  }

  private async held(note: string | undefined): Promise<Held> {
    const contents = await this.parts.checkpoints.checkedContents();
    const mapped = await this.parts.workers.mappedInodes();
    const history = this.parts.history.held(contents.checkpoints);
    return { ...contents, history, mappedInodes: mapped, note: sentences(note, contents.note) };
  }

  private async heldForUndo(): Promise<Held> {
    const lack = await this.saveForUndo();
    await settleUnlessDamaged(this.parts.view);
    return this.held(sentences(lack, this.parts.recovery.unsavedLoss()));
  }

  /** A roll-back is the way out of a broken worker, so only a full disk stops it. Gives what could not be saved. */
  private saveForUndo(): Promise<string | undefined> {
    return this.parts.saver.saveInFull().then(
      () => undefined,
      (error: unknown) => {
        const { code, message } = asRefusal(error);
        if (code === "resource_exhausted") throw error;
        return `${message} It has those of the last checkpoint.`;
      },
    );
  }

  private async swap(
    staged: string,
    rollBack: RollBack | undefined,
    peer: Peer | undefined,
  ): Promise<Answer<"adopt">> {
    // A sandbox that cannot start must fail the roll-back before it commits, and not after.
    if (existsSync(staged)) await this.parts.workers.open();
    if (peer?.isGone) throw new Refusal("conflict", "The roll-back was interrupted.", "Restore again.");
    if (this.parts.snapshotSwap.commit(staged, rollBack)) {
      await this.parts.workers.close("was rolled back");
      await this.parts.snapshotSwap.finishBeside(this.parts.view);
    }
    return this.startRestored(peer);
  }

  private async startRestored(peer: Peer | undefined): Promise<Answer<"adopt">> {
    this.parts.undo.noteRestored();
    // Also where the swap was completed as this supervisor started, as a fork's is.
    await this.parts.snapshotSwap.sync();
    const sandbox = await this.parts.workers.open();
    const onView = this.parts.view && (await fillRestored(this.parts.view));
    await this.parts.disk.measure();
    const access = describeAccess(this.parts.session, sandbox);
    const loaded = await this.parts.recovery.loadAll(() => !peer?.isGone);
    return { ...access, ...loaded, note: sentences(onView, access.note) };
  }
}
