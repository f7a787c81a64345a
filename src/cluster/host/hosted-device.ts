import { asRefusal, Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { quote, shorten } from "../../core/text.ts";
import type { RunReport } from "../../device/device.ts";
import type { Restored } from "../../device/snapshot-device.ts";
import type { LocalDevice } from "../../runtime/local/local-device.ts";
import { ServedCopies } from "../copying/served-copies.ts";
import { type Host, NotOwner } from "../seams.ts";
import type { Checkpointer } from "./checkpointer.ts";
import type { Holding } from "./holding.ts";
import type { Holdings } from "./holdings.ts";
import type { Lease } from "./lease.ts";
import type { Deed, Ledger } from "./ledger.ts";

const CODE_KEPT = 200;
const PEEK = { waitMs: 0, mostBytes: 100, isPeek: true };

export interface HostParts {
  local: LocalDevice;
  snapshots: Host["snapshots"];
  holdings: Holdings;
  lease: Lease;
  ledger: Ledger;
  checkpointer: Checkpointer;
}

/** The local device, for the sessions that this one owns or can claim. */
export function hostedDevice({ local, snapshots, holdings, lease, ledger, checkpointer }: HostParts): Host {
  /** Claims the session. */
  const using =
    <Args extends unknown[], T>(method: (sessionId: string, ...args: Args) => Promise<T>) =>
    (sessionId: string, ...args: Args) =>
      holdings.use(sessionId, () => method(sessionId, ...args));

  /** Neither claims it nor keeps it. */
  const looking =
    <Args extends unknown[], T>(method: (sessionId: string, ...args: Args) => Promise<T>) =>
    async (sessionId: string, ...args: Args) => {
      await lease.require();
      const holding = holdings.held.get(sessionId);
      const answer = holding && { value: await method(sessionId, ...args) };
      if (answer && holdings.held.get(sessionId) === holding) return answer.value;
      throw new NotOwner("The session is not on this device.");
    };

  /** The ledger has the deed before it can have any effect. It forgets one that was refused without any. */
  async function entered<T>(
    holding: Holding,
    deed: Deed,
    work: () => Promise<T>,
    hadNoEffect: () => Promise<boolean>,
  ): Promise<T> {
    return holding.withDeed(deed.id, async () => {
      await ledger.enter(holding, deed);
      return work().catch(async (error: unknown) => {
        if (error instanceof Refusal && (await hadNoEffect())) await ledger.strike(holding, [deed.id]);
        throw error;
      });
    });
  }

  function running(
    sessionId: string,
    id: string,
    language: string,
    code: string,
    work: () => Promise<RunReport>,
  ) {
    const deed = { id, language, code: shorten(code, CODE_KEPT), submittedAt: new Date().toISOString() };
    const isUnknown = () =>
      local.inspectRun(sessionId, id, PEEK).then(
        () => false,
        (error: unknown) => asRefusal(error).code === "not_found",
      );
    return holdings.use(sessionId, async (holding) => {
      const report = await entered(holding, deed, work, isUnknown);
      if (report.recovered) holding.untoldLoss = undefined;
      return withWarning(holding, report);
    });
  }

  function changing<T>(holding: Holding, change: string, work: () => Promise<T>): Promise<T> {
    const deed = { id: `change_${newToken()}`, change, submittedAt: new Date().toISOString() };
    return entered(
      holding,
      deed,
      () => work().finally(() => holding.changes++),
      async () => true,
    );
  }

  async function fork(
    ...[snapshotId, sessionId, ...rest]: Parameters<Host["snapshots"]["fork"]>
  ): Promise<Restored> {
    let made: Restored | undefined;
    const make = async () => {
      made = await snapshots.fork(snapshotId, sessionId, ...rest);
      return made.session;
    };
    const complete = (holding: Holding) =>
      holding.inTurn(async () => {
        const restored = made ?? (await snapshots.fork(snapshotId, sessionId, ...rest));
        await checkpointer.saveNow(holding, { checks: true });
        return restored;
      });
    return holdings.use(sessionId, complete, make).catch(async (error: unknown) => {
      if (made && !(error instanceof NotOwner)) await holdings.remove(sessionId).catch(() => {});
      throw error;
    });
  }

  const copies = new ServedCopies({
    copyFiles: (sessionId, request, observer) =>
      holdings.use(sessionId, (holding) => {
        const copy = () => local.copyFiles(sessionId, request, observer);
        return request.direction === "in"
          ? changing(holding, `the copy to ${quote(request.workdirPath)}`, copy)
          : copy();
      }),
  });

  return {
    requireRunsCode: () => local.requireRunsCode(),
    newSetup: (family) => local.sessions.newSetup(family),
    // Its record is in the database, and that is all that a new session has to lose.
    createSession(request) {
      const create = () => local.createSession(request);
      return holdings.use(request.sessionId, create, create);
    },
    removeSession: (sessionId) => holdings.remove(sessionId),
    sessionStatus: looking(async (sessionId) => {
      const status = await local.sessionStatus(sessionId);
      return status && { ...status, note: holdings.held.get(sessionId)?.untoldLoss };
    }),
    sessionUse: looking(local.sessionUse.bind(local)),
    startSession: using(local.startSession.bind(local)),
    setShare: (sessionId, share, wakes) =>
      (wakes ? using : looking)(local.setShare.bind(local))(sessionId, share, wakes),
    inspectSession: using(local.inspectSession.bind(local)),
    inspectRun: (sessionId, ...rest) =>
      holdings.use(sessionId, async (holding) =>
        withWarning(holding, await local.inspectRun(sessionId, ...rest)),
      ),
    cancelRun: using(local.cancelRun.bind(local)),
    listFiles: using(local.listFiles.bind(local)),
    readFile: using(local.readFile.bind(local)),
    outlineSession: (sessionId, saves) =>
      holdings.use(sessionId, async (holding) => {
        const outline = await local.outlineSession(sessionId, saves);
        try {
          if (saves) await checkpointer.save(holding, { checks: true });
          return outline;
        } catch (error) {
          if (error instanceof NotOwner) throw error;
          return { ...outline, unsaved: `they are only on its device. ${asRefusal(error).message}` };
        }
      }),
    run: (sessionId, request, view) =>
      running(sessionId, request.runId, request.language, request.code, () =>
        local.run(sessionId, request, view),
      ),
    install: (sessionId, runId, wanted, view) =>
      running(sessionId, runId, "install", `install ${wanted.name}`, () =>
        local.install(sessionId, runId, wanted, view),
      ),
    writeFile: (sessionId, path, base64) =>
      holdings.use(sessionId, (holding) =>
        changing(holding, `the write to ${quote(path)}`, () => local.writeFile(sessionId, path, base64)),
      ),
    copyTurn: (...all) => copies.answer(...all),
    snapshots: {
      save: using(snapshots.save.bind(snapshots)),
      fork,
      rollBack: (snapshotId, sessionId, ...rest) =>
        holdings.use(sessionId, (holding) =>
          holding.inTurn(async () => {
            const restored = await changing(holding, `the roll-back to ${snapshotId}`, () =>
              snapshots.rollBack(snapshotId, sessionId, ...rest),
            );
            holding.untoldLoss = undefined;
            await checkpointer.saveNow(holding, { checks: true });
            return restored;
          }),
        ),
    },
    storage: {
      sessionDisk: looking(local.storage.sessionDisk.bind(local.storage)),
      lastWorkAt: looking(local.storage.lastWorkAt.bind(local.storage)),
    },
  };
}

function withWarning({ saveFailure }: Holding, report: RunReport): RunReport {
  if (!saveFailure) return report;
  const warning = `The session's last checkpoint to the cluster's store failed, so losing its device would lose the work since the one before. ${saveFailure}`;
  return { ...report, note: [report.note, warning].filter(Boolean).join(" ") };
}
