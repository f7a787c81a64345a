import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "../../device/copying.ts";
import type * as D from "../../device/device.ts";
import type { SessionUse, Share } from "../../device/device.ts";
import { noSuchSnapshot } from "../../device/missing.ts";
import type { Progress, Restored, SnapshotDevice } from "../../device/snapshot-device.ts";
import type { StorageDevice } from "../../device/storage-device.ts";
import type { Database } from "../../infra/db/schema.ts";
import { LocalGit } from "../../runtime/git/local-git.ts";
import { LANGUAGES, type Language } from "../../workers/languages.ts";
import { copyWithDevice } from "../copying/remote-copy.ts";
import { FrontStore } from "../store/front-store.ts";
import { openWire, type Wire } from "../wire/connection.ts";
import { liveDevices } from "./placer.ts";
import { RemoteRuns } from "./remote-runs.ts";
import { Routes, type Work } from "./routes.ts";
import { SessionLocator } from "./session-locator.ts";
import { StatusReader } from "./status-reader.ts";

export async function openCluster(settings: Settings, db: Database): Promise<ClusterDevice | undefined> {
  return settings.cluster && new ClusterDevice(settings, db, await openWire(settings.cluster, db));
}

/** All the devices of a cluster, as one. It holds nothing that another front end would need. */
class ClusterDevice implements D.Device {
  readonly snapshots: SnapshotDevice;
  readonly storage: StorageDevice;
  readonly git = new LocalGit();
  readonly hasOwnSettings = true;
  readonly store: FrontStore;
  private readonly locator: SessionLocator;
  private readonly routes: Routes;
  private readonly statusReader: StatusReader;
  private readonly runs: RemoteRuns;

  constructor(
    private readonly settings: Settings,
    private readonly db: Database,
    readonly wire: Wire,
  ) {
    this.locator = new SessionLocator(db);
    this.routes = new Routes(db, wire, this.locator);
    this.statusReader = new StatusReader(this.routes, this.locator);
    this.runs = new RemoteRuns(this.routes);
    this.store = new FrontStore(settings, db, {
      newSetup: (family) => this.routes.askAny((host) => host.newSetup(family)),
      sessionDisk: (sessionId) => this.statusReader.disk(sessionId),
      lastWorkAt: (sessionId) => this.statusReader.lastWorkAt(sessionId),
    });
    this.storage = this.store.storage;
    this.snapshots = {
      ...this.store.snapshots,
      save: (sessionId, ...rest) =>
        this.routes.ask(sessionId, (host) => host.snapshots.save(sessionId, ...rest)),
      fork: (...all) => this.fork(...all),
      rollBack: (snapshotId, sessionId, ...rest) =>
        this.routes.ask(sessionId, (host) => host.snapshots.rollBack(snapshotId, sessionId, ...rest)),
    };
  }

  async languages(): Promise<Language[]> {
    const devices = (await liveDevices(this.db)).filter((device) => !device.isDraining);
    return LANGUAGES.filter((language) => devices.some(({ status }) => status.languages.includes(language)));
  }

  /** Devices can differ, so a front end takes unconfined sessions only where it is told to. */
  async confinesCode(): Promise<boolean> {
    return confines(this.settings.sandbox);
  }

  requireRunsCode(): Promise<void> {
    return this.routes.askAny((host) => host.requireRunsCode());
  }

  sessionsToIndex(): Promise<string[]> {
    return this.locator.unindexed();
  }

  createSession(request: D.SessionRequest): Promise<D.SessionRecord> {
    const makes = { language: request.language };
    return this.routes.ask(request.sessionId, (host) => host.createSession(request), { makes });
  }

  async readSession(sessionId: string): Promise<D.SessionRecord | undefined> {
    return (await this.locator.find(sessionId))?.record;
  }

  async startSession(sessionId: string): Promise<D.Started> {
    const started = await this.routes.ask(sessionId, (host) => host.startSession(sessionId));
    const notes = [started.note, await this.noteOnOwnProject(sessionId)];
    return { ...started, note: notes.filter(Boolean).join(" ") || undefined };
  }

  sessionStatus(sessionId: string): Promise<D.SessionStatus | undefined> {
    return this.statusReader.status(sessionId);
  }

  sessionUse(sessionId: string, isExact: boolean): Promise<SessionUse | "silent" | undefined> {
    return this.statusReader.use(sessionId, isExact);
  }

  async setShare(sessionId: string, share: Share, wakes: boolean): Promise<void> {
    const work: Work<void> = (host) => host.setShare(sessionId, share, wakes);
    await (wakes ? this.routes.ask(sessionId, work) : this.routes.peek(sessionId, work));
  }

  inspectSession(sessionId: string): Promise<D.SessionDetails> {
    return this.routes.ask(sessionId, (host) => host.inspectSession(sessionId));
  }

  outlineSession(sessionId: string, saves: boolean): Promise<D.SessionOutline> {
    return this.routes.ask(sessionId, (host) => host.outlineSession(sessionId, saves));
  }

  async removeSession(sessionId: string): Promise<boolean> {
    const unowned = async () => (await this.locator.removeUnowned(sessionId)) || undefined;
    try {
      return await this.routes.ask(sessionId, (host) => host.removeSession(sessionId), { unowned });
    } catch (error) {
      if (error instanceof Refusal && error.code === "not_found") return false;
      throw error;
    } finally {
      this.routes.forget(sessionId);
    }
  }

  run(sessionId: string, request: D.RunRequest, view: D.RunView): Promise<D.RunReport> {
    return this.runs.start(sessionId, request.runId, view, (host, rest) =>
      host.run(sessionId, request, rest),
    );
  }

  install(sessionId: string, runId: string, wanted: D.WantedPackage, view: D.RunView): Promise<D.RunReport> {
    return this.runs.start(sessionId, runId, view, (host, rest) =>
      host.install(sessionId, runId, wanted, rest),
    );
  }

  inspectRun(sessionId: string, runId: string, view: D.RunView): Promise<D.RunReport> {
    return this.runs.report(sessionId, view, (host, rest) => host.inspectRun(sessionId, runId, rest));
  }

  cancelRun(sessionId: string, runId: string): Promise<{ cancelled: boolean; state: D.RunState }> {
    return this.runs.cancel(sessionId, runId);
  }

  listFiles(
    sessionId: string,
    path: string,
    after: string | undefined,
    most: number,
  ): Promise<D.ListedFile[]> {
    return this.routes.ask(sessionId, (host) => host.listFiles(sessionId, path, after, most));
  }

  readFile(sessionId: string, path: string, offset: number, most: number): Promise<D.FilePart> {
    return this.routes.ask(sessionId, (host) => host.readFile(sessionId, path, offset, most));
  }

  writeFile(sessionId: string, path: string, base64: string): Promise<{ path: string; size: number }> {
    return this.routes.ask(sessionId, (host) => host.writeFile(sessionId, path, base64));
  }

  copyFiles(sessionId: string, request: CopyRequest, observer: CopyObserver): Promise<CopyResult> {
    return copyWithDevice(request, observer, (turn, cancelled) =>
      this.routes.ask(sessionId, (host) => host.copyTurn(sessionId, turn, cancelled)),
    );
  }

  /** On one machine code can read the caller's project, so the caller expects that in a cluster too. */
  private async noteOnOwnProject(sessionId: string): Promise<string | undefined> {
    const { project } = this.settings;
    if (project === null || project === (await this.readSession(sessionId))?.project) return undefined;
    return `The session is on a device of the cluster, which sets its grants and limits. Its code cannot read this machine's project, ${project}: bring files with session_write_file or \`sessionwell cp\`.`;
  }

  private async fork(
    snapshotId: string,
    sessionId: string,
    owner: D.Owner,
    progress: Progress,
  ): Promise<Restored> {
    const snapshot = await this.snapshots.read(snapshotId);
    if (!snapshot) throw noSuchSnapshot(snapshotId);
    const source = snapshot.sessionId === null ? undefined : await this.locator.find(snapshot.sessionId);
    return this.routes.ask(sessionId, (host) => host.snapshots.fork(snapshotId, sessionId, owner, progress), {
      makes: { language: snapshot.language, near: source?.owner?.id },
    });
  }
}
