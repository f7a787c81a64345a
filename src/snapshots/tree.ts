/** A snapshot's entries and their content, as blobs. */

import { Damaged } from "../core/damage.ts";
import { sha256 } from "../core/ids.ts";
import { LineSplitter } from "../core/json.ts";
import { KB, quote } from "../core/text.ts";
import { pacer } from "../core/timing.ts";
import { BLOB_BYTES, type BlobStore, type BlobWriter, DamagedBlob } from "../infra/blobs/blob-store.ts";
import { readableName } from "../infra/files/folder.ts";
import { blobsOf, type Content, type Entry, type FileEntry } from "./entries.ts";
import { asCodeSees, isCodes } from "./layout.ts";

const SMALL_FILE_BYTES = 128 * KB;
const ENTRIES_PER_PAGE = 256;
const CACHED_BUNDLES = 32;

/** The hashes of the blobs that hold a stretch of the list of entries, as JSON lines. Most pages are one blob. */
export type Page = string[];

export interface BlobSink extends Pick<BlobWriter, "has"> {
  /** `file` has exactly these bytes, and never changes. */
  put(bytes: Buffer, file?: Buffer): Promise<string>;
}
export type BlobSource = Pick<BlobStore, "read">;

type Place = NonNullable<Content["bundle"]>;

export class TreeWriter {
  /** Where each small file's content is, by its hash. */
  private readonly bundled = new Map<string, Place>();
  private open: { parts: Buffer[]; places: Place[]; bytes: number } = { parts: [], places: [], bytes: 0 };
  private readonly pace = pacer();

  /** Small files that `earlier` has are not stored again. */
  constructor(
    private readonly blobs: BlobSink,
    earlier: Entry[] = [],
  ) {
    for (const entry of earlier) {
      if (entry.type === "file" && entry.bundle) this.bundled.set(entry.chunks.join(), entry.bundle);
    }
  }

  /** Whether all of an entry's content is stored whole. */
  async stillHas(entry: Entry): Promise<boolean> {
    for (const hash of blobsOf(entry)) {
      if (!this.blobs.has(hash)) return false;
      await this.pace();
    }
    return true;
  }

  /** Each chunk but the last has `BLOB_BYTES`. `file` is where a single chunk lies unchanging, if it does. */
  async addContent(chunks: AsyncIterable<Buffer> | Iterable<Buffer>, file?: Buffer): Promise<Content> {
    const content: Content = { size: 0, chunks: [] };
    for await (const chunk of chunks) {
      if (content.size === 0 && chunk.length < SMALL_FILE_BYTES) {
        content.chunks.push(sha256(chunk));
        content.bundle = await this.bundle(content.chunks.join(), chunk);
      } else {
        content.chunks.push(await this.blobs.put(chunk, file));
      }
      content.size += chunk.length;
    }
    return content;
  }

  /** Where a page ends depends only on its last path, so a changed file rewrites only its own page. */
  async finish(entries: Entry[]): Promise<Page[]> {
    await this.closeBundle();
    const pages: Page[] = [];
    let lines: string[] = [];
    for (const [index, entry] of entries.entries()) {
      lines.push(`${JSON.stringify(entry)}\n`);
      if (index < entries.length - 1 && quickHash(entry.path) % ENTRIES_PER_PAGE !== 0) continue;
      const page: Page = [];
      for (const chunk of chunksIn(Buffer.from(lines.join("")))) page.push(await this.blobs.put(chunk));
      pages.push(page);
      lines = [];
      await this.pace();
    }
    return pages;
  }

  /** The place's blob is filled in when the bundle closes. */
  private async bundle(hash: string, bytes: Buffer): Promise<Place> {
    const known = this.bundled.get(hash);
    const isInOpenBundle = known?.blob === "";
    if (known && (isInOpenBundle || this.blobs.has(known.blob))) return known;
    if (this.open.bytes + bytes.length > BLOB_BYTES) await this.closeBundle();
    const place = { blob: "", offset: this.open.bytes };
    this.open.parts.push(bytes);
    this.open.places.push(place);
    this.open.bytes += bytes.length;
    this.bundled.set(hash, place);
    return place;
  }

  private async closeBundle(): Promise<void> {
    const { parts, places } = this.open;
    if (parts.length === 0) return;
    this.open = { parts: [], places: [], bytes: 0 };
    const blob = await this.blobs.put(Buffer.concat(parts));
    for (const place of places) place.blob = blob;
  }
}

export function* chunksIn(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += BLOB_BYTES) yield bytes.subarray(at, at + BLOB_BYTES);
}

/** FNV-1a. */
function quickHash(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 8;
}

export class TreeReader {
  private readonly bundles = new Map<string, Buffer>();

  constructor(
    private readonly blobs: BlobSource,
    private readonly snapshotId: string,
    private readonly cause?: string,
  ) {}

  async entries(pages: Page[]): Promise<Entry[]> {
    const pace = pacer();
    const entries: Entry[] = [];
    const lines = new LineSplitter();
    for (const hash of pages.flat()) {
      lines.feed(this.read(hash, "its list of files"), (line) => entries.push(JSON.parse(line)));
      await pace();
    }
    return entries;
  }

  *chunksOf({ path, size, chunks, bundle }: FileEntry): Generator<Buffer> {
    const what = isCodes(path) ? quote(readableName(asCodeSees(path))) : `its ${path.split("/")[0]}`;
    if (!bundle) {
      for (const hash of chunks) yield this.read(hash, what);
      return;
    }
    const bytes = this.bundles.get(bundle.blob) ?? this.read(bundle.blob, what);
    this.bundles.delete(bundle.blob);
    this.bundles.set(bundle.blob, bytes);
    if (this.bundles.size > CACHED_BUNDLES) this.bundles.delete(this.bundles.keys().next().value as string);
    yield bytes.subarray(bundle.offset, bundle.offset + size);
  }

  private read(hash: string, what: string): Buffer {
    try {
      return this.blobs.read(hash);
    } catch (error) {
      throw error instanceof DamagedBlob
        ? new DamagedTree(this.snapshotId, `for ${what}, ${error.fault}`, this.cause)
        : error;
    }
  }
}

export class DamagedTree extends Damaged {
  constructor(
    snapshotId: string,
    readonly how: string,
    cause = "The disk may be failing.",
  ) {
    super(
      `The snapshot ${snapshotId} is damaged: ${how}. No session was changed.`,
      `Use another snapshot, and delete this one. ${cause}`,
    );
  }
}
