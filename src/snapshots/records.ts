import { existsSync, mkdirSync, readFileSync, rmSync, statSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newerOrDamaged } from "../core/damage.ts";
import { DRAFT_SUFFIX, syncPath, writeWhole } from "../core/durable.ts";
import { attempt, DISK_FULL, isNewerFormat, unless } from "../core/errors.ts";
import { isSnapshotId, sha256 } from "../core/ids.ts";
import { namesIn } from "../core/paths.ts";
import type { Snapshot } from "../device/snapshot-device.ts";
import type { Fingerprint } from "../infra/masking/fingerprints.ts";
import { SNAPSHOT_FORMAT } from "./layout.ts";
import { DamagedTree, type Page } from "./tree.ts";

const RECORD = ".json";
/** An empty file that comes after a record and goes before it. Alone, it tells a lost record from a deleted one. */
const MARKER = ".saved";

export interface SnapshotRecord extends Snapshot {
  pages: Page[];
  /** The fingerprints of the values that the snapshot's session was granted. */
  fingerprints?: Fingerprint[] | undefined;
}

export function recordText(snapshot: SnapshotRecord): string {
  return JSON.stringify({ format: SNAPSHOT_FORMAT, hash: sha256(JSON.stringify(snapshot)), snapshot });
}

export function parseRecord(snapshotId: string, text: string): SnapshotRecord {
  const { format, hash, snapshot }: { format?: number; hash?: string; snapshot?: SnapshotRecord } =
    attempt(() => JSON.parse(text)) ?? {};
  if (isNewerFormat(format, SNAPSHOT_FORMAT))
    throw newerOrDamaged(`The snapshot ${snapshotId}`, format, SNAPSHOT_FORMAT);
  if (!snapshot || !attempt(() => sha256(JSON.stringify(snapshot)) === hash))
    throw new DamagedTree(snapshotId, "its record does not match its hash");
  return snapshot;
}

/** A snapshot exists from the moment that its record does, and the record is written last. */
export class SnapshotRecords {
  constructor(private readonly folder: string) {}

  ids(): string[] {
    return [...new Set(this.names().map((name) => name.replace(/\.(json|saved)$/, "")))].filter(isSnapshotId);
  }

  read(snapshotId: string): SnapshotRecord | undefined {
    if (!isSnapshotId(snapshotId)) return undefined;
    const isMarked = () => existsSync(this.pathOf(snapshotId, MARKER));
    // The marker is looked at on both sides, since another process may be saving or deleting this snapshot.
    const wasMarked = isMarked();
    const text = unless(["ENOENT", "EIO"], () => readFileSync(this.pathOf(snapshotId, RECORD), "utf8"));
    if (text !== undefined) return parseRecord(snapshotId, text);
    if (wasMarked && isMarked()) throw new DamagedTree(snapshotId, "its record is missing");
    return undefined;
  }

  /** A damaged record cannot say when it was saved, so the time of its files serves. */
  savedAtMs(snapshotId: string): number {
    const createdAt = attempt(() => this.read(snapshotId))?.createdAt;
    const timeOf = (suffix: string) => attempt(() => statSync(this.pathOf(snapshotId, suffix)).mtimeMs);
    return createdAt ? Date.parse(createdAt) : (timeOf(MARKER) ?? timeOf(RECORD) ?? Date.now());
  }

  async write(snapshot: SnapshotRecord): Promise<void> {
    mkdirSync(this.folder, { recursive: true });
    await writeWhole(this.pathOf(snapshot.snapshotId, RECORD), recordText(snapshot));
    unless(DISK_FULL, () => writeFileSync(this.pathOf(snapshot.snapshotId, MARKER), "", { mode: 0o600 }));
    await syncPath(this.folder);
  }

  /** The deletion is synced, so that no power cut brings back a record whose blobs have gone. */
  async delete(snapshotIds: string[]): Promise<number> {
    const remove = (path: string) => unless(["ENOENT"], () => unlinkSync(path) ?? true);
    const deleted = snapshotIds
      .filter(isSnapshotId)
      .filter((id) => [MARKER, RECORD].map((suffix) => remove(this.pathOf(id, suffix))).includes(true));
    if (deleted.length > 0) await syncPath(this.folder);
    return deleted.length;
  }

  /** Call it only while no snapshot is being saved. */
  removeDrafts(): void {
    for (const name of this.names())
      if (name.endsWith(DRAFT_SUFFIX)) rmSync(join(this.folder, name), { force: true });
  }

  private names(): string[] {
    return namesIn(this.folder);
  }

  private pathOf(snapshotId: string, suffix: string): string {
    return join(this.folder, snapshotId + suffix);
  }
}
