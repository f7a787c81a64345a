/** The cluster's code inside a supervisor. It lets a device back a session up, move it, and pause it. */
import { counted } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Extension, Peer, SessionControls } from "../../runtime/supervisor/extension.ts";
import { pauseWithoutLease } from "./pause.ts";

const CATCH_UP_MS = 2000;

/** What a device asks of its supervisors. They outlive it, so each name keeps its arguments and its meaning. */
export type ClusterOperations = {
  /** Keeps the folder fit to copy until the connection closes, while runs go on. `catchesUp` checkpoints first. */
  pin(runIds: string[], catchesUp: boolean, peer?: Peer): Promise<Pinned>;
  /** Hibernates the session for a move. Gives false while it is busy, unless `isForced` cancels its runs. */
  vacate(because: string, isForced: boolean): Promise<boolean>;
};

export interface Pinned {
  at: string;
  /** Which of the runs that were asked about the pinned journal holds. */
  runIds: string[];
  mappedInodes: number[];
}

export function clusterExtension(session: SessionControls): Extension {
  let catchingUp: Promise<unknown> | undefined;

  /** A session in constant use is never quiet, so its variables are saved between two runs. */
  function catchUp(): Promise<unknown> {
    catchingUp ??= session
      .checkpoint()
      .catch(() => {})
      .finally(() => {
        catchingUp = undefined;
      });
    return catchingUp;
  }

  const operations: ClusterOperations = {
    async pin(runIds, catchesUp, peer) {
      if (catchesUp) await within(CATCH_UP_MS, catchUp());
      await session.settleView();
      const { mappedInodes } = await session.pinFolder(peer?.gone());
      return { at: new Date().toISOString(), runIds: runIds.filter(session.hasRun), mappedInodes };
    },

    async vacate(because, isForced) {
      if (!isForced && session.isBusy()) return false;
      session.cancelRuns(`the session had to move, since ${because}`, {
        what: `the time for which a run is waited for when ${because}`,
        remedy: "Run what is left of it again. The session has moved with its files and variables.",
      });
      await session.hibernate(isForced, (programs) => {
        const ended =
          programs > 0 ? `, and with it ${counted(programs, "program")} that code had started` : "";
        return `was ended to move the session, since ${because}${ended}`;
      });
      return true;
    },
  };

  return { operations, beforeWork: () => pauseWithoutLease(session.folder) };
}
