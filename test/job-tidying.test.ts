import { spawn } from "node:child_process";
import { existsSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../src/infra/db/records/home-database.ts";
import { Chat, chatsOn, listedHandoffs } from "./support/chats.ts";
import { newWorld } from "./support/world.ts";

const LONG_AGO = new Date(Date.now() - 40 * 86_400_000);
const MONTH = ["--older-than", "30d"];

/** Through the product's own driver, or the files in `records/` would undo a change. */
async function query(world, text) {
  const db = await openDatabase({ home: world.home, databaseUrl: world.env.SESSIONWELL_DATABASE_URL });
  return (
    await sql
      .raw(text)
      .execute(db)
      .finally(() => db.destroy())
  ).rows;
}

/** Makes all that has happened so far 40 days old. */
async function age(world) {
  const then = `'${LONG_AGO.toISOString()}'`;
  await query(world, `update sessions set created_at = ${then}, last_used_at = ${then}`);
  await query(world, `update conversations set created_at = ${then}, last_used_at = ${then}`);
  await query(world, `update handoffs set created_at = ${then}`);
  await query(world, `update handoff_claims set claimed_at = ${then}`);
  for (const id of readdirSync(join(world.home, "sessions")))
    utimesSync(join(world.home, "sessions", id, "journal.jsonl"), LONG_AGO, LONG_AGO);
}

const idsOf = (sessions) => sessions.map(({ session_id }) => session_id).sort();

test("a month later, gc shows the disk used, removes what is idle, and spares snapshots", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const [chat, idler] = chatsOn(agent, 2);
  const old = await chat.start({ name: "sales" });
  await old.value("total = 42\nopen('big', 'wb').write(b'x' * 3_000_000)");
  const { snapshot_id } = await old.call("session_snapshot");
  await chat.handOff();
  await chat.handOff({ summary_title: "Revised" });
  await chat.call("execute_code", { code: "1" });
  await idler.status();
  const read = await agent.start();
  await world.reboot();
  const busy = await agent.start();
  await busy.begin("import time\nprint('on', flush=True)\ntime.sleep(600)");
  const live = await agent.start();
  await age(world);
  await read.call("session_files");
  const { conversation_id } = await idler.on(await world.agent()).call("session_list");

  const leftovers = ["handoff-a1b2c3", "runtime/unused"];
  const inUse = [`handoff-${process.pid}-a1b2c3`, "runtime/used"];
  for (const folder of [...leftovers, ...inUse]) world.write(`state/${folder}/file`, "x");
  const user = spawn(process.execPath, ["-e", "process.stdin.resume()", join(world.home, "runtime/used")]);
  onTestFinished(() => void user.kill());

  const usage = await world.json("gc", "--dry-run");
  expect(usage.sessions).toHaveLength(5);
  expect(usage.sessions[0]).toMatchObject({ session_id: old.id, last_used_at: LONG_AGO.toISOString() });
  expect(usage.kinds.session_files).toBeGreaterThan(3_000_000);
  const unused = Object.keys(usage.kinds).filter((kind) => !(usage.kinds[kind] > 0));
  expect(unused).toEqual(world.env.SESSIONWELL_DATABASE_URL ? ["database"] : []);
  const dry = await world.cli(["gc", "--dry-run", "--yes", ...MONTH]);
  expect(dry.stdout).toMatch(
    new RegExp(`^session files +(2.9|3) MB[^]*^${old.id} +sales +hibernated +40 days`, "m"),
  );
  const unasked = await world.cli(["gc", ...MONTH]);
  expect(unasked).toMatchObject({ status: 1, stdout: expect.stringContaining("Nothing was removed.") });
  expect(unasked.stdout).toContain(`${busy.id} stays: it is busy.`);
  expect(unasked.stdout).toContain(`${live.id} stays: it is live.`);
  const unclear = ["soon", "6m"].map((text) => world.cli(["gc", "--yes", "--older-than", text]));
  expect(await Promise.all(unclear)).toMatchObject([{ status: 2 }, { status: 2 }]);

  const { removed, freed_bytes } = await world.json("gc", "--yes", ...MONTH);
  expect(removed).toMatchObject({ sessions: { length: 2 }, handoffs: { length: 2 }, conversations: 1 });
  expect(removed.leftovers.map(({ path }) => path)).toEqual(leftovers);
  expect(freed_bytes).toBeGreaterThan(3_000_000);
  expect(readdirSync(join(world.home, "sessions")).sort()).toEqual([read.id, busy.id, live.id].sort());
  expect([...leftovers, ...inUse].filter((path) => existsSync(join(world.home, path)))).toEqual(inUse);
  expect(await listedHandoffs(world)).toEqual([]);
  expect(await query(world, "select conversation_id from conversation_progress")).toContainEqual({
    conversation_id,
  });

  expect((await world.json("snapshot", "list")).snapshots).toMatchObject([{ snapshot_id }]);
  const { session_id } = await chat.call("session_snapshot", { action: "restore", snapshot_id });
  const code = "total, len(open('big').read())";
  expect(await chat.call("execute_code", { session_id, code })).toMatchObject({ result: "(42, 3000000)" });
});

test("a newer handoff keeps its inherited rules, its earlier ids and its sessions", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const [first, second] = chatsOn(agent, 2);
  const session = await first.start();
  await session.value("total = 42");
  const original = await first.handOff({ rules: ["Be brief."] });
  await second.resume(original);
  const [draft, revision] = [await second.handOff(), await second.handOff()];
  await world.reboot();
  await age(world);
  const now = new Date().toISOString();
  await query(world, `update handoffs set created_at = '${now}' where handoff_id = '${revision.handoff_id}'`);

  const { removed } = await world.json("gc", "--yes", ...MONTH);
  expect(removed).toMatchObject({ sessions: [], handoffs: [{ handoff_id: original.handoff_id }] });
  const third = new Chat(agent);
  expect(await third.resume(draft)).toMatchObject({ handoff_id: revision.handoff_id, rules: ["Be brief."] });
  expect(await third.call("execute_code", { session_id: session.id, code: "total" })).toMatchObject({
    result: "42",
  });
});

test("an old handoff that was just imported stays, also without sessions", async () => {
  const world = newWorld();
  const { handoff_id } = await new Chat(await world.agent()).handOff();
  await world.cli(["handoff", "export", handoff_id, "moved.tar"]);
  await query(world, "delete from handoffs");
  await world.cli(["handoff", "import", "moved.tar"]);
  await query(world, `update handoffs set created_at = '${LONG_AGO.toISOString()}'`);
  expect((await world.json("gc", "--yes", ...MONTH)).removed.handoffs).toEqual([]);
  await query(world, "update handoffs set imported_at = created_at");
  expect((await world.json("gc", "--yes", ...MONTH)).removed.handoffs).toMatchObject([{ handoff_id }]);
});

test("a session that is used between the preview and the yes stays", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const [used, unused] = [await agent.start(), await agent.start()];
  await world.reboot();
  await age(world);
  const onTerminal = "import pty, sys; pty.spawn(sys.argv[1:])";
  world.command = [world.env.SESSIONWELL_PYTHON, "-c", onTerminal, ...world.command];
  const child = world.spawn(["gc", ...MONTH]);
  world.command = world.command.slice(3);
  let shown = "";
  child.stdout.on("data", (text) => {
    shown += text;
  });
  await expect.poll(() => shown, { timeout: 30_000 }).toContain("Remove 2 sessions");
  await used.call("session_files");
  child.stdin.write("y\n");
  await expect.poll(() => shown, { timeout: 30_000 }).toContain("Freed");
  child.stdin.end();
  expect(shown).toContain(`Skipped ${used.id}`);
  expect(idsOf((await agent.call("session_list")).sessions)).toEqual([used.id]);
  expect(existsSync(unused.workdir)).toBe(false);
});
