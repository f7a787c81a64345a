/** The files of a session's undo points, in a snapshot's format. They have a blob store of their own, which goes with the session. */
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { attempt, Refusal } from "../../core/errors.ts";
import { namesIn } from "../../core/paths.ts";
import { pacer } from "../../core/timing.ts";
import { BlobStore } from "../../infra/blobs/blob-store.ts";
import { Capture, type CaptureOptions } from "../../snapshots/capture.ts";
import { describeChanging, MOST_SKIPPED_FILES } from "../../snapshots/drafts.ts";
import { blobsOf, type Entry } from "../../snapshots/entries.ts";
import { LastSnapshot } from "../../snapshots/last-snapshot.ts";
import { VIEW } from "../../snapshots/layout.ts";
import { emptyTops } from "../../snapshots/stored-files.ts";
import { chunksIn, type Page, TreeReader, TreeWriter } from "../../snapshots/tree.ts";
import { makeBelow, type SessionFolder } from "../files/session-folder.ts";
import { LISTING_FILE } from "../view/listing.ts";
import { type Point, UNDO_FOLDER } from "./point-store.ts";

export interface Captured {
  files: Point["files"];
  entries: Entry[];
  note: string | undefined;
}

export class PointFiles {
  readonly blobsPath: string;
  private readonly blobs: BlobStore;
  private readonly last: LastSnapshot;

  constructor(
    private readonly folder: SessionFolder,
    private readonly userHome: string,
  ) {
    this.blobsPath = join(folder.path, UNDO_FOLDER, "blobs");
    this.blobs = new BlobStore(this.blobsPath, Number.POSITIVE_INFINITY);
    this.last = new LastSnapshot(folder, join(UNDO_FOLDER, "stamps.json"));
  }

  reader(): TreeReader {
    return new TreeReader(this.blobs, "");
  }

  /** Reads only the files that have changed since the last capture. */
  async capture(
    options: Pick<CaptureOptions, "mappedInodes" | "mostBytes" | "copies" | "signal">,
  ): Promise<Captured> {
    const { entries: earlier, unchanged } = await this.last.read((pages) => this.reader().entries(pages));
    makeBelow(this.folder.path, this.blobsPath);
    const stored = new Set(namesIn(this.blobsPath));
    const captured = await this.blobs.write(async (writer) => {
      // A snapshot reads every blob back to find rot, which here would cost all the files at every run.
      const sink = { has: (hash: string) => stored.has(hash), put: writer.put.bind(writer) };
      const tree = new TreeWriter(sink, earlier);
      const capture = new Capture(tree, {
        ...options,
        unchanged,
        onBytes: () => {},
        tooLarge,
      });
      await capture.addSession({ ...this.folder, userHome: this.userHome }, {});
      return { capture, pages: await tree.finish(capture.entries) };
    });
    const { entries, stamps, skipped, specialPaths, changing } = captured.capture;
    const { pages } = captured;
    this.last.write(pages, stamps);
    const files = { pages, skipped: skipped.slice(0, MOST_SKIPPED_FILES), specialPaths };
    return { files, entries, note: describeChanging(changing) };
  }

  /** Stores the tree of a view in which the session has changed nothing. */
  async storeBareView(): Promise<Page[]> {
    const bytes = readFileSync(join(this.folder.view, LISTING_FILE));
    makeBelow(this.folder.path, this.blobsPath);
    return this.blobs.write(async (writer) => {
      const tree = new TreeWriter(writer);
      const file = { path: `${VIEW}/${LISTING_FILE}`, type: "file", mode: 0o600, mtimeMs: 0 } as const;
      return tree.finish([...emptyTops(true), { ...file, ...(await tree.addContent(chunksIn(bytes))) }]);
    });
  }

  /** Removes the damaged blobs that only `entries` need, so that a capture stores them afresh. Says if there were any. */
  async dropDamaged(entries: Entry[], others: Entry[]): Promise<boolean> {
    const spared = new Set(others.flatMap(blobsOf));
    const pace = pacer();
    let found = false;
    for (const hash of new Set(entries.flatMap(blobsOf))) {
      if (spared.has(hash)) continue;
      await pace();
      if (attempt(() => this.blobs.read(hash))) continue;
      rmSync(join(this.blobsPath, hash), { force: true });
      found = true;
    }
    return found;
  }

  /** The size of these blobs, or of all. */
  bytes(hashes?: string[]): Promise<number> {
    return this.blobs.storedBytes(hashes);
  }

  /** A damaged page makes its points useless, so the blobs that it named are not kept. */
  async blobsOf(pages: Page[]): Promise<Set<string>> {
    const used = new Set(pages.flat());
    for (const page of new Map(pages.map((one) => [one.join(), one])).values()) {
      const isWhole = page.every((hash) => attempt(() => this.blobs.read(hash)));
      for (const entry of isWhole ? await this.reader().entries([page]) : [])
        for (const hash of blobsOf(entry)) used.add(hash);
    }
    return used;
  }

  async keepOnly(pages: Page[]): Promise<void> {
    await this.blobs.sweep(await this.blobsOf(pages));
  }
}

function tooLarge(limit: string): Refusal {
  return new Refusal(
    "resource_exhausted",
    `An undo point holds at most ${limit}.`,
    "Delete what is not needed from the workdir and the temp folder.",
  );
}
