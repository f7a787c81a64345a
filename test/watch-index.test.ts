import {
  appendFileSync,
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { clock } from "../src/core/awake.ts";
import { Indexer } from "../src/features/watch/index/indexer.ts";
import { indexLines } from "../src/features/watch/reply-lines.ts";
import { migrate } from "../src/infra/db/migrate.ts";
import { openSqlite } from "../src/infra/db/sqlite.ts";
import { localCaller } from "../src/team/access/local-person.ts";
import { filesUnder } from "./support/folders.ts";
import { idsOf, LONG_AGO, Transcript, tokensOf, toolsOf, watchedWorld } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

const textsOf = ({ prompts }) => prompts.map(({ text }) => text);

test("a half-written line waits for its end, even inside a character", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat().user("One");
  const line = Buffer.from(one.line("user", { message: { content: "二" } }));
  const cut = line.indexOf("二") + 1;
  expect(textsOf(await get(one.raw(line.subarray(0, cut))))).toEqual(["One"]);
  expect(textsOf(await get(one.raw(line.subarray(cut))))).toEqual(["One", "二"]);
  one.raw('{"parentUuid":null,"torn').user("Three");
  expect(textsOf(await get(one))).toEqual(["One", "二", "Three"]);
});

test.each([renameSync, copyFileSync])("a transcript moved by %o stays one row", async (move) => {
  const { world, chat, get, list } = await watchedWorld();
  const one = chat().user("One").reply("a");
  await list();
  const path = world.write(`claude/projects/-home-ada-new/${one.id}.jsonl`, "");
  move(one.path, path);
  rmSync(one.path, { force: true });
  Object.assign(one, { path, cwd: "/home/ada/new" }).user("Two").reply("b");
  const story = await get(one);
  expect([story.cwd, textsOf(story)]).toEqual(["/home/ada/new", ["One", "Two"]]);
  expect((await list()).totals).toMatchObject({ sessions: 1, tokens: tokensOf(2, 4, 6, 8) });
});

test("a row follows a truncated or replaced file, and outlives a deleted one", async () => {
  const { chat, get, list } = await watchedWorld();
  const one = chat().user("Kept");
  const { size } = statSync(one.path);
  await get(one.user("Lost").reply("a"));
  truncateSync(one.path, size);
  expect(await get(one)).toMatchObject({ prompts: [{ text: "Kept" }], tokens: tokensOf(0, 0, 0, 0) });
  writeFileSync(one.path, "");
  expect(textsOf(await get(one.user("Other").reply("b").reply("c")))).toEqual(["Other"]);
  expect(idsOf(await list({ query: "kept" }))).toEqual([]);
  rmSync(one.path);
  expect(await get(one)).toMatchObject({
    title: "Other",
    activity: "ended",
    tokens: tokensOf(2, 4, 6, 8),
    resume_command: null,
    resume_note: "Its transcript is gone, so it cannot be resumed.",
  });
});

test("a file too large for one string is read", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat().user("Before");
  // A hole takes no disk, and reads as one endless bad line.
  truncateSync(one.path, 600 * 2 ** 20);
  appendFileSync(one.path, "\n");
  expect(textsOf(await get(one.user("After")))).toEqual(["Before", "After"]);
});

test("servers that index at once agree, and change none of Claude Code's files", async () => {
  const { world, chat, list } = await watchedWorld();
  const others = (await Promise.all([world.agent(), world.agent()])).map(toolsOf);
  const chats = Array.from({ length: 30 }, () => chat().user("Go"));
  const state = () =>
    filesUnder(world.claude).map((path) => [path, statSync(path).mtimeMs, readFileSync(path, "utf8")]);
  for (const round of [1, 2]) {
    for (const one of chats) one.reply("a");
    const before = state();
    const lists = await Promise.all([list(), ...others.map((other) => other.list())]);
    const totals = { sessions: 30, tokens: tokensOf(30 * round, 60 * round, 90 * round, 120 * round) };
    expect(lists.map((each) => each.totals)).toMatchObject([totals, totals, totals]);
    expect(state()).toEqual(before);
  }
});

test("a transcript that is read afresh keeps the items that it still has, and loses the others", async () => {
  const { chat, get, list } = await watchedWorld();
  const one = chat().user("Keep the walrus").user("Lose the quokka").user("Change the wombat");
  await list();
  const [kept, , changed] = readFileSync(one.path, "utf8").split("\n");
  writeFileSync(one.path, `${kept}\n${changed.replace("wombat", "numbat")}\n`);
  expect(textsOf(await get(one))).toEqual(["Keep the walrus", "Change the numbat"]);
  for (const [query, found] of Object.entries({ walrus: 1, numbat: 1, quokka: 0, wombat: 0 }))
    expect((await list({ query })).sessions, query).toHaveLength(found);
});

test("an index that outlasts its wait says so, and carries on", async () => {
  const world = newWorld();
  const one = new Transcript(world).user("Go");
  const db = await openSqlite(join(world.root, "index.db"));
  onTestFinished(() => db.destroy());
  await migrate(db);
  const { personId, workspaces } = await localCaller(db);
  const indexer = new Indexer(db, world.agentHomes, { person_id: personId, workspace_id: workspaces[0].id });
  // The only connection is held until the wait's own timer has fired.
  const { early } = await db.connection().execute(async () => {
    const now = vi.spyOn(clock, "now").mockReturnValue(0);
    onTestFinished(() => now.mockRestore());
    const early = indexer.refresh(1);
    now.mockClear().mockReturnValue(1);
    await expect.poll(() => now).toHaveBeenCalled();
    return { early };
  });
  expect(indexLines(await early)).toEqual([expect.stringMatching(/^This is incomplete/)]);
  await expect
    .poll(() => db.selectFrom("watched_sessions").select("session_id").execute())
    .toEqual([{ session_id: one.id }]);
  expect(await indexer.refresh(60_000)).toEqual({ bytesLeft: 0, unreadable: [] });
});

test("the first list of a large backlog has the waiting and newest chats, and the next one waits for all", async () => {
  const { chat, list } = await watchedWorld();
  const aged = (one) => {
    utimesSync(one.path, new Date(LONG_AGO), new Date(LONG_AGO));
    return one;
  };
  const waiting = aged(chat({ at: LONG_AGO }).user("Old").live("waiting"));
  const newest = Array.from({ length: 30 }, () => chat().user("New").reply("a"));
  // Each reader gets one of these, after its share of the others.
  const padding = `{"type":"progress","data":"${"x".repeat(2 ** 20)}"}\n`.repeat(22);
  for (let made = 0; made < 3; made++) aged(chat({ at: LONG_AGO }).raw(padding).user("Long"));
  const first = await list({ page_size: 1 });
  expect(first).toMatchObject({
    sessions: [{ claude_code_session_id: waiting.id, title: "Old", activity: "waiting" }],
    totals: { tokens: { output: 2 * newest.length } },
    indexing: { bytes_left: expect.any(Number) },
  });
  expect(first.reply_lines[0]).toContain("still being indexed");
  const second = await list();
  expect([second.indexing, second.totals.sessions]).toEqual([undefined, 34]);
});

test("a call about one session reads its files alone, and misses no change to them", async () => {
  const world = newWorld();
  const [one, other] = [new Transcript(world).user("One"), new Transcript(world).user("Other")];
  const agent = (file) => new Transcript(world, { id: one.id, file, isSidechain: true });
  const blank = agent("agent-blank.jsonl");
  agent(`${one.id}/subagents/agent-first.jsonl`).reply("a");
  const db = await openSqlite(join(world.root, "index.db"));
  onTestFinished(() => db.destroy());
  await migrate(db);
  const { personId, workspaces } = await localCaller(db);
  const indexer = new Indexer(db, world.agentHomes, { person_id: personId, workspace_id: workspaces[0].id });
  const projects = join(world.claude, "projects");
  async function settle() {
    for (const name of [".", ...readdirSync(projects)])
      utimesSync(join(projects, name), new Date(LONG_AGO), new Date(LONG_AGO));
    await indexer.refresh(60_000);
  }
  async function isReadAfterCall({ path }) {
    await indexer.refresh(60_000, { only: one.id });
    const row = await db.selectFrom("transcripts").selectAll().where("path", "=", path).executeTakeFirst();
    return row?.present === 1 && row.size === statSync(path).size;
  }

  await settle();
  expect(await isReadAfterCall(other.reply("a"))).toBe(false);
  expect(await isReadAfterCall(one.reply("a"))).toBe(true);
  expect(await isReadAfterCall(blank.reply("a"))).toBe(true);
  expect(await isReadAfterCall(agent(`${one.id}/subagents/agent-second.jsonl`).reply("a"))).toBe(true);
  expect(await isReadAfterCall(other)).toBe(false);
  expect(await isReadAfterCall(agent("agent-beside.jsonl").reply("a"))).toBe(true);
  await settle();
  const elsewhere = new Transcript(world, { id: one.id, cwd: "/home/ada/new" }).user("Moved");
  expect(await isReadAfterCall(elsewhere)).toBe(true);
});
