import { Header } from "tar";
import { sha256 } from "../../src/core/ids.ts";
import { BLOB_BYTES } from "../../src/infra/blobs/blob-store.ts";
import { digestOf } from "../../src/snapshots/entries.ts";
import { jsonOf } from "./fuzz.ts";

export const TYPES = {
  file: "File",
  folder: "Directory",
  symlink: "SymbolicLink",
  hardlink: "Link",
  fifo: "FIFO",
};
export const DESCRIPTION = {
  ...{ format: 1, label: "l", sessionName: null, language: "python3", variables: ["a"] },
  ...{ skipped_variables: [{ name: "b", reason: "r" }], skipped_files: [{ path: "p", reason: "r" }] },
};

/** `pax` is one record of an extended header, which overrides the plain one. */
function member({ path, type = "file", mode = 0o755, target, content = "", pax }) {
  const body = Buffer.from(type === "file" ? content : "");
  const header = Buffer.alloc(512);
  const fields = { path, type: TYPES[type], mode, size: body.length, linkpath: target, mtime: new Date(0) };
  new Header(pax === "" ? { ...fields, type: "ExtendedHeader" } : fields).encode(header);
  const extended = pax ? [member({ path: "pax", content: `${pax.length + 4} ${pax}\n`, pax: "" })] : [];
  return Buffer.concat([...extended, header, body, Buffer.alloc(-body.length & 511)]);
}
export const tarOf = (members) => Buffer.concat([...members.map(member), Buffer.alloc(1024)]);

/** As a stranger would make it, with a digest that matches whatever it holds. */
export function snapshotArchive(entries, description = DESCRIPTION) {
  const chunksOf = ({ content }) =>
    Array.from({ length: Math.ceil((content?.length ?? 0) / BLOB_BYTES) }, (_, at) =>
      sha256(content.slice(at * BLOB_BYTES, (at + 1) * BLOB_BYTES)),
    );
  const digest = digestOf(entries.map((entry) => ({ ...entry, chunks: chunksOf(entry) })));
  return tarOf([{ path: "snapshot.json", content: jsonOf({ ...description, digest }) }, ...entries]);
}
