import { ForkAndRollBack, type UndoSaver } from "../../runtime/local/fork-and-roll-back.ts";
import type { LocalSessions } from "../../runtime/local/local-sessions.ts";
import { draftOfSession } from "../../snapshots/drafts.ts";
import { TreeWriter } from "../../snapshots/tree.ts";
import type { Host } from "../wire/host-api.ts";
import type { DeviceCache } from "./device-cache.ts";
import { earlierTrees, lastTreesOf } from "./earlier-trees.ts";
import type { Fence, SharedRecords } from "./shared-records.ts";

/** What a device does with snapshots: the work that needs a session's folder. */
export function deviceSnapshots(
  cache: DeviceCache,
  records: SharedRecords,
  sessions: LocalSessions,
  fenceOf: (sessionId: string) => Fence,
): Host["snapshots"] {
  // Unlike other saves, this one uploads while the session is held: what it keeps is about to be discarded.
  const saveUndo: UndoSaver = (sessionId, held, request, progress) =>
    cache.transfer(async (transfer) => {
      const { path, workdir } = sessions.folderOf(sessionId);
      const { entries, unchanged } = await earlierTrees(transfer, path, "snapshot");
      const source = {
        session: sessions.recordOf(sessionId),
        workdir,
        held,
        unchanged,
        maskOf: sessions.maskOf,
      };
      const drafted = await draftOfSession(new TreeWriter(transfer, entries), source, request, progress);
      await records.delete([request.snapshotId]);
      return records.add(transfer, drafted, { progress, fence: fenceOf(sessionId) });
    });
  const restores = new ForkAndRollBack(
    sessions,
    (snapshotId, progress, use) =>
      cache.staging(async (transfer, staged) =>
        use(await records.open(transfer, snapshotId, progress), staged),
      ),
    saveUndo,
  );
  return {
    fork: (...args) => restores.fork(...args),
    rollBack: (...args) => restores.rollBack(...args),

    async save(sessionId, request, progress, { evenIfBusy = false } = {}) {
      const fence = fenceOf(sessionId);
      const existing = await records.read(request.snapshotId);
      if (existing) return existing;
      const session = sessions.recordOf(sessionId);
      const folder = sessions.folderOf(sessionId);
      return cache.transfer(async (transfer) => {
        const { entries, unchanged } = await earlierTrees(transfer, folder.path, "snapshot");
        const tree = new TreeWriter(transfer, entries);
        progress?.("Saving the variables");
        // The session goes on before the upload begins.
        const drafted = await sessions.supervisors.holding(
          folder,
          evenIfBusy,
          async (held, checkStillHeld) => {
            const source = { session, workdir: folder.workdir, held, unchanged, maskOf: sessions.maskOf };
            const drafted = await draftOfSession(tree, source, request, progress);
            checkStillHeld();
            return drafted;
          },
        );
        const record = await records.add(transfer, drafted, { progress, fence });
        lastTreesOf(folder.path).snapshot.write(drafted.draft.pages, drafted.stamps);
        return record;
      });
    },
  };
}
