/** What is peculiar to Codex's files, hooks and set-up. */
import { appendFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { SegmentReader } from "../src/features/watch/reading/reader.ts";
import { lookAtPath } from "../src/features/watch/transcripts/files.ts";
import { idsOf, LONG_AGO, tokensOf, watchedWorld } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";
import { CodexWriter, timedId } from "./support/writers/codex.ts";

const textsOf = (items) => items.map(({ text }) => text);

function read({ path, id }) {
  const { segment } = new SegmentReader().read({ file: { ...lookAtPath(path, "codex"), name: id } });
  const items = JSON.parse(segment.items);
  const { summary } = segment.bookmark;
  const kept = (kind) => items.filter(([one]) => one === kind);
  const texts = (kind) => kept(kind).map((item) => item[3]);
  const rewound = kept("prompt").flatMap(([, key, , text]) => (summary.rewound?.includes(key) ? text : []));
  return { summary, texts, rewound, commands: kept("command").map((item) => item.slice(3, 5)) };
}

/** A Zstandard frame of one block that is stored as it is. */
function pack(path) {
  const bytes = readFileSync(path);
  const head = Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, 0x38, 0, 0, 0]);
  head.writeUIntLE(8 * bytes.length + 1, 6, 3);
  writeFileSync(`${path}.zst`, Buffer.concat([head, bytes]));
  rmSync(path);
}

/** Copies another rollout's records, as an older fork or a subagent begins. */
function replay(copy, { path, total, usage }) {
  for (const line of readFileSync(path, "utf8").trim().split("\n")) {
    const { type, payload } = JSON.parse(line);
    copy.record(type, payload);
  }
  return Object.assign(copy, { total, usage });
}

test("each response counts once, through repeats, forks, subagents, rewinds, packing and the archive", async () => {
  const { world, list, get, stop } = await watchedWorld();
  let at = LONG_AGO;
  const chat = (options) => {
    at += 60_000;
    return new CodexWriter(world, { at, ...options });
  };
  const old = chat({ isLegacy: true }).prompt("One").count().reply("Yes").prompt("Two").count().reply("Yes");
  const twin = chat({ isLegacy: true }).prompt("One").reply("Yes");
  const oldFork = replay(chat({ isLegacy: true, header: { forked_from_id: old.id } }), old);
  oldFork.prompt("Three").count().reply("Yes");

  const first = chat().prompt("Keep this").reply("Kept");
  const history_base = first.base();
  first.prompt("Drop this").reply("Dropped");
  const source = { subagent: { thread_spawn: { parent_thread_id: timedId(at), agent_role: "explorer" } } };
  const scout = chat({ header: { source, session_id: first.id, forked_from_id: first.id } });
  replay(scout, first).prompt("Look for otters").reply("Two otters");
  const guardian = { source: { subagent: { other: "guardian" } }, parent_thread_id: first.id };
  chat({ header: guardian }).prompt("Judge the ferret").reply("Allowed");
  chat({ id: first.id, header: { history_base } }).prompt("Drop this too").reply("Dropped");
  const last = chat({ id: first.id, header: { history_base } }).prompt("Instead").reply("Done");
  const fork = chat({ header: { forked_from_id: first.id, history_base: last.base() } });
  Object.assign(fork, { total: 999, usage: last.usage }).prompt("Aside").count().reply("Forked");

  const responses = [
    [old, 2],
    [twin, 1],
    [oldFork, 1],
    [first, 6],
    [fork, 1],
  ];
  const expectCounts = async () => {
    const { sessions, totals } = await list({ agent: "codex" });
    expect(Object.fromEntries(sessions.map((row) => [row.claude_code_session_id, row.tokens]))).toEqual(
      Object.fromEntries(responses.map(([{ id }, count]) => [id, tokensOf(100 * count, 10 * count, 0, 0)])),
    );
    expect(totals.tokens.output).toBe(110);
  };
  await expectCounts();
  expect(await get(oldFork)).toMatchObject({ forked_from: old.id, prompts: { length: 3 } });
  expect(await get(first)).toMatchObject({
    title: "Keep this",
    last_reply: "Done",
    subagents: [{ agent_id: scout.id, type: "explorer", description: "Look for otters" }],
  });
  expect(idsOf(await list({ agent: "codex", query: "ferret" }))).toEqual([]);

  await stop(oldFork);
  for (const { path } of [old, first, oldFork]) pack(path);
  const archive = join(world.agentHomes.codex, "archived_sessions");
  mkdirSync(archive);
  renameSync(twin.path, join(archive, basename(twin.path)));
  const names = ["Draft", "Otter plans"].map((thread_name) => JSON.stringify({ id: first.id, thread_name }));
  world.write("user/.codex/session_index.jsonl", names.join("\n"));
  await expectCounts();
  expect(textsOf((await get(old)).prompts)).toEqual(["One", "Two"]);
  expect((await get(oldFork)).resume_command).toContain(oldFork.resume);
  expect((await get(twin)).resume_command).toContain(`codex unarchive ${twin.id} && codex resume`);
  expect((await get(first)).title).toBe("Otter plans");
  expect(read(fork).texts("prompt")).toEqual(["Keep this", "Instead", "Aside"]);
  expect(read(last).summary.rewound).toHaveLength(2);
});

test("an older rollout's commands, patches and answers are read from its outputs", () => {
  const chat = new CodexWriter(newWorld(), { isLegacy: true });
  const patch = (path) => `*** Begin Patch\n*** Update File: ${path}\n*** End Patch`;
  const questions = [
    { id: "db", question: "Which database?" },
    { id: "pin", question: "Your PIN?", isSecret: true },
  ];
  const ran = "<user_shell_command>\n<command>\nls\n</command>\n<result>\nExit code: 0\n";
  chat
    .prompt("# Context from my IDE setup:\n\n## Open tabs:\n- a.ts\n\n## My request for Codex:\nMend it")
    .record("response_item", { type: "message", role: "user", content: [{ text: ran }] })
    .tool("shell", { command: ["bash", "-lc", "make"] }, '{"output":"no","metadata":{"exit_code":2}}')
    .tool(
      "exec_command",
      { cmd: "npm test" },
      "Process running with session ID 7\nOutput:\nProcess exited with code 0",
    )
    .tool("exec_command", { cmd: "serve" }, "Process running with session ID 8\nOutput:\n")
    .tool("write_stdin", { session_id: 7 }, "Process exited with code 1\nOutput:\n")
    .tool("exec_command", { cmd: "git commit" }, "Process exited with code 0\nOutput:\n[main 1a2b3c4] Mend")
    .tool("exec_command", { cmd: "rm -r x" }, 'exec_command failed: Rejected("rejected by user")')
    .tool(
      "exec",
      "// it's a test\nawait tools.exec_command({ workdir: f('a'), cmd: 'echo \\'(\\'' })",
      "Script failed",
    )
    .tool("apply_patch", patch("a.ts"), "Exit code: 0\nOutput:\nSuccess.")
    .tool("apply_patch", patch("b.ts"), "apply_patch verification failed: no such lines")
    .tool("mcp__sessionwell__execute_code", { code: "walrus = 1" }, "{}")
    .tool(
      "request_user_input",
      { questions },
      '{"answers":{"db":{"answers":["SQLite"]},"pin":{"answers":["1234"]}}}',
    )
    .prompt("Wrong turn")
    .tool("exec_command", { cmd: "sleep 9" })
    .event("turn_aborted")
    .event("thread_rolled_back", { num_turns: 1 });
  const { texts, commands, rewound, summary } = read(chat);
  expect(texts("prompt")).toEqual(["Mend it", "SQLite (asked: Which database?)", "Wrong turn"]);
  expect(commands).toEqual([
    ["ls", "ok"],
    ["make", "failed 2"],
    ["npm test", "failed 1"],
    ["serve", "background"],
    ["git commit", "ok"],
    ["rm -r x", "denied"],
    ["echo '('", "failed"],
    ["sleep 9", "interrupted"],
  ]);
  expect(["file", "cell", "id"].map(texts)).toEqual([["/home/ada/shop/a.ts"], ["walrus = 1"], ["1a2b3c4"]]);
  expect([rewound, summary.tail, summary.pending]).toEqual([["Wrong turn"], "done", {}]);
});

test("a command keeps its outcome when a list is made while it runs", async () => {
  const { world, get } = await watchedWorld();
  const chat = new CodexWriter(world, { isLegacy: true }).prompt("Test it");
  const call = (call_id, cmd) =>
    chat.record("response_item", {
      type: "function_call",
      name: "exec_command",
      call_id,
      arguments: JSON.stringify({ cmd }),
    });
  call("one", "make");
  call("two", "npm test");
  expect((await get(chat)).commands).toHaveLength(2);
  const output = "Process running with session ID 7\nOutput:\n";
  chat
    .event("exec_command_end", { call_id: "one", command: ["make"], exit_code: 0 })
    .record("response_item", { type: "function_call_output", call_id: "two", output })
    .item("CommandExecution", { id: "two", command: ["npm", "test"], exit_code: 2 });
  expect((await get(chat)).commands).toMatchObject([
    { command: "npm test", outcome: "failed", exit_code: 2 },
    { command: "make", outcome: "ok" },
  ]);
});

test("the first releases' records, which have no envelope, are read too", () => {
  const chat = new CodexWriter(newWorld());
  const message = (role, text) => ({ type: "message", role, content: [{ text }] });
  const records = [
    { id: chat.id, timestamp: "2025-08-01T10:00:00.000Z", git: { branch: "trunk" } },
    { record_type: "state" },
    message("user", "<environment_context>\n  <cwd>/work</cwd>\n</environment_context>"),
    message("user", "Hello"),
    message("assistant", "Hi"),
  ];
  writeFileSync(chat.path, records.map((record) => JSON.stringify(record)).join("\n"));
  const { summary, texts } = read(chat);
  expect(summary).toMatchObject({
    isMain: true,
    cwd: "/work",
    branch: "trunk",
    lastReply: "Hi",
    tail: "done",
  });
  expect(texts("prompt")).toEqual(["Hello"]);
});

test("a limit or an error cuts a chat off until its next reply", () => {
  const chat = new CodexWriter(newWorld(), { isLegacy: true });
  const limits = (used_percent) => ({
    primary: { used_percent: 40, window_minutes: 300, resets_at: 1_800_000_000 },
    secondary: { used_percent, window_minutes: 10_080, resets_at: 1_800_100_000 },
  });
  chat.prompt("Go").count(limits(100)).event("task_complete");
  expect(read(chat).summary).toMatchObject({
    tail: "failed",
    cutOff: { by: "limit", resetsAt: new Date(1_800_100_000_000).toISOString() },
    planLimits: [{ usedPercent: 40, windowMinutes: 300 }, { usedPercent: 100 }],
  });
  chat
    .prompt("Go")
    .count(limits(1))
    .event("task_complete", { error: { message: '{"error":{"message":"Bad"}}' } });
  expect(read(chat).summary.cutOff).toEqual({ by: "error", message: "Bad" });
  // A crash leaves half a record, to which the next is appended.
  appendFileSync(chat.path, '{"timestamp":"2026-01-01T00:00:00.000Z","type":"world_state","payl');
  expect(read(chat.event("agent_message", { message: "Back" })).summary.cutOff).toBeUndefined();
});

test("a request that a second model reviews is no wait, and a question is one", async () => {
  const { world, get } = await watchedWorld();
  const chat = new CodexWriter(world).prompt("Deploy").tool("exec_command", { cmd: "deploy" });
  const hook = async (hook_event_name, tool_name, tool_input) => {
    const event = { session_id: chat.id, transcript_path: chat.path, hook_event_name, tool_name, tool_input };
    await world.cli(["hook", "--agent", "codex"], { input: JSON.stringify(event) });
    return (await get(chat)).waiting_for;
  };
  chat.record("turn_context", { approvals_reviewer: "auto_review" });
  expect(await hook("PermissionRequest", "Bash", { command: "deploy" })).toBeNull();
  const questions = [{ question: "Where to?" }];
  expect(await hook("PreToolUse", "request_user_input", { questions })).toBe("input needed: Where to?");
});

test("setup leaves the person's own hooks in their places, and doctor tells of trust", async () => {
  const world = newWorld({ PATH: "" });
  const [mine, later] = ["say one", "say two"].map((command) => ({ hooks: [{ type: "command", command }] }));
  const old = {
    hooks: [{ type: "command", command: "/bin/node /old/dist/main.js hook --agent codex --home /h" }],
  };
  const path = world.write("elsewhere/hooks.json", JSON.stringify({ hooks: { Stop: [mine, old, later] } }));
  const env = { CODEX_HOME: join(world.root, "elsewhere") };
  const hooks = () => JSON.parse(readFileSync(path, "utf8")).hooks;
  await world.cli(["setup", "--yes", "--no-checks", "--client", "codex"], { env });
  const ours = { hooks: [expect.objectContaining({ command: expect.stringContaining(world.home) })] };
  expect(hooks()).toMatchObject({ Stop: [mine, ours, later], PermissionRequest: [ours] });
  const config = readFileSync(join(env.CODEX_HOME, "config.toml"), "utf8");
  expect([config.includes(env.CODEX_HOME), config.includes("trusted_hash")]).toEqual([true, false]);
  expect((await world.cli(["doctor", "--quick"], { env })).stdout).toMatch(
    /Codex \(its hooks are not trusted yet\).*\/hooks/s,
  );
  await world.cli(["setup", "--remove", "--yes"], { env });
  expect(hooks()).toEqual({ Stop: [mine, { hooks: [] }, later] });
});
