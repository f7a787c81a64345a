import { deferred } from "../../core/timing.ts";
import type { Device } from "../../device/device.ts";
import type { SnapshotDevice } from "../../device/snapshot-device.ts";
import type { Need } from "./account.ts";
import type { Accounts } from "./accounts.ts";

/** Applies each person's limits. Every call that takes a sandbox or disk passes through a device, so no tool has to check. */
export function limitedDevice(device: Device, accounts: Accounts): Device {
  /** For each run: a promise that settles once the device has been asked for the run, or never will be. */
  const arriving = new Map<string, Promise<void>>();

  async function inSession<T>(sessionId: string, need: Need, work: () => Promise<T>): Promise<T> {
    const account = await accounts.ofSession(sessionId);
    return account.admit(sessionId, need, async (wasLive) => {
      // Setting the share starts the supervisor, which then has its share before any code runs.
      if (!wasLive) await account.starts(() => device.setShare(sessionId, account.shareOf(sessionId), true));
      return work();
    });
  }

  /** A cancellation must not overtake a run that is waiting for its session to start. */
  function asRun<T>(sessionId: string, runId: string, need: Need, work: () => Promise<T>): Promise<T> {
    const asked = deferred();
    const noteAsked = () => {
      arriving.delete(runId);
      asked.resolve();
    };
    arriving.set(runId, asked.promise);
    return inSession(sessionId, need, () => {
      const report = work();
      noteAsked();
      return report;
    }).finally(noteAsked);
  }

  /** Queues work that takes much of the server's own time. */
  async function inTurn<T>(sessionId: string, need: Need, work: () => Promise<T>): Promise<T> {
    const { starts } = await accounts.ofSession(sessionId);
    return inSession(sessionId, need, () => starts(work));
  }

  const bytesOf = async (snapshotId: string) => (await device.snapshots.read(snapshotId))?.bytes ?? 0;

  const snapshots: Partial<SnapshotDevice> = {
    save: (sessionId, request, ...rest) =>
      accounts
        .of(request.owner.personId)
        .admitSnapshot(request.snapshotId, () => device.snapshots.save(sessionId, request, ...rest)),
    async fork(snapshotId, sessionId, owner, ...rest) {
      const account = accounts.of(owner.personId);
      return account.admit(sessionId, { wakes: true, bytes: await bytesOf(snapshotId) }, () =>
        account.starts(() => device.snapshots.fork(snapshotId, sessionId, owner, ...rest)),
      );
    },
    async rollBack(snapshotId, sessionId, ...rest) {
      // A snapshot's size includes its history, most of which the session has already.
      const { session_files, checkpoints, run_output } = await device.storage.sessionDisk(sessionId);
      const bytes = growth((await bytesOf(snapshotId)) - session_files - checkpoints - run_output);
      return inTurn(sessionId, { wakes: true, bytes }, () =>
        device.snapshots.rollBack(snapshotId, sessionId, ...rest),
      );
    },
    delete: (snapshotIds) =>
      device.snapshots.delete(snapshotIds).finally(() => accounts.forgetSnapshots(snapshotIds)),
  };

  return overriding(device, {
    snapshots: overriding(device.snapshots, snapshots),
    createSession: (request) =>
      accounts
        .of(request.owner.personId)
        .admit(request.sessionId, { wakes: true, bytes: 0 }, () => device.createSession(request)),
    startSession: (sessionId) => inTurn(sessionId, { wakes: true }, () => device.startSession(sessionId)),
    run: (sessionId, request, view) =>
      asRun(sessionId, request.runId, { wakes: true, runs: true, restarts: request.restart }, () =>
        device.run(sessionId, request, view),
      ),
    install: (sessionId, runId, ...rest) =>
      asRun(sessionId, runId, { wakes: true, bytes: 0 }, () => device.install(sessionId, runId, ...rest)),
    undoTo: (sessionId, ...rest) =>
      inTurn(sessionId, { wakes: true }, () => device.undoTo(sessionId, ...rest)),
    async cancelRun(sessionId, runId) {
      await arriving.get(runId);
      return device.cancelRun(sessionId, runId);
    },
    async writeFile(sessionId, path, base64) {
      const replaced = await device.readFile(sessionId, path, 0, 0).catch(() => ({ size: 0 }));
      const bytes = growth(Buffer.byteLength(base64, "base64") - replaced.size);
      return inSession(sessionId, { bytes }, () => device.writeFile(sessionId, path, base64));
    },
    removeSession: (sessionId) =>
      device.removeSession(sessionId).finally(() => accounts.forgetSession(sessionId)),
  });
}

function growth(bytes: number): number | undefined {
  return bytes > 0 ? bytes : undefined;
}

function overriding<T extends object>(base: T, own: Partial<T>): T {
  return Object.assign(Object.create(base), own);
}
