/** How code above the runtime, such as the cluster's, takes part in a supervisor's process. `src/supervisor.ts` plugs it in. */
import { constants, copyFileSync } from "node:fs";
import type { Blocked } from "../../device/device.ts";
import { JOURNAL_FILE, PINNED_JOURNAL_FILE, type SessionFolder } from "../files/session-folder.ts";
import { settleUnlessDamaged } from "../view/project-copies.ts";
import type { View } from "../view/view.ts";
import type { Checkpoints } from "./checkpoints.ts";
import type { Journal } from "./journal.ts";
import type { RunQueue } from "./run-queue.ts";
import type { Saver } from "./saver.ts";
import type { UndoPoints } from "./undo-points.ts";
import type { Workers } from "./workers.ts";

export type { Peer } from "../link/protocol.ts";

export interface Extension {
  /** Served on the supervisor's socket, with a `Peer` after their arguments. Answers are not masked, so they must hold no text of the session's. */
  operations: Record<string, (...args: never[]) => Promise<unknown>>;
  /** Called before each run, and before each tick. In a cluster, a supervisor ticks four times a second. */
  beforeWork(): void;
}

/** All that an extension can do to its session. None of it counts as a use of the session. */
export interface SessionControls {
  /** Where the session lies, and whether it still does. */
  readonly folder: Pick<SessionFolder, "home" | "exists" | "readRecord">;
  /** Whether a run or other work has the workers, or waits for them. */
  isBusy(): boolean;
  /** Whether the journal knows this run. */
  hasRun(runId: string): boolean;
  /** Saves the variables, after the runs that are queued now. */
  checkpoint(): Promise<void>;
  /** Records the view's changes with their bases, so that a copy of the folder has them. */
  settleView(): Promise<void>;
  /** Copies the journal aside, and keeps the checkpoints that it names until `released`. Gives the files that code has mapped. */
  pinFolder(released: Promise<unknown> | undefined): Promise<{ mappedInodes: number[] }>;
  /** Cancels every unfinished run. `occasion` and `blocked` tell its caller why. */
  cancelRuns(occasion: string, blocked: Blocked): void;
  /** Saves in full and ends the sandbox. `why` completes "The last worker ...", given how many of code's programs end too. */
  hibernate(evenIfUnsaved: boolean, why: (programs: number) => string): Promise<void>;
}

interface Parts {
  folder: SessionFolder;
  journal: Journal;
  checkpoints: Checkpoints;
  workers: Workers;
  queue: RunQueue;
  saver: Saver;
  undo: UndoPoints;
  view: View | undefined;
}

export function controlsOf({
  folder,
  journal,
  checkpoints,
  workers,
  queue,
  saver,
  undo,
  view,
}: Parts): SessionControls {
  return {
    folder,
    isBusy: () => !queue.isIdle,
    hasRun: (runId) => journal.runs.has(runId),
    async checkpoint() {
      await queue.inTurn(() => saver.checkpoint({ mayBeAbandoned: false }));
    },
    settleView: async () => void (await settleUnlessDamaged(view)),
    async pinFolder(released) {
      checkpoints.keepUntil(released);
      undo.kept.pinForCopy(released);
      journal.mend();
      copyFileSync(JOURNAL_FILE, PINNED_JOURNAL_FILE, constants.COPYFILE_FICLONE);
      return { mappedInodes: await workers.mappedInodes() };
    },
    cancelRuns(occasion, blocked) {
      for (const run of [...queue.active.values()].reverse())
        queue.stop(run, { verdict: "CANCELLED", occasion, blocked });
    },
    hibernate: (evenIfUnsaved, why) =>
      queue.inTurn(async () => {
        // If the save fails, `recovered` names the runs since the checkpoint before.
        await saver.saveInFull().catch((error: unknown) => {
          if (!evenIfUnsaved) throw error;
        });
        await workers.close(why(workers.liveChildren()));
      }),
  };
}
