import { existsSync } from "node:fs";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { confines } from "../../core/settings/settings.ts";
import type { CopyObserver, CopyRequest, CopyResult } from "../../device/copying.ts";
import type * as D from "../../device/device.ts";
import type { SessionUse, Share } from "../../device/device.ts";
import { measureTrees } from "../../infra/files/trees.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import { LANGUAGES, type Language } from "../../workers/languages.ts";
import { copyFiles } from "../copying/copy.ts";
import { listFiles, readFilePart } from "../files/workdir-files.ts";
import { LocalGit } from "../git/local-git.ts";
import type { Answer, Operation, SupervisorApi } from "../link/protocol.ts";
import { packagesOf } from "../packages/listing.ts";
import { findToolchains, hasToolchain } from "../programs/toolchains.ts";
import { orderFor } from "./install-order.ts";
import { LocalSessions } from "./local-sessions.ts";
import { LocalSnapshots } from "./local-snapshots.ts";
import { LocalStorage } from "./local-storage.ts";
import { refuseMaskedPath, refuseMaskOverValue } from "./masked-files.ts";
import { installedPackages } from "./python-finder.ts";

const SLICE_MS = 2;
const RUNS_OR_PLANTS_CODE: Operation[] = ["start", "run", "writeFile"];

export class LocalDevice implements D.Device {
  readonly snapshots: LocalSnapshots;
  readonly storage: LocalStorage;
  readonly git = new LocalGit();
  readonly hasOwnSettings = false;
  readonly sessions: LocalSessions;

  constructor(private readonly settings: Settings) {
    this.sessions = new LocalSessions(settings);
    this.snapshots = new LocalSnapshots(settings, this.sessions);
    this.storage = new LocalStorage(settings.home, this.sessions);
  }

  languages(): Promise<Language[]> {
    return this.sessions.python.find().then(
      () => {
        const toolchains = findToolchains(this.settings.userHome);
        return LANGUAGES.filter((language) => hasToolchain(toolchains, language));
      },
      () => [],
    );
  }

  confinesCode(): Promise<boolean> {
    return this.sessions.sandbox().then(confines, () => true);
  }

  async requireRunsCode(): Promise<void> {
    await this.sessions.newSetup("");
  }

  async sessionsToIndex(): Promise<string[]> {
    return this.sessions.ids();
  }

  createSession(request: D.SessionRequest): Promise<D.SessionRecord> {
    return this.sessions.create(request, () => this.sessions.newSetup(request.sessionId));
  }

  async readSession(sessionId: string): Promise<D.SessionRecord | undefined> {
    return this.sessions.folderOf(sessionId).readRecord();
  }

  async startSession(sessionId: string): Promise<D.Started> {
    return { workdir: this.sessions.folderOf(sessionId).workdir, ...(await this.ask(sessionId, "start")) };
  }

  async sessionStatus(sessionId: string): Promise<D.SessionStatus | undefined> {
    const folder = this.sessions.folderOf(sessionId);
    if (!folder.exists) return undefined;
    return { ...(await this.sessions.supervisors.status(folder)), workdir: folder.workdir };
  }

  async sessionUse(sessionId: string, isExact: boolean): Promise<SessionUse | "silent" | undefined> {
    const folder = this.sessions.folderOf(sessionId);
    if (!folder.exists) return undefined;
    const use = await this.sessions.supervisors.use(folder, isExact);
    if (typeof use === "object") return use;
    if (use === "silent") return "silent";
    const diskBytes = await measureTrees([folder.path], SLICE_MS);
    return { isLive: false, memoryBytes: 0, diskBytes, cpuSeconds: 0 };
  }

  async setShare(sessionId: string, share: Share, wakes: boolean): Promise<void> {
    if (!wakes) return this.sessions.supervisors.share(this.sessions.folderOf(sessionId), share);
    return this.ask(sessionId, "share", share);
  }

  async inspectSession(sessionId: string): Promise<D.SessionDetails> {
    const ofInterpreter = installedPackages(this.sessions.recordOf(sessionId).interpreter);
    const details = await this.ask(sessionId, "inspect");
    return { ...details, packages: packagesOf(this.sessions.folderOf(sessionId).workdir, ofInterpreter) };
  }

  outlineSession(sessionId: string, saves: boolean): Promise<D.SessionOutline> {
    return this.ask(sessionId, "outline", saves);
  }

  removeSession(sessionId: string): Promise<boolean> {
    return this.sessions.remove(sessionId);
  }

  run(sessionId: string, request: D.RunRequest, view: D.RunView): Promise<D.RunReport> {
    const { install: canInstall, team: isRemote } = this.settings;
    return this.ask(sessionId, "run", { ...request, canInstall, isRemote }, view);
  }

  async install(
    sessionId: string,
    runId: string,
    wanted: D.WantedPackage,
    view: D.RunView,
  ): Promise<D.RunReport> {
    if (!this.settings.install) {
      throw new Refusal(
        "permission_denied",
        "Installing packages is turned off here, by SESSIONWELL_INSTALL=off.",
        "Use the packages that session_inspect lists, or ask the person to install this one.",
      );
    }
    const order = orderFor(wanted, this.sessions.recordOf(sessionId), this.settings);
    const code = [order.installer, wanted.name, wanted.version].filter(Boolean).join(" ");
    return this.ask(sessionId, "run", { runId, language: "install", code, order }, view);
  }

  inspectRun(sessionId: string, runId: string, view: D.RunView): Promise<D.RunReport> {
    return this.ask(sessionId, "inspectRun", runId, view);
  }

  cancelRun(sessionId: string, runId: string): Promise<{ cancelled: boolean; state: D.RunState }> {
    return this.ask(sessionId, "cancelRun", runId);
  }

  async listFiles(
    sessionId: string,
    path: string,
    after: string | undefined,
    most: number,
  ): Promise<D.ListedFile[]> {
    return listFiles(await this.workdirOf(sessionId), path, after, most, this.maskFor(sessionId, path));
  }

  async readFile(sessionId: string, path: string, offset: number, most: number): Promise<D.FilePart> {
    return readFilePart(await this.workdirOf(sessionId), path, offset, most, this.maskFor(sessionId, path));
  }

  /** The supervisor writes, since it knows the disk in use and which files are a run's own. */
  async writeFile(sessionId: string, path: string, base64: string): Promise<{ path: string; size: number }> {
    await refuseMaskOverValue(await this.workdirOf(sessionId), path, base64, this.maskFor(sessionId, path));
    return this.ask(sessionId, "writeFile", path, base64);
  }

  async copyFiles(sessionId: string, request: CopyRequest, observer: CopyObserver): Promise<CopyResult> {
    return copyFiles(await this.workdirOf(sessionId), request, observer, (paths, growth) =>
      this.ask(sessionId, "admitFiles", paths, growth),
    );
  }

  private async ask<Op extends Operation>(
    sessionId: string,
    op: Op,
    ...args: Parameters<SupervisorApi[Op]>
  ): Promise<Answer<Op>> {
    if (this.settings.team && RUNS_OR_PLANTS_CODE.includes(op))
      this.sessions.requireApart(this.sessions.recordOf(sessionId));
    return this.sessions.supervisors.ask(this.sessions.folderOf(sessionId), op, ...args);
  }

  private maskFor(sessionId: string, path: string): ValueMask {
    const mask = this.sessions.maskOf(sessionId);
    refuseMaskedPath(path, mask);
    return mask;
  }

  private async workdirOf(sessionId: string): Promise<string> {
    this.sessions.recordUnlessDamaged(sessionId);
    const { workdir } = this.sessions.folderOf(sessionId);
    // It is missing only in the middle of a roll-back, which a supervisor completes before it answers.
    if (!existsSync(workdir)) await this.ask(sessionId, "status");
    return workdir;
  }
}
