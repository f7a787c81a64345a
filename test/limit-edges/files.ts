import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { containing, EXHAUSTED, INVALID, KB, MB, OK } from "./rig.ts";

const ARTIFACTS = "| `artifacts_created` | 20 files, from 2,000 folders up to 32 deep |";
const READ = "| `session_read_file` | 8 KB, or `max_bytes` up to 3 MB |";
const WHOLE = "| a picture read with `as_image`, a resource | 3 MB; a PNG 8,000 pixels a side |";
const WRITE = "| `session_write_file` | 32 MB, and the disk limit |";

/** `paths` is Python. */
async function created(session, paths) {
  const { artifacts_created = [], artifacts_omitted = 0 } = await session.run(`import os
for path in ${paths}:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "w").close()`);
  return { listed: artifacts_created.length, omitted: artifacts_omitted };
}

async function sessionWithFile(rig, content) {
  const session = await rig.session();
  writeFileSync(join(session.workdir, "file"), content);
  onTestFinished(() => rmSync(join(session.workdir, "file")));
  return session;
}

async function read(rig, content, input) {
  const session = await sessionWithFile(rig, content);
  const result = await session.call("session_read_file", { path: "file", ...input });
  return { ...result, content: undefined, images: result.images.length };
}

/** Only its start is looked at. */
function png(bytes, height) {
  const file = Buffer.alloc(bytes);
  file.write("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", "latin1");
  file.writeUInt32BE(height, 20);
  return file;
}

export const ON_FILES = [
  {
    name: "files in artifacts_created",
    says: ARTIFACTS,
    probe: async (count, rig) => created(await rig.session(), `[f"of${count}/{n}" for n in range(${count})]`),
    under: [20, { listed: 20, omitted: 0 }],
    over: [21, { listed: 20, omitted: 1 }],
  },
  {
    name: "watched folders, with a file in each",
    says: ARTIFACTS,
    requires: ["linux"],
    probe: async (count, rig) =>
      created(await rig.newSession(), `["./file", *(f"{n}/file" for n in range(${count - 1}))]`),
    under: [2000, { listed: 20, omitted: 1980 }],
    over: [2001, { listed: 20, omitted: 1980 }],
  },
  {
    name: "depth of a watched folder",
    says: ARTIFACTS,
    probe: async (depth, rig) => created(await rig.session(), `["${depth}/" * ${depth} + "file"]`),
    under: [32, { listed: 1 }],
    over: [33, { listed: 0 }],
  },
  {
    name: "bytes read from a file",
    says: READ,
    probe: (bytes, rig) => read(rig, "x".repeat(bytes)),
    under: [8 * KB, { truncated: false }],
    over: [8 * KB + 1, { truncated: true, next_offset: 8 * KB }],
  },
  {
    name: "bytes read from a file with max_bytes",
    says: READ,
    probe: (bytes, rig) => read(rig, "x".repeat(bytes), { max_bytes: bytes }),
    under: [3 * MB, { truncated: false }],
    over: [3 * MB + 1, { truncated: true, next_offset: 3 * MB }],
  },
  {
    name: "bytes of a picture that is read",
    says: WHOLE,
    probe: (bytes, rig) => read(rig, png(bytes, 1), { as_image: true }),
    under: [3 * MB, { images: 1 }],
    over: [3 * MB + 1, EXHAUSTED],
  },
  {
    name: "pixels of the side of a picture that is read",
    says: WHOLE,
    probe: (height, rig) => read(rig, png(100, height), { as_image: true }),
    under: [8000, { images: 1 }],
    over: [8001, EXHAUSTED],
  },
  {
    name: "bytes of a resource",
    says: WHOLE,
    async probe(bytes, rig) {
      const { agent, id } = await sessionWithFile(rig, "x".repeat(bytes));
      return agent.client.readResource({ uri: `sessionwell://session/${id}/files/file` }).then(
        ({ contents }) => ({ length: contents[0].text.length }),
        ({ message }) => ({ message }),
      );
    },
    under: [3 * MB, { length: 3 * MB }],
    over: [3 * MB + 1, { message: containing("a resource at most 3 MB") }],
  },
  {
    name: "bytes of a written file",
    says: WRITE,
    probe: (bytes, rig) => rig.call("session_write_file", { path: "big", content: "x".repeat(bytes) }),
    under: ["serve.test.ts", "the largest file fits a request", "expect(written.size).toBe(32 * MB)"],
    over: [32 * MB + 1, { ...EXHAUSTED, error: "One call writes at most 32 MB." }],
  },
  {
    name: "bytes on disk with a written file, of 16 MB",
    says: WRITE,
    async probe(bytes, rig) {
      const session = await rig.newSession();
      await session.value(`open("most", "wb").write(b"x" * ${15 * MB})`);
      return session.call("session_write_file", { path: "rest", content: "x".repeat(bytes - 15 * MB) });
    },
    under: [16 * MB - 64 * KB, OK],
    over: [16 * MB + 1, { ...EXHAUSTED, error: containing("the disk limit of 16 MB") }],
  },
  {
    name: "characters of a path",
    says: "| a path | 4,096 characters |",
    async probe(length, rig) {
      const session = await rig.newSession();
      const path = "".padEnd(length, `${"p".repeat(199)}/`);
      await session.call("session_write_file", { path, content: "kept" });
      return session.call("session_read_file", { path });
    },
    under: [4096, { content: "kept" }],
    over: [4097, INVALID],
  },
];
