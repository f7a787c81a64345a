import { within } from "../../../core/timing.ts";
import type { RunQueue } from "./run-queue.ts";
import { readVariables, type VariableList } from "./worker-replies.ts";
import type { Workers } from "./workers.ts";

const DESCRIBE_MS = 2000;
const NONE: VariableList = { variables: [], variableCount: 0 };

/** A worker that is running code cannot answer, so the last answer is kept. */
export class VariableLister {
  private last: VariableList | undefined;

  constructor(
    private readonly workers: Workers,
    private readonly queue: RunQueue,
  ) {}

  async list(): Promise<VariableList & { note?: string }> {
    const fresh = this.queue.active.size === 0 ? await this.queue.inTurn(() => this.describe()) : undefined;
    this.last = fresh ?? this.last;
    if (!this.last) return { ...NONE, note: "The worker is busy, so its variables are not known." };
    return fresh ?? { ...this.last, note: "The worker is busy, so these are the variables as last seen." };
  }

  private async describe(): Promise<VariableList | undefined> {
    const worker = this.workers.find("python3");
    if (!worker) return NONE;
    const answer = await within(DESCRIBE_MS, worker.ask({ op: "describe" }));
    if (!answer) worker.nudge();
    return answer?.reply && readVariables(answer.reply);
  }
}
