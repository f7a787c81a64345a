import { mkdirSync, readFileSync, rmSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { DRAFT_SUFFIX, syncPath, writeDurably } from "../../../core/durable.ts";
import { attempt, isNewerFormat, newerFormat, unless } from "../../../core/errors.ts";
import { isSnapshotId } from "../../../core/ids.ts";
import { namesIn } from "../../../core/names-in.ts";
import { sha256 } from "../../../core/sha256.ts";
import type { Snapshot } from "../../snapshot-device.ts";
import { SNAPSHOT_FORMAT } from "./layout.ts";
import { DamagedTree, type Page } from "./tree.ts";

export interface SnapshotRecord extends Snapshot {
  pages: Page[];
}

export function recordText(snapshot: SnapshotRecord): string {
  return JSON.stringify({ format: SNAPSHOT_FORMAT, hash: sha256(JSON.stringify(snapshot)), snapshot });
}

export function parseRecord(snapshotId: string, text: string): SnapshotRecord {
  const { format, hash, snapshot }: { format?: number; hash?: string; snapshot?: SnapshotRecord } =
    attempt(() => JSON.parse(text)) ?? {};
  if (isNewerFormat(format, SNAPSHOT_FORMAT))
    throw newerFormat(`The snapshot ${snapshotId}`, format, SNAPSHOT_FORMAT);
  if (!snapshot || !attempt(() => sha256(JSON.stringify(snapshot)) === hash))
    throw new DamagedTree(snapshotId, "its record does not match its hash");
  return snapshot;
}

/** A snapshot exists from the moment that its record does, and the record is written last. */
export class SnapshotRecords {
  constructor(private readonly folder: string) {}

  ids(): string[] {
    return this.names()
      .map((name) => name.replace(/\.json$/, ""))
      .filter(isSnapshotId);
  }

  read(snapshotId: string): SnapshotRecord | undefined {
    const text = isSnapshotId(snapshotId)
      ? unless(["ENOENT"], () => readFileSync(this.pathOf(snapshotId), "utf8"))
      : undefined;
    return text === undefined ? undefined : parseRecord(snapshotId, text);
  }

  async write(snapshot: SnapshotRecord): Promise<void> {
    mkdirSync(this.folder, { recursive: true });
    await writeDurably(this.pathOf(snapshot.snapshotId), recordText(snapshot));
  }

  /** Synced, so that no power cut brings back a record whose blobs have gone. */
  async delete(snapshotIds: string[]): Promise<number> {
    const deleted = snapshotIds.filter(
      (id) => isSnapshotId(id) && unless(["ENOENT"], () => unlinkSync(this.pathOf(id)) ?? true),
    );
    if (deleted.length > 0) await syncPath(this.folder);
    return deleted.length;
  }

  /** Only while nothing is being saved. */
  removeDrafts(): void {
    for (const name of this.names())
      if (name.endsWith(DRAFT_SUFFIX)) rmSync(join(this.folder, name), { force: true });
  }

  private names(): string[] {
    return namesIn(this.folder);
  }

  private pathOf(snapshotId: string): string {
    return join(this.folder, `${snapshotId}.json`);
  }
}
