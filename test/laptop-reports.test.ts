import { once } from "node:events";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TOKEN } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { Laptop, personOn, post, soon } from "./support/laptops.ts";
import { sharedTeam } from "./support/team.ts";
import { idsOf, LONG_AGO, Transcript, tokensOf, usageOf } from "./support/transcripts.ts";

const shared = sharedTeam();
const REPORTED = ["laptops", "watched_sessions", "transcripts", "watched_responses"];

async function reporting(name) {
  const person = await personOn(shared.team);
  return { ...person, laptop: new Laptop(shared.team, person, name) };
}

async function stored() {
  const tables = [...REPORTED, "watched_items", "watched_label_words", "idempotency_keys"];
  return JSON.stringify(
    await Promise.all(tables.map((table) => shared.team.db.selectFrom(table).selectAll().execute())),
  );
}

test("the server's own user's sessions are on nobody's list", async () => {
  new Transcript(shared.world).user("The operator's").live("waiting");
  const listed = await (await personOn(shared.team)).list();
  expect(listed).toMatchObject({ sessions: [], totals: { sessions: 0, tokens: tokensOf(0, 0, 0, 0) } });
  expect(listed.reply_lines.join()).toContain("sessionwell report");
  expect(await stored()).not.toContain("operator");
});

test("text is sent only while it is switched on, and masked", async () => {
  const { laptop, list, get, update } = await reporting("fern");
  const chat = laptop
    .chat()
    .user(`Mend the quokka cart, with ${TOKEN}`)
    .tool("Bash", { command: "ls quokka" }, { content: "" })
    .tool("Write", { file_path: "/home/ada/shop/quokka.py" }, { content: "" })
    .tool("TodoWrite", { todos: [{ content: "Feed the quokka", status: "pending" }] }, { content: "" })
    .reply("The quokka is mended.")
    .state({ type: "last-prompt", lastPrompt: "Mend the quokka cart" })
    .tool("AskUserQuestion", { questions: [{ question: "Which quokka?" }] })
    .live("waiting");
  const titled = laptop
    .chat()
    .user(`A quokka ${"and more ".repeat(10_000)}`)
    .state({ type: "ai-title", aiTitle: "Cart work" });
  const figures = { title: "", last_reply: "", prompts: [], commands: [], files_changed: [], open_todos: [] };

  expect(await laptop.once()).toMatchObject({ ok: true, sessions: 2, sessions_sent: 2, text: false });
  const first = await get(chat);
  expect(first).toMatchObject({
    ...figures,
    device: "fern",
    activity: "waiting",
    waiting_for: "input needed",
  });
  expect(first).toMatchObject({
    pid: process.pid,
    tokens: tokensOf(5, 10, 15, 20),
    note: expect.stringContaining("--text"),
  });
  expect(first.newly_connected).toEqual([{ name: "fern" }]);
  expect((await get(titled)).title).toBe("Cart work");
  expect(await stored()).not.toContain("quokka");

  await laptop.once("--text");
  const second = await get(chat);
  const here = await laptop.world.cli([
    "call",
    "well_get_claude_code_session",
    JSON.stringify({ claude_code_session_id: chat.id }),
  ]);
  const { prompts, commands, files_changed, open_todos, last_reply, waiting_for, title, tokens } = JSON.parse(
    here.stdout,
  );
  expect(second).toMatchObject({
    prompts,
    commands,
    files_changed,
    open_todos,
    last_reply,
    waiting_for,
    title,
    tokens,
  });
  expect(second).toMatchObject({ waiting_for: "input needed: Which quokka?", commands: [{ outcome: "ok" }] });
  expect(second.newly_connected).toBeUndefined();
  expect(idsOf(await list({ query: "mended quokka" }))).toEqual([chat.id]);
  expect(await stored()).not.toContain(TOKEN);

  await update(chat, { watch_state: "stopped", idempotency_key: "quotes the row" });
  await laptop.once();
  expect(await get(chat)).toMatchObject({ ...figures, tokens });
  expect((await list({ query: "quokka" })).sessions).toEqual([]);
  expect(await stored()).not.toContain("quokka");
  expect(filesHolding(shared.world.home, "quokka")).toEqual([]);
});

test("a folder that looks like a secret stays on the laptop, which gives the command that resumes", async () => {
  const { laptop, get } = await reporting("moss");
  const chat = laptop.chat({ cwd: `/home/ada/${TOKEN}` }).user("Go");
  await laptop.once();
  const row = await get(chat);
  expect(row).toMatchObject({
    resume_command: null,
    resume_note: expect.stringContaining(`only moss has it. There, \`sessionwell watch show ${chat.id}\``),
  });
  expect(await stored()).not.toContain(TOKEN);
  expect((await laptop.world.cli(["watch", "show", chat.id])).stdout).toContain(
    `cd /home/ada/${TOKEN} && claude --resume ${chat.id}`,
  );
});

test("only what is new is sent, and a rewritten transcript replaces the old", async () => {
  const { laptop, get } = await reporting();
  const chat = laptop.chat({ at: LONG_AGO });
  for (let turn = 0; turn < 8; turn++) chat.user(`${turn} ${"word ".repeat(19_000)}`).reply("Done.");
  chat.reply([{ type: "tool_use", id: "toolu_1", name: "Bash", input: { command: "make" } }], {
    id: "msg_grows",
  });
  expect((await laptop.once("--text")).bytes_sent).toBeGreaterThan(700_000);

  chat.reply([], { id: "msg_grows", usage: usageOf(1, 50, 3, 4) });
  chat
    .user([{ type: "tool_result", tool_use_id: "toolu_1", is_error: true, content: "Exit code 2" }])
    .user("More");
  expect((await laptop.once("--text")).bytes_sent).toBeLessThan(3000);
  const story = await get(chat, { page_size: 200 });
  expect(story.prompts.map(({ text }) => text[0]).join("")).toBe("01234567M");
  expect(story).toMatchObject({
    commands: [{ outcome: "failed", exit_code: 2 }],
    tokens: tokensOf(9, 66, 27, 36),
  });

  for (const ending of ["", "-wal", "-shm"])
    rmSync(join(laptop.world.home, `sessionwell.db${ending}`), { force: true });
  expect(await laptop.once("--text")).toMatchObject({ sessions: 1, sessions_sent: 0 });

  writeFileSync(chat.path, "");
  chat.user("Anew").reply("Yes.");
  await laptop.once("--text");
  expect(await get(chat)).toMatchObject({
    prompts: [{ text: "Anew" }],
    commands: [],
    tokens: tokensOf(1, 2, 3, 4),
  });
});

test("two laptops share one list, which nobody else sees, and a response counts once", async () => {
  const ada = await reporting("fern");
  const desk = new Laptop(shared.team, ada, "oak");
  const colleague = await personOn(shared.team, ada.workspaceId);
  const original = ada.laptop.chat().user("One").reply("Yes.");
  const fork = desk.chat();
  copyFileSync(original.path, fork.path);
  fork.user("Two").reply("Yes.").live("busy");
  await Promise.all([ada.laptop.once(), desk.start()]);
  const listed = await ada.list();
  expect(listed.sessions.map(({ device }) => device).sort()).toEqual(["fern", "oak"]);
  expect(listed.totals).toMatchObject({ sessions: 2, tokens: tokensOf(2, 4, 6, 8) });
  expect((await ada.get(fork)).activity).toBe("working");
  expect((await colleague.list()).sessions).toEqual([]);

  const before = await ada.get(original);
  await shared.team.db
    .updateTable("laptops")
    .set({ seen_at: new Date(Date.now() - 31_000).toISOString() })
    .where("name", "=", "fern")
    .execute();
  expect([before.activity, (await ada.get(original)).activity]).toEqual(["idle", "unknown"]);
  expect(await desk.stop()).toBe(0);
  expect(await ada.get(fork)).toMatchObject({ activity: "unknown", pid: null, device: "oak" });
});

test("stop, title and delete hold against later reports, and a removal on the laptop reaches the server", async () => {
  const { laptop, list, get, update, stop, remove } = await reporting();
  const [stopped, deleted, dropped, kept] = ["stopped", "numbat", "wombat", "kept"].map((word) =>
    laptop.chat().user(word).reply("Yes."),
  );
  await laptop.start("--text");
  await update(kept, { title: "Mine" });
  await Promise.all([stop(stopped), stop(deleted)]);
  await remove(deleted);
  await laptop.world.cli(["watch", "remove", dropped.id]);
  deleted.live("waiting");
  for (const chat of [stopped, deleted, kept]) chat.user("Later").reply("Again.");
  await soon(() => get(kept)).toMatchObject({ title: "Mine", last_reply: "Again." });
  expect(await get(stopped)).toMatchObject({ last_reply: "Yes.", activity: "unknown" });
  expect(idsOf(await list())).toEqual([kept.id, stopped.id]);
  expect((await list()).totals.tokens).toEqual(tokensOf(3, 6, 9, 12));
  expect(await stored()).not.toMatch(/numbat|wombat/);

  await update(deleted, { watch_state: "watching" });
  await soon(() => get(deleted)).toMatchObject({
    prompts: [{ text: "numbat" }, { text: "Later" }],
    activity: "waiting",
  });
});

test("a removal leaves no row behind, of a session on two laptops or of one without a transcript", async () => {
  const ada = await reporting("elm");
  const [elm, oak] = [ada.laptop, new Laptop(shared.team, ada, "oak")];
  const devices = async () => (await ada.list()).sessions.map(({ device }) => device);
  const remove = async (laptop, id) => {
    await laptop.world.cli(["watch", "remove", id]);
    await laptop.once();
  };
  for (const laptop of [elm, oak]) laptop.chat({ id: "both" }).user("One");
  rmSync(oak.chat({ id: "bare" }).live("busy").path);
  for (const laptop of [elm, oak]) await laptop.once();
  expect(await devices()).toEqual(["oak", "oak"]);
  await oak.world.cli(["watch", "remove", "bare"]);
  await remove(oak, "both");
  expect(await devices()).toEqual(["elm"]);
  await remove(elm, "both");
  expect(await devices()).toEqual([]);
});

test("of two reporters that disagree on text, the one that sends it gives way", async () => {
  const { laptop, get } = await reporting();
  const chat = laptop.chat().user("A potoroo");
  await laptop.start();
  const busy = setInterval(() => chat.reply("Yes."), 200);
  onTestFinished(() => clearInterval(busy));
  expect(await laptop.world.cli([...laptop.args, "--text"])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("without --text"),
  });
  await soon(() => get(chat)).toMatchObject({ prompts: [] });
});

test("a killed reporter, a stopped server and a restored backup lose and double nothing", async () => {
  const { team } = shared;
  const { laptop, get, list, user } = await reporting();
  const chat = laptop.chat({ at: LONG_AGO });
  const turns = 12_000;
  const line = (turn) =>
    chat.line("assistant", { message: { id: `msg_${turn}`, content: [], usage: usageOf(1, 1, 0, 0) } });
  chat.user("Go").raw(Array.from({ length: turns }, (_, turn) => line(turn)).join(""));
  void laptop.launch();
  await soon(async () => (await list()).totals.tokens.input).toBeGreaterThan(0);
  await laptop.stop("SIGKILL");
  await laptop.start();
  expect((await get(chat)).tokens).toEqual(tokensOf(turns, turns, 0, 0));

  const { person_id } = await team.db
    .selectFrom("people")
    .selectAll()
    .where("name", "=", user)
    .executeTakeFirst();
  const backupOf = (table) =>
    team.db.selectFrom(table).selectAll().where("person_id", "=", person_id).executeTakeFirst();
  const backup = { laptops: await backupOf("laptops"), transcripts: await backupOf("transcripts") };
  expect(await team.stop()).toBe(0);
  chat.at += 60_000;
  chat.raw(line("during the outage"));
  await team.serve();
  await soon(async () => (await get(chat)).tokens?.input).toBe(turns + 1);

  const { transcript_id } = backup.transcripts;
  await team.db.transaction().execute(async (tx) => {
    for (const [table, { transcript_id: _, ...row }] of Object.entries(backup))
      await tx.updateTable(table).set(row).where("person_id", "=", person_id).execute();
    await tx
      .deleteFrom("watched_responses")
      .where("transcript_id", "=", transcript_id)
      .where("at_seconds", ">=", LONG_AGO / 1000 + 60)
      .execute();
  });
  expect((await get(chat)).tokens.input).toBe(turns);
  laptop.chat().user("Another");
  await soon(async () => (await get(chat)).tokens.input).toBe(turns + 1);
});

test("the server trusts nothing in a report", async () => {
  const { team } = shared;
  const ada = await reporting();
  const chat = ada.laptop.chat().user("Ada's").reply("Yes.");
  await ada.laptop.once("--text");
  const laptop_id = readFileSync(join(ada.laptop.world.home, "laptop-v1"), "utf8").trim();
  const bob = await personOn(team, ada.workspaceId);
  const hello = { laptop_id, name: "same id", sends_text: false, listens: false };
  const { revision, transcripts } = await post(team, bob, "hello", hello);
  expect(transcripts).toEqual([]);
  const transcript = {
    ...{
      key: "0".repeat(24),
      session_id: chat.id,
      mark: "m",
      is_fresh: true,
      is_present: true,
      changed_ms: 1,
    },
    ...{ precedence: 0, first_response: null, responses: [[1, 7, 7, 7, 7, null]], outcomes: [] },
    summary: {
      isMain: true,
      branches: [],
      titles: { ai: "a\0b\ud800", firstPrompt: "bilby" },
      pending: {},
      todos: [],
    },
    items: [["prompt", "k", "", "bilby", null]],
  };
  const batch = { laptop_id, revision, transcripts: [transcript], gone: [], withdrawn: [chat.id] };
  expect((await post(team, bob, "batch", batch)).revision).toEqual(expect.any(String));
  expect((await post(team, bob, "batch", batch)).revision).toBeNull();
  expect(await bob.get(chat)).toMatchObject({ title: "ab\ufffd", prompts: [], tokens: tokensOf(7, 7, 7, 7) });
  expect(await ada.get(chat)).toMatchObject({ prompts: [{ text: "Ada's" }], tokens: tokensOf(1, 2, 3, 4) });
  expect(await stored()).not.toContain("bilby");

  const reader = { token: await team.token(bob.user, [bob.workspaceId], { readOnly: true }) };
  for (const [who, route, body, status] of [
    [bob, "batch", { ...batch, transcripts: [{ ...transcript, responses: [[1, -1, 0, 0, 0, 0]] }] }, 400],
    [bob, "batch", { ...batch, transcripts: Array(201).fill(transcript) }, 400],
    [bob, "hello", { ...hello, laptop_id: "%" }, 400],
    [bob, "hello", { ...hello, format: 2 }, 409],
    [bob, "hello", { ...hello, workspace_id: await team.workspace("Others'") }, 404],
    [reader, "hello", hello, 403],
    [{ token: "none" }, "hello", hello, 401],
  ])
    expect(await post(team, who, route, body)).toMatchObject({
      ok: false,
      status,
      remedy: expect.any(String),
    });
});

test("the command says what it needs, and keeps the token to the server", async () => {
  const { team } = shared;
  const workspaces = [await team.workspace("Shop"), await team.workspace("Lab")];
  const token = await team.token("two-spaces", workspaces);
  const { world } = new Laptop(team, { token });
  const paths = [];
  const redirector = createServer((request, response) => {
    paths.push(request.url);
    response.writeHead(307, { Location: "/elsewhere" }).end();
  });
  await once(redirector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void redirector.close());
  const report = (server, flags = [], env = {}) =>
    world.cli(["report", "--server", server, ...flags], { env });
  const none = { SESSIONWELL_TOKEN: "" };
  const [plain, tokenless, redirected, unchosen] = await Promise.all([
    // Without a token, so that nothing could be sent whatever the check does.
    report("http://well.invalid", [], none),
    report(team.url, [], none),
    report(`http://127.0.0.1:${redirector.address().port}`),
    report(team.url),
  ]);
  expect(plain).toMatchObject({ status: 2, stderr: expect.stringContaining("unencrypted") });
  expect(tokenless).toMatchObject({ status: 2, stderr: expect.stringContaining("SESSIONWELL_TOKEN") });
  expect(redirected).toMatchObject({ status: 1, stderr: expect.stringContaining("redirect") });
  expect(paths).not.toContain("/elsewhere");
  expect(unchosen).toMatchObject({ status: 1, stderr: expect.stringContaining(`${workspaces[1]} (Lab)`) });
  const flags = [
    "--once",
    "--json",
    "--workspace",
    "Lab",
    "--token-file",
    world.write("token", `${token}\n`),
  ];
  expect(JSON.parse((await report(`${team.url}/mcp`, flags, none)).stdout).workspace_id).toBe(workspaces[1]);
});
