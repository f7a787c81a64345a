import { sentences, shorten } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Skipped } from "../../device/runs.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Journal, WorkerRecord } from "./journal.ts";
import type { Worker } from "./worker.ts";
import { NO_VARIABLES, readRows, readVariables, type Saved, type VariableList } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

const DESCRIBE_MS = 2000;
const NAMES_SHOWN = 300;

type Listed = VariableList & { lost?: Skipped[]; note?: string | undefined };

/** The variables that a worker had when it saved, and that its checkpoint does not hold. */
export function unsavedIn(saved: Saved | undefined): Skipped[] {
  const [had, kept] = [
    new Set(saved?.described.variables.map(({ name }) => name)),
    new Set(saved?.variables),
  ];
  return saved?.skipped_variables.filter(({ name }) => had.has(name) && !kept.has(name)) ?? [];
}

export function lostLine(lost: Skipped[]): string | undefined {
  const names = shorten(lost.map(({ name }) => name).join(", "), NAMES_SHOWN);
  return names ? `These could not be saved, and are lost: ${names}.` : undefined;
}

/** Lists a session's variables without waking it or waiting for its run. */
export class VariableLister {
  private readonly lastSeen = new WeakMap<Worker, { list: VariableList; afterRun: number }>();
  /** Each checkpoint is checked for damage once, because the page asks often and a checkpoint can be large. */
  private readonly damages = new WeakMap<WorkerRecord, Promise<string | undefined>>();

  constructor(
    private readonly workers: Workers,
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
  ) {}

  async list(mayAskWorkers: boolean): Promise<Listed> {
    const lists = await Promise.all(
      [...this.journal.workers].map(async ([workerName, record]) => {
        const list = await this.listOf(workerName, record, mayAskWorkers);
        return {
          ...list,
          variables: list.variables.map((variable) => ({ ...variable, language: workerName })),
        };
      }),
    );
    return {
      variables: lists.flatMap(({ variables }) => variables),
      variableCount: lists.reduce((sum, { variableCount }) => sum + variableCount, 0),
      lost: lists.flatMap(({ lost = [] }) => lost),
      note: lists.flatMap(({ note }) => note ?? []).join(" ") || undefined,
    };
  }

  private async listOf(workerName: string, record: WorkerRecord, mayAskWorker: boolean): Promise<Listed> {
    const worker = this.workers.find(workerName);
    if (!worker || record.lostBecause) {
      const damage = await this.damageOf(workerName, record);
      if (damage) return { ...NO_VARIABLES, note: `${damage} Its variables are lost.` };
      const note = `The ${workerName} worker ${record.lostBecause}. These are the variables of its last checkpoint, if any.`;
      const summary = this.checkpoints.summaryOf(workerName);
      const { variables, variableCount } = summary?.described ?? NO_VARIABLES;
      const lost = unsavedIn(summary);
      const gone = new Set(lost.map(({ name }) => name));
      return {
        variables: variables.filter(({ name }) => !gone.has(name)),
        variableCount: variableCount - gone.size,
        lost,
        note: sentences(note, lostLine(lost)),
      };
    }
    if (mayAskWorker) await this.describe(worker);
    const seen = this.lastSeen.get(worker);
    if (seen?.afterRun === this.journal.lastStartedIn(workerName)) return seen.list;
    const list = seen?.list ?? this.checkpoints.summaryOf(workerName)?.described;
    const note = `The ${workerName} worker is busy, so ${list ? "these are the variables as last seen" : "its variables are not known"}.`;
    return { ...(list ?? NO_VARIABLES), note };
  }

  private damageOf(workerName: string, record: WorkerRecord): Promise<string | undefined> {
    const damage = this.damages.get(record) ?? this.checkpoints.damageOf(workerName);
    this.damages.set(record, damage);
    return damage;
  }

  /** Call only while no worker has a run. */
  async firstRows(rowsOf: string): Promise<string[][] | null> {
    const asked = this.workers.find("python3")?.ask({ op: "describe", rowsOf });
    const answer = asked && (await within(DESCRIBE_MS, asked));
    return answer?.reply ? readRows(answer.reply) : null;
  }

  /** Call only while the worker has no run. */
  async describe(worker: Worker): Promise<VariableList | undefined> {
    const afterRun = this.journal.lastStartedIn(worker.name);
    const answer = await within(DESCRIBE_MS, worker.ask({ op: "describe" }));
    const list = answer?.reply && readVariables(answer.reply);
    if (list) this.lastSeen.set(worker, { list, afterRun });
    return list;
  }
}
