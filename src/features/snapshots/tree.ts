import type { Returned } from "../../core/tool.ts";
import type { SessionRow } from "../sessions/store.ts";
import type { tree } from "./shapes.ts";
import type { Step } from "./steps.ts";
import type { SnapshotRow } from "./store.ts";

/** What each snapshot came from, and where each session stands. Rows and steps are oldest first. */
export function treeOf(rows: SnapshotRow[], steps: Step[], live: SessionRow[]): Returned<typeof tree> {
  const kept = new Set(rows.map(({ snapshot_id }) => snapshot_id));
  const parents = new Map(steps.map(({ step_id, stood_on }) => [step_id, stood_on]));
  function nearestKept(from: string | null): string | null {
    let id = from;
    for (let left = steps.length; id !== null && !kept.has(id); left--)
      id = left > 0 ? (parents.get(id) ?? null) : null;
    return id;
  }
  const lastSaved = new Map<string | null, SnapshotRow>();
  const snapshots = rows.map((row) => {
    const { person_id, privileges, ...shown } = row;
    const earlier = row.session_id ? lastSaved.get(row.session_id) : undefined;
    lastSaved.set(row.session_id, row);
    const stored = parents.get(row.snapshot_id);
    const parent = stored === undefined ? (earlier?.snapshot_id ?? row.forked_from) : stored;
    const is_parent_assumed = stored === undefined && earlier !== undefined;
    return { ...shown, parent_id: nearestKept(parent), is_parent_assumed };
  });
  const lastSteps = new Map(steps.map((step) => [step.session_id, step]));
  const sessions = live.map(({ session_id, name, forked_from }) => {
    const [step, saved] = [lastSteps.get(session_id), lastSaved.get(session_id)];
    const isStepLater = step && step.at >= (saved?.created_at ?? "");
    const stands_on = nearestKept(isStepLater ? step.stands_on : (saved?.snapshot_id ?? forked_from));
    return { session_id, name, is_fork: forked_from !== null, stands_on };
  });
  return { snapshots, sessions };
}
