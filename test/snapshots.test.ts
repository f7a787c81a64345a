import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { WAIT_FOR_GO } from "./support/cells.ts";
import { isOneMachine } from "./support/nats-device.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { has, needs } from "./support/programs.ts";
import {
  fork,
  listedIds,
  namesInHome,
  ODD_TREE,
  rollingBack,
  snapshot,
  treeIn,
} from "./support/snapshots.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld({}, { steersClocks: true });
const STATE = "import os\nx, open('a').read(), sorted(os.listdir())";

test("another server lists, forks, rolls back and deletes a snapshot", async () => {
  const session = await shared.agent.start({ name: "first" });
  await session.value("open('a', 'w').write('old'); x = 1");
  const saved = await snapshot(session, { label: "before" });
  expect(saved).toMatchObject({ session_id: session.id, label: "before", files: 1, variables: ["x"] });
  await session.value("x = 2; y = 3; open('a', 'w').write('new'); open('b', 'w').close()");

  const other = await shared.world.agent();
  expect((await snapshot(other.attach(session), { action: "list" })).snapshots).toMatchObject([
    { snapshot_id: saved.snapshot_id, session_name: "first", label: "before", variable_count: 1 },
  ]);
  const forked = await fork(other, saved);
  expect(await forked.value(STATE)).toBe("(1, 'old', ['a'])");
  expect(await session.value(STATE)).toBe("(2, 'new', ['a', 'b'])");
  expect(await snapshot(other, rollingBack(saved))).toMatchObject({
    session_id: session.id,
    replaced: true,
    restored_files: 1,
  });
  expect(await session.value(STATE)).toBe("(1, 'old', ['a'])");
  expect(await session.value("'y' in globals()")).toBe("False");

  const stranger = await other.start();
  expect((await stranger.call("session_snapshot", rollingBack(saved))).code).toBe("conflict");
  const deleting = { action: "delete", snapshot_id: saved.snapshot_id };
  expect((await snapshot(other, deleting)).deleted).toBe(true);
  expect((await snapshot(other, deleting)).deleted).toBe(false);
  expect((await session.call("session_snapshot", rollingBack(saved))).code).toBe("not_found");
});

test("a fork takes the name that it is given, or else gets one of its own", async () => {
  const { agent } = shared;
  const session = await agent.start({ name: "sales" });
  const { snapshot_id } = await snapshot(session);
  const restore = (input) => snapshot(agent, { action: "restore", snapshot_id, ...input });
  const [named, ...others] = await Promise.all([restore({ name: "linear" }), restore(), restore()]);
  expect(named.name).toBe("linear");
  expect(others.map(({ name }) => name)).toEqual(
    others.map(({ session_id }) => `sales-fork-${session_id.slice(-4)}`),
  );
  const second = await restore(
    await snapshot(agent, { session_id: others[0].session_id }).then(({ snapshot_id }) => ({ snapshot_id })),
  );
  expect(second.name).toBe(`sales-fork-${second.session_id.slice(-4)}`);
  expect((await shared.world.cli(["exec", "-s", "sales", "1 + 1"])).stdout).toBe("2\n");
  for (const input of [{ action: "restore", snapshot_id, replace: true }, {}])
    expect(await session.call("session_snapshot", { ...input, name: "x" })).toMatchObject({
      code: "validation",
    });

  await session.value("x = 1");
  const input = { action: "fork", name: "direct", idempotency_key: "direct" };
  const direct = await snapshot(session, input);
  expect(direct).toMatchObject({ name: "direct", variables: ["x"], replaced: false });
  expect((await snapshot(session, input)).session_id).toBe(direct.session_id);
  expect(await agent.attach({ started: direct }).value("x += 1; x")).toBe("2");
  expect(await session.value("x")).toBe("1");
  const twin = await snapshot(agent, { action: "fork", snapshot_id: direct.snapshot_id });
  expect(await agent.attach({ started: twin }).value("x")).toBe("1");
  expect((await session.call("session_snapshot", { action: "fork", replace: true })).code).toBe("validation");
});

test("a key gives one effect, and the list comes in pages, newest first", async () => {
  const { agent } = shared;
  const session = await agent.start();
  const twice = (caller, input) => Promise.all([snapshot(caller, input), snapshot(caller, input)]);
  const [first, repeat] = await twice(session, { idempotency_key: "save" });
  expect(repeat.snapshot_id).toBe(first.snapshot_id);
  expect((await session.call("session_snapshot", { idempotency_key: "save", label: "b" })).code).toBe(
    "conflict",
  );
  const forks = await twice(agent, {
    action: "restore",
    snapshot_id: first.snapshot_id,
    idempotency_key: "fork",
  });
  expect(forks[1].session_id).toBe(forks[0].session_id);
  const once = { ...rollingBack(first), idempotency_key: "back" };
  await snapshot(session, once);
  await session.value("later = 1");
  await snapshot(session, once);
  expect(await session.value("later")).toBe("1");

  const [second, third] = [await snapshot(session), await snapshot(session)];
  const page = await snapshot(session, { action: "list", page_size: 2 });
  const rest = await snapshot(session, { action: "list", page_size: 2, cursor: page.next_cursor });
  expect([page, rest].map(({ snapshots }) => snapshots.map((row) => row.snapshot_id))).toEqual([
    [third.snapshot_id, second.snapshot_id],
    [first.snapshot_id],
  ]);
  expect(rest.next_cursor).toBe(null);
});

test("a stop deletes snapshots unless they are kept, and leaves forks alone", async () => {
  const session = await shared.agent.start();
  await session.value("x = 1; open('a', 'w').write('kept')");
  const saved = await snapshot(session);
  expect(await session.call("session_stop", { keep_snapshots: true })).toMatchObject({
    deleted: true,
    snapshots_deleted: 0,
  });
  expect(await listedIds(session)).toEqual([saved.snapshot_id]);
  expect((await shared.agent.call("session_snapshot", rollingBack(saved))).code).toBe("not_found");
  const forked = await fork(shared.agent, saved);
  const ofFork = await snapshot(forked);
  expect(await session.call("session_stop")).toMatchObject({ deleted: false, snapshots_deleted: 1 });
  expect(await listedIds(session)).toEqual([]);
  await snapshot(forked, rollingBack(ofFork));
  expect(await forked.value(STATE)).toBe("(1, 'kept', ['a'])");
});

test("a fork keeps its setup, and a plainer server may not make one with more grants", async (context) => {
  needs(context, "bubblewrap");
  const session = await shared.world.session({ SESSIONWELL_DISK_MB: "77" });
  const { limits, grants, project } = session.started;
  await session.value("import os; path = os.path.abspath('a'); open(path, 'w').write('parent')");
  const forked = await fork(shared.agent, await snapshot(session));
  expect(forked.started).toMatchObject({ limits, grants, project });
  await forked.value("open(path, 'w').write('fork')");
  expect([session, forked].map(({ workdir }) => readFileSync(join(workdir, "a"), "utf8"))).toEqual([
    "parent",
    "fork",
  ]);

  const more = isOneMachine ? { SESSIONWELL_NETWORK: "on" } : { SESSIONWELL_ALLOW_NET: "example.test:443" };
  const granted = await snapshot(await shared.world.session(more));
  for (const replace of [false, true]) {
    const refused = await shared.agent.call("session_snapshot", { ...rollingBack(granted), replace });
    expect(refused.code).toBe("permission_denied");
  }
  const unforked = await shared.agent.call("session_snapshot", {
    action: "fork",
    session_id: granted.session_id,
  });
  expect(unforked.code).toBe("permission_denied");
});

test("a busy session refuses a save and a roll-back, and neither happens later", async () => {
  const session = await shared.agent.start();
  const saved = await snapshot(session);
  const run = await session.begin(`x = 1\n${WAIT_FOR_GO}`);
  const refused = [];
  const asking = [{}, rollingBack(saved)].map(async (input) =>
    refused.push(await session.call("session_snapshot", input)),
  );
  // Each call waits 10 s for its turn.
  while (refused.length < asking.length)
    await Promise.race([shared.clocks.advance(session, 5000), Promise.all(asking)]);
  expect(refused.map(({ code }) => code)).toEqual(["conflict", "conflict"]);
  writeFileSync(join(session.workdir, "go"), "");
  expect((await session.finish(run)).verdict).toBe("OK");
  expect(await session.value("x")).toBe("1");
  expect(await listedIds(session)).toEqual([saved.snapshot_id]);
});

test("files come back exactly, for an ordinary user too", async () => {
  const world = newWorld();
  asOrdinaryUser(world);
  const session = await world.session();
  await session.value(ODD_TREE);
  const before = await treeIn(session);
  const saved = await snapshot(session);
  expect(saved.skipped_files).toEqual([]);
  expect(await treeIn(session)).toEqual(before);
  const forked = await fork(session.agent, saved);
  expect(await treeIn(forked)).toEqual(before);
  expect(statSync(join(forked.workdir, "sparse")).blocks * 512).toBeLessThan(2 ** 20);
  await session.value("os.chmod('locked', 0o700); os.remove('locked/secret'); put('extra')");
  await snapshot(session, rollingBack(saved));
  expect(await treeIn(session)).toEqual(before);
});

test("a FIFO and a socket are skipped and named", async () => {
  const session = await shared.agent.start();
  await session.value("import os, socket; os.mkfifo('pipe'); socket.socket(socket.AF_UNIX).bind('plug')");
  const saved = await snapshot(session);
  expect(saved.skipped_files).toEqual([
    { path: "pipe", reason: "it is a FIFO" },
    { path: "plug", reason: "it is a socket" },
  ]);
  expect(readdirSync((await fork(shared.agent, saved)).workdir)).toEqual([]);
});

test("a path that is too long for macOS is named there, and saved on Linux", async () => {
  const session = await shared.agent.start();
  await session.value(`import os
above = os.open(".", os.O_RDONLY)
for _ in range(6): os.mkdir("d" * 200, dir_fd=above); above = os.open("d" * 200, os.O_RDONLY, dir_fd=above)`);
  const reasons = (await snapshot(session)).skipped_files.map(({ reason }) => reason);
  expect(reasons).toEqual(has("linux") ? [] : ["its path is too long or too deep"]);
});

test("no link is followed, even while code swaps a folder for one", async () => {
  const world = newWorld();
  const canary = world.write("outside/file", "the canary sings");
  const outside = JSON.stringify(join(world.root, "outside"));
  const session = await world.session();
  await session.value("import os, threading; os.mkdir('d'); open('d/file', 'w').write('mine')");
  const plain = await snapshot(session);
  await session.value(`os.symlink(${outside}, 'link')
def swap():
    while True:
        for name in ('d', 'link'): os.rename(name, 'spot'); os.rename('spot', name)
threading.Thread(target=swap, daemon=True).start()`);
  for (let round = 0; round < 8; round++) await snapshot(session);
  const stored = namesInHome(world, "blobs").map((name) => readFileSync(join(world.home, "blobs", name)));
  expect(stored.filter((bytes) => bytes.includes("the canary sings"))).toEqual([]);

  await snapshot(session, rollingBack(plain));
  await session.value(`os.rename('d', 'gone'); os.symlink(${outside}, 'd')`);
  await snapshot(session, rollingBack(plain));
  expect([canary, join(session.workdir, "d/file")].map((path) => readFileSync(path, "utf8"))).toEqual([
    "the canary sings",
    "mine",
  ]);
  expect(existsSync(join(session.workdir, "gone"))).toBe(false);
});

test("an edit that keeps the size and time, or goes through a mapping, is noticed", async () => {
  const session = await shared.agent.start();
  await session.value(`import mmap, os, time
def edit(text): open('a', 'w').write(text); os.utime('a', (1, 1))
edit('1'); open('m', 'w').write('1'); mapped = mmap.mmap(os.open('m', os.O_RDWR), 1); mapped[0] = ord('1'); time.sleep(0.05)`);
  await snapshot(session);
  await session.value("edit('2'); mapped[0] = ord('2')");
  const { workdir } = await fork(shared.agent, await snapshot(session));
  expect(["a", "m"].map((name) => readFileSync(join(workdir, name), "utf8"))).toEqual(["2", "2"]);
});

test("a save stores only what changed, in a fork too", async () => {
  const session = await shared.agent.start();
  await session.value(
    "import os\nopen('big', 'wb').write(os.urandom(8 << 20))\nfor n in range(300): open(f's{n}', 'wb').write(os.urandom(9000))",
  );
  expect((await snapshot(session)).added_bytes).toBeGreaterThan(10 * 2 ** 20);
  // Every save takes the variables afresh, which renews their summary and the page that lists it.
  expect((await snapshot(session)).added_bytes).toBeLessThan(64 * 1024);
  await session.value("with open('big', 'r+b') as file: file.write(b'changed')");
  const changed = await snapshot(session);
  expect(changed.added_bytes).toBeLessThan(700_000);
  expect((await snapshot(await fork(shared.agent, changed))).added_bytes).toBeLessThan(200_000);
});
