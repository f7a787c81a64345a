import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { unless } from "../../core/errors.ts";
import { isSessionId } from "../../core/ids.ts";
import type { SandboxName, Settings } from "../../core/settings.ts";
import { lazy } from "../../core/timing.ts";
import { LANGUAGES, type Language } from "../../workers/languages.ts";
import type * as D from "../device.ts";
import { noSuchSession } from "../missing.ts";
import { removeTree } from "./files/trees.ts";
import { listFiles, readFilePart } from "./files/workdir-files.ts";
import { installedPackages, PythonFinder } from "./interpreter.ts";
import { chooseSandbox } from "./sandbox/availability.ts";
import { killStrays } from "./sandbox/processes.ts";
import { SESSION_FORMAT, SessionFolder } from "./session-folder.ts";
import { Supervisors } from "./supervisors.ts";

const OUTPUT_MB = 64;

export class LocalDevice implements D.Device {
  private readonly sessionsFolder: string;
  private readonly trash: string;
  private readonly python: PythonFinder;
  private readonly supervisors: Supervisors;
  private readonly sandbox: () => Promise<SandboxName>;

  constructor(private readonly settings: Settings) {
    this.sessionsFolder = join(settings.home, "sessions");
    this.trash = join(settings.home, "trash");
    this.python = new PythonFinder(settings);
    this.supervisors = new Supervisors(settings.home);
    this.sandbox = lazy(() =>
      chooseSandbox(settings.sandbox, async () => (await this.python.find()).landlockAbi),
    );
  }

  languages(): Promise<Language[]> {
    return this.python.find().then(
      () => LANGUAGES,
      () => [],
    );
  }

  confinesCode(): Promise<boolean> {
    return this.sandbox().then(
      (name) => name !== "none",
      () => true,
    );
  }

  async sessionIds(): Promise<string[]> {
    return sessionIdsIn(this.sessionsFolder);
  }

  async createSession(request: D.SessionRequest): Promise<D.SessionRecord> {
    const folder = this.folderOf(request.sessionId);
    const existing = folder.readRecord();
    if (existing) return existing;
    const [interpreter, sandbox] = await Promise.all([this.python.find(), this.sandbox()]);
    const { project, allowRead, allowWrite, network, userHome, home, claudeConfigDir } = this.settings;
    const record: D.SessionRecord = {
      format: SESSION_FORMAT,
      ...request,
      createdAt: new Date().toISOString(),
      project,
      interpreter,
      sandbox,
      limits: {
        memory_mb: this.settings.memoryMb,
        disk_mb: this.settings.diskMb,
        // Threads count too, and numeric libraries start several for each core.
        processes: Math.max(512, 16 * availableParallelism()),
        output_mb: OUTPUT_MB,
        max_run_seconds: this.settings.maxRunSeconds,
      },
      grants: {
        read: [...new Set([...(project ? [project] : []), ...allowRead])],
        write: allowWrite,
        network,
      },
      userHome,
      privateFolders: [home, claudeConfigDir],
    };
    folder.create(record);
    return record;
  }

  async readSession(sessionId: string): Promise<D.SessionRecord | undefined> {
    return this.folderOf(sessionId).readRecord();
  }

  async startSession(sessionId: string): Promise<{ workdir: string; unenforced: D.Promised[] }> {
    const folder = this.folderOf(sessionId);
    return { workdir: folder.workdir, ...(await this.supervisors.ask(folder, "start")) };
  }

  async sessionStatus(sessionId: string): Promise<D.SessionStatus | undefined> {
    const folder = this.folderOf(sessionId);
    if (!existsSync(folder.recordFile)) return undefined;
    return { ...(await this.supervisors.status(folder)), workdir: folder.workdir };
  }

  async inspectSession(sessionId: string): Promise<D.SessionDetails> {
    const packages = installedPackages(this.recordOf(sessionId).interpreter);
    return { ...(await this.supervisors.ask(this.folderOf(sessionId), "inspect")), packages };
  }

  /** One rename ends the session. What a crash leaves in the trash goes with the next removal. */
  async removeSession(sessionId: string): Promise<boolean> {
    mkdirSync(this.trash, { recursive: true });
    const moved = unless(["ENOENT"], () => {
      renameSync(this.folderOf(sessionId).path, join(this.trash, sessionId));
      return true;
    });
    await this.destroy(sessionId);
    await Promise.allSettled(sessionIdsIn(this.trash).map((other) => this.destroy(other)));
    return moved ?? false;
  }

  run(sessionId: string, request: D.RunRequest, view: D.RunView): Promise<D.RunReport> {
    return this.supervisors.ask(this.folderOf(sessionId), "run", request, view);
  }

  inspectRun(sessionId: string, runId: string, view: D.RunView): Promise<D.RunReport> {
    return this.supervisors.ask(this.folderOf(sessionId), "inspectRun", runId, view);
  }

  cancelRun(sessionId: string, runId: string): Promise<{ cancelled: boolean; state: D.RunState }> {
    return this.supervisors.ask(this.folderOf(sessionId), "cancelRun", runId);
  }

  async listFiles(
    sessionId: string,
    path: string,
    after: string | undefined,
    most: number,
  ): Promise<D.ListedFile[]> {
    return listFiles(this.workdirOf(sessionId), path, after, most);
  }

  async readFile(sessionId: string, path: string, offset: number, most: number): Promise<D.FilePart> {
    return readFilePart(this.workdirOf(sessionId), path, offset, most);
  }

  /** The supervisor writes, since it knows the disk in use and which files are a run's own. */
  writeFile(sessionId: string, path: string, base64: string): Promise<{ path: string; size: number }> {
    return this.supervisors.ask(this.folderOf(sessionId), "writeFile", path, base64);
  }

  private async destroy(sessionId: string): Promise<void> {
    const trashed = new SessionFolder(join(this.trash, sessionId));
    if (!existsSync(trashed.path)) return;
    await this.supervisors.stop(trashed);
    await killStrays(sessionId);
    await removeTree(trashed.path);
  }

  private folderOf(sessionId: string): SessionFolder {
    if (!isSessionId(sessionId)) throw noSuchSession(sessionId);
    return new SessionFolder(join(this.sessionsFolder, sessionId));
  }

  private recordOf(sessionId: string): D.SessionRecord {
    const record = this.folderOf(sessionId).readRecord();
    if (!record) throw noSuchSession(sessionId);
    return record;
  }

  private workdirOf(sessionId: string): string {
    return this.folderOf(this.recordOf(sessionId).sessionId).workdir;
  }
}

function sessionIdsIn(folder: string): string[] {
  return (unless(["ENOENT"], () => readdirSync(folder)) ?? []).filter(isSessionId);
}
