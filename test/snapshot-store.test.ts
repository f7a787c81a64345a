import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { sha256 } from "../src/core/ids.ts";
import { WAIT_FOR_GO } from "./support/cells.ts";
import { scratchFolder } from "./support/folders.ts";
import { kill } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { fork, listedIds, namesInHome, rollingBack, snapshot } from "./support/snapshots.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

/** `whole()` is the version, if the variable and all the files agree on it. */
const VERSIONS = `import os, random
def content(version, n): return random.Random(version * 1000 + n).randbytes(40_000)
def become(new):
    global version; version = new
    for n in range(100):
        with open(f"f{n}", "wb") as file: file.write(content(new, n))
def whole(): return len(os.listdir()) == 100 and all(open(f"f{n}", "rb").read() == content(version, n) for n in range(100)) and version
become(1)`;

async function versioned(world) {
  const session = await world.session();
  await session.value(VERSIONS);
  return session;
}

function deleting({ snapshot_id }) {
  return { action: "delete", snapshot_id };
}

test.for(["server", "supervisor"])("killing the %s leaves snapshots and sessions whole", async (victim) => {
  const world = newWorld();
  const session = await versioned(world);
  const first = await snapshot(session, { label: "1" });
  let seed = 11;
  async function interrupt(input) {
    const agent = victim === "server" ? await world.agent() : session.agent;
    const pid = victim === "server" ? agent.pid : world.supervisorOf(session);
    seed = (seed * 48271) % 2147483647;
    // A call that is answered before the kill is made again, and the kill comes sooner.
    for (let [delay, hasHit] = [seed % 70, false]; !hasHit; delay >>= 1) {
      let isOver = false;
      const call = agent
        .attach(session)
        .call("session_snapshot", input)
        .catch(() => {})
        .finally(() => {
          isOver = true;
        });
      // The delay counts from the start of the work on the store, so that a slow machine is hit there too.
      while (!isOver && namesInHome(world, "scratch").length === 0) await sleep(1);
      await sleep(delay);
      hasHit = !isOver;
      if (hasHit) kill(pid);
      await call;
    }
    await world.cli(["gc"]);
  }
  for (const version of ["2", "3"]) {
    await session.value(`become(${version})`);
    await interrupt({ label: version });
    expect(await session.value("whole()")).toBe(version);
    // A killed supervisor takes with it the variables that no checkpoint has.
    await snapshot(session, { label: version });
    await interrupt(rollingBack(first));
    expect(await session.value("whole()")).toBeOneOf(["1", version]);
  }
  for (const saved of (await snapshot(session, { action: "list" })).snapshots) {
    await snapshot(session, rollingBack(saved));
    expect(await session.value("whole()")).toBe(saved.label);
  }
  await session.call("session_stop");
  expect(["blobs", "snapshots", "scratch"].flatMap((folder) => namesInHome(world, folder))).toEqual([]);
});

test("a fork is whole from the moment that it appears", async () => {
  const world = newWorld();
  const session = await versioned(world);
  const command = world.spawn(["snapshot", "restore", (await snapshot(session)).snapshot_id]);
  const closed = once(command, "close");
  const forkId = () => namesInHome(world, "sessions").find((id) => id !== session.id);
  await expect.poll(forkId, { interval: 1 }).toBeDefined();
  command.kill("SIGKILL");
  await closed;
  await world.cli(["gc"]);
  await session.agent.call("session_list");
  expect(await session.agent.attach({ started: { session_id: forkId() } }).value("whole()")).toBe("1");
});

test("gc withdraws the roll-back that a dead server left waiting", async () => {
  const world = newWorld();
  const session = await versioned(world);
  const saved = await snapshot(session);
  const run = await session.begin(`become(2)\n${WAIT_FOR_GO}os.remove("go"); os.remove("begun")`);
  const command = world.spawn(["snapshot", "restore", saved.snapshot_id, "--replace"]);
  const closed = once(command, "close");
  for await (const line of command.stderr) if (line.includes("Loading the variables")) break;
  kill(command.pid);
  await closed;
  expect((await world.cli(["gc"])).status).toBe(0);
  writeFileSync(join(session.workdir, "go"), "");
  await session.finish(run);
  expect(await session.value("whole()")).toBe("2");
  expect(namesInHome(world, "scratch")).toEqual([]);
});

test("damage is named, changes no session, and is healed by saving the same content", async () => {
  const world = newWorld();
  const session = await world.session();
  await session.value("x = 1; open('big', 'w').write('b' * 200_000)");
  const saved = await snapshot(session);
  const { snapshot_id } = saved;
  await session.value("x = 2");
  async function expectRefusal(code, error) {
    for (const replace of [true, false]) {
      const refused = await session.agent.call("session_snapshot", { ...rollingBack(saved), replace });
      expect(refused).toMatchObject({ code, error: expect.stringMatching(error) });
    }
    expect(await session.value("x, len(open('big').read())")).toBe("(2, 200000)");
    expect(namesInHome(world, "sessions")).toEqual([session.id]);
  }
  const hash = sha256("b".repeat(200_000));
  writeFileSync(join(world.home, "blobs", hash), "rot");
  expect((await session.call("session_snapshot", rollingBack(saved))).error).toBe(
    `The snapshot ${snapshot_id} is damaged: for "big", the blob ${hash} does not match its hash. No session was changed.`,
  );
  await expectRefusal("conflict", `${hash} does not match`);
  await snapshot(session);

  const path = join(world.home, "snapshots", `${snapshot_id}.json`);
  const record = readFileSync(path, "utf8");
  writeFileSync(path, record.replace('"format":2', '"format":3'));
  await expectRefusal("conflict", "format version 3");
  writeFileSync(path, record.replace('"files":1', '"files":9'));
  await expectRefusal("conflict", "its record does not match its hash");
  const blobs = namesInHome(world, "blobs");
  mkdirSync(join(world.home, "scratch/dead/staged/files"), { recursive: true });
  expect(await world.cli(["gc"])).toMatchObject({ status: 1, stderr: expect.stringContaining(snapshot_id) });
  expect(namesInHome(world, "blobs")).toEqual(blobs);
  expect(namesInHome(world, "scratch/dead")).toEqual([]);
  writeFileSync(path, record);
  await snapshot(session, rollingBack(saved));
  expect(await session.value("x")).toBe("1");
});

test("gc and deletes are safe beside saves of the same content from other servers", async () => {
  const world = newWorld();
  const sessions = await Promise.all([versioned(world), versioned(world)]);
  async function churn(session) {
    for (let round = 0; round < 3; round++) {
      await snapshot(session, deleting(await snapshot(session)));
      const saved = await snapshot(session);
      const { undo_snapshot_id } = await snapshot(session, rollingBack(saved));
      expect(await session.value("whole()")).toBe("1");
      await snapshot(session, deleting({ snapshot_id: undo_snapshot_id }));
      await snapshot(session, deleting(saved));
    }
  }
  async function collect() {
    for (let round = 0; round < 4; round++) expect((await world.cli(["gc"])).status).toBe(0);
  }
  await Promise.all([...sessions.map(churn), collect()]);
  expect(namesInHome(world, "blobs")).toEqual([]);
});

test("the quota refuses a save and deletes nothing", async () => {
  const session = await versioned(newWorld({ SESSIONWELL_SNAPSHOTS_MB: "6" }));
  const first = await snapshot(session);
  await session.value("become(2)");
  expect(await session.call("session_snapshot")).toMatchObject({
    code: "resource_exhausted",
    remedy: expect.stringContaining("SESSIONWELL_SNAPSHOTS_MB"),
  });
  expect(await snapshot(session, { action: "list" })).toMatchObject({
    snapshots: [{ snapshot_id: first.snapshot_id }],
    stored_bytes: first.added_bytes,
    quota_bytes: 6 * 2 ** 20,
  });
  await snapshot(session, deleting(first));
  expect((await snapshot(session)).files).toBe(100);
});

test("snapshots outlive the database", async () => {
  const world = newWorld(ON_SQLITE);
  const session = await versioned(world);
  const saved = await snapshot(session);
  await session.agent.client.close();
  const database = readdirSync(world.home).filter((name) => /\.(db|sqlite)/.test(name));
  expect(database).not.toEqual([]);
  for (const name of database) rmSync(join(world.home, name));
  const agent = await world.agent();
  expect(await listedIds(agent)).toEqual([saved.snapshot_id]);
  expect(await (await fork(agent, saved)).value("whole()")).toBe("1");
});

test("a full disk damages nothing, and every way of making room works, each time", async (context) => {
  needs(context, "root", "linux");
  const disk = scratchFolder();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=48m", "tmpfs", disk]);
  onTestFinished(() => execFileSync("umount", ["--lazy", disk]));
  const world = newWorld({ SESSIONWELL_HOME: join(disk, "state") });
  const filler = join(disk, "filler");
  const fill = () =>
    expect(() => writeFileSync(filler, Buffer.alloc(48 << 20, 1), { flag: "a" })).toThrow("ENOSPC");
  const session = await versioned(world);
  const spare = await session.agent.start();
  await spare.value("open('junk', 'wb').write(b'j' * (12 << 20))");
  const first = await snapshot(session);
  await session.value("become(2)");
  const second = await snapshot(session);
  await session.value("become(3)");

  fill();
  for (const input of [{}, rollingBack(first), { ...rollingBack(first), replace: false }])
    expect((await session.call("session_snapshot", input)).code).toBe("resource_exhausted");
  expect(await session.value("whole()")).toBe("3");
  fill();
  expect((await snapshot(session, deleting(second))).deleted).toBe(true);
  fill();
  expect((await spare.run("import os; os.remove('junk')")).verdict).toBe("OK");
  expect(readdirSync(spare.workdir)).toEqual([]);
  fill();
  expect(await spare.call("session_stop")).toMatchObject({ ok: true, deleted: true });

  rmSync(filler);
  expect(await listedIds(session.agent)).toEqual([first.snapshot_id]);
  await snapshot(session, rollingBack(first));
  expect(await session.value("whole()")).toBe("1");
});

test("however little room is left, snapshots work or say that the disk is full, and so do checkpoints", async (context) => {
  needs(context, "root", "linux");
  const disk = scratchFolder();
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=32m", "tmpfs", disk]);
  onTestFinished(() => execFileSync("umount", ["--lazy", disk]));
  const world = newWorld({ SESSIONWELL_HOME: join(disk, "state") });
  const filler = join(disk, "filler");
  function leave(kb) {
    expect(() => writeFileSync(filler, Buffer.alloc(32 << 20, 1), { flag: "a" })).toThrow("ENOSPC");
    truncateSync(filler, statSync(filler).size - kb * 1024);
  }
  const session = await world.session();
  await session.value("x = 1; open('file', 'w').write('1')");
  // A tmpfs keeps a file's times through this write, and the mapping is gone before the next save.
  await session.value("import time; time.sleep(0.05)");
  await snapshot(session);
  await session.value(
    "import mmap\nwith open('file', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m: m[0] = m[0] + 1",
  );
  const saved = await snapshot(session);
  await snapshot(session, rollingBack(saved));
  expect(await session.value("open('file').read()")).toBe("'2'");
  const codes = new Set();
  for (const kb of [0, 8, 20, 40, 72, 80, 88, 100, 130, 400]) {
    for (const input of [
      { ...rollingBack(saved), replace: false },
      { session_id: session.id },
      rollingBack(saved),
    ]) {
      leave(kb);
      const {
        code = "ok",
        error,
        replaced,
        session_id,
      } = await session.agent.call("session_snapshot", input);
      expect(code, `with ${kb} KB: ${error}`).toBeOneOf(["ok", "resource_exhausted"]);
      codes.add(code);
      if (replaced === false) await session.agent.call("session_stop", { session_id });
    }
  }
  expect(codes.size).toBe(2);

  leave(400);
  await session.value("large = bytes(range(256)) * 20_000");
  const noteOfNext = async () => {
    const { run_id } = await session.run("1");
    return () => session.agent.call("run_inspect", { run_id }).then(({ note }) => note);
  };
  const note = await noteOfNext();
  await expect.poll(note).toBeDefined();
  expect((await session.run("x")).note).toMatch(/checkpoint of python3 failed, so a crash would .* is full/);
  rmSync(filler);
  await expect.poll(await noteOfNext()).toBeUndefined();
});
