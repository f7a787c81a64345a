import { join } from "node:path";
import { asRefusal } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import { type Arrival, PORTABLE_NAMES } from "../../runtime/runtime.ts";
import type { Backup } from "../format.ts";
import { CLUSTER_FORMAT } from "../format.ts";
import type { BackupStore } from "../store/backup-store.ts";
import type { ClusterOperations } from "../supervisor/extension.ts";
import { DEVICE_FOLDER } from "../supervisor/pause.ts";
import type { ChangeLog, LoggedChange } from "./change-log.ts";
import type { OwnedSession } from "./owned-session.ts";
import type { Claimed, Placements } from "./placements.ts";

const MOST_NAMED_PATHS = 10;

interface SaveOptions {
  /** Checkpoints the variables first, for a session that has been too busy to do so itself. */
  catchesUp?: boolean;
  /** Reads back the blobs that S3 has already. This is always done for a hibernated session, whose folder is deleted next. */
  checks?: boolean;
}

/** Where an arriving session's folder is built, before it is moved among the sessions whole. */
export function arrivalsIn(home: string): string {
  return join(home, DEVICE_FOLDER, "arriving");
}

/** Backs a session's folder up to S3, and restores it from there. */
export class Backups {
  constructor(
    private readonly runtime: Runtime,
    private readonly home: string,
    private readonly store: BackupStore,
    private readonly placements: Placements,
    private readonly changeLog: ChangeLog,
  ) {}

  /** Backs the session up. Its runs go on meanwhile. */
  save(session: OwnedSession, options: SaveOptions = {}): Promise<void> {
    return session.inTurn(() => this.saveNow(session, options));
  }

  /** Like `save`, for a caller that is inside `session.inTurn` already. */
  async saveNow(session: OwnedSession, options: SaveOptions): Promise<void> {
    try {
      await this.write(session, options);
      session.saveFailure = undefined;
    } catch (error) {
      session.saveFailure = asRefusal(error).message;
      throw error;
    }
  }

  private async write(
    session: OwnedSession,
    { catchesUp = false, checks = false }: SaveOptions,
  ): Promise<void> {
    const { sessionId } = session;
    const { runtime } = this;
    const folder = runtime.folderOf(sessionId);
    const disk = await runtime.device.storage.sessionDisk(sessionId);
    // These figures stand for the session once it lies only in S3, which has no copy of the project.
    disk.session_files = Math.max(0, disk.session_files - runtime.projectBytesIn(sessionId));
    const entries = (await this.changeLog.read(sessionId)).map(({ id }) => id);
    const ended = session.endedAmong(entries);
    const { isLive } = await session.activity();
    const version = session.version(isLive);
    const lastWorkAt = await runtime.device.storage.lastWorkAt(sessionId);
    let pinned = { at: "", runIds: [] as string[] };
    await this.store.save(sessionId, folder.path, {
      limits: folder.readRecord()?.limits,
      checks: checks || !isLive,
      includes: (name) => PORTABLE_NAMES.includes(name),
      whileReading: (read) =>
        runtime.withExtension<ClusterOperations, void>(sessionId, async (ask, checkStillPinned) => {
          const answer = await ask("pin", entries, catchesUp);
          pinned = answer;
          await read(answer.mappedInodes, runtime.projectCopiesIn(sessionId));
          checkStillPinned();
        }),
      commit: async (tx, pages, skipped) => {
        const leftOut = describeLeftOut(skipped);
        const backup = { format: CLUSTER_FORMAT, at: pinned.at, pages, leftOut, disk, lastWorkAt };
        await this.placements.noteBackup(tx, session, backup);
        await this.changeLog.remove(session, [...ended, ...pinned.runIds], tx);
      },
    });
    session.savedVersion = version;
    session.savedAt = performance.now();
  }

  /** Makes the session's folder on this device, and has its journal say what the backup lacks. */
  async restore({ sessionId, backup, record, lostDevice }: Claimed): ReturnType<Runtime["receive"]> {
    const draftPath = join(arrivalsIn(this.home), sessionId);
    const { at = "", leftOut } = backup ?? {};
    return this.runtime.receive({
      record,
      draftPath,
      fetch: async () => backup && this.store.restore(backup.pages, draftPath),
      omission: leftOut
        ? { why: `The session woke from its checkpoint of ${at}.`, checkpointAt: at, leftOut }
        : undefined,
      lostWork:
        lostDevice === null ? undefined : lostWith(lostDevice, backup, await this.changeLog.read(sessionId)),
    });
  }
}

function lostWith(
  deviceName: string,
  backup: Backup | undefined,
  since: LoggedChange[],
): Arrival["lostWork"] {
  const device = `The device ${quote(deviceName)}`;
  const outcome = backup
    ? `went back to its checkpoint of ${backup.at}, files included`
    : "began again with no files, since it had no checkpoint yet";
  return {
    why: `${device} was lost, so the session ${outcome}.`,
    checkpointAt: backup?.at ?? null,
    runs: since.flatMap((entry) => ("change" in entry ? [] : [entry])),
    changes: since.flatMap((entry) => ("change" in entry ? [entry.change] : [])),
    runRemark: `${device} was lost, and this run with it. It may have run there in part or in full, and is not run again.`,
    workerFate: `was lost with the device ${quote(deviceName)}`,
  };
}

function describeLeftOut(skipped: { path: string; reason: string }[]): string | undefined {
  if (skipped.length === 0) return undefined;
  const named = skipped.slice(0, MOST_NAMED_PATHS).map(({ path, reason }) => {
    const [top, ...rest] = path.split("/");
    return `${quote(rest.join("/"))}${top === "tmp" ? " in the temp folder" : ""} (${reason})`;
  });
  const lead = skipped.length > named.length ? "among them" : "namely";
  return `${counted(skipped.length, "path")} that the checkpoint could not hold, ${lead} ${named.join(", ")}`;
}
