import { on } from "node:events";
import { closeSync, createReadStream, openSync, readSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { Parser, type ReadEntry } from "tar";
import * as z from "zod";
import { newerOrDamaged, parseChecked } from "../core/damage.ts";
import { badArchive, isNewerFormat, messageOf, Refusal, unless } from "../core/errors.ts";
import { parseUntrusted } from "../core/json.ts";
import { formatBytes, MB, quote } from "../core/text.ts";
import { BLOB_BYTES } from "../infra/blobs/blob-store.ts";
import { MOST_TAG_BITS, SHORTEST_MASKED, SPARE_TAG_BITS } from "../infra/masking/fingerprints.ts";
import { LANGUAGES } from "../workers/languages.ts";
import { DESCRIPTION, fromTarPath, TAR_TYPES } from "./archive.ts";
import { checkEntries, checkPath, digestOf, type Entry, inTreeOrder } from "./entries.ts";
import { HISTORY, isCodes, MOST_ENTRIES, SNAPSHOT_FORMAT, VIEW } from "./layout.ts";
import type { TreeWriter } from "./tree.ts";

const LARGEST_DESCRIPTION = 32 * MB; // @limit snapshotRecordBytes
const SET_ID_BITS = 0o6000;
const TAR_MARK = { at: 257, text: "ustar" };
const GZIP_OR_ZSTD = ["\x1f\x8b", "\x28\xb5\x2f\xfd"];

const shortText = z
  .string()
  .max(5000)
  .regex(/^[^\0]*$/);
const fingerprint = z
  .object({
    name: z.string().regex(/^\w{1,200}$/),
    salt: z.string().regex(/^[\da-f]{32}$/),
    whole: z.string(),
    hashes: z.array(z.string()),
    lengths: z
      .array(
        z
          .int()
          .min(SHORTEST_MASKED)
          .max(4 * MB),
      )
      .min(1)
      .max(100),
    tags: z.array(z.int().min(0)),
    tagBits: z.int().min(SPARE_TAG_BITS).max(MOST_TAG_BITS),
    hasSpace: z.boolean(),
  })
  // More tags than a value has would make every byte of output cost a hash.
  .refine(({ tags, tagBits }) => tagBits === MOST_TAG_BITS || tags.length <= 2 ** (tagBits - SPARE_TAG_BITS));
const descriptionSchema = z.object({
  digest: z.string(),
  label: shortText.max(200).nullable(),
  sessionName: shortText.max(200).nullable(),
  language: z.enum(LANGUAGES),
  variables: z.array(z.string().max(200)),
  skipped_variables: z.array(
    z.object({
      name: z.string().max(200),
      reason: z.string().max(200),
      runs: z.array(z.string().max(200)).optional(),
    }),
  ),
  skipped_files: z.array(z.object({ path: shortText, reason: shortText })),
  fingerprints: z.array(fingerprint).max(1000).optional(),
});
type Description = z.infer<typeof descriptionSchema>;

/** Reads an archive straight into the store. No path in it is ever used on the disk here. */
export async function readArchive(
  path: string,
  tree: TreeWriter,
  options: { mostBytes: number; onBytes(bytes: number): void },
): Promise<{ description: Omit<Description, "digest">; entries: Entry[] }> {
  const read: Entry[] = [];
  const bytes = { files: 0, variables: 0, history: 0, view: 0 };
  let description: Description | undefined;
  requirePlainTar(path);
  await eachMember(path, async (member) => {
    // The description must come first, so that a foreign or newer archive is refused before any of it is stored.
    if (!description) {
      if (member.path !== DESCRIPTION) throw badArchive(`it does not begin with ${DESCRIPTION}`);
      description = await readDescription(member);
      return;
    }
    const entry = {
      path: fromTarPath(member.path).replace(/\/$/, ""),
      mode: (member.mode ?? 0) & 0o7777,
      mtimeMs: member.mtime?.getTime() || 0,
    };
    checkPath(entry.path);
    const part = isCodes(entry.path)
      ? "files"
      : (([HISTORY, VIEW] as const).find((top) => entry.path.startsWith(top)) ?? "variables");
    bytes[part] += member.size;
    if (bytes[part] > options.mostBytes)
      throw tooLarge(`${formatBytes(options.mostBytes)} of ${part}`, "Raise SESSIONWELL_DISK_MB.");
    if (read.length >= MOST_ENTRIES)
      throw tooLarge(`${MOST_ENTRIES} files and folders`, "Export a smaller snapshot.");
    const type = (Object.keys(TAR_TYPES) as Entry["type"][]).find(
      (known) => TAR_TYPES[known] === member.type,
    );
    if (!type) throw badArchive(`${quote(member.path)} is not a file, a folder or a link`);
    if (type === "file")
      read.push({ ...entry, type, ...(await tree.addContent(inChunks(member, options.onBytes))) });
    else
      read.push(
        type === "folder"
          ? { ...entry, type }
          : { ...entry, type, target: fromTarPath(member.linkpath ?? "") },
      );
  });
  const entries = inTreeOrder(read);
  if (!description) throw badArchive(`it has no ${DESCRIPTION}`);
  checkEntries(entries);
  const { digest, ...described } = description;
  if (digestOf(entries) !== digest)
    throw badArchive("it is damaged, since its content does not match its hash");
  // A stranger's archive must not leave programs here that run as this user.
  for (const entry of entries) if (entry.type === "file") entry.mode &= ~SET_ID_BITS;
  return { description: described, entries };
}

/** The parser would wait on a FIFO, and unpack a compressed file into memory without any limit. */
function requirePlainTar(path: string): void {
  const stats = unless(["ENOENT", "ENOTDIR"], () => statSync(path));
  if (!stats?.isFile()) throw badArchive(`${path} ${stats ? "is not a regular file" : "does not exist"}`);
  const fd = unless(["EACCES"], () => openSync(path, "r"));
  if (fd === undefined) throw badArchive(`${path} may not be read`);
  const bytes = Buffer.alloc(TAR_MARK.at + TAR_MARK.text.length);
  try {
    readSync(fd, bytes);
  } finally {
    closeSync(fd);
  }
  const start = bytes.toString("latin1");
  if (GZIP_OR_ZSTD.some((mark) => start.startsWith(mark)))
    throw badArchive("it is compressed, and must be decompressed first");
  if (!start.endsWith(TAR_MARK.text)) throw badArchive("it is not a tar file");
}

async function eachMember(path: string, visit: (member: ReadEntry) => Promise<void>): Promise<void> {
  const file = createReadStream(path, { highWaterMark: BLOB_BYTES });
  const parser = new Parser({ strict: true });
  const failure = new Promise<never>((_, reject) => {
    file.on("error", (error) => reject(badArchive(messageOf(error))));
    parser.on("error", (error) =>
      reject(badArchive(`it is damaged, or not a whole tar file (${messageOf(error)})`)),
    );
    parser.on("ignoredEntry", () => reject(badArchive("it holds a kind of entry that no snapshot has")));
  });
  async function visitAll(): Promise<void> {
    for await (const [member] of on(parser, "entry", { close: ["end"] })) {
      await visit(member);
      member.resume();
    }
  }
  try {
    const visiting = visitAll();
    file.pipe(parser as unknown as NodeJS.WritableStream);
    await Promise.race([failure, visiting]);
  } finally {
    file.destroy();
  }
}

async function readDescription(member: ReadEntry): Promise<Description> {
  if (member.size > LARGEST_DESCRIPTION) throw badArchive(`its ${DESCRIPTION} is too large`);
  const content = await text(member).catch(() => "");
  const json = parseUntrusted(content) as { format?: unknown } | null | undefined;
  if (isNewerFormat(json?.format, SNAPSHOT_FORMAT))
    throw newerOrDamaged("The archive", json?.format, SNAPSHOT_FORMAT);
  if (!json || !parseChecked(content)) throw badArchive(`its ${DESCRIPTION} is damaged, or too complex`);
  // `validate`, unlike parsing, stops at the first fault, of which there may be millions.
  if (!descriptionSchema.validate(json)) throw badArchive(`its ${DESCRIPTION} is not a snapshot's`);
  return descriptionSchema.parse(json);
}

async function* inChunks(
  parts: AsyncIterable<Buffer>,
  onBytes: (bytes: number) => void,
): AsyncGenerator<Buffer> {
  let held: Buffer = Buffer.alloc(0);
  for await (const part of parts) {
    onBytes(part.length);
    held = Buffer.concat([held, part]);
    for (; held.length >= BLOB_BYTES; held = held.subarray(BLOB_BYTES)) yield held.subarray(0, BLOB_BYTES);
  }
  if (held.length > 0) yield held;
}

function tooLarge(limit: string, remedy: string): Refusal {
  return new Refusal(
    "resource_exhausted",
    `An import holds at most ${limit}, and this archive has more.`,
    remedy,
  );
}
