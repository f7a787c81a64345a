/** A session's undo points on the disk. The supervisor writes them, and any server may list them. */
import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newerOrDamaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, writeDurably } from "../../core/durable.ts";
import { attempt, isNewerFormat } from "../../core/errors.ts";
import { isWayBackId } from "../../core/ids.ts";
import { namesIn } from "../../core/paths.ts";
import { noSuchPoint } from "../../device/missing.ts";
import { undoExpiry, type VariableNames } from "../../device/snapshot-device.ts";
import type { Clock } from "../../infra/home/clock.ts";
import type { HeldHistory } from "../../snapshots/capture.ts";
import { damagedPoint, type StoredFiles } from "../../snapshots/stored-files.ts";
import { makeBelow } from "../files/session-folder.ts";
import type { MarkSpan } from "../history/run-index.ts";

export const UNDO_FOLDER = "undo";
/** The id of a point that no run has followed yet. */
export const NEXT = "next";
const FORMAT = 1;
/** This name sorts before "blobs", so a backup that has read a point reads its blobs too. */
const POINTS = "before";
const LAST_PINNED = "last-pinned";
const FILE_NAME = /^(\d+)\.(next|(?:run|undo)_[0-9a-z]{32})$/;

/** A session at one moment. */
export interface Point extends VariableNames {
  /** By worker: the name of its checkpoint. */
  checkpoints: Record<string, string>;
  files: Omit<StoredFiles, "blobs">;
  history: HeldHistory;
  marks: MarkSpan[];
  note?: string | undefined;
}

/** A point's file is named by its number, and by the run or the roll-back that it stands before. */
export interface PointName {
  number: number;
  id: string;
}

export class PointStore {
  readonly root: string;
  private readonly folder: string;

  constructor(private readonly sessionPath: string) {
    this.root = join(sessionPath, UNDO_FOLDER);
    this.folder = join(this.root, POINTS);
  }

  /** Oldest first. */
  names(): PointName[] {
    return namesIn(this.folder)
      .flatMap((file) => {
        const [, number, id] = FILE_NAME.exec(file) ?? [];
        return id ? [{ number: Number(number), id }] : [];
      })
      .sort((a, b) => a.number - b.number);
  }

  read(name: PointName | undefined): Point {
    const text = name && attempt(() => readFileSync(this.pathOf(name), "utf8"));
    if (text === undefined) throw noSuchPoint();
    const stored = parseChecked<Point & { format: number }>(text);
    if (isNewerFormat(stored?.format, FORMAT)) throw newerOrDamaged("The undo point", stored?.format, FORMAT);
    if (stored?.files) return stored;
    throw damagedPoint("its record does not match its checksum");
  }

  /** Only a way back expires. */
  hasExpired(name: PointName, clock: Clock): boolean {
    if (!isWayBackId(name.id)) return false;
    const writtenAt = statSync(this.pathOf(name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return writtenAt < Date.parse(undoExpiry(clock.earliest()));
  }

  async write(name: PointName, point: Point): Promise<void> {
    this.makeFolder();
    await writeDurably(this.pathOf(name), withChecksum({ format: FORMAT, ...point }));
    await syncPath(this.root);
  }

  /** For a new session's first point, which must not slow its start. */
  writeUnsynced(name: PointName, point: Point): void {
    this.makeFolder();
    writeFileSync(this.pathOf(name), withChecksum({ format: FORMAT, ...point }), { mode: 0o600 });
  }

  private makeFolder(): void {
    makeBelow(this.sessionPath, this.folder);
  }

  rename(name: PointName, id: string): void {
    renameSync(this.pathOf(name), this.pathOf({ ...name, id }));
  }

  remove(name: PointName): void {
    rmSync(this.pathOf(name), { force: true });
  }

  /** Call it only while no point is being written. */
  removeDrafts(): void {
    for (const file of namesIn(this.folder))
      if (!FILE_NAME.test(file)) rmSync(join(this.folder, file), { force: true });
  }

  /** A copy of the folder that begins now is sure to hold all that the points up to this one need. */
  notePinned(number: number): void {
    attempt(() => writeFileSync(join(this.root, LAST_PINNED), String(number), { mode: 0o600 }));
  }

  /** In a copy of a session's folder, removes the points that were taken while it was being copied. */
  removeUnpinned(): void {
    const last = Number(attempt(() => readFileSync(join(this.root, LAST_PINNED), "utf8"))) || 0;
    for (const name of this.names()) if (name.number > last) this.remove(name);
  }

  private pathOf({ number, id }: PointName): string {
    return join(this.folder, `${number}.${id}`);
  }
}
