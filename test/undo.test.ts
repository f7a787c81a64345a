/** What a roll-back leaves for the one who made it, and for the others who use the session. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Chat } from "./support/chats.ts";
import { DAY_MS, shiftableClock } from "./support/clock.ts";
import { fork, listedIds, namesInHome, rollingBack, snapshot } from "./support/snapshots.ts";
import { newWorld } from "./support/world.ts";

const becoming = (version) => `x = ${version}; open('file', 'w').write('${version}' * 200_000)`;
const STATE = "x, open('file').read(1)";
const undoOf = ({ undo_snapshot_id }) => ({ snapshot_id: undo_snapshot_id });

test("a roll-back can be undone, and so can the undo, while no list or count shows either", async () => {
  const world = newWorld();
  const session = await world.session();
  await session.value(becoming(1));
  const saved = await snapshot(session);
  await session.value(`${becoming(2)}; g = (n for n in [1])`);
  const back = await snapshot(session, rollingBack(saved));
  expect(back.note).toBe("An undo would not bring back: g.");
  expect(await session.value(STATE)).toBe("(1, '1')");
  const forked = await fork(session.agent, undoOf(back));
  expect([await forked.value(STATE), forked.started.undo_snapshot_id]).toEqual(["(2, '2')", undefined]);

  await session.value(becoming(3));
  const { stderr } = await world.cli(["snapshot", "restore", back.undo_snapshot_id, "--replace"]);
  expect(await session.value(STATE)).toBe("(2, '2')");
  const [, command] = /To undo this within 24 hours: sessionwell (.*)/.exec(stderr);
  await world.cli(command.split(" "));
  expect(await session.value(STATE)).toBe("(3, '3')");

  expect(await listedIds(session.agent)).toEqual([saved.snapshot_id]);
  expect(await session.call("session_stop")).toMatchObject({ snapshots_deleted: 1 });
  expect(namesInHome(world, "blobs")).toEqual([]);
});

test("an undo lasts 24 hours, takes none of the quota, and is then freed", async () => {
  const world = newWorld({ SESSIONWELL_SNAPSHOTS_MB: "1" });
  const shiftBy = shiftableClock(world);
  const session = await world.session();
  await session.value(becoming(1));
  const saved = await snapshot(session);
  await session.value("import os; open('large', 'wb').write(os.urandom(3 << 20))");
  const undo = undoOf(await snapshot(session, rollingBack(saved)));
  await session.value(becoming(2));
  await snapshot(session);
  async function freedAfter(ms) {
    shiftBy(ms);
    // Otherwise the shift counts as a jump of the clock, which makes nothing older.
    rmSync(join(world.home, "clock-v1"), { force: true });
    return (await world.json("gc")).freed_bytes;
  }
  expect(await freedAfter(DAY_MS - 600_000)).toBe(0);
  expect(await (await fork(session.agent, undo)).value("os.path.getsize('large') >> 20")).toBe("3");
  shiftBy(DAY_MS + 1000);
  expect(await session.call("session_snapshot", rollingBack(undo))).toMatchObject({
    code: "not_found",
    error: expect.stringContaining("expired"),
  });
  expect(await freedAfter(DAY_MS + 1000)).toBeGreaterThanOrEqual(3 << 20);
  expect(await listedIds(session)).toHaveLength(2);
});

test("work that is too large to keep is not discarded, and a run that waits comes after the swap", async () => {
  const session = await newWorld({ SESSIONWELL_DISK_MB: "2" }).session();
  await session.value(becoming(1));
  const saved = await snapshot(session);
  await session.value("x = 2\nfor n in range(5): open(f'sparse{n}', 'w').truncate(2 << 20)");
  expect(await session.call("session_snapshot", rollingBack(saved))).toMatchObject({
    code: "resource_exhausted",
    error: expect.stringContaining("Nothing was rolled back"),
  });
  expect(await session.value("import os; os.remove('sparse0'); os.remove('sparse1'); x")).toBe("2");

  // Saving `slow` tells the test that the roll-back holds the session, and waits until the run is queued.
  await session.value(`import time
class Slow:
    def __reduce__(self):
        open("saving", "w").close()
        while not os.path.exists("go"): time.sleep(0.01)
        return int, ()
slow = Slow()`);
  const rolling = snapshot(session, rollingBack(saved));
  await expect.poll(async () => (await session.call("session_read_file", { path: "saving" })).ok).toBe(true);
  const { run_id, queued } = await session.run("y = x", { background: true });
  await session.call("session_write_file", { path: "go", content: "" });
  await Promise.all([rolling, session.finish(run_id)]);
  expect([queued, await session.value("y")]).toEqual([true, "1"]);
});

test("each other conversation that uses the session hears once of a roll-back, a restart and a loss", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const [first, second, newcomer] = [1, 2, 3].map(() => new Chat(agent));
  const session = await first.start();
  const as = (chat) => new session.constructor(chat, session.started);
  const heardBy = async (chat) => (await as(chat).run("1")).meanwhile;
  await session.value("x = 1");
  const saved = await snapshot(session);

  const { undo_snapshot_id } = await snapshot(as(second), rollingBack(saved));
  expect([await heardBy(second), await heardBy(newcomer)]).toEqual([undefined, undefined]);
  await agent.client.close();
  await world.reboot();
  const next = await world.agent();
  for (const chat of [first, second, newcomer]) chat.agent = next;
  expect(await heardBy(first)).toMatch(
    new RegExp(`another conversation rolled .*${saved.snapshot_id}.*${undo_snapshot_id}`),
  );
  await snapshot(session);
  await world.reboot();
  expect(await heardBy(first)).toBeUndefined();
  await heardBy(second);

  await world.cli(["snapshot", "restore", saved.snapshot_id, "--replace"]);
  for (const chat of [first, second]) expect(await heardBy(chat)).toMatch(/a command rolled/);
  await as(second).run("1", { restart: true });
  expect([await heardBy(first), await heardBy(second)]).toEqual([
    expect.stringMatching(/restarted python3/),
    undefined,
  ]);
  await as(second).run("import os; os._exit(1)");
  expect((await as(second).run("1")).recovered).toBeDefined();
  expect(await heardBy(first)).toMatch(/loss in python3.*It lacks the work of \d runs?/);
  expect(await heardBy(first)).toBeUndefined();
});

test("clients that name no conversation are told apart by their servers", async () => {
  const world = newWorld();
  const session = await world.session();
  const other = (await world.agent()).attach(session);
  await session.value("x = 1");
  const saved = await snapshot(session);
  await snapshot(session.agent, rollingBack(saved));
  expect((await session.run("x")).meanwhile).toBeUndefined();
  await snapshot(other, rollingBack(saved));
  expect((await other.run("x")).meanwhile).toBeUndefined();
  expect((await session.run("x")).meanwhile).toMatch(/rolled this session back/);
  expect((await session.run("x")).meanwhile).toBeUndefined();
});

test("every client that passes for the holder is told, also when the holder itself rolls back", async () => {
  const world = newWorld();
  const holder = await new Chat(await world.agent()).start();
  const others = [(await world.agent()).attach(holder), (await world.agent()).attach(holder)];
  const saved = await snapshot(holder);
  for (const other of others) await other.value("x = 2");
  await holder.call("session_snapshot", { action: "restore", snapshot_id: saved.snapshot_id, replace: true });
  expect((await holder.run("1")).meanwhile).toBeUndefined();
  for (const other of others) expect((await other.run("1")).meanwhile).toContain("rolled this session back");
  for (const other of others) expect((await other.run("1")).meanwhile).toBeUndefined();
});

test("a lost workdir is called damaged, and a roll-back brings it back", async () => {
  const world = newWorld();
  const session = await world.session();
  await session.value(becoming(1));
  const { snapshot_id } = await snapshot(session);
  await world.reboot();
  rmSync(session.workdir, { recursive: true });
  for (const refused of [await session.run("x"), await session.call("session_snapshot")])
    expect(refused.error).toContain("damaged");
  await session.call("session_snapshot", { action: "restore", snapshot_id, replace: true });
  expect(await session.value(STATE)).toBe("(1, '1')");
});
