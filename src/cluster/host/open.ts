import { setTimeout as sleep } from "node:timers/promises";
import type { Settings } from "../../core/settings/settings.ts";
import { deferred } from "../../core/timing.ts";
import { openDatabase } from "../../infra/db/records/home-database.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { keepReserve } from "../../infra/home/reserve.ts";
import { Runtime } from "../../runtime/runtime.ts";
import type { ClusterSettings } from "../settings.ts";
import { DeviceStore } from "../store/device-store.ts";
import { isStandalone } from "../supervisor/pause.ts";
import { openWire } from "../wire/connection.ts";
import { serveHost } from "../wire/serve-host.ts";
import { BackupScheduler } from "./backup-scheduler.ts";
import { arrivalsIn, Backups } from "./backups.ts";
import { Capacity } from "./capacity.ts";
import { ChangeLog } from "./change-log.ts";
import { CutOffWatch } from "./cut-off.ts";
import { hostedDevice } from "./hosted-device.ts";
import { identify, lockHome } from "./identity.ts";
import { Lease } from "./lease.ts";
import type { DeviceLog } from "./log.ts";
import { Mover } from "./mover.ts";
import { OwnedSessions } from "./owned-sessions.ts";
import { Placements, place } from "./placements.ts";

const EVERY_MS = { backups: 100, nats: 1000, reconciling: 15_000, surveying: 60_000 };
/** Once the lease has lapsed for this long, calls that wait on paused sessions fail, so that their callers can find out why. */
const LAPSE_PATIENCE_MS = 2000;

export interface OpenDevice {
  deviceId: string;
  drain(): void;
  /** Resolves once a drain, whoever asked for it, has moved everything. */
  drained: Promise<void>;
}

/** Resolves once the device serves. */
export async function openDevice(
  settings: Settings,
  cluster: ClusterSettings,
  log: DeviceLog,
): Promise<OpenDevice> {
  const { home } = settings;
  prepareHome(settings);
  await lockHome(home);
  const db = await openDatabase(settings);
  keepReserve(home);
  await removeTree(arrivalsIn(home));
  const runtime = new Runtime(settings);
  const capacity = new Capacity(runtime.device, {
    name: cluster.deviceName,
    home,
    mostSessions: cluster.mostSessions,
  });
  const store = new DeviceStore(settings, db);
  const wire = await openWire(cluster, db);
  await Promise.all([capacity.survey(), store.start((message) => log.info({}, message)), wire.connected()]);

  const deviceId = await identify(home);
  for (const folder of runtime.sessionIds().map((sessionId) => runtime.folderOf(sessionId))) {
    const standalone = isStandalone(folder) && folder.readRecord();
    if (!standalone) continue;
    const record = { ...standalone, workdirs: [folder.workdir] };
    // The placement comes first, since a cluster's session that has no placement is deleted.
    await place(db, deviceId, record);
    await folder.write(record);
  }
  const terms = { deviceId, name: cluster.deviceName, home, spanMs: cluster.leaseSeconds * 1000 };
  // The lease has its own connection, so that a crowd of calls cannot hold up a renewal.
  const lease = new Lease(await openDatabase(settings), terms, log);
  const [placements, changeLog] = [new Placements(db, terms), new ChangeLog(db)];
  const backupStore = store.backups;
  const backups = new Backups(runtime, home, backupStore, placements, changeLog);
  const owned = new OwnedSessions({ runtime, lease, capacity, placements, backups, backupStore, log });
  const scheduler = new BackupScheduler(owned, backups, log);
  const mover = new Mover(owned, backups, log);
  const drainMs = cluster.drainSeconds * 1000;
  const cutOff = new CutOffWatch(db, wire, terms, { capacity, mover, log, drainMs });
  // No placement has the fence 0, so a session that is not owned here fails the check.
  const snapshots = store.snapshots(runtime, (sessionId) =>
    placements.fenceOf(owned.byId.get(sessionId) ?? { sessionId, fence: 0 }),
  );

  const drainAsked = deferred();
  await lease.begin({
    status: () => capacity.status(owned.liveCount),
    afterLapse: () => owned.reconcile(),
    onDrainAsked: drainAsked.resolve,
  });
  const host = hostedDevice({ runtime, snapshots, owned, lease, changeLog, backups });
  const serving = await serveHost(wire, deviceId, host);
  void repeat(EVERY_MS.backups, async () => {
    if (lease.lapsedMs === 0) scheduler.tick();
    if (lease.lapsedMs > LAPSE_PATIENCE_MS)
      for (const session of owned.byId.values()) session.failCalls(lease.lapsed());
  });
  void repeat(EVERY_MS.nats, () => cutOff.look());
  void repeat(EVERY_MS.reconciling, () => owned.reconcile());
  void repeat(EVERY_MS.surveying, () => capacity.survey());

  const drained = drainAsked.promise.then(async () => {
    capacity.isDraining = true;
    log.info({ sessions: owned.byId.size }, "draining");
    // The drain goes on without the database: this device then refuses the front ends that still ask.
    await lease.markDraining().catch(() => {});
    await mover.moveAll({
      because: "its device was drained",
      patienceMs: drainMs,
      isStillWanted: () => true,
    });
    await lease.end().catch(() => {});
    await serving.stop();
    await wire.close();
  });
  return { deviceId, drain: drainAsked.resolve, drained };
}

/** A failure here is an outage, which the lease reports, so the work is only tried again. */
async function repeat(everyMs: number, work: () => Promise<void>): Promise<never> {
  for (;;) {
    await sleep(everyMs, undefined, { ref: false });
    await work().catch(() => {});
  }
}
