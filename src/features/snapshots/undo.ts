import { type Call, confinedTo } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { sessionOfRun, sessionOfWayBack, undoIdFrom, wayBackIdFrom } from "../../core/ids.ts";
import type { Device } from "../../device/device.ts";
import type { HistoryRun } from "../../device/history.ts";
import { noSuchPoint, noSuchRun } from "../../device/missing.ts";
import type { Snapshot, Undone } from "../../device/snapshot-device.ts";
import { ownerOf } from "../sessions/ownership.ts";
import type { Sessions } from "../sessions/sessions.ts";
import type { SessionRow } from "../sessions/store.ts";
import { undoPointsOf } from "../sessions/undoable.ts";

/** An undo point, and the session that a caller means to take back or fork. */
export interface Target {
  session: SessionRow;
  /** A run's id, or that of a roll-back's way back. */
  pointId: string;
  /** For a run that a fork has inherited, this is the session that it ran in. */
  holderId: string;
  /** When the run was submitted. A way back has none. */
  at?: string;
}

/** Finds undo points, and takes sessions back to them. */
export class Undo {
  constructor(
    private readonly sessions: Sessions,
    private readonly device: Device,
  ) {}

  async before(call: Call, runId: string, sessionId: string | undefined): Promise<Target> {
    const holderId = sessionOfRun(runId);
    const session = await (sessionId
      ? this.sessions.use(call, sessionId)
      : holderId && this.sessions.visible(call, holderId));
    if (!holderId || !session || session.throw_away) throw noSuchRun(runId);
    const run = await this.runIn(session, runId);
    if (!run) throw noSuchRun(runId);
    const pointsOf = (id: string) => undoPointsOf(this.device, this.sessions, call, session, id, true);
    if ((await pointsOf(holderId)).includes(runId))
      return { session, pointId: runId, holderId, at: run.submitted_at };
    const holders = [holderId, ...((await this.device.readSession(session.session_id))?.ancestors ?? [])];
    let nearest: HistoryRun | undefined;
    for (const id of new Set([session.session_id, ...holders])) {
      const found = await this.latestBefore(session, run, await pointsOf(id));
      if (found && found.place > (nearest?.place ?? -1)) nearest = found;
    }
    const why =
      holderId === session.session_id
        ? "it began within a second of other work, the session could not be saved in time, or the point has made room for later ones"
        : `the fork has inherited it, and ${holderId}, where it ran, keeps no such point`;
    throw new Refusal(
      "not_found",
      `No undo point stands exactly before ${runId}: ${why}. Nothing was changed.`,
      nearest
        ? `The nearest earlier run that has one is ${nearest.run_id}. Going back to before it also takes back that run, and all that followed it.`
        : "No earlier run has one. Restore a snapshot, or mend the state by hand.",
    );
  }

  /** `sessionId` may name a related session to roll back in its place. */
  async wayBack(call: Call, pointId: string, sessionId: string | undefined): Promise<Target> {
    const holderId = sessionOfWayBack(pointId);
    const holder = holderId && (await this.sessions.visible(call, holderId));
    if (!holder) throw noSuchPoint();
    const session = sessionId
      ? await this.sessions.use(confinedTo(call, holder.workspace_id), sessionId)
      : holder;
    return { session, pointId, holderId };
  }

  /** Rolls a session back to a point of its own, in place. */
  async rollBack(call: Call, { session, pointId }: Target): Promise<Undone & { wayBackId: string }> {
    const { session_id, workspace_id } = session;
    await call.willChange(workspace_id, session_id, pointId);
    const wayBackId = wayBackIdFrom(session_id, call.token);
    const by = this.sessions.actorOf(call, session);
    return { ...(await this.device.undoTo(session_id, pointId, wayBackId, by)), wayBackId };
  }

  /** Another session gets a point as a snapshot, which no list shows. One that a crash leaves behind expires. */
  async asSnapshot<T>(call: Call, target: Target, use: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    const { session, pointId, holderId } = target;
    const request = {
      // The id differs from that of the undo snapshot which the same call may save.
      snapshotId: undoIdFrom(`${call.token}z`.slice(1)),
      label: `before ${pointId}`,
      owner: ownerOf(call, session.workspace_id),
      pointId,
    };
    const snapshot = await this.device.snapshots.save(holderId, request, call.progress);
    return use(snapshot).finally(() => this.device.snapshots.delete([snapshot.snapshotId]).catch(() => {}));
  }

  private async runIn({ session_id }: SessionRow, runId: string): Promise<HistoryRun | undefined> {
    return (await this.device.readHistory(session_id, { runId, most: 1, withOutputs: false })).runs[0];
  }

  /** A run that was undone lies off the way that led to one which stands. */
  private async latestBefore(
    session: SessionRow,
    later: HistoryRun,
    runIds: string[],
  ): Promise<HistoryRun | undefined> {
    for (const runId of runIds.toReversed()) {
      const run = await this.runIn(session, runId);
      if (run && run.place < later.place && (run.fate !== "undone" || later.fate === "undone")) return run;
    }
    return undefined;
  }
}
