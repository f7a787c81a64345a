import { readdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { UNDO_PREFIX } from "../src/core/ids.ts";
import { Session } from "./support/agent.ts";
import { Chat } from "./support/chats.ts";
import { Cluster, steadyServices } from "./support/cluster.ts";
import { has, needs } from "./support/programs.ts";

const services = steadyServices();
const ONE_MACHINE = { SESSIONWELL_NATS_URL: "", SESSIONWELL_S3_URL: "" };
const FILL = "import os\ntotal = 42\nopen('data', 'wb').write(os.urandom(1_200_000))";
const STATE = "total, os.path.getsize('data')";
const scene = {};

/** A team's one machine becomes the first device of a cluster. */
beforeAll(async () => {
  if (!has("cluster")) return;
  const cluster = new Cluster(services, { SESSIONWELL_GC_GRACE_SECONDS: "2", SESSIONWELL_SNAPSHOTS_MB: "8" });
  scene.cluster = cluster;
  const alone = await cluster.frontEnd("first", ONE_MACHINE);
  scene.workspace = await alone.workspace("lab");
  const token = await alone.token("ada", [scene.workspace]);
  scene.old = await (await alone.agent(token)).start();
  await scene.old.value(FILL);
  scene.oldSnapshot = (await scene.old.call("session_snapshot")).snapshot_id;
  await alone.stop();
  scene.front = await cluster.frontEnd();
  scene.agent = await scene.front.agent(token);
  scene.listedBefore = await snapshot({ action: "list" });
  scene.first = await cluster.device("first");
});
afterAll(() => scene.cluster?.dispose());
beforeEach((context) => needs(context, "cluster"));

const snapshot = (input) => scene.agent.call("session_snapshot", input);
const fork = async (snapshot_id) =>
  new Session(scene.agent, await snapshot({ action: "restore", snapshot_id }));

async function cli(...args) {
  const { stdout, stderr } = await scene.cluster.world.cli([...args, "--json"]);
  return JSON.parse(stdout || JSON.stringify({ stderr }));
}

test("a home's snapshots and sessions come into the cluster with it, and one machine is then refused", async () => {
  expect(scene.listedBefore.snapshots).toMatchObject([{ snapshot_id: scene.oldSnapshot }]);
  expect(readdirSync(join(scene.first.home, "snapshots"))).toEqual([]);
  expect(await (await fork(scene.oldSnapshot)).value(STATE)).toBe("(42, 1200000)");
  expect(await scene.agent.attach(scene.old).value(STATE)).toBe("(42, 1200000)");
  const { stderr } = await scene.cluster.world.cli(["snapshot", "list"], { env: ONE_MACHINE });
  expect(stderr).toContain("This database is a cluster's");
});

test("a snapshot and a handoff of one device are forked and rolled back on another", async () => {
  const chat = new Chat(scene.agent);
  const session = await chat.start();
  await session.value(FILL);
  const { snapshot_id } = await session.call("session_snapshot");
  // The first run after a roll-back always has an undo point.
  await session.call("session_snapshot", { action: "restore", snapshot_id, replace: true });
  const { run_id: before_run } = await session.run("total = 43");
  scene.handoff = await chat.handOff();
  const [second] = await Promise.all([scene.cluster.device("second"), scene.first.stop()]);

  const copy = await fork(snapshot_id);
  expect(copy.workdir).toContain(second.home);
  expect(await copy.value(STATE)).toBe("(42, 1200000)");
  const earlier = new Session(scene.agent, await snapshot({ action: "restore", before_run }));
  expect(await earlier.value(STATE)).toBe("(42, 1200000)");
  // A link to a session's server would open a port on the device.
  const served = await earlier.run('import socket; server = socket.create_server(("", 8000))');
  expect([served.verdict, served.note]).toEqual(["OK", undefined]);
  await earlier.call("session_stop");
  const undone = await session.call("session_snapshot", { action: "restore", before_run, replace: true });
  expect(await session.value(STATE)).toBe("(42, 1200000)");
  await session.call("session_snapshot", {
    action: "restore",
    snapshot_id: undone.undo_snapshot_id,
    replace: true,
  });
  const resumed = await new Chat(scene.agent).resume(scene.handoff, { fork: true });
  expect(await new Session(scene.agent, resumed.sessions[0]).value(STATE)).toBe("(43, 1200000)");
  const { undo_snapshot_id } = await snapshot({ action: "restore", snapshot_id, replace: true });
  expect(await session.run(STATE)).toMatchObject({
    result: "(42, 1200000)",
    meanwhile: expect.stringContaining(undo_snapshot_id),
  });
  expect(JSON.stringify(await snapshot({ action: "list" }))).not.toContain(undo_snapshot_id);
  const undoing = { action: "restore", snapshot_id: undo_snapshot_id, replace: true };
  const stranger = await scene.front.agent(
    await scene.front.token("eve", [await scene.front.workspace("other")]),
  );
  expect(await stranger.call("session_snapshot", undoing)).toMatchObject({ code: "not_found" });
  await snapshot(undoing);
  expect(await session.value(STATE)).toBe("(43, 1200000)");

  const undos = (table) =>
    scene.front.db.selectFrom(table).select("snapshot_id").where("snapshot_id", ">=", UNDO_PREFIX);
  const old = scene.front.db.updateTable("snapshots").set({ created_at: "2020-01-01T00:00:00.000Z" });
  await old.where("snapshot_id", "in", undos("snapshots")).execute();
  await cli("gc");
  expect(await undos("shared_snapshots").execute()).toEqual([]);
});

test("a command exports and imports snapshots and handoffs on its own machine", async () => {
  const { root, home } = scene.cluster.world;
  const [archive, handoff, inLab] = [
    join(root, "s.tar"),
    join(root, "h.tar"),
    ["--workspace", scene.workspace],
  ];
  expect(await cli("export", scene.oldSnapshot, archive)).toMatchObject({ ok: true });
  const imported = await cli("import", archive, ...inLab);
  expect(imported).toMatchObject({ ok: true, files: 1 });
  expect(await (await fork(imported.snapshot_id)).value(STATE)).toBe("(42, 1200000)");
  expect(await cli("handoff", "export", scene.handoff.handoff_id, handoff)).toMatchObject({ ok: true });
  await scene.front.db.deleteFrom("handoff_claims").execute();
  await scene.front.db.deleteFrom("handoffs").execute();
  const brought = await cli("handoff", "import", handoff, ...inLab);
  expect(brought).toMatchObject({ ok: true });
  const resumed = await new Chat(scene.agent).resume(brought);
  expect(await new Session(scene.agent, resumed.sessions[0]).value(STATE)).toBe("(43, 1200000)");
  expect(readdirSync(home).filter((name) => name.startsWith("transfer-"))).toEqual([]);
});

test("a snapshot whose front end died before it was indexed is listed, and the quota holds", async () => {
  const { db } = scene.front;
  await db.deleteFrom("snapshots").where("snapshot_id", "=", scene.oldSnapshot).execute();
  await db.updateTable("shared_snapshots").set({ is_indexed: 0 }).execute();
  const { snapshots } = await snapshot({ action: "list" });
  expect(snapshots).toContainEqual(expect.objectContaining({ snapshot_id: scene.oldSnapshot }));
  const session = scene.agent.attach(scene.old);
  await session.value("open('more', 'wb').write(os.urandom(9_000_000))");
  expect(JSON.stringify(await session.call("session_snapshot"))).toContain("past their quota");
});

test("gc counts the snapshots, and nothing is left in S3 once all is deleted", async () => {
  const before = await cli("gc", "--dry-run");
  expect(before.stored_bytes).toBeGreaterThan(2_400_000);
  expect(before.stored_bytes).toBeLessThan(2_500_000);
  expect(before.kinds.session_files).toBeGreaterThan(2_400_000);
  for (const { session_id } of (await scene.agent.call("session_list")).sessions)
    expect(await scene.agent.call("session_stop", { session_id })).toMatchObject({ ok: true });
  for (const { snapshot_id } of (await snapshot({ action: "list" })).snapshots)
    expect(await snapshot({ action: "delete", snapshot_id })).toMatchObject({ deleted: true });
  const rows = () => scene.front.db.selectFrom("blobs").select("hash").execute();
  await expect.poll(rows, { interval: 200 }).toEqual([]);
  expect(await cli("gc")).toMatchObject({ ok: true, stored_bytes: 0 });
});
