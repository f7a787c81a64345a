import { basename } from "node:path";
import pLimit from "p-limit";
import type { AgentHomes } from "../../../core/agents.ts";
import { isDiskFull, unlessDiskFull } from "../../../core/errors.ts";
import { deferred, pacer, within } from "../../../core/timing.ts";
import { indexGeneration } from "../../../infra/db/records/checks.ts";
import type { Database } from "../../../infra/db/schema.ts";
import { ChangeFeed } from "../reading/change-feed.ts";
import { FolderScan } from "../reading/folder-scan.ts";
import type { Bookmark } from "../reading/reader.ts";
import { type Reader, readersFor } from "../reading/readers.ts";
import { type TranscriptFolder, transcriptFolders } from "../reading/transcript-folder.ts";
import { hasContent, lookAgain, type TranscriptFile } from "../transcripts/files.ts";
import { inReadingOrder, type Unread } from "./backlog.ts";
import { commit } from "./commit.ts";
import { CommitQueue } from "./commit-queue.ts";
import { IndexStore, type ListOwner, type TranscriptRow } from "./index-store.ts";
import { OutsideTitles } from "./outside-titles.ts";
import { recount } from "./token-counts.ts";

// Enough to keep a reader busy while a group of segments is gathered and written.
const FILES_PER_READER = 128;
const GATHER_MS = 30;
// A periodic sweep finds what the kernel does not report, such as a write through a memory map.
const SWEEP_EVERY_MS = 5 * 60_000;
// After this many sweeps with no list in between, the file watches go back to the system.
const MOST_IDLE_SWEEPS = 12;

export interface IndexState {
  /** True when new text could not be stored. */
  isDiskFull?: true;
  /** Sentences about damage to the files that hold the person's titles and choices. */
  damage?: string[];
  /** The bytes still to index: 0 when the index shows what was on disk as the call began. */
  bytesLeft: number;
  unreadable: string[];
}

export interface Refresh {
  /** With this, other sessions may stay as they were. */
  only?: string | undefined;
  /** Return once the live and newest chats of a large backlog are read. A call that comes after that waits. */
  isHurried?: boolean | undefined;
}

type Known = Awaited<ReturnType<IndexStore["known"]>>[number];

/** Keeps the index true to the agents' transcripts, which it only ever reads. */
export class Indexer {
  private readonly store: IndexStore;
  private state: IndexState = { bytesLeft: 0, unreadable: [] };
  private readonly oneAtATime = pLimit(1);
  private next: Promise<IndexState> | undefined;
  /** The scan of the last full pass, if that pass read all that it found. */
  private scan: FolderScan | undefined;
  private readonly folders: TranscriptFolder[];
  private readonly titles: OutsideTitles;
  private readonly feed: ChangeFeed;
  /** The store's count of rescan requests, as it was when the last full pass began. */
  private upsets: string | undefined;
  private sweeper: NodeJS.Timeout | undefined;
  private idleSweeps = 0;
  /** Settles when a pass with a large backlog has read the head of it. */
  private headRead = deferred<undefined>();

  constructor(
    private readonly db: Database,
    homes: AgentHomes,
    private readonly owner: ListOwner,
    /** The chats that are live or waiting, whose files are read first. */
    private readonly liveIds: () => Set<string> = () => new Set(),
  ) {
    this.store = new IndexStore(db);
    this.folders = transcriptFolders(homes);
    this.titles = new OutsideTitles(db, homes, owner);
    this.feed = new ChangeFeed(this.folders);
  }

  get bytesLeft(): number {
    return this.state.bytesLeft;
  }

  /**
   * Indexes what is new. After `waitMs` it returns, and carries on.
   */
  async refresh(waitMs: number, { only, isHurried }: Refresh = {}): Promise<IndexState> {
    const pass = (this.next ?? this.queuePass(only)).catch((error: unknown): IndexState => {
      if (isDiskFull(error)) return { bytesLeft: 0, unreadable: [], isDiskFull: true };
      throw error;
    });
    const state = (await within(waitMs, isHurried ? Promise.race([pass, this.headRead.promise]) : pass)) ?? {
      ...this.state,
      bytesLeft: Math.max(1, this.state.bytesLeft),
    };
    await unlessDiskFull(recount(this.db, this.owner.person_id));
    return state;
  }

  /** A pass that has begun may have looked too early, so callers share only one that has not. */
  private queuePass(only: string | undefined): Promise<IndexState> {
    if (only !== undefined) return this.inTurn(() => this.passOver(only));
    this.next = this.inTurn(() => {
      this.next = undefined;
      this.idleSweeps = 0;
      this.sweeper ??= setInterval(
        () => this.inTurn(() => this.sweep()).catch(() => {}),
        SWEEP_EVERY_MS,
      ).unref();
      return this.passOverChanges();
    });
    return this.next;
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.oneAtATime(() =>
      work().catch((error: unknown) => {
        // A pass that failed has used up changes without reading them.
        this.feed.close();
        throw error;
      }),
    );
  }

  private async sweep(): Promise<void> {
    if (++this.idleSweeps > MOST_IDLE_SWEEPS) {
      clearInterval(this.sweeper);
      this.sweeper = undefined;
      this.feed.close();
    } else if (this.feed.isOpen) await this.passOverAll();
  }

  private async passOverAll(): Promise<IndexState> {
    this.scan = undefined;
    const scan = new FolderScan(this.folders);
    this.upsets = await this.upsetsNow();
    // The rows are read before the files, so that a row which another server adds meanwhile does not pass for a
    // deleted file.
    const rows = await this.store.known(this.owner);
    // Only a server that has listed sessions watches files.
    const observer = this.sweeper && (await this.feed.open());
    const state = await this.read(await this.findBacklog(rows, await scan.findAll(observer)));
    if (state.unreadable.length === 0) this.scan = scan;
    return state;
  }

  private async upsetsNow(): Promise<string> {
    return `${await indexGeneration(this.db)} ${await this.store.upsets(this.owner)}`;
  }

  private async passOverChanges(): Promise<IndexState> {
    const { store, owner, feed } = this;
    const places = this.upsets === (await this.upsetsNow()) ? await feed.take() : undefined;
    if (!places) return this.passOverAll();
    const rows: Known[] = [];
    for (const place of places) rows.push(...(await store.knownAt(owner, place)));
    const files = await feed.findAt(places);
    const paths = new Set(rows.map(({ path }) => path));
    for (const { inode } of files.filter(({ path }) => !paths.has(path))) {
      // The file may have been moved here, and have left its old place before the last pass.
      rows.push(...(await store.knownWithInode(owner, inode)).filter(({ path }) => !hasContent(path)));
    }
    return this.read(await this.findBacklog(rows, files));
  }

  private async passOver(sessionId: string): Promise<IndexState> {
    const { scan } = this;
    if (!scan?.stillHolds()) return this.passOverChanges();
    const rows = await this.store.known(this.owner, sessionId);
    if (rows.length === 0) return this.passOverChanges();
    const files = await scan.findOf(
      sessionId,
      rows.map(({ path }) => path),
    );
    return this.read(await this.findBacklog(rows, files));
  }

  private async read(backlog: Unread[]): Promise<IndexState> {
    const state: IndexState = {
      bytesLeft: backlog.reduce((sum, { bytes }) => sum + bytes, 0),
      unreadable: [],
    };
    this.state = state;
    const readers = backlog.length > 0 ? readersFor(state.bytesLeft, backlog.length) : [];
    const queue = new CommitQueue(
      (reads) => commit(this.db, this.owner, reads),
      readers.length > 1 ? GATHER_MS : 0,
    );
    const { head, rest } = inReadingOrder(backlog, this.liveIds);
    const unread = [...head, ...rest].reverse();
    const headLeft = new Set(head);
    const pace = pacer();
    const lane = async (reader: Reader) => {
      for (let next = unread.pop(); next; next = unread.pop()) {
        await this.index(next, reader, queue, state);
        if (headLeft.delete(next) && headLeft.size === 0) {
          await this.titles.apply(head.map(({ file }) => file));
          this.headRead.resolve(undefined);
          this.headRead = deferred();
        }
        await pace();
      }
    };
    const lanes = await Promise.allSettled(
      Array.from({ length: FILES_PER_READER }, () => readers.map(lane)).flat(),
    );
    for (const reader of readers) reader.close();
    for (const outcome of lanes) if (outcome.status === "rejected") throw outcome.reason;
    for (const path of state.unreadable) this.feed.note(path);
    await this.titles.apply(backlog.map(({ file }) => file));
    state.bytesLeft = 0;
    return state;
  }

  /** Notes what has moved or gone, and returns what there is to read. */
  private async findBacklog(known: Known[], files: TranscriptFile[]): Promise<Unread[]> {
    const rows = new Map(known.map((row) => [row.path, row]));
    const onDisk = new Set(files.map(({ path }) => path));
    const identity = ({ inode, path }: { inode: string; path: string }) => `${inode} ${basename(path)}`;
    const gone = new Map(
      [...rows.values()].filter(({ path }) => !onDisk.has(path)).map((row) => [identity(row), row]),
    );
    const backlog: Unread[] = [];
    for (const file of files) {
      // A file that was packed or unpacked is still the same transcript.
      const twin = rows.get(file.path.endsWith(".zst") ? file.path.slice(0, -4) : `${file.path}.zst`);
      const moved = rows.has(file.path)
        ? undefined
        : (gone.get(identity(file)) ?? (twin && gone.get(identity(twin))));
      const row = rows.get(file.path) ?? moved;
      if (moved) gone.delete(identity(moved));
      if (row && (moved || !row.present)) await this.store.move(this.owner, row.transcript_id, file.path);
      if (row && (isCurrent(row, file) || (row.watch_state ?? "watching") !== "watching")) continue;
      backlog.push({
        file,
        isNew: !row,
        bytes: file.size - (row && hasOnlyGrown(row, file) ? row.read_bytes : 0),
      });
    }
    await this.store.markGone(
      this.owner,
      [...gone.values()].filter(({ present }) => present).map((row) => row.transcript_id),
      hasContent,
    );
    return backlog;
  }

  private async index(
    { file: listed, isNew }: Pick<Unread, "file" | "isNew">,
    reader: Reader,
    queue: CommitQueue,
    state: IndexState,
  ): Promise<void> {
    const row = isNew ? undefined : await this.store.at(this.owner, listed.path);
    // The file is looked at after the row, since another server may have read a later state than the one listed.
    const file = lookAgain(listed);
    if (!file || (row && isCurrent(row, file))) return;
    let revision = row?.revision ?? 0;
    let from = row && hasOnlyGrown(row, file) ? bookmarkOf(row) : undefined;
    let reading = reader.read({ file, from, isIndexed: Boolean(row?.summary) });
    for (;;) {
      const offsetBefore = from?.offset ?? 0;
      const { segment } = await reading;
      if (!segment) {
        state.unreadable.push(file.path);
        return;
      }
      from = segment.bookmark;
      if (!segment.isLast) reading = reader.read({ file, from: structuredClone(from) });
      const outcome = await queue.add({ file, revision: revision++, segment });
      if (outcome === "overtaken") return this.index({ file, isNew: false }, reader, queue, state);
      state.bytesLeft -= from.offset - offsetBefore;
      if (outcome === "unwatched" || segment.isLast) return;
    }
  }
}

type Seen = Pick<TranscriptRow, "inode" | "size" | "mtime_ms">;

function isCurrent(row: Seen, file: TranscriptFile): boolean {
  // The time was stored through text, from which SQLite may read the last bit wrong.
  return row.inode === file.inode && row.size === file.size && Math.abs(row.mtime_ms - file.mtimeMs) < 0.001;
}

function hasOnlyGrown(row: Seen, file: TranscriptFile): boolean {
  return row.inode === file.inode && row.size < file.size;
}

function bookmarkOf({ read_bytes, fingerprint, summary }: TranscriptRow): Bookmark | undefined {
  return summary ? { offset: read_bytes, fingerprint, summary: JSON.parse(summary) } : undefined;
}
