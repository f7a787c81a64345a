import { asRefusal, Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { quote, sentences, shorten } from "../../core/text.ts";
import type { RunReport } from "../../device/device.ts";
import { forwardOperations } from "../../device/operations.ts";
import type { Restored } from "../../device/snapshot-device.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { ServedCopies } from "../wire/copies.ts";
import type { Host } from "../wire/host-api.ts";
import { NotOwner } from "../wire/outcome.ts";
import type { Backups } from "./backups.ts";
import type { ChangeLog, LoggedChange } from "./change-log.ts";
import type { Lease } from "./lease.ts";
import type { OwnedSession } from "./owned-session.ts";
import type { OwnedSessions } from "./owned-sessions.ts";

const CODE_KEPT = 200;
const PEEK = { waitMs: 0, mostBytes: 100, isPeek: true };

interface Parts {
  runtime: Runtime;
  snapshots: Host["snapshots"];
  owned: OwnedSessions;
  lease: Lease;
  changeLog: ChangeLog;
  backups: Backups;
}

/** What a device serves over NATS: the local device, for the sessions that it owns or can claim. */
export function hostedDevice({ runtime, snapshots, owned, lease, changeLog, backups }: Parts): Host {
  const local = runtime.device;

  /** For work that neither claims the session nor keeps it here. */
  async function peek<T>(sessionId: string, work: () => Promise<T>): Promise<T> {
    await lease.require();
    const session = owned.byId.get(sessionId);
    const answer = session && { value: await work() };
    if (answer && owned.byId.get(sessionId) === session) return answer.value;
    throw new NotOwner("The session is not on this device.");
  }

  const forwarded = forwardOperations(({ sessionId, wakes, change, passTo }) => {
    const work = () => passTo(local);
    if (!wakes) return peek(sessionId, work);
    return owned.use(sessionId, (session) => (change ? changing(session, change, work) : work()));
  });

  /** Logs a change before it can have any effect. A change that is refused with no effect leaves the log again. */
  async function logged<T>(
    session: OwnedSession,
    entry: LoggedChange,
    work: () => Promise<T>,
    hadNoEffect: () => Promise<boolean>,
  ): Promise<T> {
    return session.withChange(entry.id, async () => {
      await changeLog.enter(session, entry);
      return work().catch(async (error: unknown) => {
        if (error instanceof Refusal && (await hadNoEffect())) await changeLog.remove(session, [entry.id]);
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
    const entry = { id, language, code: shorten(code, CODE_KEPT), submittedAt: new Date().toISOString() };
    const isUnknown = () =>
      local.inspectRun(sessionId, id, PEEK).then(
        () => false,
        (error: unknown) => asRefusal(error).code === "not_found",
      );
    return owned.use(sessionId, async (session) =>
      withWarning(session, await logged(session, entry, work, isUnknown)),
    );
  }

  /** The journal decides, since it outlasts this process and knows which report a caller has had. */
  function untoldLoss(session: OwnedSession | undefined): string | undefined {
    if (!session?.mayHaveLoss) return undefined;
    const loss = runtime.untoldLossIn(session.sessionId);
    session.mayHaveLoss = loss !== undefined;
    return loss;
  }

  function changing<T>(session: OwnedSession, change: string, work: () => Promise<T>): Promise<T> {
    const entry = { id: `change_${newToken()}`, change, submittedAt: new Date().toISOString() };
    return logged(
      session,
      entry,
      () => work().finally(() => session.changes++),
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
    const complete = (session: OwnedSession) =>
      session.inTurn(async () => {
        const restored = made ?? (await snapshots.fork(snapshotId, sessionId, ...rest));
        await backups.saveNow(session, { checks: true });
        return restored;
      });
    return owned.use(sessionId, complete, make).catch(async (error: unknown) => {
      if (made && !(error instanceof NotOwner)) await owned.remove(sessionId).catch(() => {});
      throw error;
    });
  }

  const copies = new ServedCopies({
    copyFiles: (sessionId, request, observer) =>
      owned.use(sessionId, (session) => {
        const copy = () => local.copyFiles(sessionId, request, observer);
        return request.direction === "in"
          ? changing(session, `the copy to ${quote(request.workdirPath)}`, copy)
          : copy();
      }),
  });

  return {
    ...forwarded,
    requireRunsCode: () => local.requireRunsCode(),
    newSetup: (family) => runtime.newSetup(family),
    // A new session needs no backup: its record, which is in the database, is all that it has to lose.
    createSession(request) {
      const create = () => local.createSession(request);
      return owned.use(request.sessionId, create, create);
    },
    removeSession: (sessionId) => owned.remove(sessionId),

    // The operations below need more than forwarding.
    async sessionStatus(sessionId) {
      const status = await forwarded.sessionStatus(sessionId);
      return status && { ...status, note: untoldLoss(owned.byId.get(sessionId)) };
    },
    inspectRun: (sessionId, ...rest) =>
      owned.use(sessionId, async (session) =>
        withWarning(session, await local.inspectRun(sessionId, ...rest)),
      ),
    outlineSession: (sessionId, saves) =>
      owned.use(sessionId, async (session) => {
        const outline = await local.outlineSession(sessionId, saves);
        try {
          if (saves) await backups.save(session, { checks: true });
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
    install: (sessionId, runId, wanted, ...rest) =>
      running(sessionId, runId, "install", `install ${wanted.name}`, () =>
        local.install(sessionId, runId, wanted, ...rest),
      ),

    copyTurn: (...all) => copies.answer(...all),
    snapshots: {
      save: (sessionId, ...rest) => owned.use(sessionId, () => snapshots.save(sessionId, ...rest)),
      fork,
      rollBack: (snapshotId, sessionId, ...rest) =>
        owned.use(sessionId, (session) =>
          session.inTurn(async () => {
            const restored = await changing(session, `the roll-back to ${snapshotId}`, () =>
              snapshots.rollBack(snapshotId, sessionId, ...rest),
            );
            await backups.saveNow(session, { checks: true });
            return restored;
          }),
        ),
    },
    storage: {
      sessionDisk: (sessionId) => peek(sessionId, () => local.storage.sessionDisk(sessionId)),
      lastWorkAt: (sessionId) => peek(sessionId, () => local.storage.lastWorkAt(sessionId)),
    },
  };
}

function withWarning({ saveFailure }: OwnedSession, report: RunReport): RunReport {
  if (!saveFailure) return report;
  const warning = `The session's last backup to the cluster's store failed, so losing its device would lose the work since the one before. ${saveFailure}`;
  return { ...report, note: sentences(report.note, warning) };
}
