import { symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../../scripts/limits.mjs";
import { readHandoffArchive } from "../../src/features/handoffs/archive-reader.ts";
import { BlobStore } from "../../src/infra/blobs/blob-store.ts";
import { SessionFolder } from "../../src/runtime/files/session-folder.ts";
import { KeptPoints } from "../../src/runtime/undo/kept-points.ts";
import { readArchive } from "../../src/snapshots/archive-reader.ts";
import { Capture } from "../../src/snapshots/capture.ts";
import { digestOf } from "../../src/snapshots/entries.ts";
import { TreeWriter } from "../../src/snapshots/tree.ts";
import { scratchFolder } from "../support/folders.ts";
import { DESCRIPTION, snapshotArchive, tarOf } from "../support/tars.ts";
import { containing, EXHAUSTED, INVALID, MB, OK, outcomeOf } from "./rig.ts";
import { jsonBounds } from "./workers.ts";

const TOPS = ["files", "variables"].map((path) => ({ path, type: "folder", mode: 0o700 }));
const [WHOLE, LEFT_OUT] = [
  { files: 1, skipped_files: [] },
  { files: 0, skipped_files: [{ reason: "its path is too long or too deep" }] },
];

/** `names` is Python: those of the folders, and then that of the one file. */
async function savedWithPath(rig, names) {
  const session = await rig.newSession();
  await session.value(`import os
*folders, last = ${names}
for name in folders: os.mkdir(name); os.chdir(name)
open(last, "w").close()`);
  return session.call("session_snapshot");
}

function fileOf(bytes) {
  const path = join(scratchFolder(), "archive.tar");
  writeFileSync(path, bytes);
  return path;
}

async function imported(rig, path, bytes) {
  const folder = { path: "variables/python3", type: "folder", mode: 0o700 };
  const file = { path, type: "file", mode: 0o600, content: "x".repeat(bytes) };
  const entries = [...TOPS, folder, file].sort((one, other) => (one.path < other.path ? -1 : 1));
  const world = rig.world({ SESSIONWELL_DISK_MB: "1" });
  return JSON.parse((await world.cli(["import", fileOf(snapshotArchive(entries)), "--json"])).stdout);
}

const importCase = (part, path) => ({
  name: `bytes of an import's ${part}, of 1 MB`,
  probe: (bytes, rig) => imported(rig, path, bytes),
  under: [MB, OK],
  over: [MB + 1, { ...EXHAUSTED, error: containing(`of ${part}`) }],
});

/** Each point has a checkpoint of 1 MB. Gives the first point that is kept. */
async function oldestPointOf(count, shareMb) {
  const checkpoints = { release() {}, diskBeyond: (names) => names.length * MB };
  const kept = new KeptPoints(new SessionFolder(scratchFolder()), "", checkpoints, () => shareMb * MB);
  for (let n = 0; n < count; n++) {
    const point = { checkpoints: { python3: `c${n}` }, files: { pages: [] } };
    await kept.add(`run_${String(n).padStart(32, "0")}`, point, { isSynced: false });
  }
  kept.trimSoon();
  return kept.alone(() => ({ oldest: kept.store.names()[0].number }));
}

export const ON_SNAPSHOTS = [
  {
    name: "undo points of a session",
    probe: (count) => oldestPointOf(count, 1000),
    under: [LIMITS.undoPoints, { oldest: 1 }],
    over: [LIMITS.undoPoints + 1, { oldest: 2 }],
  },
  {
    name: "MB of undo points, of a share of 3",
    probe: (mb) => oldestPointOf(mb, 3),
    under: [3, { oldest: 1 }],
    over: [4, { oldest: 2 }],
  },
  {
    name: "bytes of all snapshots, of 1,000",
    async probe(bytes) {
      const store = new BlobStore(scratchFolder(), 1000);
      const put = (length) => store.write((writer) => writer.put(Buffer.alloc(length)));
      await put(600);
      return { ...(await outcomeOf(() => put(bytes - 600))), stored: await store.storedBytes() };
    },
    under: [1000, { ...OK, stored: 1000 }],
    over: [1001, { ...EXHAUSTED, stored: 600 }],
  },
  {
    name: "bytes of a sparse file in a save, where the disk limit is 16 MB",
    async probe(bytes, rig) {
      const session = await rig.newSession(undefined, { project_files: false });
      writeFileSync(join(session.workdir, "sparse"), "");
      truncateSync(join(session.workdir, "sparse"), bytes);
      return session.call("session_snapshot");
    },
    under: [LIMITS.savePerDiskLimit * 16 * MB, { bytes: LIMITS.savePerDiskLimit * 16 * MB }],
    over: [LIMITS.savePerDiskLimit * 16 * MB + 1, EXHAUSTED],
  },
  {
    name: "files and folders in a save",
    probe: (count) =>
      capturedEntries(count - 4, (capture, folder) =>
        capture.addSession({ workdir: folder, temp: "", userHome: "" }, {}),
      ),
    under: [LIMITS.savedEntries, { entries: LIMITS.savedEntries }],
    over: [LIMITS.savedEntries + 1, { message: `${LIMITS.savedEntries} files and folders` }],
  },
  {
    name: "bytes of a path in a save",
    probe: (bytes, rig) => savedWithPath(rig, `["d" * 199] * 19 + ["f" * ${bytes - 3800}]`),
    under: [LIMITS.savedPathBytes - "files/".length, WHOLE],
    over: [LIMITS.savedPathBytes - "files/".length + 1, LEFT_OUT],
  },
  {
    name: "levels of a path in a save",
    probe: (levels, rig) => savedWithPath(rig, `["d"] * ${levels}`),
    under: [LIMITS.savedPathLevels, WHOLE],
    over: [LIMITS.savedPathLevels + 1, LEFT_OUT],
  },
  {
    name: "characters of a snapshot's label",
    probe: async (length, rig) =>
      (await rig.newSession()).call("session_snapshot", { label: "l".repeat(length) }),
    under: [LIMITS.nameCharacters, { label: "l".repeat(LIMITS.nameCharacters) }],
    over: [LIMITS.nameCharacters + 1, INVALID],
  },
  importCase("files", "files/large"),
  importCase("variables", "variables/python3/data"),
  ...jsonBounds(LIMITS.snapshotRecordBytes).map(([unit, most, padded]) => ({
    name: `${unit} of an imported snapshot's record`,
    probe(amount) {
      const content = JSON.stringify(padded({ ...DESCRIPTION, digest: digestOf(TOPS) }, amount));
      const path = fileOf(tarOf([{ path: "snapshot.json", content }, ...TOPS]));
      return outcomeOf(() => readArchive(path, new TreeWriter(), { mostBytes: MB }));
    },
    under: [most, OK],
    over: [most + 1, { message: containing("its snapshot.json is") }],
  })),
  ...jsonBounds(LIMITS.handoffRecordBytes).map(([unit, most, padded]) => ({
    name: `${unit} of an imported handoff's record, which shows its format once it is read`,
    probe(amount) {
      const content = JSON.stringify(padded({ format: 99 }, amount));
      const path = fileOf(tarOf([{ path: "handoff.json", content }]));
      return outcomeOf(() => readHandoffArchive(path, scratchFolder(), 64 * MB));
    },
    under: [most, { message: containing("format version 99") }],
    over: [
      most + 1,
      { message: containing(unit === "bytes" ? "handoff.json is too large" : "no readable handoff.json") },
    ],
  })),
];

/** As if `before` entries had been read already, when `add` comes to a folder with one link in it. */
export function capturedEntries(before, add) {
  const folder = scratchFolder();
  symlinkSync("anywhere", join(folder, "last"));
  const capture = new Capture(undefined, { tooLarge: (limit) => new Error(limit) });
  capture.entries.length = before;
  return add(capture, folder).then(
    () => ({ entries: capture.entries.length }),
    ({ message }) => ({ message }),
  );
}
