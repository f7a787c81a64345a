import { mkdirSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { asRefusal, unless } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import { removeTree } from "../../infra/files/trees.ts";
import { DEVICE_FOLDER } from "../../runtime/files/lease-file.ts";
import { JOURNAL_FILE, PINNED_JOURNAL_FILE, SessionFolder } from "../../runtime/files/session-folder.ts";
import { MASKS_FOLDER } from "../../runtime/files/stored-fingerprints.ts";
import type { LocalDevice } from "../../runtime/local/local-device.ts";
import { noteDeviceLoss, noteLeftOut } from "../../runtime/supervisor/session-loss.ts";
import { CLUSTER_FORMAT } from "../format.ts";
import type { BackupStore } from "../store/backup-store.ts";
import type { ChangeLog } from "./change-log.ts";
import type { OwnedSession } from "./owned-session.ts";
import type { Claimed, Placements } from "./placements.ts";

const SAVED = ["work", "tmp", "checkpoints", "output", "pictures", MASKS_FOLDER, PINNED_JOURNAL_FILE];
const MOST_NAMED_PATHS = 10;

interface SaveOptions {
  /** For a session that has had no quiet in which to save its variables. */
  catchesUp?: boolean;
  /** Reads back what the store holds already. A session that is not live always does, since its folder goes next. */
  checks?: boolean;
}

/** Where a folder is built, to be moved among the sessions whole. */
export function arrivalsIn(home: string): string {
  return join(home, DEVICE_FOLDER, "arriving");
}

/** Changes whenever there may be something new to save, but for what code writes between runs. */
export function markOf({ folder, changes }: OwnedSession, isLive: boolean): string {
  const journal = statSync(join(folder.path, JOURNAL_FILE), { throwIfNoEntry: false });
  return `${isLive} ${changes} ${journal?.ino} ${journal?.size}`;
}

/** Turns a session's folder into its checkpoint, and back. */
export class Backups {
  constructor(
    private readonly local: LocalDevice,
    private readonly folders: BackupStore,
    private readonly placements: Placements,
    private readonly changeLog: ChangeLog,
  ) {}

  /** No run waits for it. */
  save(session: OwnedSession, options: SaveOptions = {}): Promise<void> {
    return session.inTurn(() => this.saveNow(session, options));
  }

  /** Only in the session's turn. */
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
    const { sessionId, folder } = session;
    const { supervisors } = this.local.sessions;
    const disk = await this.local.storage.sessionDisk(sessionId);
    const entries = (await this.changeLog.read(sessionId)).map(({ id }) => id);
    const ended = session.endedAmong(entries);
    const { isLive } = await supervisors.standing(folder);
    const mark = markOf(session, isLive);
    const lastWorkAt = await this.local.storage.lastWorkAt(sessionId);
    let pinned = { at: "", runIds: [] as string[] };
    await this.folders.save(sessionId, folder.path, {
      checks: checks || !isLive,
      includes: (name) => SAVED.includes(name),
      whileReading: (read) =>
        supervisors.during(
          folder,
          (connection) => connection.ask("pin", entries, catchesUp),
          async (answer, checkStillPinned) => {
            pinned = answer;
            await read(answer.mappedInodes);
            checkStillPinned();
          },
        ),
      commit: async (tx, pages, skipped) => {
        const leftOut = describeLeftOut(skipped);
        const checkpoint = { format: CLUSTER_FORMAT, at: pinned.at, pages, leftOut, disk, lastWorkAt };
        await this.placements.noteBackup(tx, session, checkpoint);
        await this.changeLog.remove(session, [...ended, ...pinned.runIds], tx);
      },
    });
    session.savedMark = mark;
    session.savedAt = performance.now();
  }

  /** Gives the record as it is here. */
  async restore({ sessionId, checkpoint, record, lostDevice }: Claimed): Promise<SessionRecord> {
    const folder = this.local.sessions.folderOf(sessionId);
    const draft = new SessionFolder(join(arrivalsIn(folder.home), sessionId));
    const adapted = await this.local.sessions.adapt(record);
    mkdirSync(dirname(draft.path), { recursive: true });
    try {
      if (checkpoint) await this.folders.restore(checkpoint.pages, draft.path);
      unless(["ENOENT"], () =>
        renameSync(join(draft.path, PINNED_JOURNAL_FILE), join(draft.path, JOURNAL_FILE)),
      );
      await draft.write(adapted);
      if (checkpoint?.leftOut) noteLeftOut(draft.path, checkpoint.at, checkpoint.leftOut);
      if (lostDevice !== null) {
        const entries = await this.changeLog.read(sessionId);
        noteDeviceLoss(draft.path, {
          deviceName: lostDevice,
          checkpointAt: checkpoint?.at ?? null,
          runs: entries.flatMap((entry) => ("change" in entry ? [] : [entry])),
          changes: entries.flatMap((entry) => ("change" in entry ? [entry.change] : [])),
        });
      }
      mkdirSync(dirname(folder.path), { recursive: true });
      renameSync(draft.path, folder.path);
      return adapted;
    } catch (error) {
      await removeTree(draft.path);
      throw error;
    }
  }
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
