import type { JSX } from "preact";
import type { Cell } from "../../../src/features/notebooks/page/shapes.ts";
import { type CodeSession, call, type Results } from "../../api.ts";
import { Action } from "../../parts/actions.tsx";
import { goTo } from "../../route.ts";
import { describeSkipped } from "../snapshot-tree.tsx";

/** What restores the state that an undo discarded. */
export interface WayBack {
  snapshotId: string;
  said: string;
}

export function Cancel({ runId, label }: { runId: string; label: string }): JSX.Element {
  async function cancel(): Promise<string> {
    const { cancelled, state, note } = await call("run_cancel", { run_id: runId });
    if (state === "running") return "The run was told to stop, and has not ended yet.";
    return note ?? (cancelled ? "Cancelled the run." : "The run had ended by itself.");
  }
  return <Action label={label} act={cancel} />;
}

function restore({ session_id }: CodeSession, what: object): Promise<Results["session_snapshot"]> {
  return call("session_snapshot", { action: "restore", session_id, ...what });
}

interface GoBackProps {
  session: CodeSession;
  cell: Cell;
  isBusy: boolean;
  onUndone(wayBack: WayBack): void;
}

/** "Here" is just after the cell. After the last one that is the session as it stands. */
export function GoBack({ session, cell, isBusy, onUndone }: GoBackProps): JSX.Element {
  const { run_id, number, point_after, is_last, has_point } = cell;
  const undoPoint = is_last && has_point ? run_id : point_after;
  const moment = `${is_last ? "before" : "after"} run ${number}`;
  async function undo(): Promise<string> {
    const restored = await restore(session, { before_run: undoPoint, replace: true });
    const snapshotId = restored.undo_snapshot_id;
    if (snapshotId) onUndone({ snapshotId, said: `The session went back to just ${moment}.` });
    return describeSkipped(restored);
  }
  async function saveNow(): Promise<string> {
    return (await call("session_snapshot", { session_id: session.session_id, label: `After run ${number}` }))
      .snapshot_id;
  }
  async function fork(): Promise<string> {
    const forked = await (point_after
      ? restore(session, { before_run: point_after })
      : call("session_snapshot", { action: "restore", snapshot_id: await saveNow() }));
    goTo("sessions", forked.session_id);
    return `This is a fork from just after run ${number}. ${describeSkipped(forked)}`.trim();
  }
  return (
    <>
      {undoPoint && !isBusy && (
        <Action
          label={is_last ? "Undo this run" : "Undo to here"}
          question={`Go back to just ${moment}?`}
          act={undo}
        >
          <p>
            The session's variables and files go back, and its processes end. Later runs stay in the notebook,
            marked as undone. The agent is told with its next result.
          </p>
        </Action>
      )}
      {(point_after || (is_last && !isBusy)) && <Action label="Fork from here" act={fork} />}
    </>
  );
}

interface WayBackProps {
  session: CodeSession;
  wayBack: WayBack;
  onDone(): void;
}

export function WayBackNotice({ session, wayBack, onDone }: WayBackProps): JSX.Element {
  async function redo(): Promise<string> {
    const restored = await restore(session, { snapshot_id: wayBack.snapshotId, replace: true });
    onDone();
    return `Took the undo back. ${describeSkipped(restored)}`.trim();
  }
  return (
    <div class="card buttons" role="status">
      <span>{wayBack.said}</span>
      <Action label="Redo" question="Take the undo back?" act={redo}>
        <p>The session becomes as it was before the undo. Whatever has run since is undone.</p>
      </Action>
      <button type="button" onClick={onDone}>
        Hide
      </button>
    </div>
  );
}
