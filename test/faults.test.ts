/** More of a full disk and of damaged blobs is in snapshot-store.test.ts, and of a lost database in records.test.ts. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { withChecksum } from "../src/core/damage.ts";
import { sha256 } from "../src/core/ids.ts";
import { HookFiles } from "../src/features/conversations/hook-files.ts";
import { Clock } from "../src/infra/home/clock.ts";
import { readBinding } from "../src/infra/home/home.ts";
import { laptopIdIn } from "../src/team/laptop-sync/laptop/laptop-id.ts";
import { runAndCheckpoint } from "./support/cells.ts";
import { Chat, PROMPT } from "./support/chats.ts";
import { DAY_MS, shiftableClock } from "./support/clock.ts";
import { filesUnder } from "./support/folders.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { Transcript, toolsOf } from "./support/transcripts.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

/** Enough to fill the disks of these tests. */
const FILLER = Buffer.alloc(32 << 20, 1);
const contentsOf = (folder) => filesUnder(folder).map((path) => [path, sha256(readFileSync(path))]);

/** What the world starts from now on runs in a mount namespace of its own, after `mount`. */
function withMount(world, mount) {
  const script = `mount ${mount} && exec "$@"`;
  world.command = ["unshare", "--mount", "sh", "-c", script, "sh", ...world.command];
}

test("on a full disk each write is refused, and what it would have replaced stays", async (context) => {
  needs(context, "root", "mounts");
  const world = newWorld(ON_SQLITE);
  mkdirSync(world.home);
  withMount(world, `-t tmpfs -o size=32m,mode=700 tmpfs ${world.home}`);
  const chat = new Chat(await world.agent());
  const session = await chat.start();
  await session.value("x = 41; open('notes', 'w').write('kept')");
  const handoff = await chat.handOff();
  const filler = `/proc/${chat.agent.pid}/root${world.home}/filler`;
  const fill = () => expect(() => writeFileSync(filler, FILLER, { flag: "a" })).toThrow("ENOSPC");
  const FULL = { code: "resource_exhausted", error: expect.stringMatching(/disk.* is full/) };

  // A checkpoint that begins or fails would give room back between a filling and the call.
  await runAndCheckpoint(session, "x");
  fill();
  const overwrite = { path: "notes", content: "x".repeat(500_000) };
  expect(await session.call("session_write_file", overwrite)).toMatchObject(FULL);
  const pid = world.supervisorOf(session);
  process.kill(pid, "SIGSTOP");
  fill();
  const started = await chat.call("session_start").finally(() => process.kill(pid, "SIGCONT"));
  expect(started).toMatchObject(FULL);
  fill();
  expect(await session.call("session_read_file", { path: "notes" })).toMatchObject({ content: "kept" });
  expect((await chat.call("session_list")).sessions).toMatchObject([{ session_id: session.id }]);

  rmSync(filler);
  expect(await session.value("import os; x, os.listdir()")).toBe("(41, ['notes'])");
  expect(await new Chat(chat.agent).resume(handoff)).toMatchObject({ handoff_prompt: PROMPT });
});

test("on a full disk with no reserve left, fresh servers and commands read everything, and refuse what they cannot write", async (context) => {
  needs(context, "root", "mounts");
  const world = newWorld(ON_SQLITE);
  mkdirSync(world.home);
  const script = `mount -t tmpfs -o size=32m,mode=700 tmpfs ${world.home} && echo && exec cat`;
  const holder = spawn("unshare", ["--mount", "sh", "-c", script]);
  onTestFinished(() => void holder.kill());
  await once(holder.stdout, "data");
  world.command = [
    "nsenter",
    `--mount=/proc/${holder.pid}/ns/mnt`,
    `--wd=${world.project}`,
    ...world.command,
  ];
  const inside = `/proc/${holder.pid}/root${world.home}`;
  function fill() {
    writeFileSync(join(inside, "reserve"), "");
    expect(() => writeFileSync(join(inside, "filler"), FILLER, { flag: "a" })).toThrow("ENOSPC");
  }

  const first = new Chat(await world.agent());
  const session = await first.start();
  const { run_id } = await session.run("x = 41; open('notes', 'w').write('kept')");
  const { snapshot_id } = await snapshot(session);
  const { handoff_id } = await first.handOff();
  const request = await first.request();
  const transcript = new Transcript(world).user("Count the pelicans.");
  await toolsOf(first.agent).list();
  await world.cli(["export", handoff_id, "handoff.tar"]);
  transcript.reply("Twelve.");
  const [session_id, claude_code_session_id] = [session.id, transcript.id];
  const reads = [
    ["session_list", {}, { sessions: [{ session_id }] }],
    [
      "session_snapshot",
      { action: "list" },
      { snapshots: expect.arrayContaining([expect.objectContaining({ snapshot_id })]) },
    ],
    ["session_inspect", { session_id }, { variables: [{ name: "x" }] }],
    ["run_inspect", { run_id }, { verdict: "OK" }],
    ["session_history", { session_id: session.id, run_id }, { runs: [{ verdict: "OK" }] }],
    ["session_files", { session_id }, { ok: true }],
    ["session_read_file", { session_id, path: "notes" }, { content: "kept" }],
    ["well_list_workspaces", {}, { success: true }],
    ["well_list_claude_code_sessions", {}, { sessions: [{ claude_code_session_id }] }],
    ["well_list_claude_code_sessions", { query: "pelicans" }, { sessions: [{ claude_code_session_id }] }],
    ["well_get_claude_code_session", { claude_code_session_id }, { success: true }],
    ["get_ai_session_status", {}, { rules: [] }],
    ["session_resume", { handoff_id, preview: true }, { handoff_prompt: PROMPT }],
  ];
  const writes = [
    ["session_start", {}],
    ["session_start", { idempotency_key: "key" }],
    ["execute_code", { code: "1" }],
    ["session_write_file", { session_id, path: "notes", content: "x".repeat(500_000) }],
    ["session_snapshot", { session_id }],
    ["session_snapshot", { action: "restore", snapshot_id }],
    ["well_update_claude_code_session", { claude_code_session_id, title: "Birds" }],
  ];
  const FULL = { code: "resource_exhausted", error: expect.stringMatching(/disk.* is full/) };
  async function walk(agent) {
    for (const chat of [first.on(agent), new Chat(agent), agent]) {
      for (const [tool, input, expected] of [...reads, ...writes.map((write) => [...write, FULL])]) {
        fill();
        const result = await chat.call(tool, input);
        expect.soft(result, `${tool} ${result.error}`).toMatchObject(expected);
      }
    }
    expect.soft(await first.on(agent).call("session_handoff", request)).toMatchObject(FULL);
    expect.soft(await new Chat(agent).resume({ handoff_id })).toMatchObject(FULL);
  }
  await walk(first.agent);
  await first.agent.client.close();
  await world.reboot();
  // Whatever filled the disk takes the room that the last server gave back.
  rmSync(join(inside, "sessionwell.db-shm"), { force: true });
  fill();
  const agent = await world.agent();
  await walk(agent);
  const commands = [
    ...[
      "ls",
      "snapshot list",
      "handoff list",
      `handoff show ${handoff_id}`,
      "watch",
      "gc --dry-run",
      "audit",
    ],
    ...["token list", "workspace list", "allow list", `wait ${run_id}`, `export ${snapshot_id} out.tar`],
  ];
  for (const command of commands) {
    const { status, stdout, stderr } = await world.cli(command.split(" "));
    expect.soft(status, `${command}: ${stdout}${stderr}`).toBe(0);
  }
  for (const command of [
    "workspace create Lab",
    `allow read ${dirname(world.write("granted/file", ""))} --yes`,
    "import out.tar",
    "import handoff.tar",
  ])
    expect.soft(await world.json(...command.split(" ")), command).toMatchObject(FULL);

  expect(await agent.call("session_stop", { session_id, keep_snapshots: true })).toMatchObject({
    deleted: true,
  });
  rmSync(join(inside, "filler"));
  expect(await (await fork(agent, { snapshot_id })).value("x, open('notes').read()")).toBe("(41, 'kept')");
  expect(await new Chat(agent).resume({ handoff_id })).toMatchObject({ handoff_id });
});

test("a read-only home, a damaged database and a damaged blob are each named, and left as they are", async (context) => {
  needs(context, "root", "mounts");
  const world = newWorld(ON_SQLITE);
  const chat = new Chat(await world.agent());
  const session = await chat.start();
  await session.value("x = 41; open('big', 'w').write('b' * 200_000)");
  const saved = await snapshot(session);
  const handoff = await chat.handOff();
  await chat.agent.client.close();
  await world.reboot();
  await world.cli(["ls"]);
  const [database, blob] = ["sessionwell.db", `blobs/${sha256("b".repeat(200_000))}`].map((name) =>
    join(world.home, name),
  );

  async function expectRefusals(code, words) {
    const agent = await world.agent();
    for (const [tool, input] of [
      ["session_start", {}],
      ["execute_code", { session_id: session.id, code: "x = 0" }],
      ["session_write_file", { session_id: session.id, path: "big", content: "" }],
      ["session_snapshot", { action: "delete", snapshot_id: saved.snapshot_id }],
      ["session_stop", { session_id: session.id }],
    ]) {
      const refusal = await agent.call(tool, input);
      expect(refusal, tool).toMatchObject({ ok: false, code });
      expect(`${refusal.error} ${refusal.remedy}`, tool).toMatch(words);
    }
    expect(await world.json("gc")).toMatchObject({ ok: false, code });
    await agent.client.close();
  }
  const things = () => ["sessions", "snapshots", "blobs"].map((name) => contentsOf(join(world.home, name)));
  const [before, writable] = [things(), world.command];

  withMount(world, `--bind -o ro ${world.home} ${world.home}`);
  await expectRefusals("permission_denied", /SESSIONWELL_HOME.* that this user can write/);
  world.command = writable;

  // The first page stays whole, so that the file opens.
  const whole = readFileSync(database);
  const damaged = Buffer.from(whole).fill("rot", 4096);
  writeFileSync(database, damaged);
  await expectRefusals("internal", `${database} is damaged`);
  expect(readFileSync(database).equals(damaged)).toBe(true);
  expect(things()).toEqual(before);
  writeFileSync(database, whole);

  writeFileSync(blob, "rot");
  const earlier = world.write("earlier.tar", "an earlier export");
  expect(await world.json("export", saved.snapshot_id, earlier, "--force")).toMatchObject({
    error: expect.stringMatching(/is damaged: for "big"/),
  });
  expect(readFileSync(earlier, "utf8")).toBe("an earlier export");

  const next = new Chat(await world.agent());
  expect(await next.resume(handoff)).toMatchObject({ handoff_prompt: PROMPT });
  await snapshot(next.agent.attach(session));
  expect(await (await fork(next.agent, saved)).value("x, len(open('big').read())")).toBe("(41, 200000)");
});

test("a clock that jumps by years, either way, ends no run, repeats none and deletes nothing", async (context) => {
  needs(context, "linux");
  const world = newWorld();
  const shiftBy = shiftableClock(world);
  const chat = new Chat(await world.agent());
  const [idle, busy] = await Promise.all([chat.start(), chat.start()]);
  await idle.value("n = 0");
  const count = (key, agent = chat.agent) => agent.attach(idle).run("n += 1; n", { idempotency_key: key });
  const throwAway = (agent = chat.agent) => agent.call("execute_code", { code: "print('said')" });
  const outputs = [await throwAway()];
  await count("before");
  const handoff = await chat.handOff();
  const hookFiles = new HookFiles(world.home);
  hookFiles.write("windows", "chat", { tokens: 1 });
  const waiting = "import os, time\nprint('on')\nwhile not os.path.exists('go'): time.sleep(0.05)";
  const run_id = await busy.begin(waiting, { timeout: 600 });
  const tidying = ["gc", "--older-than", "30d", "--yes"];

  shiftBy(3650 * DAY_MS);
  const startedAhead = await world.agent();
  await throwAway(startedAhead);
  for (const agent of [chat.agent, startedAhead]) expect((await count("before", agent)).result).toBe("1");
  for (const command of [tidying, ["watch", "prune", ...tidying.slice(1)]])
    expect((await world.json(...command)).error).toMatch(/clock has jumped forward by 3650 d/);
  expect(await world.json("gc")).toMatchObject({ ok: true });
  expect(hookFiles.read("windows", "chat")).toEqual({ tokens: 1 });
  await snapshot(idle);
  const { checkpoint_at } = await idle.call("session_inspect");
  expect(Date.parse(checkpoint_at), "the supervisor's clock").toBeGreaterThan(Date.now() + 3649 * DAY_MS);
  expect(await new Chat(chat.agent).resume(handoff, { preview: true })).toMatchObject({ ok: true });

  shiftBy(-3650 * DAY_MS);
  outputs.push(await throwAway());
  await count("behind");
  expect(await new Chat(chat.agent).handOff()).toMatchObject({ ok: true });
  expect(await idle.run("while True: pass", { timeout: 0.2 })).toMatchObject({ verdict: "TLE" });
  expect((await world.json(...tidying)).error).toMatch(/clock has jumped back by 3650 d/);

  shiftBy(0);
  await throwAway();
  expect((await count("behind")).result).toBe("2");
  for (const { run_id } of outputs)
    expect(await chat.call("run_inspect", { run_id })).toMatchObject({ stdout: "said\n" });
  await busy.call("session_write_file", { path: "go", content: "" });
  expect(await busy.finish(run_id)).toMatchObject({ verdict: "OK" });
  const last = await idle.run("n");
  expect([last.result, last.recovered]).toEqual(["2", undefined]);
  await world.reboot();
  expect((await world.json(...tidying)).removed).toMatchObject({ sessions: [], handoffs: [] });

  // The remedy for a clock that is right after its jump.
  shiftBy(3650 * DAY_MS);
  rmSync(join(world.home, "clock-v1"));
  expect(await world.json(...tidying)).toMatchObject({ ok: true });
  expect(existsSync(idle.workdir)).toBe(false);
});

/** Writes the file with each one of its bits flipped, and cut to each length, and then whole again. */
function* spoiling(path) {
  const whole = readFileSync(path);
  for (let at = 0; at < whole.length; at++) {
    yield writeFileSync(path, whole.subarray(0, at));
    for (let bit = 0; bit < 8; bit++) yield writeFileSync(path, whole.with(at, whole[at] ^ (1 << bit)));
  }
  writeFileSync(path, whole);
}

test("no damage to a hook's file, the binding, the clock's note or the laptop's id passes for data", async (context) => {
  needs(context, "linux");
  const world = newWorld(ON_SQLITE);
  const { home } = world;
  const files = new HookFiles(home);
  files.write("briefs", "chat", { conversationId: "c", handedOff: false, rules: ["Never"], sessions: [] });
  const brief = join(home, "hooks-v1/briefs/chat");
  for (const _ of spoiling(brief)) expect(files.isDamaged("briefs", "chat")).toBe(true);
  writeFileSync(brief, readFileSync(brief, "utf8").replace("Never", "Nevar"));
  const event = { session_id: "chat", hook_event_name: "SessionStart", source: "compact" };
  expect((await world.cli(["hook"], { input: JSON.stringify(event) })).stdout).toMatch(/rules.* is damaged/);

  writeFileSync(join(home, "database.json"), withChecksum({ format: 1, database_id: "7", place: "db" }));
  const DAMAGED = expect.objectContaining({ code: "conflict", message: expect.stringMatching(/is damaged/) });
  for (const _ of spoiling(join(home, "database.json"))) expect(() => readBinding(home)).toThrow(DAMAGED);

  const clock = new Clock(home);
  clock.note();
  for (const _ of spoiling(join(home, "clock-v1"))) expect(() => clock.requireSteady()).not.toThrow();

  const id = await laptopIdIn(home);
  for (const name of ["laptop-v1", "laptop-v1.copy"]) {
    writeFileSync(join(home, name), readFileSync(join(home, name), "utf8").replace(id, "a".repeat(16)));
    expect(await laptopIdIn(home)).toBe(id);
  }
  writeFileSync(join(home, "laptop-v1"), "");
  rmSync(join(home, "laptop-v1.copy"));
  await expect(laptopIdIn(home)).rejects.toThrow(DAMAGED);
});
