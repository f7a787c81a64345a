/** Rolls a session back to one of its own undo points. Only the files that differ are written, and no variable is copied. */
import { attempt, Refusal } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import type { Undone } from "../../device/snapshot-device.ts";
import { SIZE_PER_DISK_LIMIT } from "../../snapshots/drafts.ts";
import { totalsOf } from "../../snapshots/entries.ts";
import { FILES, VARIABLES } from "../../snapshots/layout.ts";
import { materialise } from "../../snapshots/materialise.ts";
import { entriesOfPoint, refuseDamagedPoint } from "../../snapshots/stored-files.ts";
import { makeInSession, type SessionFolder } from "../files/session-folder.ts";
import type { Peer, RollBack } from "../link/protocol.ts";
import { planPatch, withFolders } from "../undo/file-patch.ts";
import type { View } from "../view/view.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { SnapshotSwap } from "./snapshot-swap.ts";
import type { UndoPoints } from "./undo-points.ts";
import type { Workers } from "./workers.ts";

interface Parts {
  session: SessionRecord;
  folder: SessionFolder;
  checkpoints: Checkpoints;
  workers: Workers;
  snapshotSwap: SnapshotSwap;
  undo: UndoPoints;
  view: View | undefined;
}

/** Call it in the session's turn. `saveVariables` gives what it could not save. */
export function rollBackToPoint(
  { session, folder, checkpoints, workers, snapshotSwap, undo, view }: Parts,
  pointId: string,
  rollBack: RollBack,
  saveVariables: () => Promise<string | undefined>,
  peer: Peer | undefined,
): Promise<void> {
  const { kept } = undo;
  return kept.alone(async () => {
    const point = kept.read(pointId);
    const reader = (await kept.files()).reader();
    const wanted = await entriesOfPoint(reader, point.files.pages, session.hasView).catch(refuseDamagedPoint);
    makeInSession(folder.workdir);
    // A sandbox that cannot start must fail the roll-back before it commits, and not after.
    await workers.open();
    const [unsaved, checked] = await Promise.allSettled([
      undo.areVariablesSaved ? undefined : saveVariables(),
      undo.checkedPoint(pointId),
    ]);
    if (checked.status === "rejected") throw checked.reason;
    if (unsaved.status === "rejected") throw unsaved.reason;
    // A live worker can still mend a checkpoint that has rotted since it was stored.
    const lack = (await checkpoints.checkedContents()).note ? await saveVariables() : unsaved.value;

    const wantedPaths = new Set(wanted.map(({ path }) => path));
    // A repository that the point has must be compared file by file, even if this one is as the view made it.
    const isWanted = (path: string) => wantedPaths.has(`${FILES}/${path}`);
    const isShown = (path: string) => view?.shownAt(path.slice(FILES.length + 1)) === "folder";
    const stage = async () => {
      const capture = () => undo.capture(SIZE_PER_DISK_LIMIT * session.limits.disk_mb * MB, { isWanted });
      let now = await capture();
      // The way back will hold the only copy of what is discarded.
      if (await (await kept.files()).dropDamaged(now.entries, wanted)) now = await capture();
      const strays = now.files.specialPaths.filter((path) => !point.files.specialPaths.includes(path));
      const isFile = ({ path }: { path: string }) => path !== VARIABLES;
      const { patch, staged } = planPatch(
        now.entries.filter(isFile),
        withFolders(wanted.filter(isFile), now.entries, isShown),
        strays,
      );
      const path = snapshotSwap.newStagingPath();
      await materialise(staged, reader, path, () => {}).catch(refuseDamagedPoint);
      return { now, patch, path };
    };
    try {
      kept.noteGarbage();
      let ready = await stage();
      if (peer?.isGone) throw new Refusal("conflict", "The roll-back was interrupted.", "Restore again.");
      if (undo.goesOn) {
        // Code may have written meanwhile. The first staging has shown that the roll-back can be made.
        await workers.close("was ended for a roll-back");
        ready = await stage();
      }
      await kept.add(rollBack.undoId, undo.pointOf(ready.now, lack));
      const plan = { patch: ready.patch, checkpoints: point.checkpoints };
      snapshotSwap.commitUndo(ready.path, rollBack, plan, point.marks);
      await workers.close("was rolled back");
    } finally {
      await snapshotSwap.finishBeside(view);
    }
  });
}

/** A repeated call may find either point gone. */
export async function describePoint(
  { kept }: UndoPoints,
  pointId: string,
  wayBackId: string,
): Promise<Pick<Undone, "files" | "skipped_files" | "pointNote" | "wayBack">> {
  const [point, wayBack] = [pointId, wayBackId].map((id) => attempt(() => kept.read(id)));
  const entries = await entriesOfPoint((await kept.files()).reader(), point?.files.pages ?? []);
  return {
    files: totalsOf(entries).files,
    skipped_files: point?.files.skipped ?? [],
    pointNote: point?.note,
    wayBack: wayBack && {
      skipped_variables: wayBack.skipped_variables,
      skipped_files: wayBack.files.skipped,
      note: wayBack.note,
    },
  };
}
