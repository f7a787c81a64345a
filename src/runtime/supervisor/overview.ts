import { messageOf } from "../../core/errors.ts";
import { sentences } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import { processTable } from "../../infra/processes/processes.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Answer } from "../link/protocol.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { DiskMeter } from "./disk-meter.ts";
import type { Journal } from "./journal.ts";
import type { Recovery } from "./recovery.ts";
import { summaryOf } from "./reports.ts";
import type { RunQueue } from "./run-queue.ts";
import type { RunReporter } from "./run-reporter.ts";
import type { Saver } from "./saver.ts";
import type { VariableLister } from "./variable-lister.ts";
import type { Workers } from "./workers.ts";

const RECENT_RUNS = 10;
const SAVE_WAIT_MS = 20_000;

interface Parts {
  folder: SessionFolder;
  journal: Journal;
  workers: Workers;
  queue: RunQueue;
  saver: Saver;
  reporter: RunReporter;
  recovery: Recovery;
  disk: DiskMeter;
  checkpoints: Checkpoints;
  variables: VariableLister;
}

/** Describes the session: its state, its variables and its latest runs. */
export class Overview {
  constructor(private readonly parts: Parts) {}

  status(): Answer<"status"> {
    const { workers, queue } = this.parts;
    const alive = workers.sandbox !== undefined;
    return { state: queue.active.size > 0 ? "busy" : alive ? "idle" : "hibernated", alive };
  }

  async inspect(): Promise<Answer<"inspect">> {
    const { journal, workers, queue, saver, disk, checkpoints, variables, reporter } = this.parts;
    const [listed, measured] = await Promise.all([
      variables.list(queue.isIdle && !saver.isSaving),
      within(2000, disk.measure()),
    ]);
    // The page asks every few seconds, which is too often for macOS's exact figure.
    const memoryOf = processTable.isExact ? processTable.exactMemory : processTable.roughMemory;
    const memoryBytes = workers.processes().reduce((sum, { pid }) => sum + memoryOf(pid), 0);
    return {
      state: this.status().state,
      ...listed,
      note: sentences(
        listed.note,
        saver.warning,
        journal.loss?.isDamage && journal.loss.why,
        await reporter.previews?.reminder(),
      ),
      runs: [...journal.runs.values()].slice(-RECENT_RUNS).reverse().map(summaryOf),
      memoryBytes: workers.sandbox?.isUnseen ? null : memoryBytes,
      diskBytes: measured ?? disk.estimate,
      checkpoint: checkpoints.latest(),
    };
  }

  async outline(saves: boolean): Promise<Answer<"outline">> {
    const { folder, journal, queue, saver, recovery, checkpoints, variables } = this.parts;
    const unsaved = saves ? await this.saveUnlessBusy() : undefined;
    const listed = await variables.list(queue.isIdle && !saver.isSaving);
    const { skipped_variables, note: damage } = await checkpoints.checkedContents();
    const runs = [...journal.runs.values()]
      .reverse()
      .filter(({ outcome }, index) => index < RECENT_RUNS || !outcome);
    return {
      state: this.status().state,
      workdir: folder.workdir,
      variables: listed.variables.map(({ name }) => name),
      checkpointAt: checkpoints.latest()?.at ?? null,
      skipped: skipped_variables,
      unsaved,
      loss: sentences(recovery.unsavedLoss(), damage),
      runs: runs.map(summaryOf),
    };
  }

  /** Saves the variables, or returns why they were not saved. */
  private async saveUnlessBusy(): Promise<string | undefined> {
    const { queue, saver } = this.parts;
    if (queue.active.size > 0) return "it is busy.";
    const saving = queue.inTurn(() => saver.saveInFull());
    const outcome = saving.then(
      () => ({ failure: undefined }),
      (error: unknown) => ({ failure: messageOf(error) }),
    );
    return ((await within(SAVE_WAIT_MS, outcome)) ?? { failure: "saving them is still under way." }).failure;
  }
}
