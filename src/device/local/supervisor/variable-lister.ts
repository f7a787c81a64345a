import { within } from "../../../core/timing.ts";
import { DEFAULT_LANGUAGE } from "../../../workers/languages.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Journal } from "./journal.ts";
import type { Worker } from "./worker.ts";
import { NO_VARIABLES, readVariables, type VariableList } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

const DESCRIBE_MS = 2000;

/** Lists a session's variables without waking it or waiting for its run. */
export class VariableLister {
  private readonly lastSeen = new WeakMap<Worker, { list: VariableList; afterRun: number }>();

  constructor(
    private readonly workers: Workers,
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
  ) {}

  async list(mayAskWorker: boolean): Promise<VariableList & { note?: string }> {
    const record = this.journal.workers.get(DEFAULT_LANGUAGE);
    const worker = this.workers.find(DEFAULT_LANGUAGE);
    const saved = () => this.checkpoints.summaryOf(DEFAULT_LANGUAGE)?.described;
    if (!record) return NO_VARIABLES;
    if (!worker || record.lostBecause) {
      const note = `The worker ${record.lostBecause}. These are the variables of its last checkpoint, if any.`;
      return { ...(saved() ?? NO_VARIABLES), note };
    }
    if (mayAskWorker) await this.describe(worker);
    const seen = this.lastSeen.get(worker);
    if (seen?.afterRun === this.journal.lastStarted) return seen.list;
    const list = seen?.list ?? saved();
    const note = `The worker is busy, so ${list ? "these are the variables as last seen" : "its variables are not known"}.`;
    return { ...(list ?? NO_VARIABLES), note };
  }

  /** Call only while the worker has no run. */
  async describe(worker: Worker): Promise<VariableList | undefined> {
    const afterRun = this.journal.lastStarted;
    const answer = await within(DESCRIBE_MS, worker.ask({ op: "describe" }));
    const list = answer?.reply && readVariables(answer.reply);
    if (list) this.lastSeen.set(worker, { list, afterRun });
    return list;
  }
}
