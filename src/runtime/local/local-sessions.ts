import { existsSync, mkdirSync, renameSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { Damaged } from "../../core/damage.ts";
import { syncPath } from "../../core/durable.ts";
import { unless } from "../../core/errors.ts";
import { isSessionId } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import type { SandboxName, Settings } from "../../core/settings/settings.ts";
import type { SessionRecord, SessionRequest, SessionSetup } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { privateFoldersOf } from "../../infra/home/home.ts";
import { keepReserve, withReserve } from "../../infra/home/reserve.ts";
import type { Fingerprint } from "../../infra/masking/fingerprints.ts";
import { ValueMask } from "../../infra/masking/value-mask.ts";
import { killStrays } from "../../infra/processes/processes.ts";
import type { Held, HeldSession } from "../../snapshots/drafts.ts";
import { HISTORY } from "../../snapshots/layout.ts";
import { formatOf, SessionFolder } from "../files/session-folder.ts";
import { keepFingerprints, readFingerprints } from "../files/stored-fingerprints.ts";
import { GrantStore, offerFrom } from "../grants/grant-store.ts";
import { SessionGrants, sealed } from "../grants/session-grants.ts";
import { Supervisors } from "../link/supervisors.ts";
import { findToolchains, missingToolchain } from "../programs/toolchains.ts";
import { inheritHistory } from "../supervisor/history-keeper.ts";
import { commitTo } from "../supervisor/snapshot-swap.ts";
import { copiesIn } from "../view/project-copies.ts";
import { hibernatesAfter, renewedHibernation } from "./hibernation.ts";
import { PythonFinder } from "./python-finder.ts";
import { requireNewApart, requireOldApart } from "./separation.ts";
import { type Report, withBrokenPromises } from "./unenforced.ts";

const OUTPUT_MB = 64; // @limit outputMb
const PROCESSES = { least: 512, perCore: 16 }; // @limit processes
const MOST_WORKDIRS = 40;

/** The session folders in the home: how they are made, found and removed. */
export class LocalSessions {
  readonly python: PythonFinder;
  readonly supervisors: Supervisors;
  readonly sandbox: () => Promise<SandboxName>;
  private readonly grants: GrantStore;
  private readonly folder: string;
  private readonly trash: string;

  constructor(private readonly settings: Settings) {
    this.folder = join(settings.home, "sessions");
    this.trash = join(settings.home, "trash");
    this.python = new PythonFinder(settings);
    this.grants = new GrantStore(settings.home);
    this.supervisors = new Supervisors(
      settings.home,
      async (folder) => {
        await this.renewInterpreter(folder);
        await this.renewHibernation(folder);
      },
      () => offerFrom(process.env, settings.allowEnv, this.grants),
    );
    this.sandbox = this.python.sandbox;
  }

  ids(): string[] {
    return sessionIdsIn(this.folder);
  }

  folderOf(sessionId: string): SessionFolder {
    if (!isSessionId(sessionId)) throw noSuchSession(sessionId);
    return new SessionFolder(join(this.folder, sessionId));
  }

  recordOf(sessionId: string): SessionRecord {
    const record = this.folderOf(sessionId).readRecord();
    if (!record) throw noSuchSession(sessionId);
    return record;
  }

  /** Masks every value that the session was ever given, and those that its next run would get. */
  readonly maskOf = (sessionId: string): ValueMask => {
    const { home, allowEnv } = this.settings;
    const mask = new ValueMask().load(readFingerprints(this.folderOf(sessionId)));
    const offer = offerFrom(process.env, allowEnv, this.grants);
    const record = this.recordUnlessDamaged(sessionId);
    if (!record) {
      // Nothing says which values the session may have, so every known one is masked.
      for (const { value: name, saved } of this.grants.all()) if (saved) mask.add({ [name]: saved });
      return mask.add(offer);
    }
    const grants = new SessionGrants(record, home);
    grants.offer(offer);
    return mask.add(grants.now().values);
  };

  asHeld(sessionId: string, held: Held): HeldSession {
    const folder = this.folderOf(sessionId);
    return { session: this.recordOf(sessionId), folder, copies: copiesIn(folder), held, maskOf: this.maskOf };
  }

  /** Gives undefined for a damaged record, which must not keep a session's files from their owner. */
  recordUnlessDamaged(sessionId: string): SessionRecord | undefined {
    try {
      return this.recordOf(sessionId);
    } catch (error) {
      if (error instanceof Damaged) return undefined;
      throw error;
    }
  }

  /** Completes a supervisor's account of a sandbox that it has started. */
  described<T extends Report>(sessionId: string, report: T): T & { workdir: string } {
    const { sandbox } = this.recordOf(sessionId);
    return {
      ...withBrokenPromises(report, this.settings.home, sandbox),
      workdir: this.folderOf(sessionId).workdir,
    };
  }

  /** On a team server, refuses a session or a snapshot whose code would not be kept apart from other people's. */
  requireApart(setup: SessionSetup): void {
    if (this.settings.team) requireOldApart(this.settings, setup, this.grants.forProject(setup.project));
  }

  async newSetup(family: string): Promise<SessionSetup> {
    const { project, allowRead, allowWrite, network, userHome } = this.settings;
    const [interpreter, sandbox] = await Promise.all([this.python.find(), this.sandbox()]);
    // The client's roots have changed meanwhile, and the interpreter may be the other project's.
    if (project !== this.settings.project) return this.newSetup(family);
    const person = this.settings.team ? this.settings.personLimits : this.settings;
    const setup: SessionSetup = {
      project,
      interpreter,
      sandbox,
      limits: {
        memory_mb: Math.min(this.settings.memoryMb, person.memoryMb),
        disk_mb: Math.min(this.settings.diskMb, person.diskMb),
        // Threads count too, and numeric libraries start several for each core.
        processes: Math.max(PROCESSES.least, PROCESSES.perCore * availableParallelism()),
        output_mb: OUTPUT_MB,
        max_run_seconds: this.settings.maxRunSeconds,
      },
      grants: {
        read: [...new Set([...(project ? [project] : []), ...allowRead])],
        write: allowWrite,
        network,
        net: this.settings.allowNet,
        env: this.settings.allowEnv,
        gpu: false,
      },
      userHome,
      privateFolders: privateFoldersOf(this.settings),
      hibernatesAfter: hibernatesAfter(this.settings),
      family,
      ancestors: [],
    };
    if (this.settings.team) requireNewApart(this.settings, setup, this.grants.forProject(project));
    return setup;
  }

  /** A session that exists is returned as it is. */
  async create(request: SessionRequest, setUp: () => Promise<SessionSetup>): Promise<SessionRecord> {
    const folder = this.folderOf(request.sessionId);
    const existing = folder.readRecord();
    if (existing) return existing;
    const { language } = request;
    if (language !== "python3" && !findToolchains(this.settings.userHome)[language])
      throw missingToolchain(language, false);
    const { projectFiles = true, ...wanted } = request;
    const setup = await setUp();
    const hasView = (projectFiles && (request.sealedCopyOf ?? setup).project !== null) || undefined;
    const record = await this.adapt(newRecord(wanted, { ...setup, hasView }));
    await folder.write(record).catch(async (error: unknown) => {
      await removeTree(folder.path);
      throw error;
    });
    return record;
  }

  /** Makes a fork. Its folder is built beside the staged tree and moved in whole, so that a crash leaves no empty fork. */
  async createFrom(
    staged: string,
    request: SessionRequest,
    setup: SessionSetup,
    fingerprints: Fingerprint[] | undefined,
  ): Promise<void> {
    const folder = this.folderOf(request.sessionId);
    if (folder.readRecord()) return;
    const draft = new SessionFolder(join(dirname(staged), request.sessionId));
    await draft.write(await this.adapt(newRecord(request, setup)));
    await keepFingerprints(draft, fingerprints);
    await inheritHistory(join(staged, HISTORY), draft.path);
    commitTo(draft, staged);
    await syncPath(draft.path);
    mkdirSync(this.folder, { recursive: true });
    renameSync(draft.path, folder.path);
    await syncPath(this.folder);
  }

  /** Fits a record from another machine to this one. The session keeps its project, limits and grants. */
  async adapt(record: SessionRecord): Promise<SessionRecord> {
    if (!this.settings.cluster) return record;
    const { userHome } = this.settings;
    const { workdir } = this.folderOf(record.sessionId);
    const ours = await this.python.find();
    return {
      ...record,
      interpreter: ours.path === record.interpreter.path ? ours : await this.python.renew(record),
      userHome,
      privateFolders: privateFoldersOf(this.settings),
      workdirs: [...(record.workdirs ?? []).filter((path) => path !== workdir), workdir].slice(
        -MOST_WORKDIRS,
      ),
    };
  }

  /** One rename ends the session. What a crash leaves in the trash goes with the next removal. */
  async remove(sessionId: string): Promise<boolean> {
    const moved = withReserve(this.settings.home, () => {
      mkdirSync(this.trash, { recursive: true });
      return unless(
        ["ENOENT"],
        () => renameSync(this.folderOf(sessionId).path, join(this.trash, sessionId)) ?? true,
      );
    });
    await this.destroy(sessionId);
    await this.emptyTrash();
    keepReserve(this.settings.home);
    return moved ?? false;
  }

  async emptyTrash(): Promise<void> {
    await Promise.allSettled(sessionIdsIn(this.trash).map((sessionId) => this.destroy(sessionId)));
  }

  private async destroy(sessionId: string): Promise<void> {
    const trashed = new SessionFolder(join(this.trash, sessionId));
    if (!existsSync(trashed.path)) return;
    await this.supervisors.stop(trashed);
    await killStrays(sessionId);
    await removeTree(trashed.path);
  }

  private async renewHibernation(folder: SessionFolder): Promise<void> {
    const record = folder.readRecord();
    const renewed = record && renewedHibernation(record.hibernatesAfter, this.settings);
    if (!renewed || renewed === record.hibernatesAfter) return;
    // A full disk must not keep the session from waking, and the next waking tries again.
    await folder.replaceRecord({ ...record, hibernatesAfter: renewed }).catch(() => {});
  }

  /** A session can sleep through an upgrade of its Python, and the sandbox must then show the new one. */
  private async renewInterpreter(folder: SessionFolder): Promise<void> {
    const record = folder.readRecord();
    const interpreter = record && (await this.python.renew(record).catch(() => undefined));
    if (!interpreter || interpreter === record.interpreter) return;
    await folder.replaceRecord({ ...record, interpreter }).catch((error: unknown) => {
      throw existsSync(folder.path) ? error : noSuchSession(record.sessionId);
    });
  }
}

function newRecord(request: SessionRequest, setup: SessionSetup): SessionRecord {
  const record = { format: formatOf(setup), ...request, ...setup, createdAt: new Date().toISOString() };
  if (!request.sealedCopyOf) return record;
  return { ...record, ...request.sealedCopyOf, grants: sealed(request.sealedCopyOf.grants) };
}

function sessionIdsIn(folder: string): string[] {
  return namesIn(folder).filter(isSessionId);
}
