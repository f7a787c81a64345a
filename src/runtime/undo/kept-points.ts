import pLimit from "p-limit";
import { attempt } from "../../core/errors.ts";
import { isWayBackId } from "../../core/ids.ts";
import { lazy } from "../../core/timing.ts";
import { Clock } from "../../infra/home/clock.ts";
import type { Page } from "../../snapshots/tree.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { PointFiles } from "./point-files.ts";
import { NEXT, type Point, type PointName, PointStore } from "./point-store.ts";

const MOST_POINTS = 50; // @limit undoPoints

/** What the points need of a session's checkpoints. */
interface CheckpointStore {
  /** Leaves a checkpoint that a worker or a point still has. */
  release(name: string): void;
  /** The disk that the first take, beyond what the second and the workers' own take. */
  diskBeyond(names: string[], others: string[]): number;
}

interface Kept extends PointName {
  checkpoints: string[];
  pages: Page[];
}

/** Decides which of a session's undo points stay, and frees what only the others held. */
export class KeptPoints {
  readonly store: PointStore;
  readonly files: () => Promise<PointFiles>;
  /** Whatever writes or sweeps the points' blobs goes through here. */
  readonly alone = pLimit(1);
  /** The disk that the points took when they were last trimmed. */
  bytes = 0;
  private points: Kept[];
  private lastNumber: number;
  private mayHaveGarbage = true;
  private pins = 0;

  constructor(
    private readonly folder: SessionFolder,
    userHome: string,
    private readonly checkpoints: CheckpointStore,
    private readonly share: () => number,
  ) {
    this.store = new PointStore(folder.path);
    this.files = lazy(async () => new (await import("./point-files.ts")).PointFiles(folder, userHome));
    this.points = this.store.names().map((name) =>
      keptOf(
        name,
        attempt(() => this.store.read(name)),
      ),
    );
    this.lastNumber = this.points.at(-1)?.number ?? 0;
  }

  hasCheckpoint(name: string): boolean {
    return this.points.some(({ checkpoints }) => checkpoints.includes(name));
  }

  read(id: string): Point {
    return this.store.read(this.points.findLast((point) => point.id === id && !this.hasExpired(point)));
  }

  /** Takes the place of any point of that id, once it is on the disk. */
  async add(id: string, point: Point, { isSynced = true } = {}): Promise<void> {
    const kept = keptOf({ number: ++this.lastNumber, id }, point);
    // It is listed first, so that no save removes its checkpoints while it is being written.
    this.points.push(kept);
    try {
      if (isSynced) await this.store.write(kept, point);
      else this.store.writeUnsynced(kept, point);
    } catch (error) {
      this.drop([kept]);
      throw error;
    }
    this.drop(this.points.filter((other) => other.id === id && other !== kept));
  }

  /** Gives the session's first point, which was taken with no files, those that `store` writes. Call it inside `alone`. */
  async fillFirst(store: () => Promise<Page[]>): Promise<void> {
    const [first] = this.points;
    if (!first || first.id === NEXT || first.pages.length > 0) return;
    const point = this.store.read(first);
    first.pages = await store();
    await this.store.write(first, { ...point, files: { ...point.files, pages: first.pages } });
  }

  /** Says that the latest point stands just before this run. */
  giveNextTo(runId: string): void {
    const next = this.points.findLast(({ id }) => id === NEXT);
    if (!next) return;
    this.store.rename(next, runId);
    next.id = runId;
  }

  noteGarbage(): void {
    this.mayHaveGarbage = true;
  }

  /** Puts off trimming until `released`, while another process reads the folder. */
  pin(released: Promise<unknown> | undefined): void {
    this.pins++;
    void Promise.resolve(released).then(() => {
      if (--this.pins === 0) this.trimSoon();
    });
  }

  /** Like `pin`, for a copy of the whole folder. */
  pinForCopy(released: Promise<unknown> | undefined): void {
    this.store.notePinned(this.lastNumber);
    this.pin(released);
  }

  trimSoon(): void {
    // A trim that fails, as when the session is stopped under it, is made up for by the next.
    this.alone(() => this.trim()).catch(() => {});
  }

  /** Frees the ways back that have had their hours. */
  dropExpired(): Promise<void> {
    return this.alone(async () => {
      if (this.pins > 0) return;
      this.drop(this.points.filter((one) => this.hasExpired(one)));
      await this.sweep(await this.files());
    });
  }

  private async trim(): Promise<void> {
    if (this.pins > 0) return;
    const ofRuns = () => this.points.filter(({ id }) => id !== NEXT && !isWayBackId(id));
    this.drop([...ofRuns().slice(0, -MOST_POINTS), ...this.points.filter((one) => this.hasExpired(one))]);
    const files = await this.files();
    await this.sweep(files);
    const share = this.share();
    this.bytes = (await files.bytes()) + this.checkpoints.diskBeyond(checkpointsOf(this.points), []);
    if (this.bytes <= share) return;
    // A way back is kept for its hours whatever it takes, and must not crowd out the other points.
    const waysBack = this.points.filter(({ id }) => isWayBackId(id));
    const exempt = await files.blobsOf(pagesOf(waysBack));
    for (;;) {
      const others = this.points.filter((point) => !waysBack.includes(point));
      const blobs = [...(await files.blobsOf(pagesOf(others)))].filter((hash) => !exempt.has(hash));
      const variables = this.checkpoints.diskBeyond(checkpointsOf(others), checkpointsOf(waysBack));
      this.bytes = (await files.bytes(blobs)) + variables;
      if (this.bytes <= share || this.pins > 0 || ofRuns().length === 0) break;
      this.drop(ofRuns().slice(0, 1));
    }
    await this.sweep(files);
  }

  private async sweep(files: PointFiles): Promise<void> {
    if (!this.mayHaveGarbage) return;
    this.mayHaveGarbage = false;
    this.store.removeDrafts();
    await files.keepOnly(pagesOf(this.points));
  }

  private hasExpired(point: PointName): boolean {
    return this.store.hasExpired(point, new Clock(this.folder.home));
  }

  private drop(dropped: Kept[]): void {
    for (const point of dropped) this.store.remove(point);
    this.points = this.points.filter((point) => !dropped.includes(point));
    for (const name of checkpointsOf(dropped)) this.checkpoints.release(name);
    const keptPages = new Set(pagesOf(this.points).map(String));
    this.mayHaveGarbage ||= pagesOf(dropped).some((page) => !keptPages.has(String(page)));
  }
}

/** A damaged point stays listed, so that asking for it tells of the damage. */
function keptOf(name: PointName, point: Point | undefined): Kept {
  return { ...name, checkpoints: Object.values(point?.checkpoints ?? {}), pages: point?.files.pages ?? [] };
}

const checkpointsOf = (points: Kept[]) => [...new Set(points.flatMap(({ checkpoints }) => checkpoints))];
const pagesOf = (points: Kept[]) => points.flatMap(({ pages }) => pages);
