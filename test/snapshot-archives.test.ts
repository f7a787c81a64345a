import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { Header } from "tar";
import { beforeAll, describe, expect, test } from "vitest";
import { WAIT_FOR_GO } from "./support/cells.ts";
import { fork, namesInHome, ODD_TREE, snapshot, treeIn } from "./support/snapshots.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_DISK_MB: "64" });

async function json(world, ...args) {
  const { status, stdout, stderr } = await world.cli([...args, "--json"]);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

test("an export comes back exactly in another home, with that home's settings", async () => {
  const session = await shared.agent.start();
  await session.value(`${ODD_TREE}\nanswer = [42]`);
  const before = await treeIn(session);
  const saved = await snapshot(session, { label: "moved" });
  const { path } = await json(shared.world, "export", saved.snapshot_id);
  const members = execFileSync("tar", ["-tf", path], { encoding: "utf8" }).split("\n");
  expect(members).toEqual(
    expect.arrayContaining(["snapshot.json", "files/empty/inner/", "variables/python3/data"]),
  );

  const other = newWorld({ SESSIONWELL_DISK_MB: "99" });
  const imported = await json(other, "import", path);
  const { label, files, bytes, variables } = saved;
  expect(imported).toMatchObject({ session_id: null, label, files, bytes, variables });
  const forked = await fork(await other.agent(), imported);
  expect(forked.started).toMatchObject({ limits: { disk_mb: 99 }, project: other.project });
  expect(await forked.value("answer")).toBe("[42]");
  expect(await treeIn(forked)).toEqual(before);
});

describe("an import refuses", () => {
  const bad = sharedWorld({ SESSIONWELL_DISK_MB: "1" });
  let good = Buffer.alloc(0);
  beforeAll(async () => {
    const session = await shared.agent.start();
    await session.value("open('a', 'w').write('content ' * 100_000)");
    good = readFileSync((await json(shared.world, "export", (await snapshot(session)).snapshot_id)).path);
  });
  function member(path, fields = {}) {
    const block = Buffer.alloc(512);
    new Header({ path, type: "File", mode: 0o644, size: 0, mtime: new Date(0), ...fields }).encode(block);
    return block;
  }
  const adding = (...members) => Buffer.concat([good.subarray(0, -1024), ...members, Buffer.alloc(1024)]);
  const edited = (from, to) => Buffer.from(good.toString("latin1").replace(from, to), "latin1");
  const link = (type, linkpath) => member("files/link", { type, linkpath });

  test.for([
    ["a path that climbs", () => adding(member("files/../../out")), "escapes the snapshot"],
    ["an absolute path", () => adding(member(join(bad.world.root, "out"))), "escapes the snapshot"],
    [
      "a path through a link",
      () => adding(link("SymbolicLink", ".."), member("files/link/out")),
      "lies under",
    ],
    ["a hard link that escapes", () => adding(link("Link", "../out")), "hard link that escapes"],
    ["a repeated path", () => adding(member("files/a")), "appears twice"],
    ["a FIFO", () => adding(member("files/pipe", { type: "FIFO" })), "not a file, a folder or a link"],
    [
      "too many bytes",
      () => adding(member("files/huge", { size: 2 ** 32 }), Buffer.alloc(2 ** 21)),
      "at most 1",
    ],
    ["a cut file", () => good.subarray(0, 400_000), "not a whole tar file"],
    ["a changed byte", () => edited("content ", "contend "), "does not match its hash"],
    ["a changed description", () => edited('"python3"', '"python2"'), "snapshot.json is damaged"],
    ["a newer format", () => edited('"format": 2', '"format": 3'), "format version 3"],
    ["a foreign tar", () => Buffer.concat([member("README"), Buffer.alloc(1024)]), "does not begin with"],
    ["a compressed file", () => gzipSync(good), "it is compressed"],
    ["an empty file", () => "", "not a tar file"],
  ])("%s", async ([, build, message]) => {
    const { world } = bad;
    expect(await world.cli(["import", world.write("bad.tar", build())])).toEqual({
      status: 1,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
    expect(["blobs", "snapshots", "scratch"].flatMap((folder) => namesInHome(world, folder))).toEqual([]);
    expect(readdirSync(world.root)).not.toContain("out");
  });

  test("a FIFO in place of the file, without waiting on it", async () => {
    execFileSync("mkfifo", [join(bad.world.project, "pipe")]);
    expect(await bad.world.cli(["import", "pipe"])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("is not a regular file"),
    });
  });
});

test("the commands save with progress, list, restore, keep, delete and reclaim", async () => {
  const world = newWorld();
  const session = await (await world.agent()).start({ name: "work" });
  await session.begin(WAIT_FOR_GO);
  const saving = world.spawn(["snapshot", "save", "work", "--label", "mine"]);
  const closed = once(saving, "close");
  expect(String(await once(saving.stderr, "data"))).toBe("Saving the variables\n");
  writeFileSync(join(session.workdir, "go"), "");
  expect(await closed).toEqual([0, null]);

  const [{ snapshot_id, label }] = (await json(world, "snapshot", "list", "work")).snapshots;
  expect(label).toBe("mine");
  expect((await world.cli(["snapshot", "restore", snapshot_id, "--replace"])).stdout).toBe(
    `Rolled back ${session.id} with 2 files and 2 variables.\n`,
  );
  expect(await json(world, "stop", "work", "--keep-snapshots")).toMatchObject({
    deleted: true,
    snapshots_deleted: 0,
  });
  const taken = world.write("taken.tar", "precious");
  expect((await world.cli(["export", snapshot_id, taken])).status).toBe(1);
  expect(readFileSync(taken, "utf8")).toBe("precious");
  expect((await world.cli(["snapshot", "delete", snapshot_id])).stdout).toBe(`Deleted ${snapshot_id}.\n`);
  world.write("state/blobs/stray", "12345");
  expect(await json(world, "gc")).toMatchObject({ freed_bytes: 5, stored_bytes: 0 });
});
