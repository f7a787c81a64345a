import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import { sentences } from "../../core/text.ts";
import type { Device } from "../../device/device.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import { forwardOperations } from "../../device/operations.ts";
import type { SnapshotDevice } from "../../device/snapshot-device.ts";
import type { Database } from "../../infra/db/schema.ts";
import { LocalGit } from "../../runtime/runtime.ts";
import { LANGUAGES } from "../../workers/languages.ts";
import { FrontStore } from "../store/front-store.ts";
import { openWire, type Wire } from "../wire/connection.ts";
import { copyWithDevice } from "../wire/copies.ts";
import { liveDevices } from "./placer.ts";
import { RemoteRuns } from "./remote-runs.ts";
import { Routes } from "./routes.ts";
import { SessionLocator } from "./session-locator.ts";
import { StatusReader } from "./status-reader.ts";

export interface ClusterDevice extends Device {
  readonly wire: Wire;
  readonly store: FrontStore;
}

/** All the devices of a cluster, as one. It keeps no state that another front end would need. */
export async function openCluster(settings: Settings, db: Database): Promise<ClusterDevice | undefined> {
  if (!settings.cluster) return undefined;
  const wire = await openWire(settings.cluster, db);
  const locator = new SessionLocator(db);
  const routes = new Routes(db, wire, locator);
  const statuses = new StatusReader(routes, locator);
  const runs = new RemoteRuns(routes);
  const store = new FrontStore(settings, db, {
    newSetup: (family) => routes.askAny((host) => host.newSetup(family)),
    sessionDisk: (sessionId) => statuses.disk(sessionId),
    lastWorkAt: (sessionId) => statuses.lastWorkAt(sessionId),
  });
  const readSession = async (sessionId: string) => (await locator.find(sessionId))?.record;

  const forwarded = forwardOperations(async ({ sessionId, wakes, passTo }) => {
    if (wakes) return routes.ask(sessionId, passTo);
    const peeked = await routes.peek(sessionId, passTo);
    return peeked?.state === "answered" ? peeked.answer : undefined;
  });

  /** On one machine code can read the caller's project, so the caller expects that in a cluster too. */
  async function noteOnOwnProject(sessionId: string): Promise<string | undefined> {
    const { project } = settings;
    if (project === null || project === (await readSession(sessionId))?.project) return undefined;
    return `The session is on a device of the cluster, which sets its grants and limits. Its code cannot read this machine's project, ${project}: bring files with session_write_file or \`sessionwell cp\`.`;
  }

  const snapshots: SnapshotDevice = {
    ...store.snapshots,
    save: (sessionId, ...rest) => routes.ask(sessionId, (host) => host.snapshots.save(sessionId, ...rest)),
    rollBack: (snapshotId, sessionId, ...rest) =>
      routes.ask(sessionId, (host) => host.snapshots.rollBack(snapshotId, sessionId, ...rest)),
    async fork(snapshotId, sessionId, ...rest) {
      const snapshot = await store.snapshots.read(snapshotId);
      if (!snapshot) throw noSuchSnapshot(snapshotId);
      const source = snapshot.sessionId === null ? undefined : await locator.find(snapshot.sessionId);
      return routes.ask(sessionId, (host) => host.snapshots.fork(snapshotId, sessionId, ...rest), {
        makes: { language: snapshot.language, near: source?.owner?.id },
      });
    },
  };

  return {
    ...forwarded,
    wire,
    store,
    snapshots,
    storage: store.storage,
    git: new LocalGit(),
    hasOwnSettings: true,

    async languages() {
      const devices = (await liveDevices(db)).filter((device) => !device.isDraining);
      return LANGUAGES.filter((language) =>
        devices.some(({ status }) => status.languages.includes(language)),
      );
    },
    // Devices can differ, so a front end takes unconfined sessions only where it is told to.
    confinesCode: async () => confines(settings.sandbox),
    requireRunsCode: () => routes.askAny((host) => host.requireRunsCode()),
    sessionsToIndex: () => locator.unindexed(),
    readSession,
    createSession: (request) =>
      routes.ask(request.sessionId, (host) => host.createSession(request), {
        makes: { language: request.language },
      }),
    async removeSession(sessionId) {
      const unowned = async () => (await locator.removeUnowned(sessionId)) || undefined;
      try {
        return await routes.ask(sessionId, (host) => host.removeSession(sessionId), { unowned });
      } catch (error) {
        if (error instanceof Refusal && error.code === "not_found") return false;
        throw error;
      } finally {
        routes.forget(sessionId);
      }
    },
    copyFiles: (sessionId, request, observer) =>
      copyWithDevice(request, observer, (turn, cancelled) =>
        routes.ask(sessionId, (host) => host.copyTurn(sessionId, turn, cancelled)),
      ),

    // The operations below need more than forwarding.
    async startSession(sessionId) {
      const started = await forwarded.startSession(sessionId);
      const notes = [started.note, await noteOnOwnProject(sessionId)];
      return { ...started, note: sentences(...notes) };
    },
    sessionStatus: (sessionId) => statuses.status(sessionId),
    untoldLoss: (sessionId) => statuses.untoldLoss(sessionId),
    sessionUse: (sessionId, isExact) => statuses.use(sessionId, isExact),
    run: (sessionId, request, view) =>
      runs.start(sessionId, request.runId, view, (host, rest) => host.run(sessionId, request, rest)),
    install: (sessionId, runId, wanted, view) =>
      runs.start(sessionId, runId, view, (host, rest) => host.install(sessionId, runId, wanted, rest)),
    inspectRun: (sessionId, runId, view) =>
      runs.report(sessionId, view, (host, rest) => host.inspectRun(sessionId, runId, rest)),
    cancelRun: (sessionId, runId) => runs.cancel(sessionId, runId),
  };
}
