/**
 * All that the cluster may use of the runtime, beside `supervisor/extension.ts` for its code inside a supervisor.
 * `.dependency-cruiser.cjs` holds that. Add a member only for what a `Device` cannot do.
 */

import { mkdirSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { unless } from "../core/errors.ts";
import type { Settings } from "../core/settings/settings.ts";
import type { Device, SessionRecord, SessionSetup } from "../device/device.ts";
import type { SnapshotDevice } from "../device/snapshot-device.ts";
import { removeTree } from "../infra/files/trees.ts";
import type { ProjectCopies } from "../snapshots/capture.ts";
import type { HeldSession } from "../snapshots/drafts.ts";
import {
  CHECKPOINT_FOLDERS,
  JOURNAL_FILE,
  PINNED_JOURNAL_FILE,
  SessionFolder,
} from "./files/session-folder.ts";
import { MASKS_FOLDER } from "./files/stored-fingerprints.ts";
import { RUNS_FOLDER } from "./history/run-log.ts";
import type { Activity } from "./link/protocol.ts";
import type { HoldOptions } from "./link/supervisors.ts";
import { ForkAndRollBack, type Opener, type UndoSaver } from "./local/fork-and-roll-back.ts";
import { localDevice } from "./local/local-device.ts";
import { LocalSessions } from "./local/local-sessions.ts";
import { OUTPUT_FOLDERS } from "./output/output-logs.ts";
import {
  type LostWork,
  noteLostWork,
  noteOmission,
  type Omission,
  untoldLossIn,
} from "./supervisor/session-loss.ts";
import { PointStore, UNDO_FOLDER } from "./undo/point-store.ts";
import { bytesOfCopies, copiesIn } from "./view/project-copies.ts";
import { StoredView } from "./view/stored-view.ts";

/** The end of a copy that lies among this machine's own files. */
export { hostEnd } from "./copying/copy.ts";
/** The refusal for a copy that was cut off. */
export { interrupted } from "./copying/pacing.ts";
/** The newest format of a session's folder that this build can open. */
export { SESSION_FORMAT } from "./files/session-folder.ts";
/** Reads this machine's git repositories. */
export { LocalGit } from "./git/local-git.ts";
/** Names the folders that a killed export or import left in the home. */
export { abandonedTransfers } from "./local/leftovers.ts";

/** The names in a pinned folder that a copy needs, for `Runtime.receive` to make the session again. */
export const PORTABLE_NAMES = [
  "work",
  "tmp",
  "view",
  ...CHECKPOINT_FOLDERS,
  RUNS_FOLDER,
  ...Object.values(OUTPUT_FOLDERS),
  MASKS_FOLDER,
  UNDO_FOLDER,
  PINNED_JOURNAL_FILE,
];

/** A session that comes from another machine. */
export interface Arrival {
  record: SessionRecord;
  /** Where to build its folder: a path that does not exist yet, on the home's file system. */
  draftPath: string;
  /** Puts the copy of its folder at `draftPath`, if there is a copy. */
  fetch(): Promise<void>;
  omission: Omission | undefined;
  lostWork: LostWork | undefined;
}

type Operations = Record<string, (...args: never[]) => Promise<unknown>>;
type Ask<Api extends Operations> = <Op extends keyof Api & string>(
  op: Op,
  ...args: Parameters<Api[Op]>
) => ReturnType<Api[Op]>;

/** This machine's sessions. */
export class Runtime {
  /** Does everything that a server on one machine can do with them. */
  readonly device: Device;
  private readonly sessions: LocalSessions;

  constructor(settings: Settings) {
    this.sessions = new LocalSessions(settings);
    this.device = localDevice(settings, this.sessions);
  }

  /** Lists the sessions in the home. */
  sessionIds(): string[] {
    return this.sessions.ids();
  }

  /** Gives a session's paths, and reads or writes its record. */
  folderOf(sessionId: string): Pick<SessionFolder, "path" | "workdir" | "readRecord" | "write"> {
    return this.sessions.folderOf(sessionId);
  }

  /** Tells which of a workdir's files are the project's, and so belong in no copy of the session. */
  projectCopiesIn(sessionId: string): ProjectCopies | undefined {
    return copiesIn(this.sessions.folderOf(sessionId));
  }

  /** The disk that those files take. */
  projectBytesIn(sessionId: string): number {
    return bytesOfCopies(() => StoredView.read(this.sessions.folderOf(sessionId)));
  }

  /** Gives the interpreter, limits and grants that a session made here would get. */
  newSetup(family: string): Promise<SessionSetup> {
    return this.sessions.newSetup(family);
  }

  /** Says whether a session is live, busy or quiet, without waking it. */
  activity(sessionId: string): Promise<Activity> {
    return this.sessions.supervisors.activity(this.sessions.folderOf(sessionId));
  }

  /** Gives a text that changes whenever the session's journal does, as with each run and checkpoint. */
  journalVersion(sessionId: string): string {
    const journal = statSync(join(this.folderOf(sessionId).path, JOURNAL_FILE), { throwIfNoEntry: false });
    return `${journal?.ino} ${journal?.size}`;
  }

  /** Lets `work` call an extension's operations on one connection. If that drops before `checkConnected`, `work` begins again. */
  withExtension<Api extends Operations, T>(
    sessionId: string,
    work: (ask: Ask<Api>, checkConnected: () => void) => Promise<T>,
  ): Promise<T> {
    return this.sessions.supervisors.during(
      this.sessions.folderOf(sessionId),
      async () => {},
      (_, checkConnected, connection) =>
        work(((op, ...args) => connection.send(op, args)) as Ask<Api>, checkConnected),
    );
  }

  /** Checkpoints a session in full, and keeps its runs waiting while `save` reads it. */
  whileHeld<T>(
    sessionId: string,
    options: HoldOptions,
    save: (source: HeldSession) => Promise<T>,
  ): Promise<T> {
    const { sessions } = this;
    return sessions.supervisors.whileHeld(
      sessions.folderOf(sessionId),
      options,
      async (held, checkStillHeld) => {
        const saved = await save(sessions.asHeld(sessionId, held));
        checkStillHeld();
        return saved;
      },
    );
  }

  /** Gives forks and roll-backs for snapshots that the caller stores. */
  restoresFrom(store: { open: Opener; saveUndo: UndoSaver }): Pick<SnapshotDevice, "fork" | "rollBack"> {
    return new ForkAndRollBack(this.sessions, store.open, store.saveUndo);
  }

  untoldLossIn(sessionId: string): string | undefined {
    return untoldLossIn(this.folderOf(sessionId).path);
  }

  /** Makes a session here from a copy of its folder, whole or not at all. Gives its record for this machine. */
  async receive({ record, draftPath, fetch, omission, lostWork }: Arrival): Promise<SessionRecord> {
    const { path } = this.folderOf(record.sessionId);
    const adapted = await this.sessions.adapt(record);
    mkdirSync(dirname(draftPath), { recursive: true });
    try {
      await fetch();
      unless(["ENOENT"], () =>
        renameSync(join(draftPath, PINNED_JOURNAL_FILE), join(draftPath, JOURNAL_FILE)),
      );
      await new SessionFolder(draftPath).write(adapted);
      new PointStore(draftPath).removeUnpinned();
      if (omission) noteOmission(draftPath, omission);
      if (lostWork) noteLostWork(draftPath, lostWork);
      mkdirSync(dirname(path), { recursive: true });
      renameSync(draftPath, path);
      return adapted;
    } catch (error) {
      await removeTree(draftPath);
      throw error;
    }
  }
}
