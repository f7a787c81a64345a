import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { Header, type HeaderData, Pax } from "tar";
import { withChecksum } from "../core/damage.ts";
import { DRAFT_SUFFIX } from "../core/durable.ts";
import { newToken } from "../core/ids.ts";
import type { ExportTarget } from "../device/snapshot-device.ts";
import { DESCRIPTION, TAR_TYPES, toTarPath } from "./archive.ts";
import type { Opened } from "./disk-store.ts";
import { digestOf } from "./entries.ts";
import { refuseSecrets } from "./export-check.ts";
import { SNAPSHOT_FORMAT } from "./layout.ts";

const BLOCK = 512;

/** Returns the archive's size. The file appears under its name only once it is whole. */
export async function writeArchive(
  snapshot: Opened,
  { path, withSecrets }: ExportTarget,
  onBytes: (bytes: number) => void,
): Promise<number> {
  if (!withSecrets) await refuseSecrets(snapshot);
  const draft = `${path}.${newToken()}${DRAFT_SUFFIX}`;
  const file = createWriteStream(draft, { flags: "wx", mode: 0o600, flush: true });
  try {
    await pipeline(blocksOf(snapshot, withSecrets, onBytes), file);
    await rename(draft, path);
    return file.bytesWritten;
  } finally {
    await rm(draft, { force: true });
  }
}

function* blocksOf(
  { record, entries, reader }: Opened,
  withSecrets: boolean,
  onBytes: (bytes: number) => void,
): Generator<Buffer> {
  // Nothing of the machine goes along: an import takes the importer's settings.
  const { label, sessionName, language, createdAt, variables, skipped_variables, skipped_files } = record;
  const described = { label, sessionName, language, createdAt, variables, skipped_variables, skipped_files };
  // The fingerprints let the importer mask the values too. In an export without the values, they would only help to guess them.
  const fingerprints = withSecrets ? record.fingerprints : undefined;
  const description = Buffer.from(
    withChecksum({ format: SNAPSHOT_FORMAT, digest: digestOf(entries), ...described, fingerprints }, 2),
  );
  yield* headerOf({
    path: DESCRIPTION,
    type: "File",
    mode: 0o644,
    size: description.length,
    mtimeMs: Date.parse(createdAt),
  });
  yield Buffer.concat([description, padding(description.length)]);
  for (const entry of entries) {
    yield* headerOf({
      path: toTarPath(entry.path) + (entry.type === "folder" ? "/" : ""),
      type: TAR_TYPES[entry.type],
      mode: entry.mode,
      mtimeMs: entry.mtimeMs,
      size: entry.type === "file" ? entry.size : 0,
      linkpath: "target" in entry ? toTarPath(entry.target) : undefined,
    });
    if (entry.type !== "file") continue;
    for (const chunk of reader.chunksOf(entry)) {
      onBytes(chunk.length);
      yield chunk;
    }
    yield padding(entry.size);
  }
  yield Buffer.alloc(2 * BLOCK);
}

/** The extended header keeps long names whole, and times to the millisecond. */
function* headerOf({ mtimeMs, ...fields }: HeaderData & { mtimeMs: number }): Generator<Buffer> {
  const { path, linkpath, size } = fields;
  // The reader multiplies the seconds out and cuts towards zero, which would lose some a millisecond.
  const mtime = ((mtimeMs + Math.sign(mtimeMs) / 100) / 1000).toFixed(5);
  const extended = Buffer.from(Object.assign(new Pax({ path, linkpath, size }), { mtime }).encodeBody());
  yield Buffer.concat([
    plainHeader({ path: "PaxHeader", type: "ExtendedHeader", mode: 0o644, size: extended.length }),
    extended,
    padding(extended.length),
    plainHeader({ ...fields, mtime: new Date(Math.floor(mtimeMs / 1000) * 1000) }),
  ]);
}

function plainHeader(fields: HeaderData): Buffer {
  const block = Buffer.alloc(BLOCK);
  new Header({ ...fields, uid: 0, gid: 0 }).encode(block);
  return block;
}

function padding(size: number): Buffer {
  return Buffer.alloc(-size & (BLOCK - 1));
}
