import { rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { onTestFinished } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { seatbelt } from "../../src/runtime/sandbox/back-ends/seatbelt.ts";
import { SecretSearch } from "../../src/runtime/sandbox/policy/secret-search.ts";
import { containing, EXHAUSTED, INVALID, KB, MB, OK } from "./rig.ts";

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

/** A project with two secrets beside its source, and the rest each in a folder of its own. */
async function closedBySeatbelt(count, rig) {
  const world = rig.world();
  const { project, userHome } = world;
  for (const name of [".env", ".env.local"]) world.write(`project/src/${name}`, "");
  for (let n = 2; n < count; n++) world.write(`project/deploy/sites/${n}/a.tfvars`, "");
  const setting = { project, userHome, privateFolders: [], prefixes: [join(project, ".venv")] };
  const search = new SecretSearch(setting, seatbelt);
  onTestFinished(() => search.close());
  await search.refresh([]);
  const { rules } = search.find();
  const whole = rules.filter(({ why }) => why === "unsearched").map(({ path }) => relative(project, path));
  return { files: rules.length - whole.length, whole };
}

export const ON_FILES = [
  {
    name: "secrets that Seatbelt closes one by one",
    probe: closedBySeatbelt,
    under: [LIMITS.seatbeltHiddenPaths, { files: LIMITS.seatbeltHiddenPaths, whole: [] }],
    over: [LIMITS.seatbeltHiddenPaths + 1, { files: 2, whole: ["deploy/sites"] }],
  },
  {
    name: "files in artifacts_created",
    probe: async (count, rig) => created(await rig.session(), `[f"of${count}/{n}" for n in range(${count})]`),
    under: [LIMITS.artifacts, { listed: LIMITS.artifacts, omitted: 0 }],
    over: [LIMITS.artifacts + 1, { listed: LIMITS.artifacts, omitted: 1 }],
  },
  {
    name: "watched folders, with a file in each",
    requires: ["linux"],
    probe: async (count, rig) =>
      created(await rig.newSession(), `["./file", *(f"{n}/file" for n in range(${count - 1}))]`),
    under: [
      LIMITS.watchedFolders,
      { listed: LIMITS.artifacts, omitted: LIMITS.watchedFolders - LIMITS.artifacts },
    ],
    over: [
      LIMITS.watchedFolders + 1,
      { listed: LIMITS.artifacts, omitted: LIMITS.watchedFolders - LIMITS.artifacts },
    ],
  },
  {
    name: "depth of a watched folder",
    probe: async (depth, rig) => created(await rig.session(), `["${depth}/" * ${depth} + "file"]`),
    under: [LIMITS.watchedDepth, { listed: 1 }],
    over: [LIMITS.watchedDepth + 1, { listed: 0 }],
  },
  {
    name: "bytes read from a file",
    probe: (bytes, rig) => read(rig, "x".repeat(bytes)),
    under: [LIMITS.usualReadBytes, { truncated: false }],
    over: [LIMITS.usualReadBytes + 1, { truncated: true, next_offset: LIMITS.usualReadBytes }],
  },
  {
    name: "bytes read from a file with max_bytes",
    probe: (bytes, rig) => read(rig, "x".repeat(bytes), { max_bytes: bytes }),
    under: [LIMITS.readBytes, { truncated: false }],
    over: [LIMITS.readBytes + 1, { truncated: true, next_offset: LIMITS.readBytes }],
  },
  {
    name: "bytes of a picture that is read",
    probe: (bytes, rig) => read(rig, png(bytes, 1), { as_image: true }),
    under: [LIMITS.readBytes, { images: 1 }],
    over: [LIMITS.readBytes + 1, EXHAUSTED],
  },
  {
    name: "pixels of the side of a picture that is read",
    probe: (height, rig) => read(rig, png(100, height), { as_image: true }),
    under: [LIMITS.readPictureSide, { images: 1 }],
    over: [LIMITS.readPictureSide + 1, EXHAUSTED],
  },
  {
    name: "bytes of a resource",
    async probe(bytes, rig) {
      const { agent, id } = await sessionWithFile(rig, "x".repeat(bytes));
      return agent.client.readResource({ uri: `sessionwell://session/${id}/files/file` }).then(
        ({ contents }) => ({ length: contents[0].text.length }),
        ({ message }) => ({ message }),
      );
    },
    under: [LIMITS.readBytes, { length: LIMITS.readBytes }],
    over: [LIMITS.readBytes + 1, { message: containing(`a resource at most ${LIMITS.readBytes / MB} MB`) }],
  },
  {
    name: "bytes of a written file",
    probe: (bytes, rig) => rig.call("session_write_file", { path: "big", content: "x".repeat(bytes) }),
    // serve.test.ts writes the largest file, through the largest request.
    over: [
      LIMITS.writeBytes + 1,
      { ...EXHAUSTED, error: `One call writes at most ${LIMITS.writeBytes / MB} MB.` },
    ],
  },
  {
    name: "bytes on disk with a written file, of 16 MB",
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
    async probe(length, rig) {
      const session = await rig.newSession();
      const path = "".padEnd(length, `${"p".repeat(199)}/`);
      await session.call("session_write_file", { path, content: "kept" });
      return session.call("session_read_file", { path });
    },
    under: [LIMITS.pathCharacters, { content: "kept" }],
    over: [LIMITS.pathCharacters + 1, INVALID],
  },
];
