/** A home on SQLite keeps what cannot be rebuilt in `records/`, and its database is their index. */
import { copyFileSync, cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, onTestFinished, test, vi } from "vitest";
import { sha256 } from "../src/core/ids.ts";
import { checkAllRecords, checkRecords } from "../src/infra/db/records/checks.ts";
import { openHomeSqlite } from "../src/infra/db/records/home-database.ts";
import { auditEntries } from "../src/team/access/audit-list.ts";
import { Directory } from "../src/team/access/directory.ts";
import { localCaller } from "../src/team/access/local-person.ts";
import { Tokens } from "../src/team/access/tokens.ts";
import { Chat, chatsOn, listedHandoffs, PROMPT } from "./support/chats.ts";
import { filesUnder, scratchFolder } from "./support/folders.ts";
import { idsOf, Transcript, toolsOf } from "./support/transcripts.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

const RULE = "Never push to main";
const LINK = { id: "session_01AbCd" };

const databaseOf = (home) => join(home, "sessionwell.db");
const recordOf = ({ home }, table, id) => join(home, "records", table, `${id}.json`);

function deleteDatabase(home, endings = ["", "-wal", "-shm"]) {
  for (const ending of endings) rmSync(databaseOf(home) + ending, { force: true });
}

/** Every copy of the text, in the file's bytes. */
function alter(path, from, to) {
  const before = readFileSync(path, "latin1");
  expect(before).toContain(from);
  writeFileSync(path, before.replaceAll(from, to), "latin1");
}

async function copyDatabase(home, to) {
  const db = await openHomeSqlite(home);
  await sql`vacuum into ${to}`.execute(db).finally(() => db.destroy());
}

/** The log is emptied, so that the main file is the whole database. */
async function stopServer(world, agent) {
  await agent.client.close();
  const db = await openHomeSqlite(world.home);
  await sql`pragma wal_checkpoint(truncate)`.execute(db).finally(() => db.destroy());
}

test("a deleted database loses no handoff, claim, rule, holder, title, link or stop", async () => {
  const world = newWorld(ON_SQLITE);
  const first = await world.agent();
  const [giver, taker, reviser] = chatsOn(first, 3);
  const session = await giver.start();
  const claimed = await giver.handOff({ rules: [RULE] });
  await taker.resume(claimed);
  const [draft, revision] = [await reviser.handOff(), await reviser.handOff({ summary_title: "Second" })];
  const [titled, stopped, removed] = ["One", "Two", "Three"].map((text) => new Transcript(world).user(text));
  const tools = toolsOf(first);
  await tools.update(titled, { title: "Birds" });
  await tools.update(LINK, { watch_state: "watching" });
  for (const chat of [stopped, removed]) await tools.stop(chat);
  await tools.remove(removed);
  await first.client.close();
  deleteDatabase(world.home);

  const agent = await world.agent();
  expect(await taker.on(agent).status()).toMatchObject({ rules: [RULE] });
  expect((await taker.on(agent).call("session_list")).sessions).toMatchObject([
    { session_id: session.id, mine: true },
  ]);
  expect(await new Chat(agent).resume(claimed)).toMatchObject({ code: "conflict" });
  expect(await new Chat(agent).resume(draft)).toMatchObject({ handoff_id: revision.handoff_id });
  const { get, list } = toolsOf(agent);
  expect(idsOf(await list()).sort()).toEqual([titled.id, stopped.id, LINK.id].sort());
  expect([(await get(titled)).title, (await get(stopped)).watch_state]).toEqual(["Birds", "stopped"]);
});

test("under running servers, the database may be deleted or replaced, and one claim still has one winner", async () => {
  const world = newWorld(ON_SQLITE);
  const agents = await Promise.all([world.agent(), world.agent()]);
  const [chat, transcript] = [new Chat(agents[0]), new Transcript(world).user("Hello")];
  const session = await chat.start();
  await session.value("1");
  await toolsOf(agents[1]).list();
  const old = join(world.root, "old.db");
  await copyDatabase(world.home, old);
  const acknowledged = [];

  const faults = {
    "all three files deleted": () => deleteDatabase(world.home),
    "the main file deleted": () => deleteDatabase(world.home, [""]),
    "the log deleted": () => deleteDatabase(world.home, ["-wal", "-shm"]),
    "an old copy moved over it": () => {
      copyFileSync(old, `${old}.copy`);
      renameSync(`${old}.copy`, databaseOf(world.home));
    },
  };
  for (const [name, fault] of Object.entries(faults)) {
    const author = acknowledged.length === 0 ? chat : new Chat(agents[0]);
    const request = await author.request({ rules: [RULE] });
    fault();
    const handoff = await author.call("session_handoff", request);
    expect(handoff, name).toMatchObject({ ok: true });
    acknowledged.push(handoff.handoff_id);
    fault();
    const claims = await Promise.all([0, 1, 0, 1].map((at) => new Chat(agents[at]).resume(handoff)));
    expect(claims.map(({ ok, code }) => code ?? ok).sort(), name).toEqual([
      ...Array(3).fill("conflict"),
      true,
    ]);
    expect((await agents[1].call("session_list")).sessions, name).toMatchObject([{ session_id: session.id }]);
    expect(idsOf(await toolsOf(agents[1]).list()), name).toEqual([transcript.id]);
  }
  const lastChat = new Chat(agents[0]);
  const lastRequest = await lastChat.request();
  // Written into while it is open, the file and its log may no longer fit together.
  copyFileSync(old, databaseOf(world.home));
  const last = await lastChat.call("session_handoff", lastRequest);
  if (!last.ok) expect(last.error).toMatch(/is damaged|no conversation|action_id/);
  await Promise.all(agents.map(({ client }) => client.close()));
  deleteDatabase(world.home);
  expect((await listedHandoffs(world)).reverse()).toMatchObject([
    ...acknowledged.map((handoff_id) => ({ handoff_id, state: "claimed" })),
    ...(last.ok ? [{ handoff_id: last.handoff_id }] : []),
  ]);
});

test("an altered byte is mended from the other copy, and with both spoilt only that record is refused", async () => {
  const world = newWorld(ON_SQLITE);
  let agent = await world.agent();
  const [author, other] = chatsOn(agent, 2);
  const [handoff, spare] = [await author.handOff({ rules: [RULE] }), await other.handOff()];
  const transcript = new Transcript(world).user("Hello");
  await toolsOf(agent).update(transcript, { title: "Pelicans" });
  await stopServer(world, agent);
  alter(databaseOf(world.home), "Never push", "Nevar push");
  alter(databaseOf(world.home), "Pelicans", "Pelicant");

  agent = await world.agent();
  const preview = (which) => new Chat(agent).resume(which, { preview: true });
  expect(await author.on(agent).status()).toMatchObject({ rules: [RULE] });
  expect(await preview(handoff)).toMatchObject({ rules: [RULE] });
  expect((await toolsOf(agent).list()).sessions).toMatchObject([{ title: "Pelicans" }]);

  const file = recordOf(world, "handoffs", handoff.handoff_id);
  const whole = readFileSync(file, "utf8");
  for (const spoil of [
    () => alter(file, "Never", "Nevar"),
    () => writeFileSync(file, ""),
    () => rmSync(file),
  ]) {
    spoil();
    const { rules, not_checked } = await preview(handoff);
    expect([rules, not_checked.join()]).toEqual([[RULE], expect.stringContaining(`${file} was damaged`)]);
    expect(readFileSync(file, "utf8")).toBe(whole);
  }

  const { ai_session_id } = await author.on(agent).status();
  await agent.client.close();
  deleteDatabase(world.home);
  const people = join(world.home, "records/people");
  for (const name of readdirSync(people)) alter(join(people, name), "local", "lokal");
  for (const path of [file, recordOf(world, "conversation_progress", ai_session_id)])
    alter(path, "Never", "Nevar");
  agent = await world.agent();
  const DAMAGED = { code: "conflict", error: expect.stringContaining(".json is damaged") };
  expect(await preview(handoff)).toMatchObject(DAMAGED);
  expect(await author.on(agent).status()).toMatchObject(DAMAGED);
  expect(await world.json("gc", "--older-than", "1h", "--yes")).toMatchObject(DAMAGED);
  expect(await world.json("handoff", "list")).toMatchObject({
    handoffs: [{ handoff_id: spare.handoff_id }],
    damaged: [expect.stringContaining(`${file} is damaged`)],
  });
  expect((await new Chat(agent).resume()).note).toMatch(/is damaged.*Nothing was resumed/);
  expect(await new Chat(agent).resume(spare)).toMatchObject({ handoff_prompt: PROMPT });

  writeFileSync(file, whole);
  expect(await preview(handoff)).toMatchObject({ rules: [RULE] });

  // A claim that cannot be read is still a claim.
  await agent.client.close();
  deleteDatabase(world.home);
  for (const path of filesUnder(join(world.home, "records/handoff_claims"))) writeFileSync(path, "");
  const late = new Chat(await world.agent());
  expect(await late.resume(spare)).toMatchObject(DAMAGED);
  expect(await late.resume(spare, { fork: true })).toMatchObject({ handoff_prompt: PROMPT });
});

test("a kill at any step of a handoff leaves all of it or none", async () => {
  const world = newWorld(ON_SQLITE);
  const observer = await world.agent();
  const trigger = join(world.root, "renames-left");
  const killer = world.write(
    "killer.cjs",
    `const fs = require("node:fs"), rename = fs.renameSync;
    fs.renameSync = (from, to) => {
      const left = to.includes("/records/") && fs.existsSync("${trigger}") ? Number(fs.readFileSync("${trigger}")) : -1;
      if (left !== 0) rename(from, to);
      if (left > 0) fs.writeFileSync("${trigger}", String(left - 1));
      if (left === 0 || left === 1) process.kill(process.pid, "SIGKILL");
    };`,
  );
  // The first rename is the one that counts, and the index commits just after it.
  for (const renames of [0, 1, 2]) {
    const chat = new Chat(observer);
    const request = await chat.request({ rules: [RULE] });
    const doomed = await world.agent({ NODE_OPTIONS: `--require ${killer}` });
    writeFileSync(trigger, String(renames));
    await expect(chat.on(doomed).call("session_handoff", request)).rejects.toThrow(/closed/i);
    rmSync(trigger);
    if (renames === 2) deleteDatabase(world.home);
    expect((await chat.status()).rules).toEqual(renames === 0 ? [] : [RULE]);
    expect(await chat.call("session_handoff", request)).toMatchObject({ ok: true, replayed: renames > 0 });
  }
  expect(readdirSync(join(world.home, "records")).filter((name) => name.startsWith("draft"))).toEqual([]);
});

test("what was removed does not come back, with an older database or with none", async () => {
  const world = newWorld(ON_SQLITE);
  const agent = await world.agent();
  await new Chat(agent).handOff({ rules: [RULE] });
  const [tools, transcript] = [toolsOf(agent), new Transcript(world).user("Hello")];
  await tools.update(transcript, { title: "Pelicans" });
  await tools.update(LINK, { watch_state: "watching" });
  const old = join(world.root, "old.db");
  await copyDatabase(world.home, old);
  for (const chat of [transcript, LINK]) {
    await tools.stop(chat);
    await tools.remove(chat);
  }
  await agent.client.close();
  expect((await world.json("gc", "--older-than", "0h", "--yes")).removed.handoffs).toHaveLength(1);
  const texts = filesUnder(join(world.home, "records")).map((path) => readFileSync(path, "utf8"));
  expect(texts.join()).not.toMatch(/Pelicans|Never push/);

  for (const hasCopy of [true, false]) {
    deleteDatabase(world.home);
    if (hasCopy) copyFileSync(old, databaseOf(world.home));
    const next = await world.agent();
    expect([(await new Chat(next).resume()).candidates, idsOf(await toolsOf(next).list())]).toEqual([[], []]);
    await next.client.close();
  }
});

/** A team's home, opened in this process. `reopen` closes it, does `fault`, and opens it again. */
async function teamHome() {
  const logged = vi.spyOn(console, "error").mockImplementation(() => {});
  const team = { home: scratchFolder() };
  team.reopen = async (fault) => {
    if (team.db) await sql`pragma wal_checkpoint(truncate)`.execute(team.db).finally(() => team.db.destroy());
    // The driver holds a file open until its statements are collected, so the home moves.
    const home = scratchFolder();
    cpSync(team.home, home, { recursive: true });
    Object.assign(team, { home, db: undefined });
    fault?.();
    team.db = await openHomeSqlite(team.home);
    [team.tokens, team.directory] = [new Tokens(team.db), new Directory(team.db)];
    await localCaller(team.db);
  };
  onTestFinished(() => {
    logged.mockRestore();
    return team.db?.destroy();
  });
  await team.reopen();
  const { workspace_id } = await team.directory.createWorkspace("Lab");
  const issue = (user) => team.tokens.create({ user, workspaces: [workspace_id] });
  const [kept, revoked, expelled] = [await issue("ada"), await issue("bob"), await issue("eve")];
  const old = join(scratchFolder(), "old");
  await team.reopen(() => cpSync(team.home, old, { recursive: true }));
  await team.tokens.revoke(revoked.token_id);
  await team.directory.removeMembers(workspace_id, "eve");
  team.standing = async () => ({
    admitted: await Promise.all(
      [kept, revoked, expelled].map(async ({ token }) => (await team.tokens.callerOf(token))?.name),
    ),
    workspaces: await team.directory.workspaces(),
    tokens: await team.tokens.list(),
    trail: await checkRecords(team.db, "audit").then(() => auditEntries(team.db, {}, 100)),
  });
  return { team, old, revoked, before: await team.standing() };
}

test("a team's people, tokens, revocations and trail outlast any one fault", async () => {
  const { team, old, revoked, before } = await teamHome();
  expect([before.admitted, before.trail.length]).toEqual([["ada", undefined, undefined], 6]);
  const [database, records] = [() => databaseOf(team.home), () => join(team.home, "records")];
  const faults = [
    () => deleteDatabase(team.home),
    () => copyFileSync(databaseOf(old), database()),
    () => alter(database(), "revoke_token", "revoke_tokem"),
    () => alter(database(), "Lab", "Lob"),
    () => alter(database(), "local", "lokal"),
    // As after a backup that took only the database.
    () => rmSync(records(), { recursive: true }),
    () => {
      rmSync(records(), { recursive: true });
      cpSync(join(old, "records"), records(), { recursive: true });
    },
    ...["people", "tokens", "members", "audit"].map(
      (table) => () => rmSync(join(records(), table), { recursive: true }),
    ),
    () => alter(recordOf(team, "tokens", revoked.token_id), "revoked_at", "revoked_it"),
  ];
  for (const fault of faults) {
    await team.reopen(fault);
    expect(await team.standing(), String(fault)).toEqual(before);
  }
  await team.reopen(faults[0]);
  expect(await team.standing()).toEqual(before);

  // An old database must not stand in for the file of a token that has been revoked since.
  await team.reopen(() => [faults[1](), faults.at(-1)()]);
  expect((await team.standing()).admitted).toEqual(before.admitted);
  expect(await checkAllRecords(team.db)).toMatchObject([{ table: "tokens", isMended: false }]);
});

test("a newer record, and another home's database, are refused and left as they are", async () => {
  const [{ team, revoked }, other] = [await teamHome(), await teamHome()];
  const path = recordOf(team, "tokens", revoked.token_id);
  const [whole, content] = [readFileSync(path), JSON.stringify({ format: 2 })];
  const newer = `{"sha256":"${sha256(content)}","content":${content}}\n`;
  writeFileSync(path, newer);
  await expect(team.tokens.list()).rejects.toThrow(/format version 2/);
  expect(readFileSync(path, "utf8")).toBe(newer);
  writeFileSync(path, whole);

  const foreign = () => copyFileSync(databaseOf(other.old), databaseOf(team.home));
  await expect(team.reopen(foreign)).rejects.toThrow(/belongs to another home/);
  expect(readFileSync(recordOf(team, "tokens", revoked.token_id))).toEqual(whole);
});

test("an altered index hides no handoff and no rule", async () => {
  const world = newWorld(ON_SQLITE);
  const first = await world.agent();
  const heir = new Chat(first);
  const handoff = await new Chat(first).handOff({ rules: [RULE] });
  await heir.resume(handoff);
  await stopServer(world, first);
  const db = await openHomeSqlite(world.home);
  await sql`pragma wal_checkpoint(truncate)`.execute(db);
  const { rows } = await sql`select tbl_name, rootpage from sqlite_schema where type = 'index'`.execute(db);
  await db.destroy();
  const bytes = readFileSync(databaseOf(world.home));
  const pageBytes = bytes.readUInt16BE(16);
  for (const { tbl_name, rootpage } of rows) {
    const page = bytes.subarray((rootpage - 1) * pageBytes, rootpage * pageBytes);
    const text = { people: "local", conversations: heir.threadId, handoff_claims: handoff.handoff_id }[
      tbl_name
    ];
    if (text && page.includes(text)) page[page.indexOf(text) + text.length - 1] ^= 1;
  }
  writeFileSync(databaseOf(world.home), bytes);
  const agent = await world.agent();
  expect((await new Chat(agent, heir.threadId).status()).rules).toEqual([RULE]);
  expect(await new Chat(agent).resume(handoff)).toMatchObject({ code: "conflict" });
});
