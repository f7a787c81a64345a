import type { Runtime } from "../../runtime/runtime.ts";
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
  runtime: Runtime,
  fenceOf: (sessionId: string) => Fence,
): Host["snapshots"] {
  const restores = runtime.restoresFrom({
    open: (snapshotId, progress, use) =>
      cache.staging(async (transfer, staged) =>
        use(await records.open(transfer, snapshotId, progress), staged),
      ),
    // Unlike other saves, this one uploads while the session is held: what it keeps is about to be discarded.
    saveUndo: (source, request, progress) =>
      cache.transfer(async (transfer) => {
        const { entries, unchanged } = await earlierTrees(transfer, source.folder.path, "snapshot");
        const drafted = await draftOfSession(
          new TreeWriter(transfer, entries),
          source,
          unchanged,
          request,
          progress,
        );
        await records.delete([request.snapshotId]);
        return records.add(transfer, drafted, { progress, fence: fenceOf(source.session.sessionId) });
      }),
  });
  return {
    fork: (...args) => restores.fork(...args),
    rollBack: (...args) => restores.rollBack(...args),

    async save(sessionId, request, progress, { evenIfBusy = false } = {}) {
      const fence = fenceOf(sessionId);
      const existing = await records.read(request.snapshotId);
      if (existing) return existing;
      const { path } = runtime.folderOf(sessionId);
      return cache.transfer(async (transfer) => {
        const { entries, unchanged } = await earlierTrees(transfer, path, "snapshot");
        const tree = new TreeWriter(transfer, entries);
        progress?.("Saving the variables");
        // The session goes on before the upload begins.
        const drafted = await runtime.whileHeld(
          sessionId,
          { evenIfBusy, pointId: request.pointId },
          (source) => draftOfSession(tree, source, unchanged, request, progress),
        );
        const record = await records.add(transfer, drafted, { progress, fence });
        if (!request.pointId) lastTreesOf(path).snapshot.write(drafted.draft.pages, drafted.stamps);
        return record;
      });
    },
  };
}
