import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, rmSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { Chat, listedHandoffs, PROMPT } from "./support/chats.ts";
import { Laptop, personOn } from "./support/laptops.ts";
import { sharedTeam } from "./support/team.ts";
import { Transcript, toolsOf } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";
import { WRITERS } from "./support/writers/all.ts";
import { CodexWriter } from "./support/writers/codex.ts";

const shared = sharedTeam();
const LIMIT = "You've hit your 5-hour limit";
const inTwoHours = () => Math.floor(Date.now() / 1000) + 7200;

function hitLimit(chat, resetsAt = inTwoHours()) {
  const fields = { isApiErrorMessage: true, error: "rate_limit", quotaLimits: { resetsAt } };
  return chat.reply(LIMIT, { model: "<synthetic>", ...fields });
}

/** Leaves the file of a Claude Code whose process has died. */
function kill(chat) {
  return chat.live("busy", { procStart: "1" });
}

async function startHook(world, session_id = crypto.randomUUID()) {
  const event = { session_id, hook_event_name: "SessionStart", source: "startup", cwd: world.project };
  return (await world.cli(["hook"], { input: JSON.stringify(event) })).stdout;
}

/** What `continue` prints in `cwd` when it is given no chat. */
function unnamed(world, cwd = world.project) {
  const { command, args, env } = world.launch("continue --in codex --print --json -- -m x".split(" "));
  return JSON.parse(spawnSync(command, args, { env, cwd, encoding: "utf8" }).stdout);
}

const offeredIds = ({ chats }) => chats.map(({ chat_id }) => chat_id);

test("a chat at its limit is shown, mentioned, offered and carried on once, after its server has gone", async () => {
  const world = newWorld();
  const old = new Transcript(world, { cwd: world.project }).live("busy").user("Count the sales.");
  old.tool("Bash", { command: "npm test" }, { content: "ok" });
  old.tool("Write", { file_path: `${world.project}/count.py` }, { content: "ok" });
  old.tool("TodoWrite", { todos: [{ content: "Print the total", status: "pending" }] }, { content: "ok" });
  const session = await world.session();
  await session.value("total = 42");
  await session.agent.call("session_rules", { add: ["Never push."] });
  const chat_id = old.id;
  const agent = await world.agent();
  const [heir, other] = [new Chat(agent), new Chat(agent)];

  expect(await heir.resume()).toMatchObject({ chats: [] });
  expect(await heir.resume({}, { chat_id })).toMatchObject({
    code: "conflict",
    error: expect.stringContaining("still working"),
  });
  expect(await startHook(world)).toBe("");
  expect(unnamed(world).error).toContain("No chat in");

  const resetsAt = inTwoHours();
  hitLimit(old, resetsAt).live("idle");
  const cut_off = { by: "limit", message: LIMIT, resets_at: new Date(resetsAt * 1000).toISOString() };
  const list = await toolsOf(agent).list();
  expect(list.sessions).toMatchObject([{ cut_off }]);
  expect(list.reply_lines.join()).toMatch(/hit its usage limit, which resets in [12] h/);
  expect((await world.cli(["watch"])).stdout).toMatch(/limit, resets in [12] h/);
  expect(await startHook(world)).toMatch(
    new RegExp(`${chat_id}.*Count the sales.*usage limit.*Nothing has been claimed`),
  );
  expect(await startHook(world, chat_id)).toBe("");
  expect(await session.agent.call("session_resume", {})).toMatchObject({ chats: [] });
  expect((await session.agent.call("session_resume", { chat_id })).error).toContain("this chat");
  process.kill(session.agent.pid, "SIGKILL");

  expect(await heir.resume()).toMatchObject({ chats: [{ chat_id, agent: "claude-code", cut_off }] });
  const whole = {
    rules: ["Never push."],
    handoff_prompt: expect.stringMatching(
      /usage limit.*> Count the sales.*Print the total.*count\.py.*finish it/s,
    ),
    observed: { worktree: world.project, checks: [{ command: "npm test", outcome: "passed" }] },
    sessions: [{ session_id: session.id, variables: ["total"], runs: [{ code: "total = 42" }] }],
    not_checked: expect.arrayContaining([expect.stringContaining("between the chat's last activity")]),
  };
  expect(await heir.resume({}, { chat_id, preview: true })).toMatchObject(whole);
  expect(await listedHandoffs(world)).toEqual([]);

  const both = await Promise.all(
    [heir, other].map((chat) => chat.resume({}, { chat_id: chat_id.slice(0, 8) })),
  );
  expect(both.map(({ code }) => code).sort()).toEqual(["conflict", undefined]);
  const [winner, loser] = both[0].ok ? [heir, other] : [other, heir];
  const { handoff_id } = both.find(({ ok }) => ok);
  expect(await winner.resume({}, { chat_id })).toMatchObject({ ...whole, handoff_id });
  expect((await winner.call("execute_code", { session_id: session.id, code: "total" })).result).toBe("42");
  expect(await loser.resume()).toMatchObject({ chats: [] });
  expect(await startHook(world)).toBe("");
  expect((await world.json("continue", chat_id, "--in", "codex", "--print")).error).toContain(
    winner.threadId,
  );
  expect(await loser.resume({}, { chat_id, fork: true })).toMatchObject({
    sessions: [{ copy_of: session.id }],
  });

  old.at = Date.now();
  old.user("Now the refunds.").reply("Done.");
  expect((await toolsOf(agent).get(old)).cut_off).toBeUndefined();
  expect(await new Chat(agent).resume({}, { chat_id })).toMatchObject({
    handoff_prompt: expect.stringContaining("> Now the refunds."),
    sessions: [],
    not_checked: expect.arrayContaining([expect.stringContaining(`with the earlier handoff ${handoff_id}`)]),
  });
});

test("a chat that began from a handoff and crashed passes that on, and only this folder's listed chats count", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const handoff = await new Chat(agent).handOff({ rules: ["Be brief."], awaiting_user: ["May I push?"] });
  const id = (end) => `abcd0000-0000-4000-8000-00000000000${end}`;
  const chat = (end, cwd = world.project) =>
    new Transcript(world, { id: id(end), cwd, at: Date.now() - 3600_000 + end * 1000 });
  const middle = chat(1).live("busy").user(handoff.resume_phrase);
  await agent.call("session_resume", { handoff_id: handoff.handoff_id });
  kill(middle);
  // Without a time of its own, a file could tie with the next one.
  const written = (one) => utimesSync(one.path, one.at / 1000, one.at / 1000);
  const finished = chat(2).user("Tidy up.").reply("Done.");
  const removed = chat(3).user("Private.").apiError("Overloaded");
  for (const one of [middle, finished, removed]) written(one);
  hitLimit(chat(4, `${world.project}-other`).user("Elsewhere."));
  expect(await startHook(world)).toMatch(new RegExp(`${removed.id}.*stopped on an error`));
  await world.cli(["watch", "remove", removed.id]);
  expect(await startHook(world)).toMatch(new RegExp(`${middle.id}.*in the middle of a turn`));

  const heir = new Chat(agent);
  const offer = await heir.resume();
  expect(offeredIds(offer)).toEqual([finished.id, middle.id]);
  expect(offer.chats.map(({ cut_off }) => cut_off)).toEqual([undefined, { by: "crash" }]);
  expect(unnamed(world).remedy).toMatch(new RegExp(`${finished.id}.*Tidy up.*\n.*${middle.id}`));
  for (const [input, code] of [
    [{ chat_id: removed.id }, "not_found"],
    [{ chat_id: "abc" }, "not_found"],
    [{ chat_id: "abcd%" }, "not_found"],
    [{ chat_id: "abcd" }, "conflict"],
    [{ chat_id: middle.id, handoff_id: handoff.handoff_id }, "validation"],
  ])
    expect(await heir.resume({}, input)).toMatchObject({ code, remedy: expect.any(String) });
  expect(await heir.resume({}, { chat_id: middle.id })).toMatchObject({
    rules: ["Be brief."],
    awaiting_user: ["May I push?"],
    handoff_prompt: expect.stringContaining(PROMPT.replaceAll(/^/gm, "> ")),
  });
  expect((await new Chat(agent).resume({}, { chat_id: finished.id })).not_checked.join()).toContain(
    "no call to Sessionwell is known",
  );
});

test("work goes to another chat and back, with its latest prompts, rules and todos", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const [first, second] = [0, 1].map(
    () => new CodexWriter(world, { cwd: world.project, at: Date.now() - 3600_000 }),
  );
  const [one, two] = [first, second].map(({ id }) => new Chat(agent, id));
  const end = (chat) => {
    const event = { session_id: chat.id, hook_event_name: "SessionEnd", cwd: world.project };
    return world.cli(["hook", "--agent", "codex"], { input: JSON.stringify(event) });
  };
  const usage = { input: 1, output: 1, cache_read: 0 };
  first.prompt("Count the sales.").reply("Counted.", usage);
  await one.call("session_rules", { add: ["Never push.", "Be brief."] });
  await end(first);
  await two.resume({}, { chat_id: first.id });
  await two.call("session_rules", { add: ["Use euros."], retire: ["Be brief."] });
  expect((await two.resume()).rules).toEqual(["Never push."]);
  second.prompt("Now the refunds.").reply("Done.", usage);
  await end(second);
  await one.resume({}, { chat_id: second.id });
  expect((await one.call("session_rules")).rules).toEqual(["Never push.", "Use euros."]);
  expect(await two.resume()).toMatchObject({ candidates: expect.any(Array) });

  const old = new Transcript(world, { cwd: world.project, at: Date.now() - 3600_000 }).live("idle");
  const plan = (content) =>
    old.tool("TodoWrite", { todos: [{ content, status: "pending" }] }, { content: "ok" });
  const later = ({ created_at }) => Object.assign(old, { at: Date.parse(created_at) + 1 });
  old.user("Plot the sales.");
  plan("Label the axes").reply("Plotted.");
  const stale = await world.json("handoff", "create", "--from", old.id);
  later(await one.resume(stale, { preview: true }));
  const { parentUuid } = old;
  old.user("Drop the tables.");
  hitLimit(plan("Drop them").reply("Dropping.").user("Add a legend.", { parentUuid }));
  expect((await one.resume(stale, { preview: true })).note).toContain(`chat_id ${old.id}`);
  const { handoff_prompt } = await one.resume(stale);
  expect(handoff_prompt).toMatch(/Add a legend.*Label the axes/s);
  expect(handoff_prompt).not.toContain("Drop");
});

test("a chat that was carried on is not offered again for its /exit, and can still hand off", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const old = new Transcript(world, { cwd: world.project, at: Date.now() - 3600_000 });
  hitLimit(old.user("Count the sales.")).live("idle");
  await new Chat(agent).resume({}, { chat_id: old.id });
  old.at = Date.now() + 1000;
  old.user("<command-name>/exit</command-name>");
  expect(await startHook(world)).toBe("");
  expect(await new Chat(agent).resume()).toMatchObject({ chats: [] });

  const { ai_session_id, action_id, task_count } = await agent.call("get_ai_session_status");
  const request = { ai_session_id, action_id, task_count, handoff_prompt: PROMPT };
  expect(await agent.call("session_handoff", request)).toMatchObject({ ok: true });
});

test("a fork has its original's rules after a compaction, and then changes its own copy", async () => {
  const world = newWorld();
  const agent = await world.agent();
  const original = new Transcript(world, { cwd: world.project }).user("Count the sales.").live("idle");
  const recorded = await agent.call("session_rules", { add: ["Never push."] });
  const hook = async ({ id }, source) => {
    const event = { session_id: id, hook_event_name: "SessionStart", source, prompt_id: crypto.randomUUID() };
    return (await world.cli(["hook"], { input: JSON.stringify(event) })).stdout;
  };
  const branch = new Transcript(world, { forkedFrom: { sessionId: original.id } }).user("Try bars.");
  const copy = new Transcript(world).user("Try lines.");
  copy.tool("mcp__sessionwell__session_rules", {}, { content: JSON.stringify(recorded) });
  expect(await hook(copy, "compact")).toBe("");
  await hook(copy, "fork");
  for (const fork of [branch, copy]) expect(await hook(fork, "compact")).toContain("- Never push.");

  branch.live("busy");
  expect((await agent.call("session_rules")).rules).toEqual(["Never push."]);
  await agent.call("session_rules", { retire: ["Never push."] });
  expect((await agent.call("session_rules")).rules).toEqual([]);
  expect(await hook(branch, "compact")).toBe("");
  expect(await hook(original, "compact")).toContain("- Never push.");
});

test("continue starts the agent in the chat's folder, prints a safe command, and says what is in the way", async () => {
  const world = newWorld();
  const folder = join(world.root, "it's $(a) shop");
  mkdirSync(folder);
  const { id } = hitLimit(new Transcript(world, { cwd: folder }).user("Count the sales."));
  // A program that shows how it was started.
  const install = (path) =>
    chmodSync(world.write(path, '#!/bin/sh\nprintf "%s\\n" "$PWD" "$@"\nexit 7\n'), 0o755);
  const env = { PATH: [`${folder}/bin`, `${world.root}/bin`, dirname(process.execPath)].join(":") };
  const run = (...args) => world.cli(["continue", id.slice(0, 8), "--in", ...args], { env });
  const refusal = (text) => ({ status: 1, stdout: "", stderr: expect.stringContaining(text) });

  expect(await run("cursor")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("claude-code, codex, gemini"),
  });
  install("it's $(a) shop/bin/gemini");
  expect(await run("gemini")).toMatchObject(refusal("Gemini CLI is not installed"));
  rmSync(`${folder}/bin`, { recursive: true });
  install("bin/gemini");
  expect(await run("gemini")).toMatchObject(refusal("sessionwell setup --client gemini"));
  world.write(
    "user/.gemini/settings.json",
    JSON.stringify({ mcpServers: { sessionwell: { env: { SESSIONWELL_HOME: "/other" } } } }),
  );
  expect(await run("gemini")).toMatchObject(refusal('home "/other"'));
  expect(await listedHandoffs(world)).toEqual([]);

  await world.cli(["setup", "--yes", "--no-checks", "--client", "gemini"]);
  const started = await run("gemini", "--", "--model", "a b");
  const printed = await run("gemini", "--print", "--", "--model", "a b");
  const [{ resume_phrase, state }, another] = await listedHandoffs(world);
  expect([state, another]).toEqual(["open", undefined]);
  const shown = { status: 7, stdout: `${folder}\n--prompt-interactive\n${resume_phrase}\n--model\na b\n` };
  expect(started).toMatchObject(shown);
  expect(spawnSync("/bin/sh", ["-c", printed.stdout], { env, encoding: "utf8" })).toMatchObject(shown);
  world.write("user/.codex/config.toml", '[mcp_servers.sessionwell]\ncommand = "sessionwell"\n');
  expect((await run("codex", "--print")).stdout).toContain("mcp_servers.sessionwell.required=true");
  rmSync(folder, { recursive: true });
  expect(await run("gemini", "--print")).toMatchObject(refusal("is gone"));
});

test("continue follows a chat into a worktree, and not into a subfolder", async () => {
  const world = newWorld();
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.com", ...args], {
      cwd: world.project,
      env: world.env,
    });
  git("init", "-q");
  git("commit", "-qm", "Start", "--allow-empty");
  git("worktree", "add", "-q", "side");
  mkdirSync(join(world.project, "sub"));
  const folderAfter = async (name) => {
    const at = Date.now() - 25 * 3600_000;
    const chat = new Transcript(world, { cwd: world.project, at }).user("Count the sales.");
    hitLimit(Object.assign(chat, { cwd: join(world.project, name) }));
    return (await world.json("continue", chat.id, "--in", "codex", "--print")).folder;
  };
  expect([await folderAfter("side"), await folderAfter("sub")]).toEqual([
    join(world.project, "side"),
    world.project,
  ]);
  expect(unnamed(world).error).toContain("not cut off in the last 24 hours");
  const { id } = hitLimit(new Transcript(world, { cwd: world.project, at: Date.now() }).user("The latest."));
  expect(unnamed(world, join(world.project, "sub"))).toMatchObject({
    chat_id: id,
    command: expect.stringMatching(/session_resume' -m x$/),
  });
  expect(unnamed(world, world.root)).toMatchObject({ code: "not_found" });
  const twin = hitLimit(
    new Transcript(world, { cwd: world.project, at: Date.now() }).user("At the same limit."),
  );
  const unclear = unnamed(world);
  expect(unclear.error).toContain("Several chats");
  for (const one of [id, twin.id]) expect(unclear.remedy).toContain(one);
});

describe.for(WRITERS.map((Writer) => [Writer.agent, Writer]))("%s", ([agent, Writer]) => {
  test("a chat that died in mid-turn is mentioned, offered and carried on", async () => {
    const world = newWorld();
    const chat = new Writer(world, { cwd: world.project, at: Date.now() - 3600_000 });
    chat.prompt("Count the sales.").command("npm test", 1);
    const end = { session_id: chat.id, hook_event_name: "SessionEnd", cwd: world.project };
    await world.cli(["hook", "--agent", agent], { input: JSON.stringify(end) });
    const server = await world.agent();

    expect(await startHook(world)).toMatch(new RegExp(`${chat.id}.*in the middle of a turn`));
    const heir = new Chat(server);
    expect((await heir.resume()).chats).toMatchObject([
      { chat_id: chat.id, agent, cut_off: { by: "crash" } },
    ]);
    expect(await heir.resume({}, { chat_id: chat.id })).toMatchObject({
      observed: { worktree: world.project, checks: [{ command: "npm test", outcome: "failed" }] },
    });
  });
});

test("on a team server a laptop's chat is carried on by its own person, with the session that it started", async () => {
  const ada = await personOn(shared.team);
  const bob = await personOn(shared.team, ada.workspaceId);
  const laptop = new Laptop(shared.team, ada);
  const started = await ada.agent.call("session_start");
  const chat = laptop.chat({ cwd: laptop.world.project }).user("Count the sales.");
  hitLimit(chat.tool("mcp__team__session_start", {}, { content: JSON.stringify(started) }));
  const chat_id = chat.id;
  const sessions = [{ session_id: started.session_id }];

  await laptop.once();
  const withoutText = await new Chat(ada.agent).resume({}, { chat_id, preview: true });
  expect(withoutText).toMatchObject({ sessions, observed: { commit: null } });
  expect(withoutText.not_checked.join()).toMatch(/Git: .*not reporting.*prompts: none is known.*--text/);

  await laptop.start("--text");
  expect(await new Chat(bob.agent).resume({}, { chat_id })).toMatchObject({ code: "not_found" });
  const heir = new Chat(ada.agent);
  expect((await heir.resume()).chats).toMatchObject([{ chat_id, cut_off: { by: "limit" } }]);
  expect(await heir.resume({}, { chat_id })).toMatchObject({
    sessions,
    handoff_prompt: expect.stringContaining("> Count the sales."),
    observed: { device: "laptop", worktree: laptop.world.project },
  });
});
