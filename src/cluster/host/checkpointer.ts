import { mkdirSync, renameSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { asRefusal, unless } from "../../core/errors.ts";
import { counted, quote } from "../../core/text.ts";
import type { SessionRecord } from "../../device/device.ts";
import { DEVICE_FOLDER } from "../../runtime/files/lease-file.ts";
import { JOURNAL_FILE, PINNED_JOURNAL_FILE, SessionFolder } from "../../runtime/files/session-folder.ts";
import { MASKS_FOLDER } from "../../runtime/files/stored-fingerprints.ts";
import { removeTree } from "../../runtime/files/trees.ts";
import type { LocalDevice } from "../../runtime/local/local-device.ts";
import { noteDeviceLoss, noteLeftOut } from "../../runtime/supervisor/device-loss.ts";
import { CLUSTER_FORMAT, type SharedFolders } from "../seams.ts";
import type { Holding } from "./holding.ts";
import type { Ledger } from "./ledger.ts";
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
export function markOf({ folder, changes }: Holding, isLive: boolean): string {
  const journal = statSync(join(folder.path, JOURNAL_FILE), { throwIfNoEntry: false });
  return `${isLive} ${changes} ${journal?.ino} ${journal?.size}`;
}

/** Turns a session's folder into its checkpoint, and back. */
export class Checkpointer {
  constructor(
    private readonly local: LocalDevice,
    private readonly folders: SharedFolders,
    private readonly placements: Placements,
    private readonly ledger: Ledger,
  ) {}

  /** No run waits for it. */
  save(holding: Holding, options: SaveOptions = {}): Promise<void> {
    return holding.inTurn(() => this.saveNow(holding, options));
  }

  /** Only in the holding's turn. */
  async saveNow(holding: Holding, options: SaveOptions): Promise<void> {
    try {
      await this.write(holding, options);
      holding.saveFailure = undefined;
    } catch (error) {
      holding.saveFailure = asRefusal(error).message;
      throw error;
    }
  }

  private async write(holding: Holding, { catchesUp = false, checks = false }: SaveOptions): Promise<void> {
    const { sessionId, folder } = holding;
    const { supervisors } = this.local.sessions;
    const disk = await this.local.storage.sessionDisk(sessionId);
    const deeds = (await this.ledger.read(sessionId)).map(({ id }) => id);
    const ended = holding.endedAmong(deeds);
    const { isLive } = await supervisors.standing(folder);
    const mark = markOf(holding, isLive);
    const lastWorkAt = await this.local.storage.lastWorkAt(sessionId);
    let pinned = { at: "", runIds: [] as string[] };
    await this.folders.save(sessionId, folder.path, {
      checks: checks || !isLive,
      includes: (name) => SAVED.includes(name),
      whileReading: (read) =>
        supervisors.during(
          folder,
          (connection) => connection.ask("pin", deeds, catchesUp),
          async (answer, checkStillPinned) => {
            pinned = answer;
            await read(answer.mappedInodes);
            checkStillPinned();
          },
        ),
      commit: async (tx, pages, skipped) => {
        const leftOut = describeLeftOut(skipped);
        const checkpoint = { format: CLUSTER_FORMAT, at: pinned.at, pages, leftOut, disk, lastWorkAt };
        await this.placements.noteCheckpoint(tx, holding, checkpoint);
        await this.ledger.strike(holding, [...ended, ...pinned.runIds], tx);
      },
    });
    holding.savedMark = mark;
    holding.savedAt = performance.now();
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
        const deeds = await this.ledger.read(sessionId);
        noteDeviceLoss(draft.path, {
          deviceName: lostDevice,
          checkpointAt: checkpoint?.at ?? null,
          runs: deeds.flatMap((deed) => ("change" in deed ? [] : [deed])),
          changes: deeds.flatMap((deed) => ("change" in deed ? [deed.change] : [])),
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
