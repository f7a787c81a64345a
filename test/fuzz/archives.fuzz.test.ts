import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Refusal } from "../../src/core/errors.ts";
import { sha256 } from "../../src/core/ids.ts";
import { readHandoffArchive } from "../../src/features/handoffs/archive-reader.ts";
import { removeTree } from "../../src/infra/files/trees.ts";
import { readArchive } from "../../src/snapshots/archive-reader.ts";
import { materialise } from "../../src/snapshots/materialise.ts";
import { parseRecord, recordText } from "../../src/snapshots/records.ts";
import { TreeReader, TreeWriter } from "../../src/snapshots/tree.ts";
import { scratchFolder } from "../support/folders.ts";
import { bent, jsonOf, runs } from "../support/fuzz.ts";
import { DESCRIPTION, snapshotArchive, TYPES, tarOf } from "../support/tars.ts";

const MOST_BYTES = 2 ** 26;

const paxRecords = fc.constantFrom(
  ...["mtime=1e300", "mtime=-8000000000000", "mtime=8000000000000", "mtime=never", "size=-512", "size=0.5"],
  ...["size=99999999999", "path=../out", "path=007", "linkpath=007", "type=FIFO", "mode=text"],
);
const sometimes = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, arbitrary);
const place = fc.noBias(fc.nat());

/** Gives a function that leaves bytes alone, cuts them short, changes one, or drops or repeats a block. */
const damages = fc.tuple(fc.nat(7), place, fc.nat(255)).map(([kind, place, byte]) => (bytes) => {
  const at = place % bytes.length;
  const block = at - (at % 512);
  const ways = [
    [bytes.subarray(0, at)],
    [bytes.subarray(0, at), Buffer.of(byte), bytes.subarray(at + 1)],
    [bytes.subarray(0, block), bytes.subarray(block + 512)],
    [bytes.subarray(0, block + 512), bytes.subarray(block)],
  ];
  return Buffer.concat(ways[kind - 4] ?? [bytes]);
});

/** Undefined where the work is refused for what the file holds. */
function unlessRefused(work) {
  return work.catch((error) => {
    if (!(error instanceof Refusal) || error.code === "internal") throw error;
  });
}

const ORDINARY = [
  { path: "files", type: "folder" },
  { path: "files/a", type: "folder" },
  { path: "files/a/b", type: "file", content: "content" },
  { path: "files/up", type: "symlink", target: "../.." },
  { path: "files/twin", type: "hardlink", target: "files/a/b" },
].map((entry) => ({ mode: 0o755, ...entry }));

function newImporter() {
  const root = scratchFolder();
  onTestFinished(() => removeTree(root));
  writeFileSync(join(root, "canary"), "alive");
  return async (archive) => {
    writeFileSync(join(root, "in.tar"), archive);
    const blobs = new Map();
    const put = (bytes) => blobs.set(sha256(bytes), bytes) && sha256(bytes);
    const tree = new TreeWriter({ has: (hash) => blobs.has(hash), put });
    const read = await unlessRefused(
      readArchive(join(root, "in.tar"), tree, { mostBytes: MOST_BYTES, onBytes() {} }),
    );
    if (!read) return undefined;
    const reader = new TreeReader({ read: (hash) => blobs.get(hash) }, "snap");
    const entries = await reader.entries(await tree.finish(read.entries));
    await materialise(entries, reader, join(root, "out"), () => {});
    const outside = [
      readdirSync(root).sort(),
      readdirSync(join(root, "out")).filter((name) => name !== "variables"),
    ];
    expect(outside).toEqual([["canary", "in.tar", "out"], ["files"]]);
    expect(readFileSync(join(root, "canary"), "utf8")).toBe("alive");
    const content = readFileSync(join(root, "out/files/twin"), "utf8");
    await removeTree(join(root, "out"));
    return { ...read, content };
  };
}

test("a snapshot's archive is refused, or restores whole and touches nothing outside", async () => {
  const restore = newImporter();
  const names = fc.constantFrom(
    "files",
    "variables",
    "a",
    "up",
    "twin",
    "canary",
    "new",
    "..",
    ".",
    "",
    "\uf72f",
  );
  const paths = fc.array(names, { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
  const added = fc.record({
    path: fc.oneof(
      paths,
      paths.map((path) => `files/${path}`),
      fc.constantFrom("files/new", "files/up/canary"),
    ),
    type: fc.constantFrom(...Object.keys(TYPES)),
    mode: fc.constantFrom(0, 0o644, 0o6777),
    target: fc.oneof(paths, fc.constantFrom("../canary", "files/up/canary", "files/a/b")),
    content: fc.constantFrom("", "other"),
    pax: sometimes(paxRecords),
  });
  const parts = [
    fc.array(added, { maxLength: 2 }),
    sometimes(bent(fc.constant(DESCRIPTION))),
    sometimes(paxRecords),
  ];
  const property = fc.asyncProperty(...parts, damages, async (added, description, pax, damage) => {
    const ordinary = ORDINARY.map((entry) => (entry.content ? { ...entry, pax } : entry));
    const entries = [
      ...ordinary,
      ...added.map((entry) => (/link/.test(entry.type) ? entry : { ...entry, target: undefined })),
    ];
    const restored = await restore(damage(snapshotArchive(entries, description)));
    if (!restored) return;
    expect(restored.content).toBe("content");
    expect(restored.entries.filter(({ type, mode }) => type === "file" && mode & 0o6000)).toEqual([]);
  });
  expect(await restore(snapshotArchive(ORDINARY))).toMatchObject({ content: "content" });
  await fc.assert(property, runs(120));
});

test("a snapshot's record is read as it was written, or called damaged", () => {
  const snapshot = { snapshotId: "snap", label: "é", pages: [["a"], ["b", "c"]] };
  const written = JSON.parse(recordText(snapshot));
  const property = fc.property(bent(fc.constant(written)), damages, (record, damage) => {
    try {
      expect(parseRecord("snap", `${damage(Buffer.from(jsonOf(record)))}`)).toEqual(snapshot);
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
    }
  });
  fc.assert(property, runs(200));
});

const ID = "0".repeat(16);
const HANDOFF = {
  ...{ format: 1, handoff_id: `hand_${ID}`, workflow_id: `flow_${ID}`, created_at: "2026-01-02T03:04:05Z" },
  ...{ written_by: "model", handoff_prompt: "Go on.", summary_title: null, rules: ["a"], awaiting_user: [] },
  ...{ not_checked: [], warnings: ["w"], request_hash: "", tree: null, last_runs: { a: "b" } },
  observed: {
    ...{ device: "d", worktree: null, branch: null, commit: null, operation: null, remote: null },
    ...{ dirty_files: [], dirty_file_count: 0, unpushed_commits: 0, running_runs: [], checks: [] },
    sessions: [{ session_id: `ses_${ID}`, name: null, state: "idle", variables: [], checkpoint_at: null }],
  },
};
const handoffArchive = (record, more = []) =>
  tarOf([{ path: "handoff.json", content: jsonOf(record) }, ...more]);

function newHandoffReader() {
  const root = scratchFolder();
  mkdirSync(join(root, "scratch"));
  return async (archive) => {
    writeFileSync(join(root, "in.tar"), archive);
    const folder = mkdtempSync(join(root, "scratch/"));
    const read = await unlessRefused(readHandoffArchive(join(root, "in.tar"), folder, MOST_BYTES));
    const strays = readdirSync(folder, { withFileTypes: true }).filter(
      (entry) => !entry.isFile() || !/^(handoff\.json|ses_\w{16}\.tar)$/.test(entry.name),
    );
    await removeTree(folder);
    expect([strays, readdirSync(join(root, "scratch"))]).toEqual([[], []]);
    return read;
  };
}

test("a handoff's archive is refused or read, and leaves only the files that an export has", async () => {
  const read = newHandoffReader();
  const added = fc.record({
    path: fc.constantFrom(`ses_${ID}.tar`, `ses_${"1".repeat(16)}.tar`, "handoff.json", "../out", "a/b"),
    type: fc.constantFrom("file", "file", ...Object.keys(TYPES)),
    content: fc.constant("content"),
    pax: sometimes(paxRecords),
  });
  const linked = (entry) => (/link/.test(entry.type) ? { ...entry, target: ".." } : entry);
  const parts = [bent(fc.constant(HANDOFF)), fc.array(added.map(linked), { maxLength: 2 }), damages];
  const property = fc.asyncProperty(...parts, async (record, added, damage) => {
    const { handoff, sessionIds = [] } = (await read(damage(handoffArchive(record, added)))) ?? {};
    if (handoff) expect(handoff.handoff_id).toMatch(/^hand_\w{16}$/);
    expect(sessionIds.filter((id) => id !== `ses_${ID}`)).toEqual([]);
  });
  expect(await read(handoffArchive(HANDOFF))).toEqual({ handoff: HANDOFF, sessionIds: [] });
  await fc.assert(property, runs(80));
});

test.for([
  ["a version that is no number", () => ({ format: { toString: 1, valueOf: 1 }, variables: 0, warnings: 0 })],
  ["a million faults", () => ({ variables: Array(500_000).fill(0), warnings: Array(500_000).fill(0) })],
])("both kinds of archive refuse a record with %s", async ([, fields]) => {
  expect(await newImporter()(snapshotArchive(ORDINARY, { ...DESCRIPTION, ...fields() }))).toBeUndefined();
  expect(await newHandoffReader()(handoffArchive({ ...HANDOFF, ...fields() }))).toBeUndefined();
});
