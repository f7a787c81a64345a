import { type Call, confinedTo } from "../../core/call.ts";
import { asRefusal, Refusal } from "../../core/errors.ts";
import { isUndoId, isWayBackId, sessionIdFrom, undoIdFrom } from "../../core/ids.ts";
import { fitting, REPLY_CHARACTERS } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { Device } from "../../device/device.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import { type Restored, type Snapshot, UNDO_HOURS } from "../../device/snapshot-device.ts";
import { ownerOf } from "../sessions/ownership.ts";
import { privilegesOf } from "../sessions/privileges.ts";
import { describeStarted, forkName, type Sessions } from "../sessions/sessions.ts";
import type { SnapshotFinder } from "./finder.ts";
import type { restored } from "./shapes.ts";
import type { SnapshotIndex } from "./snapshot-index.ts";
import type { SnapshotRow } from "./store.ts";
import { type Target, Undo } from "./undo.ts";
import { gapsIn, type Input, namesThatFit, ofAnotherSession, required } from "./wording.ts";

type Source = Pick<SnapshotRow, "workspace_id" | "session_name" | "privileges">;

/** Restores a snapshot or an undo point, as a fork or as a roll-back. */
export class Restorer {
  private readonly undo: Undo;

  constructor(
    private readonly index: SnapshotIndex,
    private readonly finder: SnapshotFinder,
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {
    this.undo = new Undo(sessions, device);
  }

  async restore(call: Call, input: Input): Promise<Returned<typeof restored>> {
    if (input.name && input.replace) {
      throw new Refusal(
        "validation",
        "A roll-back makes no fork to name.",
        "Leave out name, or leave out replace.",
      );
    }
    const { before_run, session_id } = input;
    if (before_run && input.snapshot_id)
      throw new Refusal(
        "validation",
        "restore takes snapshot_id or before_run, and not both.",
        "Leave one out.",
      );
    if (before_run) {
      const target = await this.undo.before(call, before_run, session_id);
      return this.arrive(call, { ...(await this.restorePoint(call, target, input)), before_run }, target);
    }
    const snapshot_id = required(input, "snapshot_id");
    if (isWayBackId(snapshot_id)) {
      const target = await this.undo.wayBack(call, snapshot_id, input.replace ? session_id : undefined);
      return this.arrive(call, { ...(await this.restorePoint(call, target, input)), snapshot_id });
    }
    const row = await this.finder.find(call, snapshot_id);
    const snapshot = await this.device.snapshots.read(snapshot_id);
    if (!snapshot) throw noSuchSnapshot(snapshot_id);
    return this.arrive(call, { ...(await this.restoreSnapshot(call, row, snapshot, input)), snapshot_id });
  }

  /** Notes which snapshot the restored session now stands on. */
  private async arrive(
    call: Call,
    result: Returned<typeof restored>,
    run?: Target,
  ): Promise<Returned<typeof restored>> {
    const { steps } = this.index.store;
    const { session_id, workspace_id, snapshot_id = "", replaced, undo_snapshot_id } = result;
    const stands_on = run
      ? await steps.standing(run.holderId, run.at)
      : isWayBackId(snapshot_id) || isUndoId(snapshot_id)
        ? await steps.before(snapshot_id)
        : snapshot_id;
    const step_id = replaced ? (undo_snapshot_id ?? undoIdFrom(call.token)) : session_id;
    await steps.add({ step_id, workspace_id, session_id, stands_on });
    return result;
  }

  private async restoreSnapshot(
    call: Call,
    source: Source,
    snapshot: Snapshot,
    input: Input,
  ): Promise<Returned<typeof restored>> {
    const adopted: Restored & { undo?: Snapshot | undefined } = await (input.replace
      ? this.rollBack(confinedTo(call, source.workspace_id), snapshot, input)
      : this.fork(call, source, snapshot, input.name));
    return {
      ...describeStarted(adopted.session, adopted),
      workspace_id: source.workspace_id,
      replaced: input.replace,
      undo_snapshot_id: adopted.undo?.snapshotId,
      restored_files: snapshot.files,
      ...namesThatFit(
        call,
        adopted,
        snapshot.note,
        adopted.note,
        input.replace ? gapsIn(adopted.undo) : undefined,
      ),
    };
  }

  private async restorePoint(call: Call, target: Target, input: Input): Promise<Returned<typeof restored>> {
    const { session, holderId, pointId } = target;
    const { session_id, workspace_id } = session;
    if (input.replace && holderId === session_id) {
      const undone = await this.undo.rollBack(call, target);
      return {
        ...describeStarted(undone.session, undone),
        workspace_id,
        replaced: true,
        undo_snapshot_id: undone.wayBackId,
        restored_files: undone.files,
        skipped_files: fitting(undone.skipped_files, REPLY_CHARACTERS / 8),
        ...namesThatFit(call, undone, undone.pointNote, undone.note, gapsIn(undone.wayBack)),
      };
    }
    // The right to change is checked, and the change entered, before the point is copied.
    await call.willChange(workspace_id, input.replace ? session_id : sessionIdFrom(call.token), pointId);
    const entered = { ...call, willChange: async () => {} };
    return this.undo.asSnapshot(call, target, async (snapshot) => {
      const source = {
        workspace_id,
        session_name: session.name,
        privileges: JSON.stringify(privilegesOf(snapshot.setup)),
      };
      return {
        ...(await this.restoreSnapshot(entered, source, snapshot, { ...input, session_id })),
        skipped_files: fitting(snapshot.skipped_files, REPLY_CHARACTERS / 8),
      };
    });
  }

  private async fork(
    call: Call,
    row: Source,
    { snapshotId }: Snapshot,
    name: string | undefined,
  ): Promise<Restored> {
    await this.sessions.requireAllowed(call, row.privileges);
    const owner = ownerOf(call, row.workspace_id);
    const sessionId = sessionIdFrom(call.token);
    await call.willChange(row.workspace_id, sessionId, snapshotId);
    const forked = await this.device.snapshots.fork(
      snapshotId,
      sessionId,
      owner,
      call.progress,
      name ?? forkName(row.session_name, sessionId),
    );
    await this.sessions.register(forked.session).catch(async (error: unknown) => {
      // Without a row, the fork would run on where nobody can see or stop it.
      if (asRefusal(error).code === "resource_exhausted") await this.device.removeSession(sessionId);
      throw error;
    });
    return forked;
  }

  private async rollBack(
    call: Call,
    snapshot: Snapshot,
    input: Input,
  ): Promise<Restored & { undo: Snapshot | undefined }> {
    const sessionId = input.session_id ?? snapshot.sessionId;
    if (!sessionId || (!input.session_id && !(await this.sessions.visible(call, sessionId)))) {
      throw new Refusal(
        "not_found",
        "That snapshot's session does not exist here.",
        "Restore it without replace, into a new session.",
      );
    }
    const session = await this.sessions.use(call, sessionId);
    if ((await this.device.readSession(sessionId))?.family !== snapshot.setup.family) {
      throw ofAnotherSession(
        snapshot.snapshotId,
        "A roll-back takes a snapshot of the session, or of one related to it by forks. Restore this one without replace.",
      );
    }
    await call.willChange(call.workspaceId, sessionId, snapshot.snapshotId);
    await this.index.deleteExpired();
    const undoId = undoIdFrom(call.token);
    const request = {
      undo: {
        snapshotId: undoId,
        label: `before the roll-back to ${snapshot.snapshotId}`,
        owner: ownerOf(call, session.workspace_id),
      },
      by: this.sessions.actorOf(call, session),
    };
    // The undo snapshot must be found even when its row cannot be written now: the next use of its id adds the
    // row.
    const findUndo = async () => {
      await this.index.lookFor(undoId).catch(() => {});
      return this.device.snapshots.read(undoId);
    };
    try {
      const restored = await this.device.snapshots.rollBack(
        snapshot.snapshotId,
        sessionId,
        call.progress,
        request,
      );
      return { ...restored, undo: await findUndo() };
    } catch (error) {
      if (!(error instanceof Refusal) || !(await findUndo().catch(() => undefined))) throw error;
      const remedy = `${error.remedy} The snapshot ${undoId} holds the session as it was, for ${UNDO_HOURS} hours.`;
      throw new Refusal(error.code, error.message, remedy, error.details);
    }
  }
}
