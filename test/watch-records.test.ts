import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { idsOf, LONG_AGO, tokensOf, usageOf, watchedWorld } from "./support/transcripts.ts";

const textsOf = ({ prompts }) => prompts.map(({ text }) => text);

test("a response counts once, at its greatest output, whatever its request id", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat()
    .user("Go")
    .reply("a", { id: "m1", usage: usageOf(10, 1, 20, 30) });
  expect((await get(one)).tokens).toEqual(tokensOf(10, 1, 20, 30));
  one.reply("b", { id: "m1", usage: usageOf(10, 90, 20, 30), requestId: "r1" });
  one.reply("c", { id: "m1", usage: usageOf(10, 5, 20, 30), requestId: "r2" });
  one.reply("No response requested.", { model: "<synthetic>" });
  expect(await get(one)).toMatchObject({
    tokens: tokensOf(10, 90, 20, 30),
    model: "claude-test",
    activity: "idle",
  });
});

test("subagents count in all three layouts, and make no rows", async () => {
  const { chat, get, list } = await watchedWorld();
  const main = chat()
    .user("Survey")
    .reply("Main", { usage: usageOf(100, 1, 0, 0) });
  main.user("Inline", { isSidechain: true, parentUuid: null }).reply("x", { isSidechain: true });
  for (const file of [
    "agent-a.jsonl",
    `${main.id}/subagents/agent-b.jsonl`,
    `${main.id}/subagents/workflows/w/agent-c.jsonl`,
  ])
    chat({ id: main.id, file, isSidechain: true })
      .user(`Task ${file.at(-7)}`)
      .reply("x");
  chat({ file: "agent-orphan.jsonl", isSidechain: true }).user("Warmup").reply("x");
  chat();
  const story = await get(main);
  expect(story).toMatchObject({ tokens: tokensOf(104, 9, 12, 16), context_tokens: 100, last_reply: "Main" });
  expect(textsOf(story)).toEqual(["Survey"]);
  expect(story.subagents.map(({ description }) => description).sort()).toEqual([
    "Inline",
    "Task a",
    "Task b",
    "Task c",
  ]);
  expect((await list()).totals).toMatchObject({ sessions: 1, tokens: tokensOf(105, 11, 15, 20) });
});

test("the first message tells a chat from a sidechain or a teammate", async () => {
  const { chat, get, list } = await watchedWorld();
  chat({ isSidechain: true }).state({ type: "permission-mode" }).user("Side").reply("x");
  chat().state({ type: "mode" }).user("Mate", { teamName: "red" }).reply("x");
  const lead = chat().user("Form a team").reply("Formed");
  lead.user("Carry on", { teamName: "red" }).reply("Led", { teamName: "red" });
  expect(idsOf(await list())).toEqual([lead.id]);
  const story = await get(lead);
  expect([textsOf(story), story.last_reply]).toEqual([["Form a team", "Carry on"], "Led"]);
});

test.each([{}, { sessionKind: "bg" }])("a fork %j is linked, and its history counts once", async (mark) => {
  const { chat, get, list } = await watchedWorld();
  const original = chat().user("Start").reply("One");
  await list();
  const copied = readFileSync(original.path, "utf8").trim().split("\n");
  const fork = chat();
  for (const line of copied) fork.state({ ...JSON.parse(line), sessionId: fork.id, ...mark });
  fork.reply("Two", { usage: usageOf(10, 10, 10, 10) });
  expect(await get(fork)).toMatchObject({ forked_from: original.id, tokens: tokensOf(10, 10, 10, 10) });
  expect((await list()).totals.tokens).toEqual(tokensOf(11, 12, 13, 14));
});

test("only a person's words are prompts, and odd lines cost only themselves", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat().user("<ide_opened_file>a.ts</ide_opened_file>").user("Meta", { isMeta: true });
  one.user("Caveat: local").user("<command-name>/model</command-name>").user("<task-notification>x");
  one.user("<ide_selection>b</ide_selection>\nFix the cart").raw("{broken\nnull\n[]\n\n");
  one
    .record("api-request-blob", { message: { role: "user", content: "Blob" } })
    .record("user", { message: 7 });
  one.record("attachment", { attachment: { type: "novel", prompt: "Novel" } });
  one.record("attachment", { attachment: { type: "queued_command", prompt: "And the till" } });
  const story = await get(one);
  expect([story.title, textsOf(story)]).toEqual(["Fix the cart", ["Fix the cart", "And the till"]]);
});

test("the story has all that the person typed, once", async () => {
  const { chat, get, list } = await watchedWorld();
  const slash = (name, words) =>
    `<command-name>/${name}</command-name>\n<command-args>${words}</command-args>`;
  const one = chat().user(slash("model", "opus")).user(slash("clear", ""));
  one.user(`<command-message>mend</command-message>\n${slash("mend", "the <b> export")}`);
  const queue = (operation, content, reason) =>
    one.state({ type: "queue-operation", operation, content, reason });
  const absorb = (content) => queue("remove", content, "absorbed_mid_turn");
  const attach = (prompt, more) =>
    one.record("attachment", { attachment: { type: "queued_command", prompt, ...more } });
  queue("enqueue", "Taken back");
  queue("remove", "Taken back");
  absorb("Spare the walrus");
  absorb("<task-notification>Done</task-notification>");
  attach("Both ways");
  await list();
  absorb("Both ways");
  absorb("Both ways");
  attach("Both ways");
  const peers = one.line("attachment", {
    attachment: { type: "queued_command", prompt: "A peer's", origin: { kind: "peer" } },
  });
  absorb("A peer's").raw(peers);
  const refusal = "The user doesn't want to proceed. To tell you how, the user said:\nKeep the logs";
  one.tool("Bash", { command: "rm logs" }, { content: refusal, is_error: true });
  one.reply([{ type: "tool_use", id: "ask", name: "AskUserQuestion", input: {} }]);
  one.user([{ type: "tool_result", tool_use_id: "ask" }], {
    toolUseResult: { answers: { "Which?": "Tabs" } },
  });
  const story = await get(one);
  expect([story.title, ...textsOf(story)]).toEqual([
    "/mend the <b> export",
    ...["/model opus", "/mend the <b> export", "Spare the walrus", "Both ways", "Both ways"],
    ...["Keep the logs", "Tabs (asked: Which?)"],
  ]);
  expect(idsOf(await list({ query: "export walrus" }))).toEqual([one.id]);
});

test("a subagent whose file lacks its prompt is in the story, and a warm-up is not", async () => {
  const { chat, get } = await watchedWorld();
  const one = chat().user("Go");
  const agent = (agentId) => chat({ id: one.id, file: `agent-${agentId}.jsonl`, isSidechain: true, agentId });
  agent("warm").reply("Ready to help");
  agent("busy").reply("I will read the cart").tool("Read", {});
  expect((await get(one)).subagents).toMatchObject([
    { agent_id: "busy", description: "I will read the cart" },
  ]);
  one.reply([
    { type: "tool_use", id: "t", name: "Task", input: { description: "Read", subagent_type: "Explore" } },
  ]);
  one.user([{ type: "tool_result", tool_use_id: "t" }], { toolUseResult: { agentId: "busy" } });
  expect((await get(one)).subagents).toMatchObject([
    { agent_id: "busy", description: "Read", type: "Explore" },
  ]);
});

test("a live chat that asks stays idle, shows its question and follows the waiting ones", async () => {
  const { chat, list } = await watchedWorld();
  const question = "Shall I drop the old table?";
  const asking = chat({ at: LONG_AGO }).user("Tidy").reply(`Done. ${question}`).live("idle");
  const waiting = chat({ at: LONG_AGO - 9000 })
    .user("Wait")
    .live("waiting", { pid: process.ppid });
  const idle = chat({ at: Date.now() - 60_000 })
    .user("Go")
    .reply("Done.")
    .live("idle", { pid: 1 });
  const gone = chat().user("Go").reply(question);
  const { sessions, reply_lines } = await list();
  expect(idsOf({ sessions })).toEqual([waiting.id, asking.id, idle.id, gone.id]);
  expect(sessions.map((row) => row.question)).toEqual([undefined, question, undefined, undefined]);
  expect(sessions[1]).toMatchObject({ activity: "idle", waiting_for: null });
  expect(reply_lines[2]).toBe(`"Tidy" in shop is idle, and asks: ${question}`);
  asking.user("No").user("[Request interrupted by user]");
  expect((await list()).sessions.filter((row) => row.question)).toEqual([]);
});

test("titles go by rank", async () => {
  const { chat, get, update } = await watchedWorld();
  const one = chat().user("First").state({ type: "summary", summary: "Of another chat", leafUuid: "x" });
  expect((await get(one)).title).toBe("First");
  expect((await get(one.state({ type: "last-prompt", lastPrompt: "Last" }))).title).toBe("Last");
  expect((await get(one.state({ type: "ai-title", aiTitle: "AI" }))).title).toBe("AI");
  one.state({ type: "custom-title", customTitle: "Custom" }).state({ type: "ai-title", aiTitle: "Later" });
  expect((await update(one, { title: "Mine" })).title).toBe("Mine");
  expect((await update(one, { title: "" })).title).toBe("Custom");
});

test("context is the last iteration's, of a known window only, and unknown after compaction", async () => {
  const { chat, get } = await watchedWorld();
  const iterations = [70_000, 80_000].map((input) => ({ type: "message", ...usageOf(input, 1, 0, 0) }));
  const one = chat()
    .user("Go")
    .reply("a", { usage: { ...usageOf(150_000, 2, 0, 0), iterations } });
  expect(await get(one)).toMatchObject({ context_tokens: 80_000, context_percent: null });
  one.reply("b", { usage: { ...usageOf(0, 9, 0, 300_000), iterations: [] } });
  expect(await get(one)).toMatchObject({ context_percent: 30, context_window: { tokens: 1_000_000 } });
  one.record("system", { subtype: "compact_boundary" }).user("Recap", { isCompactSummary: true });
  const story = await get(one);
  expect([story.context_tokens, textsOf(story)]).toEqual([null, ["Go"]]);
  expect((await get(one.reply("c"))).context_tokens).toBe(8);
});

test("the story has changed files, outcomes and open todos", async () => {
  const { chat, get } = await watchedWorld();
  const todos = [
    { content: "Done", status: "completed" },
    { content: "Ship", status: "pending" },
  ];
  const one = chat().user("Go").tool("Edit", { file_path: "/a.ts" }, {}).tool("TodoWrite", { todos }, {});
  one.tool("Write", { file_path: "/refused.ts" }, { is_error: true }).tool("Bash", { command: "ls" }, {});
  one.tool("Bash", { command: "make" }, { is_error: true, content: "Exit code 2" });
  expect(await get(one)).toMatchObject({
    files_changed: ["/a.ts"],
    open_todos: [{ text: "Ship", status: "pending" }],
    commands: [
      { command: "make", outcome: "failed", exit_code: 2 },
      { command: "ls", outcome: "ok", exit_code: 0 },
    ],
  });
});
