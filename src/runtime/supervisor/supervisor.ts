import { awakeMs } from "../../core/awake.ts";
import { distrust } from "../../core/supplied.ts";
import { MB, sentences } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Actor, RunOutcome, RunReport, RunView, SessionRecord, Share } from "../../device/device.ts";
import { noSuchSession } from "../../device/missing.ts";
import { withReserve } from "../../infra/home/reserve.ts";
import type { ValueMask } from "../../infra/masking/value-mask.ts";
import type { Held } from "../../snapshots/drafts.ts";
import { workerOf } from "../../workers/languages.ts";
import { privateNote } from "../changes/private-note.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import { readFingerprints } from "../files/stored-fingerprints.ts";
import type { Offer } from "../grants/grant-store.ts";
import { SessionGrants } from "../grants/session-grants.ts";
import { HistoryWriter } from "../history/history-writer.ts";
import type { Answer, Job, Peer, Release, RollBack, SupervisorApi } from "../link/protocol.ts";
import { noteSuccessor } from "../link/releases.ts";
import { OutputStore } from "../output/output-store.ts";
import type { NewBase } from "../view/new-bases.ts";
import { View } from "../view/view.ts";
import { describeAccess } from "./access-report.ts";
import type { ActiveRun } from "./active-run.ts";
import { Checkpoints } from "./checkpoints.ts";
import { DiskMeter, diskLimitOf } from "./disk-meter.ts";
import { controlsOf, type Extension, type SessionControls } from "./extension.ts";
import { Forwards } from "./forwards.ts";
import { HistoryKeeper } from "./history-keeper.ts";
import { Idleness } from "./idleness.ts";
import { admitFiles, writeIfItFits } from "./incoming-files.ts";
import { Installer } from "./installer.ts";
import { Journal } from "./journal.ts";
import { Meanwhile } from "./meanwhile.ts";
import { Overview } from "./overview.ts";
import { Recovery } from "./recovery.ts";
import { outputsSoFar } from "./reports.ts";
import { RunQueue } from "./run-queue.ts";
import { RunReporter } from "./run-reporter.ts";
import { Runner } from "./runner.ts";
import { Saver } from "./saver.ts";
import { Sharing } from "./sharing.ts";
import { SnapshotOperations } from "./snapshot-operations.ts";
import { SnapshotSwap } from "./snapshot-swap.ts";
import { outputStop } from "./stops.ts";
import { ThrowAway } from "./throw-away.ts";
import { UndoPoints } from "./undo-points.ts";
import { VariableLister } from "./variable-lister.ts";
import { destinationInView } from "./view-writes.ts";
import { Watchdog } from "./watchdog.ts";
import { Workers } from "./workers.ts";

const START_WAIT_MS = 5000;

/** Owns one session: its sandbox, its queue of runs and its journal. */
export class Supervisor implements SupervisorApi {
  private readonly journal: Journal;
  private readonly output: OutputStore;
  readonly history: HistoryKeeper;
  private readonly disk: DiskMeter;
  private readonly grants: SessionGrants;
  private readonly workers: Workers;
  readonly view: View | undefined;
  private readonly runner: Runner;
  private readonly queue: RunQueue;
  private readonly watchdog: Watchdog;
  private readonly sharing: Sharing;
  private readonly forwards: Forwards;
  private readonly variables: VariableLister;
  private readonly recovery: Recovery;
  private readonly checkpoints: Checkpoints;
  private readonly saver: Saver;
  private readonly undo: UndoPoints;
  readonly idleness: Idleness;
  private readonly snapshotSwap: SnapshotSwap;
  private readonly snapshots: SnapshotOperations;
  readonly extension: Extension;
  private mask: ValueMask | undefined;
  private readonly reporter: RunReporter;
  private readonly overview: Overview;
  private readonly throwAway: ThrowAway;
  private readonly meanwhile: Meanwhile;
  /** Called when code prints or writes a file, or a worker ends. */
  onStir = () => {};

  constructor(
    private readonly session: SessionRecord,
    private readonly folder: SessionFolder,
    runtime: string,
    extend: (session: SessionControls) => Extension,
  ) {
    const { limits } = session;
    // The paths are relative, because the current folder follows the session's when a stop moves it to the trash.
    this.journal = new Journal(".");
    const guard = (write: () => number) => withReserve(folder.home, write);
    this.output = new OutputStore(".", limits.output_mb * MB, guard);
    this.history = new HistoryKeeper(session, new HistoryWriter(".", guard), this.journal, this.output);
    this.disk = new DiskMeter(folder, diskLimitOf(limits));
    this.checkpoints = new Checkpoints(folder, this.journal, this.disk.transfers);
    this.grants = new SessionGrants(session, folder.home);
    this.workers = new Workers(session, folder, runtime, this.output, this.grants, {
      onOpen: () => {
        this.disk.watch(() => this.stir());
        this.stir();
        this.sharing.noteNewSandbox();
      },
      onOutput: () => {
        this.stir();
        if (this.output.isFlooded) this.runner.current?.stop(outputStop(limits));
      },
      onDeath: (name, why) => {
        this.stir();
        this.recovery.noteDeath(name, why);
      },
    });
    const { project, userHome } = session;
    const writable = () => this.grants.now().grants.write;
    // The view runs git outside the sandbox, and the PATH may lead to one that the project or its code supplies.
    distrust({
      project,
      userHome,
      home: folder.home,
      get allowWrite() {
        return writable();
      },
    });
    const scan = session.hasView ? this.workers.project : undefined;
    this.view = scan && new View(session, folder, scan, this.disk, () => this.grants.now().grants, runtime);
    this.disk.shown = this.view;
    this.recovery = new Recovery(this.journal, this.workers, this.checkpoints, this.output, this.history);
    this.meanwhile = new Meanwhile(this.journal);
    this.runner = new Runner(
      session,
      folder,
      this.workers,
      this.journal,
      this.output,
      this.disk,
      this.recovery,
      this.meanwhile,
      () => this.saver.saveInFull(),
      new Installer(session, folder, runtime, this.workers, this.output, this.disk),
      this.view,
    );
    this.queue = new RunQueue(
      folder.home,
      limits,
      this.journal,
      this.history,
      () => this.maskForCode(),
      (run) => this.execute(run),
    );
    this.variables = new VariableLister(this.workers, this.journal, this.checkpoints);
    this.saver = new Saver(
      limits,
      this.workers,
      this.journal,
      this.checkpoints,
      this.variables,
      this.history,
    );
    const { journal, checkpoints, workers, queue, saver, recovery, meanwhile, disk, history } = this;
    const parts = {
      session,
      folder,
      journal,
      checkpoints,
      workers,
      queue,
      saver,
      recovery,
      disk,
      history,
      view: this.view,
    };
    this.undo = new UndoPoints(parts);
    this.idleness = new Idleness(session, this.workers, this.queue, this.saver, this.undo);
    this.snapshotSwap = new SnapshotSwap(
      folder,
      this.journal,
      this.checkpoints,
      this.meanwhile,
      this.history,
    );
    this.watchdog = new Watchdog(
      limits,
      this.workers,
      this.disk,
      () => this.runner.current,
      () => this.saver.dropForRoom(),
      (sample, run) => this.sharing.check(sample, run, this.saver.isSaving || (!run && !this.queue.isIdle)),
    );
    this.forwards = new Forwards(session, this.grants, this.workers, () =>
      this.queue.inTurn(() => this.runner.followGrants()),
    );
    this.sharing = new Sharing(limits, folder, this.workers, this.disk, this.view);
    const { idleness, undo, snapshotSwap } = this;
    this.extension = extend(controlsOf({ ...parts, undo }));
    this.snapshots = new SnapshotOperations({ ...parts, idleness, undo, meanwhile, snapshotSwap });
    const { output, runner, variables } = this;
    this.reporter = new RunReporter({ ...parts, output, runner, meanwhile });
    this.overview = new Overview({ ...parts, variables, reporter: this.reporter });
    this.throwAway = new ThrowAway({ ...parts, output });
    this.snapshotSwap.finishPending();
    this.checkpoints.removeUnused();
  }

  /** Whether exiting now would lose nothing. */
  get isDispensable(): boolean {
    return (
      !this.workers.sandbox &&
      !this.workers.isForwarded &&
      this.queue.isIdle &&
      !this.snapshotSwap.isTidying &&
      !this.throwAway.isDiscarding
    );
  }

  /** Whether the session is live, and has been left alone for long enough to have saved its variables. */
  get isSettled(): boolean {
    return this.workers.sandbox !== undefined && this.idleness.isSettled;
  }

  /** How long the session needs no tick, unless it stirs or gets a request. */
  get restMs(): number {
    return this.workers.sandbox && this.watchdog.isStill ? this.idleness.restMs : 0;
  }

  private stir(): void {
    this.watchdog.noteStir();
    this.onStir();
  }

  /** Masks every value that the session was ever given, also by an earlier supervisor. */
  loadMask(): ValueMask {
    this.mask ??= this.output.mask.load(readFingerprints(this.folder));
    return this.mask;
  }

  /** A run's code can hold a value that was granted after the sandbox opened. */
  private maskForCode(): ValueMask {
    const isCurrent = this.workers.sandbox && !this.workers.isOutdated;
    return isCurrent ? this.output.mask : this.loadMask().add(this.grants.now().values);
  }

  async tick(): Promise<void> {
    this.output.flush();
    await Promise.all([this.watchdog.tick(), this.idleness.tick()]);
  }

  async offer(values: Offer): Promise<void> {
    this.grants.offer(values);
  }

  async supersede(successor: Release): Promise<void> {
    noteSuccessor(this.folder, successor);
    this.idleness.noteSuperseded();
  }

  async start(): Promise<Answer<"start">> {
    const startWorker = async () => {
      const sandbox = await this.workers.openFor(this.session.language);
      const worker = workerOf(this.session.language);
      if (!this.journal.workers.has(worker)) await this.workers.start(worker);
      return sandbox;
    };
    // The view is filled while the sandbox and the worker start.
    const [sandbox] = await Promise.all([startWorker(), this.view?.sync()]);
    const access = describeAccess(this.session, sandbox);
    const notes = [
      access.note,
      this.workers.secrets.takeNote(),
      this.view?.describeLinks(),
      ...(this.view?.takeNotes() ?? []),
    ];
    return { ...access, note: notes.filter(Boolean).join("\n") || undefined };
  }

  async syncView(isThorough: boolean): Promise<Answer<"syncView">> {
    if (isThorough) await this.view?.settle();
    // The files must not change under a run, or while they are captured.
    if (this.queue.isIdle) await this.view?.sync();
    else if (this.view) await Promise.all([this.workers.project?.refresh(), this.view.whenKnown()]);
    return this.view?.access;
  }

  async makePrivate(paths: string[]): Promise<void> {
    await this.view?.makePrivate(paths);
  }

  async setBases(bases: NewBase[]): Promise<void> {
    await this.view?.setBases(bases);
    this.disk.noteOtherChange();
    this.idleness.noteFilesChanged();
  }

  async status(): Promise<Answer<"status">> {
    return this.overview.status();
  }

  async use(isExact: boolean): Promise<Answer<"use">> {
    const isLive = this.workers.sandbox !== undefined || !this.queue.isIdle;
    return isLive ? { isLive, ...(await this.sharing.use(isExact)) } : undefined;
  }

  async share(share: Share): Promise<void> {
    this.sharing.set(share);
    this.idleness.noteShared();
  }

  inspect(): Promise<Answer<"inspect">> {
    return this.overview.inspect();
  }

  async run(request: Job, view: RunView, peer?: Peer): Promise<RunReport> {
    const deadline = awakeMs() + view.waitMs;
    await this.queue.submit(request, async () => {
      const opened =
        request.language === "install" ? Promise.resolve() : this.workers.openFor(request.language);
      const undoPoint = this.undo.beforeRun(opened);
      this.idleness.noteUse();
      await opened;
      await undoPoint;
    });
    const run = this.queue.active.get(request.runId);
    // Even a caller that does not wait should hear of `recovered`.
    if (run && view.waitMs === 0 && !this.queue.isWaiting(run))
      await within(START_WAIT_MS, run.started.promise);
    return this.reporter.report(request.runId, view, deadline - awakeMs(), peer);
  }

  inspectRun(runId: string, view: RunView, peer?: Peer): Promise<RunReport> {
    return this.reporter.report(runId, view, view.waitMs, peer);
  }

  cancelRun(runId: string): Promise<Answer<"cancelRun">> {
    return this.reporter.cancel(runId);
  }

  async firstRows(variable: string): Promise<Answer<"firstRows">> {
    return {
      rows: this.queue.isIdle && !this.saver.isSaving ? await this.variables.firstRows(variable) : null,
    };
  }

  async writeFile(path: string, base64: string): Promise<Answer<"writeFile">> {
    const { view } = this;
    const { workdir } = this.folder;
    await this.syncView(false);
    const destination = view ? await destinationInView(view, workdir, path) : { root: workdir, path };
    const written = await writeIfItFits(this.disk, destination, Buffer.from(base64, "base64"));
    this.watchdog.noteRun();
    await this.disk.noteCallersFile(written);
    this.idleness.noteFilesChanged();
    if (!view) return written;
    const changed = await view.takeChangedAmong([written.path, destination.path]);
    const note = sentences(
      ...(this.queue.isIdle ? view.takeNotes() : []),
      await privateNote(this.session, this.folder.home, changed),
    );
    return { ...written, note: note && this.loadMask().text(note) };
  }

  admitFiles(paths: string[], growth: number, peer?: Peer): Promise<number> {
    void peer?.gone().then(() => {
      this.idleness.noteFilesChanged();
      // The bases are taken now, also where no sandbox is watching.
      this.view?.takeChangedAmong(paths).catch(() => {});
    });
    return admitFiles(this.disk, this.session.limits, { paths, growth, ended: peer?.gone() });
  }

  forward(port: number, peer?: Peer): Promise<Answer<"forward">> {
    return this.forwards.begin(port, peer);
  }

  async wayIntoNetwork(): Promise<Answer<"wayIntoNetwork">> {
    return this.workers.sandbox?.wayIntoNetwork;
  }

  outline(saves: boolean): Promise<Answer<"outline">> {
    return this.overview.outline(saves);
  }

  hold(evenIfBusy: boolean, peer?: Peer): Promise<Held> {
    return this.snapshots.hold(evenIfBusy, peer);
  }

  holdForRollBack(rollBack: RollBack, peer?: Peer): Promise<Held | undefined> {
    return this.snapshots.holdForRollBack(rollBack, peer);
  }

  holdPoint(pointId: string, peer?: Peer): Promise<Held> {
    return this.snapshots.holdPoint(pointId, peer);
  }

  undoToPoint(pointId: string, wayBackId: string, by: Actor, peer?: Peer): Promise<Answer<"undoToPoint">> {
    return this.snapshots.undoTo(pointId, wayBackId, by, peer);
  }

  async dropExpiredPoints(): Promise<void> {
    await this.undo.kept.dropExpired();
    await this.checkpoints.settle();
  }

  adopt(staged: string, peer?: Peer): Promise<Answer<"adopt">> {
    return this.snapshots.adopt(staged, peer);
  }

  async standing(watchedRunId?: string): Promise<Answer<"standing">> {
    const isLive = this.workers.sandbox !== undefined || !this.queue.isIdle;
    const isQuiet = !isLive || this.idleness.isSettled;
    const watched = watchedRunId ? this.queue.active.get(watchedRunId) : undefined;
    const soFar = watched && outputsSoFar(watched, this.output);
    return { isLive, isBusy: !this.queue.isIdle, isQuiet, historyPlaces: this.history.places, soFar };
  }

  async stop(): Promise<void> {
    const runs = [...this.queue.active.values()];
    this.queue.close(noSuchSession(this.session.sessionId));
    await this.workers.close("was stopped with its session");
    await Promise.all(runs.map(({ finished }) => finished.promise));
  }

  private async execute(run: ActiveRun): Promise<RunOutcome> {
    this.extension.beforeWork();
    this.reporter.noteStart(run);
    this.watchdog.noteRun();
    this.sharing.noteRun();
    this.undo.noteRunStart(run.record);
    const outcome = await this.runner.execute(run);
    this.undo.noteRunEnd();
    this.idleness.noteUse();
    if (this.session.throwAway) await this.throwAway.end(run, outcome);
    return outcome;
  }
}
