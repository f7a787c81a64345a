import { constants, copyFileSync } from "node:fs";
import { counted } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { JOURNAL_FILE, PINNED_JOURNAL_FILE } from "../files/session-folder.ts";
import type { Peer, Pinned, Standing } from "../link/protocol.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Idleness } from "./idleness.ts";
import type { Journal } from "./journal.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { Stop } from "./stops.ts";
import type { Workers } from "./workers.ts";

const CATCH_UP_MS = 2000;

/** What a device of a cluster needs of a supervisor, to save its folder and to give it up. None of it is a use. */
export class Moving {
  private catchingUp: Promise<unknown> | undefined;

  constructor(
    private readonly journal: Journal,
    private readonly checkpoints: Checkpoints,
    private readonly workers: Workers,
    private readonly queue: RunQueue,
    private readonly saver: Saver,
    private readonly idleness: Idleness,
  ) {}

  standing(): Standing {
    const isLive = this.workers.sandbox !== undefined || !this.queue.isIdle;
    return { isLive, isBusy: !this.queue.isIdle, isQuiet: !isLive || this.idleness.isSettled };
  }

  async pin(runIds: string[], catchesUp: boolean, peer: Peer | undefined): Promise<Pinned> {
    if (catchesUp) await within(CATCH_UP_MS, this.catchUp());
    this.checkpoints.keepUntil(peer?.gone());
    this.journal.mend();
    copyFileSync(JOURNAL_FILE, PINNED_JOURNAL_FILE, constants.COPYFILE_FICLONE);
    return {
      at: new Date().toISOString(),
      runIds: runIds.filter((runId) => this.journal.runs.has(runId)),
      mappedInodes: this.workers.processes().flatMap(({ pid }) => processTable.mappedInodes(pid)),
    };
  }

  async vacate(because: string, isForced: boolean): Promise<boolean> {
    if (!isForced && !this.queue.isIdle) return false;
    const stop: Stop = {
      verdict: "CANCELLED",
      occasion: `the session had to move, since ${because}`,
      blocked: {
        what: `the time for which a run is waited for when ${because}`,
        remedy: "Run what is left of it again. The session has moved with its files and variables.",
      },
    };
    for (const run of [...this.queue.active.values()].reverse()) this.queue.stop(run, stop);
    await this.queue.inTurn(async () => {
      // Where this fails, `recovered` names the runs since the checkpoint before.
      await this.saver.saveInFull().catch((error: unknown) => {
        if (!isForced) throw error;
      });
      const children = this.idleness.liveChildren();
      const ended = children > 0 ? `, and with it ${counted(children, "program")} that code had started` : "";
      await this.workers.close(`was ended to move the session, since ${because}${ended}`);
    });
    return true;
  }

  /** A session in constant use is never quiet, so its variables are saved between two runs. */
  private catchUp(): Promise<unknown> {
    this.catchingUp ??= this.queue
      .inTurn(() => this.saver.checkpoint({ mayBeAbandoned: false }))
      .catch(() => {})
      .finally(() => {
        this.catchingUp = undefined;
      });
    return this.catchingUp;
  }
}
