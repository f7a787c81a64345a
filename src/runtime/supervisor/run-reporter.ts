import { Refusal } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { RunReport, RunView, SessionRecord } from "../../device/device.ts";
import { noSuchRun } from "../../device/missing.ts";
import { workerOf } from "../../workers/languages.ts";
import type { Answer, Peer } from "../link/protocol.ts";
import type { OutputStore } from "../output/output-store.ts";
import type { ActiveRun } from "./active-run.ts";
import type { Journal, RunRecord } from "./journal.ts";
import type { Meanwhile } from "./meanwhile.ts";
import { Previews } from "./previews.ts";
import type { Recovery } from "./recovery.ts";
import { reportOnActive, reportOnFinished } from "./reports.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Runner } from "./runner.ts";
import type { Saver } from "./saver.ts";
import { KILL_AFTER_MS } from "./worker.ts";
import type { Workers } from "./workers.ts";

interface Parts {
  session: SessionRecord;
  journal: Journal;
  output: OutputStore;
  workers: Workers;
  queue: RunQueue;
  runner: Runner;
  saver: Saver;
  recovery: Recovery;
  meanwhile: Meanwhile;
}

/** Tells a caller how a run stands, and notes what that caller has then been told. */
export class RunReporter {
  previews: Previews | undefined;
  /** The latest run, if its caller is on this machine, where a link to a server is of use. */
  private runWithLinks: string | undefined;

  constructor(private readonly parts: Parts) {}

  noteStart({ request }: ActiveRun): void {
    const isLocal = request.language !== "install" && !request.isRemote && !this.parts.session.workdirs;
    this.runWithLinks = isLocal ? request.runId : undefined;
  }

  async report(runId: string, view: RunView, waitMs: number, peer?: Peer): Promise<RunReport> {
    const { session, output, workers, queue, runner, saver } = this.parts;
    const record = this.recordOf(runId);
    const run = queue.active.get(runId);
    if (run && waitMs > 0) await within(waitMs, run.finished.promise);
    if (run === runner.current && view.waitMs === 0) workers.displays.flush();
    const report =
      run && !record.outcome
        ? reportOnActive(run, queue.isWaiting(run), output, view)
        : reportOnFinished(record, output, view);
    // Nobody reads the answer to a cancelled call, or one that only feeds a progress notification.
    const isRead = record.outcome ? record.outcome.verdict !== "CANCELLED" : view.waitMs === 0;
    if (isRead && !view.isPeek && !peer?.isGone) this.noteToldWith(record);
    const links = this.noteOnServers(report, view);
    report.note = sentences(report.note, saver.warning);
    if (links) report.note = [await links, report.note].filter(Boolean).join("\n");
    return session.throwAway ? { ...report, throw_away: true } : report;
  }

  async cancel(runId: string): Promise<Answer<"cancelRun">> {
    const { workers, queue, recovery } = this.parts;
    await queue.cancel(runId);
    const record = this.recordOf(runId);
    const run = queue.active.get(runId);
    const worker = workers.find(workerOf(record.language));
    if (run) await within(2 * KILL_AFTER_MS, run.finished.promise);
    const wasKilled = run && record.output && worker && workers.find(worker.name) !== worker;
    const verdict = record.outcome?.verdict ?? run?.stoppedBy?.verdict;
    return {
      cancelled: verdict === "CANCELLED",
      state: record.outcome ? "finished" : "running",
      note: wasKilled ? recovery.costOfDeath(worker.name) : undefined,
    };
  }

  private noteOnServers(report: RunReport, { isPeek }: RunView): Promise<string> | undefined {
    const { sandbox } = this.parts.workers;
    if (!sandbox || report.run_id !== this.runWithLinks) return undefined;
    if (this.previews?.sandbox !== sandbox) this.previews = new Previews(this.parts.session, sandbox);
    return this.previews.noteFor(report, isPeek);
  }

  private noteToldWith(record: RunRecord): void {
    const { journal, recovery, meanwhile } = this.parts;
    const { recovered, by } = record;
    const hasCost =
      journal.loss || (recovered && recovered.lost_run_count + recovered.skipped_variables.length > 0);
    if (recovery.noteToldWith(record) && hasCost && recovered && by) meanwhile.noteRecovered(recovered, by);
    meanwhile.noteToldWith(record);
  }

  private recordOf(runId: string): RunRecord {
    const { journal } = this.parts;
    const record = journal.runs.get(runId);
    if (record) return record;
    const { code, message, remedy } = noSuchRun(runId);
    const damage = journal.wasDamaged ? " The session's journal was damaged, and may have lost it." : "";
    const hasOlder = journal.lastNumber > journal.runs.size;
    throw new Refusal(
      code,
      message + damage,
      hasOlder ? `${remedy} session_history has the older runs.` : remedy,
    );
  }
}
