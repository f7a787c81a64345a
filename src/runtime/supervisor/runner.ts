import { AwakeTimer } from "../../core/awake.ts";
import { asRefusal, messageOf, Refusal } from "../../core/errors.ts";
import { MB, sentences } from "../../core/text.ts";
import type { Blocked, RunOutcome, SessionRecord } from "../../device/device.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { WORKERS } from "../../workers/descriptors.ts";
import { keepsState, workerOf } from "../../workers/languages.ts";
import type { CellRequest, Request } from "../../workers/protocol.ts";
import { programFor } from "../../workers/run-once.ts";
import { type Blame, blockedBy } from "../blame/blame.ts";
import { blockedInstall, takeBlockedInstalls } from "../blame/installs.ts";
import { importsRealProject, linkedInThrowAway, madePrivate } from "../blame/view-paths.ts";
import { privateNote } from "../changes/private-note.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { CodeRequest } from "../link/protocol.ts";
import type { OutputStore } from "../output/output-store.ts";
import { STREAMS } from "../output/stream-marks.ts";
import { missingToolchain } from "../programs/toolchains.ts";
import { hasRelocatedEnvironment } from "../view/relocating.ts";
import { NO_PROJECT } from "../view/restoring.ts";
import type { View } from "../view/view.ts";
import { uncheckedLine } from "../view/wording.ts";
import type { ActiveRun } from "./active-run.ts";
import { type DiskMeter, diskGrowthPast } from "./disk-meter.ts";
import { effectsOf } from "./effects.ts";
import type { Installer } from "./installer.ts";
import type { Journal } from "./journal.ts";
import type { Meanwhile } from "./meanwhile.ts";
import type { Recovery } from "./recovery.ts";
import { DEVICE_FULL, diskStop, memoryMbOf, memoryStop, processStop, type Stop, timeStop } from "./stops.ts";
import { cpuSecondsOf, tasksOf } from "./watchdog.ts";
import type { Answer, Worker } from "./worker.ts";
import { type CheckedRunReply, readRunReply } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

type RunOperation = "run" | "runProgram";
type ViewNews = { note?: string | undefined; changed?: string[] };

// Some of the processes that filled the limit may have ended by the time that we look.
const NEARLY_FULL = 0.9;

/** Takes one run through its worker, and decides its verdict. */
export class Runner {
  /** The run whose code is executing. */
  current: ActiveRun | undefined;
  private hasToldNoProject = false;

  constructor(
    private readonly session: SessionRecord,
    private readonly folder: SessionFolder,
    private readonly workers: Workers,
    private readonly journal: Journal,
    private readonly output: OutputStore,
    private readonly disk: DiskMeter,
    private readonly recovery: Recovery,
    private readonly meanwhile: Meanwhile,
    private readonly saveVariables: () => Promise<unknown>,
    private readonly installer: Installer,
    private readonly view: View | undefined,
  ) {}

  async execute(run: ActiveRun): Promise<RunOutcome> {
    const { record, request } = run;
    record.output = { start: this.output.untaken.start, end: 0 };
    // An install's result has no place for the news.
    if (request.by && request.language !== "install") record.meanwhile = this.meanwhile.noteRun(request.by);
    if (record.meanwhile) record.by = request.by;
    try {
      if (request.by?.via === "page") this.meanwhile.noteCell(record, request.by);
      return await this.attempt(run);
    } catch (error) {
      const { message, remedy } = asRefusal(error);
      this.output.addNote(`${message} ${remedy}`);
      return { verdict: "RTE", exit_code: 1, duration_ms: Math.round(run.elapsedMs) };
    } finally {
      this.workers.displays.endRun();
      this.output.finishLines();
      if (this.output.hasGap) run.record.remark = "Some output was lost, because the disk was full.";
      this.output.resetCount();
      Object.assign(record, this.output.take());
    }
  }

  private async attempt(run: ActiveRun): Promise<RunOutcome> {
    const { request, record } = run;
    if (request.language === "install") {
      this.noteStart(run, request.language);
      this.output.resetCount();
      await this.view?.sync();
      return this.installer.install(run, request.order, this.view);
    }
    const name = workerOf(request.language);
    if (request.restart) {
      if (request.by && this.journal.workers.has(name)) this.meanwhile.noteRestart(name, request.by);
      // Forgetting comes first, so that the history does not take this death for a loss.
      this.recovery.forget(name);
      await this.workers.find(name)?.kill("was restarted");
    }
    if (this.workers.isOutdated) await this.followGrants();
    if (this.view) await this.view.sync();
    if (this.view?.hasLinkedFiles) await this.view.copyLinksFor(request.code);
    await this.closeSecrets(request.code);
    const worker = await this.recovery.workerFor(name, record.number);
    if (!processTable.isExact) record.unenforced = unmeasurableLimits(run);
    this.noteStart(run, name);
    if (this.output.isFlooded)
      this.output.addNote("Some of what was printed between runs was dropped, as too long.");
    this.output.resetCount();
    record.remark ??= this.workers.secrets.takeNote();
    this.disk.beginRun();
    this.view?.noteRun();

    const answer = run.stoppedBy ? { reply: {} } : await this.ask(worker, run, request);
    const duration_ms = Math.round(run.elapsedMs);
    const stoppedBy = run.leave();
    const { exitCode, limit, isCompileError, staleModules, unreached } = this.recordAnswer(answer, run);
    await this.disk.catchUp();
    const files = { written: this.disk.writtenPaths(), unwatched: this.grantedFolders() };
    record.effects = effectsOf(request.language, answer.reply, files, this.output.mask);
    const { note, changed = [] }: ViewNews = this.view
      ? await this.newsOfView(this.view, record.effects.writes, request.code).catch((error: unknown) =>
          // The verdict is the code's. A stop takes the folder away under a run, and then nothing is left to tell.
          this.folder.exists ? { note: uncheckedLine(messageOf(error)) } : {},
        )
      : { note: this.noteOnNoProject() };
    // A run that was stopped is checked too, so that the next run is not blamed for what this one wrote last.
    const forDisk = await this.stopForDisk();
    const stop = stoppedBy ?? this.stopForLimit(limit, run) ?? forDisk;
    const artifacts = this.session.throwAway ? {} : this.disk.artifacts(changed);
    run.createdFiles = this.disk.createdFiles()?.map((path) => this.output.mask.text(path));
    const noted = blockedInstall(takeBlockedInstalls(this.folder.temp), this.session, request.canInstall);
    const {
      install = noted,
      other,
      linked,
    }: Blame = stop || noted ? {} : this.blameSandbox(request, exitCode !== 0, unreached);
    const unlinked = linked && (await this.unlink(linked));
    return {
      verdict: stop?.verdict ?? (exitCode === 0 && !install ? "OK" : "RTE"),
      exit_code: stop || install ? exitCode || 1 : exitCode,
      duration_ms,
      stale_modules: staleModules,
      blocked: stop ? stop.blocked : (install ?? unlinked ?? other),
      compile_error: (isCompileError && !stop) || undefined,
      ...artifacts,
      note,
    };
  }

  /** A write through a mapping sends no event, but Python tells which files it opened to write. */
  private async newsOfView(view: View, written: string[] | undefined, code: string): Promise<ViewNews> {
    const changed = await view.takeChanged(written);
    const note = sentences(
      ...view.takeNotes(),
      importsRealProject(this.session, code, () => hasRelocatedEnvironment(view.stored.ledger)),
      await privateNote(this.session, this.folder.home, changed, view.git.takeRefChange()),
    );
    return { note: note && this.output.mask.text(note), changed };
  }

  private viewLinks(): CellRequest["viewLinks"] {
    return this.view?.hasLinkedFiles ? { writable: this.grantedFolders() } : undefined;
  }

  /** Copies what a refused write went through, so that the same code works the next time. */
  private async unlink(paths: string[]): Promise<Blocked | undefined> {
    if (this.session.throwAway) return linkedInThrowAway(paths);
    try {
      const copied = (await this.view?.makePrivate(paths)) ?? [];
      return copied.length > 0 ? madePrivate(copied) : undefined;
    } catch (error) {
      const { message, remedy } = asRefusal(error);
      return { what: `writing through a link. ${message}`, remedy };
    }
  }

  /** An archive of a view can be imported where there is no project. That is said once. */
  private noteOnNoProject(): string | undefined {
    if (!this.session.hasView || this.hasToldNoProject) return undefined;
    this.hasToldNoProject = true;
    return NO_PROJECT;
  }

  private grantedFolders(): string[] {
    const { rules = [], temp } = this.workers.sandbox?.plan.policy ?? {};
    const own = [temp, this.folder.workdir];
    return rules
      .filter(({ path, access }) => access === "write" && !own.includes(path))
      .map(({ path }) => path);
  }

  private noteStart({ record, request }: ActiveRun, workerName: string): void {
    record.recovered = this.recovery.untold(workerName);
    if (record.recovered) record.by = request.by;
    this.journal.updateRun(record);
  }

  async followGrants(): Promise<void> {
    if (this.workers.isOutdated && !(await this.workers.takeNewGrants())) await this.renewSandbox();
  }

  private async closeSecrets(code: string): Promise<void> {
    const { sandbox, secrets } = this.workers;
    const why = sandbox && (await secrets.check(sandbox, code));
    if (why) await this.renewSandbox(why);
  }

  private async renewSandbox(why = "what is granted changed"): Promise<void> {
    await this.saveVariables().catch((error: unknown) => {
      throw new Refusal(
        "worker_failure",
        `Nothing ran: ${why}, which takes a new sandbox. ${messageOf(error)}`,
        "Mend that and run it again, or pass restart=true to give up this language's variables.",
      );
    });
    await this.workers.close(`was replaced, with the processes that code had started, because ${why}`);
  }

  private async ask(worker: Worker, run: ActiveRun, request: CodeRequest): Promise<Answer<RunOperation>> {
    if (request.cpuSeconds) run.cpuSecondsBefore = cpuSecondsOf(this.workers.processes());
    const answer = worker.ask(this.requestFor(request, run.record.number));
    run.enter(worker);
    this.current = run;
    const onDeadline = () => run.stop(timeStop(run.timeoutSeconds, this.session.limits));
    const deadline = new AwakeTimer(onDeadline, run.timeoutSeconds * 1000);
    try {
      return await answer;
    } finally {
      deadline.clear();
      this.current = undefined;
    }
  }

  private requestFor(request: CodeRequest, cell: number): Request<"run"> | Request<"runProgram"> {
    const { language, code, stdin, memoryMb, canInstall } = request;
    const options = { stdin, memoryBytes: memoryMb && memoryMb * MB };
    if (keepsState(language))
      return {
        op: "run",
        language,
        code,
        cell,
        canInstall,
        isLast: this.session.throwAway,
        viewLinks: this.viewLinks(),
        ...options,
      };
    const tool = this.workers.sandbox?.plan.toolchains[language];
    if (!tool) throw missingToolchain(language, false);
    const mostMb = memoryMbOf(this.session.limits, memoryMb);
    return { op: "runProgram", ...programFor(language, code, tool, this.folder.workdir, mostMb), ...options };
  }

  /** Moves what the worker answered into the output. */
  private recordAnswer(
    { reply, death }: Answer<RunOperation>,
    run: ActiveRun,
  ): Partial<CheckedRunReply> & { exitCode: number } {
    this.workers.displays.flush();
    this.output.finishLines();
    const { outOfMemory } = WORKERS[workerOf(run.request.language)];
    const stderrMatches = (pattern: RegExp | undefined) => pattern?.test(this.output.lastWords("stderr"));
    if (death) {
      const limit = stderrMatches(outOfMemory?.atDeath) ? "memory" : undefined;
      this.output.addNote(`The worker ${death.why}.`);
      return { ...death, limit };
    }
    const answered = readRunReply(reply);
    const ranOutOfMemory = answered.exitCode !== 0 && stderrMatches(outOfMemory?.atFailure);
    return ranOutOfMemory ? { ...answered, limit: "memory" } : answered;
  }

  private blameSandbox(request: CodeRequest, hasFailed: boolean, unreached?: string): Blame {
    const { session, folder } = this;
    const { sandbox } = this.workers;
    if (!sandbox) return {};
    const output = STREAMS.map((stream) => this.output.lastWords(stream)).join("\n");
    const { code, canInstall, isRemote = false } = request;
    const hasLinkedFiles = this.view?.hasLinkedFiles;
    return blockedBy({
      session,
      folder,
      sandbox,
      hasLinkedFiles,
      code,
      output,
      hasFailed,
      isRemote,
      canInstall,
      unreached,
    });
  }

  private stopForLimit(limit: string | undefined, run: ActiveRun): Stop | undefined {
    const { limits } = this.session;
    if (limit === "memory") return memoryStop(limits, run.request.memoryMb);
    if (limit === "disk") return diskStop(limits);
    if (limit === "device_full") return DEVICE_FULL;
    // Any failed shell cell suspects this limit, and where a look is slow the kernel does not hold it anyway.
    const isFull =
      limit === "processes" &&
      processTable.isExact &&
      tasksOf(this.workers.processes()) >= limits.processes * NEARLY_FULL;
    return isFull ? processStop(limits) : undefined;
  }

  /** A run can end before the watchdog has looked. Only a session at its limit waits for a measurement. */
  private async stopForDisk(): Promise<Stop | undefined> {
    const { bytes: limit, stop } = this.disk.limit;
    const isOver =
      this.disk.estimate > limit &&
      diskGrowthPast(limit, this.disk.beforeRun, await this.disk.measure()).hasGrown;
    return isOver ? stop : undefined;
  }
}

function unmeasurableLimits({ request }: ActiveRun): string[] | undefined {
  const names = [...(request.memoryMb ? ["max_memory_mb"] : []), ...(request.cpuSeconds ? ["max_cpu"] : [])];
  return names.length > 0 ? names : undefined;
}
