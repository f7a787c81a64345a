/** Going back to just before a run. */
import { linkSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JOURNAL_FILE } from "../src/runtime/files/session-folder.ts";
import { Chat } from "./support/chats.ts";
import { SupervisorClocks } from "./support/clock.ts";
import { fork, listedIds, namesInHome } from "./support/snapshots.ts";
import { newWorld } from "./support/world.ts";

const TREE = `
def tree():
    import os, stat
    for top in (".", os.environ["TMPDIR"] + "/mine"):
        for folder, folders, files in sorted(os.walk(top)):
            for name in sorted(folders + files):
                path = os.path.join(folder, name); s = os.lstat(path)
                what = os.readlink(path) if stat.S_ISLNK(s.st_mode) else stat.S_ISREG(s.st_mode) and (open(path).read(), s.st_nlink)
                yield os.path.relpath(path, top), s.st_mode, s.st_mtime_ns // 10**6, what`;
const FILES = `mkdir -p d/e locked becomes-file $TMPDIR/mine; echo 1 >d/e/gone; echo 1 >same; echo 1 >kept; echo 1 >becomes-folder
echo 1 >locked/f; chmod 500 locked; echo 1 >one; ln one two; ln -s kept link; echo 1 >$TMPDIR/mine/t; shell=1`;
const HAVOC = `rm -r d becomes-folder becomes-file two link; mkdir -p becomes-folder/x new; echo 2 >becomes-file; echo 2 >two; ln -s new d
touch -r same new/time; echo 2 >same; touch -r new/time same; chmod 700 locked; echo 2 >locked/g; chmod 500 locked new
echo 2 >$TMPDIR/mine/t; mkfifo pipe; shell=2`;

async function scene(env) {
  const world = newWorld(env);
  const clocks = new SupervisorClocks(world);
  const session = await world.session();
  /** Runs code after a second of quiet, and gives the run's id. */
  const later = async (code, language, on = session) => {
    await clocks.advance(on, 1100);
    const run = await on.run(code, { language });
    expect(run.verdict, run.stderr).toBe("OK");
    return run.run_id;
  };
  const back = (before_run, more) =>
    session.agent.call("session_snapshot", { action: "restore", before_run, replace: true, ...more });
  const history = async (on = session) =>
    (await on.call("session_history")).runs
      .map(({ code, fate, undoable }) => [code, fate, undoable])
      .reverse();
  return { world, clocks, session, later, back, history };
}

test("an undo brings back three languages and every file, touches no other, and has a way back", async () => {
  const { world, session, later, back } = await scene();
  const first = (await session.run(`x = 1; g = (n for n in [1])${TREE}`)).run_id;
  await session.run("let y = 1", { language: "node" });
  await session.run(FILES, { language: "bash" });
  const state = async (on = session) => [
    await on.value("x, list(tree())"),
    (await on.run("y", { language: "node" })).result,
    (await on.run("echo $shell", { language: "bash" })).stdout,
  ];
  const before = await state();
  const inode = () => statSync(join(session.started.workdir, "kept"), { bigint: true }).ctimeNs;
  const untouched = inode();
  const run = await later(HAVOC, "bash");
  await session.run("x = 2");
  await session.run("y = 2", { language: "node" });
  const after = await state();

  const forked = await fork(session.agent, { before_run: run });
  expect(await state(forked)).toEqual(before);
  expect(forked.started.skipped_variables).toMatchObject([{ name: "g" }]);
  const undone = await back(run, { idempotency_key: "once" });
  expect(undone).toMatchObject({ replaced: true, before_run: run, skipped_variables: [{ name: "g" }] });
  expect(undone.note).toBe("An undo would not bring back: g, pipe.");
  expect([await state(), inode()]).toEqual([before, untouched]);
  await session.run("z = 1");
  expect(await back(run, { idempotency_key: "once" })).toMatchObject({
    undo_snapshot_id: undone.undo_snapshot_id,
  });
  expect(await session.value("z")).toBe("1");

  await back(undefined, { snapshot_id: undone.undo_snapshot_id });
  expect((await state()).map((text) => text.replace(/\('pipe'.*?\), /, ""))).toEqual(
    after.map((text) => text.replace(/\('pipe'.*?\), /, "")),
  );
  expect(await back(first)).toMatchObject({ variables: [], restored_files: 0 });
  expect([await listedIds(session.agent), namesInHome(world, "blobs")]).toEqual([[], []]);
});

test("a point has what came between it and its run", async () => {
  const { world, clocks, session, later, back } = await scene();
  const { workdir } = session.started;
  const read = (path) => readFileSync(join(workdir, path), "utf8");
  await session.run("import os; os.mkdir('node_modules'); n = 0");
  const WRECK = "n = -1; open('node_modules/f', 'w').write('wrecked')";
  const changes = {
    written: (content) => session.call("session_write_file", { path: "node_modules/f", content }),
    copied: (text) => world.cli(["cp", "-f", world.write("f", text), `${session.id}:node_modules/f`]),
  };
  for (const [text, change] of Object.entries(changes)) {
    await clocks.advance(session, 1100);
    await change(text);
    await back((await session.run(WRECK)).run_id);
    expect(read("node_modules/f")).toBe(text);
  }

  await session.run("0");
  await clocks.advance(session, 1100);
  writeFileSync(join(workdir, "edited"), "by hand");
  await back((await session.run("os.remove('edited')")).run_id);
  expect(read("edited")).toBe("by hand");

  await session.run("0");
  await clocks.advance(session, 1100);
  writeFileSync(join(workdir, "node_modules/f"), "patched");
  await back((await session.run(WRECK)).run_id);
  expect(read("node_modules/f")).toBe("patched");

  const outside = world.write("linked", "first");
  linkSync(outside, join(workdir, "linked"));
  await session.run("0");
  await clocks.advance(session, 1100);
  writeFileSync(outside, "second");
  await back((await session.run("os.remove('linked')")).run_id);
  expect(read("linked")).toBe("second");

  const inNode = async (code) => (await session.run(code, { language: "node" })).result;
  await inNode(`let saw = false; const fs = require("node:fs");
void setInterval(() => { if (!saw && (saw = fs.existsSync("edited-too"))) fs.writeFileSync("edited", "seen") }, 5).unref()`);
  await clocks.advance(session, 1100);
  writeFileSync(join(workdir, "edited-too"), "");
  await expect.poll(() => read("edited")).toBe("seen");
  const { skipped_variables } = await back((await session.run(WRECK)).run_id);
  expect(skipped_variables).toMatchObject([{ name: "running timers" }]);
  expect(await inNode("saw")).toBe("true");

  await session.run(`
import threading, time
def count():
    global n
    while not os.path.exists("node_modules/go"): time.sleep(0.01)
    n = 5
    open("node_modules/f", "w").write("by a thread")
threading.Thread(target=count).start()`);
  await clocks.advance(session, 1100);
  writeFileSync(join(workdir, "node_modules/go"), "");
  await expect.poll(() => read("node_modules/f")).toBe("by a thread");
  await back((await session.run(WRECK)).run_id);
  expect([await session.value("n"), read("node_modules/f")]).toEqual(["5", "by a thread"]);

  await later("n = 6");
  await clocks.advance(session, 1100);
  await world.reboot();
  const afterReboot = (await session.run(WRECK)).run_id;
  await world.reboot();
  await back(afterReboot);
  expect([await session.value("n"), read("node_modules/f")]).toEqual(["6", "by a thread"]);
});

test("the command undoes run after run, the history shows it, and others hear of it", async () => {
  const { world, clocks, session, later, back, history } = await scene();
  const other = new Chat(await world.agent());
  const ask = (code) => other.call("execute_code", { session_id: session.id, code });
  await ask("x = 1");
  const kept = await later("x = 2; import os, time");
  await clocks.advance(session, 1100);
  const slow = await session.run("while not os.path.exists('go'): time.sleep(0.01)", { background: true });
  const queued = (await session.run("x = 3", { background: true })).run_id;
  await session.call("session_write_file", { path: "go", content: "" });
  await session.value("x");
  expect(await back(queued)).toMatchObject({
    code: "not_found",
    remedy: expect.stringContaining(slow.run_id),
  });
  await later("x = 4");
  await later("x = 5");

  const forked = await fork(session.agent, { before_run: await later("x = 6") });
  expect((await history(forked)).at(-1)).toEqual(["x = 5", undefined, true]);
  expect((await world.cli(["undo", forked.id])).stdout).toContain('"x = 5"');
  expect(await forked.value("x")).toBe("4");

  for (const code of ["x = 6", "x = 5"])
    expect((await world.cli(["undo", session.id])).stdout).toContain(code);
  expect((await history()).slice(-3)).toEqual([
    ["x = 4", undefined, true],
    ["x = 5", "undone", true],
    ["x = 6", "undone", true],
  ]);
  expect(await ask("x")).toMatchObject({
    result: "4",
    meanwhile: expect.stringContaining("back to before run_"),
  });
  expect(await back(kept, { session_id: (await world.session()).id })).toMatchObject({ code: "not_found" });
});

test("a way back is whole though its stored bytes had rotted, and gc frees it once it has expired", async () => {
  const { world, clocks, session, later, back } = await scene();
  await session.run("import os");
  const FILL = "x = os.urandom(2**21); open('f', 'wb').write(x)";
  const run = await later(FILL);
  await clocks.advance(session, 1100);
  for (const store of ["../pieces", "../undo/blobs"]) {
    const folder = join(session.started.workdir, store);
    const paths = readdirSync(folder).map((name) => join(folder, name));
    const rotted = paths.sort((a, b) => statSync(b).size - statSync(a).size)[0];
    writeFileSync(rotted, readFileSync(rotted).reverse());
  }
  await back(undefined, { snapshot_id: (await back(run)).undo_snapshot_id });
  expect(await session.value("open('f', 'rb').read() == x")).toBe("True");

  await session.run("del x; os.remove('f')");
  const undone = await back(await later(FILL));
  await clocks.advance(session, 1100);
  await world.reboot();
  const gc = async () => JSON.parse((await world.cli(["gc", "--yes", "--json"])).stdout).freed_bytes;
  expect(await gc()).toBeLessThan(2 ** 20);
  const points = join(session.started.workdir, "../undo/before");
  for (const name of readdirSync(points)) utimesSync(join(points, name), 1, 1);
  const lastWork = () => statSync(join(session.started.workdir, "..", JOURNAL_FILE)).mtimeMs;
  const before = lastWork();
  expect(await gc()).toBeGreaterThan(3.9 * 2 ** 20);
  expect(Math.abs(lastWork() - before)).toBeLessThan(2);
  expect(await back(undefined, { snapshot_id: undone.undo_snapshot_id })).toMatchObject({
    code: "not_found",
  });
  expect(await session.value("os.listdir()")).toBe("[]");
});

test("the oldest points go when they pass their share of the disk, and free what only they held", async () => {
  const { session, clocks, later, history } = await scene({ SESSIONWELL_DISK_MB: "7" });
  for (let n = 0; n < 5; n++) await later(`import os; open('f', 'wb').write(os.urandom(2**20)) and ${n}`);
  await clocks.advance(session, 1100);
  const blobs = join(session.started.workdir, "../undo/blobs");
  const size = () => readdirSync(blobs).reduce((sum, name) => sum + statSync(join(blobs, name)).size, 0);
  await expect.poll(size).toBeLessThan(3.5 * 2 ** 20);
  expect((await history()).map(([, , undoable]) => undoable)).toEqual([
    undefined,
    undefined,
    undefined,
    true,
    true,
  ]);
});
