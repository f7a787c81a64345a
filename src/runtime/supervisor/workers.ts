import { awakeMs } from "../../core/awake.ts";
import type { SessionRecord } from "../../device/device.ts";
import { kill, type ProcessStat, processTable } from "../../infra/processes/processes.ts";
import { WORKERS } from "../../workers/descriptors.ts";
import type { Language } from "../../workers/languages.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { keepFingerprints, readFingerprints } from "../files/stored-fingerprints.ts";
import { GPU_LIBRARIES, GPU_NEEDS_RESTART } from "../grants/gpu.ts";
import type { Granted, SessionGrants } from "../grants/session-grants.ts";
import type { OutputStore } from "../output/output-store.ts";
import { findToolchains, hasToolchain, missingToolchain } from "../programs/toolchains.ts";
import type { ProjectScan } from "../project/project-scan.ts";
import type { Frame } from "../sandbox/frames.ts";
import { planLaunch } from "../sandbox/launch/launch-plan.ts";
import { Sandbox } from "../sandbox/sandbox.ts";
import { takesNothingAway } from "../sandbox/widening.ts";
import { Displays } from "./displays.ts";
import { SecretGuard } from "./secret-guard.ts";
import { Worker } from "./worker.ts";
import type { Fields } from "./worker-replies.ts";

const BLAME_LASTS_MS = 5000;
const KILLED = -9;
const INTERPRETERS_HELPER =
  /\b(multiprocessing|loky\.backend)\.(resource_tracker|forkserver|semaphore_tracker)\b/;
const CHILD_COMMAND_ENDINGS = Object.values(WORKERS).flatMap((worker) => worker.childCommandEnding ?? []);

export interface WorkerEvents {
  onOpen(): void;
  onOutput(): void;
  onDeath(name: string, why: string): void;
}

/** A session's one sandbox and the workers in it. Each is started when it is first needed. */
export class Workers {
  sandbox: Sandbox | undefined;
  readonly displays: Displays;
  /** The one listing of the project, which is empty until its first `refresh`. */
  readonly project: ProjectScan | undefined;
  readonly secrets: SecretGuard;
  private starting: Promise<Sandbox> | undefined;
  private readonly live = new Map<string, Worker>();
  private blame = { why: "", until: 0 };

  constructor(
    private readonly record: SessionRecord,
    private readonly folder: SessionFolder,
    private readonly runtime: string,
    private readonly output: OutputStore,
    private readonly grants: SessionGrants,
    private readonly events: WorkerEvents,
  ) {
    this.displays = new Displays(output);
    this.secrets = new SecretGuard(record, folder, () => this.liveChildren() > 0);
    this.project = this.secrets.search.project;
  }

  get names(): string[] {
    return [...this.live.keys()];
  }

  find(name: string): Worker | undefined {
    return this.live.get(name);
  }

  async start(name: string): Promise<Worker> {
    const sandbox = await this.open();
    const worker = this.live.get(name) ?? new Worker(sandbox, name, (line) => this.onOutputLine(line));
    this.live.set(name, worker);
    return worker;
  }

  /** A sandbox that cannot start, or lacks the language, is a refusal and not a run that failed. */
  async openFor(language: Language): Promise<Sandbox> {
    const sandbox = await this.open();
    if (hasToolchain(sandbox.plan.toolchains, language)) return sandbox;
    throw missingToolchain(language, hasToolchain(findToolchains(this.record.userHome), language));
  }

  open(): Promise<Sandbox> {
    this.starting ??= this.startSandbox().then(
      (sandbox) => {
        this.sandbox = sandbox;
        this.events.onOpen();
        void sandbox.closed.then(() => this.onClosed());
        return sandbox;
      },
      (error: unknown) => {
        this.starting = undefined;
        throw error;
      },
    );
    return this.starting;
  }

  /** Whether the sandbox is open to more or less than is granted now. */
  get isOutdated(): boolean {
    return this.sandbox !== undefined && this.sandbox.granted.stamp !== this.grants.now().stamp;
  }

  get isForwarded(): boolean {
    return this.grants.isForwarded;
  }

  /** Gives the running sandbox what has been granted since it started. False means that this takes a new sandbox. */
  async takeNewGrants(): Promise<boolean> {
    const { sandbox } = this;
    const granted = this.grants.now();
    if (!sandbox || !takesNothingAway(sandbox.granted, granted)) return false;
    if (granted.grants.gpu && !sandbox.granted.grants.gpu && (await this.hasLookedForGpu())) {
      if (this.liveChildren() === 0) return false;
      this.output.addNote(GPU_NEEDS_RESTART);
    }
    await this.maskValues(granted);
    const { search } = this.secrets;
    await search.refresh(granted.grants.read);
    const plan = planLaunch(this.record, granted, this.folder, this.runtime, (sources) =>
      search.find(sources),
    );
    return sandbox.widen({ granted, plan });
  }

  private async hasLookedForGpu(): Promise<boolean> {
    const answer = await this.live.get("python3")?.ask({ op: "imported", modules: GPU_LIBRARIES });
    return Array.isArray(answer?.reply?.imported) && answer.reply.imported.length > 0;
  }

  private async maskValues(granted: Granted): Promise<void> {
    // A roll-back may have brought fingerprints along.
    const { finder } = this.output.mask.load(readFingerprints(this.folder)).add(granted.values);
    await keepFingerprints(this.folder, finder.fingerprints);
  }

  private async startSandbox(): Promise<Sandbox> {
    this.folder.requireWorkdir();
    const granted = this.grants.now();
    await this.maskValues(granted);
    return Sandbox.start(this.record, granted, this.folder, this.runtime, {
      findSecrets: await this.secrets.forNewSandbox(granted),
      onFrame: (frame) => this.onFrame(frame),
      isStillGranted: (endpoint) => this.grants.now().grants.net.includes(endpoint),
      onFailure: (message) => this.output.receive("stderr", Buffer.from(`[sessionwell] ${message}\n`)),
    });
  }

  async close(why: string): Promise<void> {
    const sandbox = await this.starting?.catch(() => undefined);
    for (const name of this.names) this.recordDeath(name, KILLED, why);
    await sandbox?.close();
  }

  processes(): ProcessStat[] {
    return this.sandbox?.processes() ?? [];
  }

  /** Sorts the processes into workers and what code has started, leaving out the launcher and its wrappers. */
  census(): { workers: ProcessStat[]; others: ProcessStat[] } {
    const ofLauncher = this.sandbox?.backEnd.wrapperStays ? 2 : 1;
    const processes = this.processes().filter(({ isZombie }) => !isZombie);
    const launcher = processes[ofLauncher - 1];
    const inside = processes.slice(ofLauncher);
    // The launcher also adopts orphans, but those lead no group, or lead a session of their own.
    const isWorker = ({ pid, parent, group, session }: ProcessStat) =>
      parent === launcher?.pid && group === pid && session === launcher.session;
    const leaders = new Set(inside.filter(isWorker).map(({ pid }) => pid));
    // A subshell has the same command line, but another parent.
    const isOurs = ({ pid, parent }: ProcessStat) =>
      leaders.has(pid) ||
      (leaders.has(parent) &&
        CHILD_COMMAND_ENDINGS.some((ending) => processTable.commandLine(pid).endsWith(ending)));
    const workers = inside.filter(isOurs);
    return { workers, others: inside.filter((stat) => !workers.includes(stat)) };
  }

  /** How many processes code has started, apart from those that Python keeps for itself. */
  liveChildren(): number {
    const { others } = this.census();
    const seen = others.filter(({ pid }) => !INTERPRETERS_HELPER.test(processTable.commandLine(pid)));
    // What cannot be seen is taken to be running, so that nothing ends it.
    return seen.length || Number(this.sandbox?.isUnseen ?? false);
  }

  /** The files that code can change without changing their times. */
  mappedInodes(): Promise<number[]> {
    return processTable.mappedInodes(this.processes().map(({ pid }) => pid));
  }

  /** A pid outside the sandbox does not tell which worker it is, so a death that follows takes the reason. */
  killProcess(pid: number, why: string): void {
    this.blame = { why, until: awakeMs() + BLAME_LASTS_MS };
    kill(pid);
  }

  /** Kills what code has started, or if there is none, the workers. Between runs nothing can be interrupted. */
  killBackground(why: string): void {
    const { workers, others } = this.census();
    for (const { pid } of others.length > 0 ? others : workers) this.killProcess(pid, why);
  }

  private onFrame({ kind, workerName: name, payload }: Frame): void {
    if (kind === "stdout" || kind === "stderr") {
      this.output.receive(kind, payload);
      this.events.onOutput();
    } else if (kind === "reply") {
      this.live.get(name)?.receive(payload);
    } else {
      const status = Number(payload.toString()) | 0;
      const isBlamed = status === KILLED && awakeMs() < this.blame.until;
      this.recordDeath(name, status, isBlamed ? this.blame.why : undefined);
    }
  }

  private onOutputLine(line: Fields): boolean {
    const isTaken = this.displays.receive(line);
    this.events.onOutput();
    return isTaken;
  }

  private onClosed(): void {
    this.sandbox = undefined;
    this.starting = undefined;
    for (const name of this.names) this.recordDeath(name, KILLED, "ended with its whole sandbox");
  }

  private recordDeath(name: string, status: number, suspectedWhy: string | undefined): void {
    const death = this.live.get(name)?.exited(status, suspectedWhy);
    this.live.delete(name);
    if (death) this.events.onDeath(name, death.why);
  }
}
