/** Gemini CLI's own format and hooks. What all agents share is in every-agent.test.ts. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SegmentReader } from "../src/features/watch/reading/reader.ts";
import { TOKEN } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { idsOf, tokensOf, watchedWorld } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";
import { GeminiWriter } from "./support/writers/gemini.ts";

const cwd = "/home/ada/shop";
const SPENT = { input: 700, output: 50, cache_read: 3000 };
const textsOf = ({ prompts }) => prompts.map(({ text }) => text);

function summaryOf({ path }) {
  const file = { agent: "gemini", path, name: "chat", isAgents: false, size: statSync(path).size };
  return new SegmentReader().read({ file }).segment.bookmark.summary;
}

function hookOf(world, chat) {
  return async (hook_event_name, fields = {}) => {
    const event = { session_id: chat.id, transcript_path: chat.path, cwd: world.project, hook_event_name };
    const input = JSON.stringify({ ...event, ...fields });
    const { stdout } = await world.cli(["hook", "--agent", "gemini"], { input });
    return stdout && JSON.parse(stdout).hookSpecificOutput.additionalContext;
  };
}

test("the story has what the person typed, once, and each reply's tokens count once", async () => {
  const { world, get, list } = await watchedWorld();
  const chat = new GeminiWriter(world, { cwd })
    .prompt("<hook_context>Sessionwell: a handoff</hook_context>\n\nCount the stock")
    .begin("run_shell_command", { command: "make" }, SPENT);
  expect((await get(chat)).commands).toMatchObject([{ command: "make", outcome: "unknown" }]);
  chat.finish(
    "Output: Exit Code: 9\nmore\nExit Code: 2\nProcess Group PGID: 7\n\n<hook_context>Full</hook_context>",
  );
  const first = chat.reply("Counted.", SPENT).last;
  chat
    .message("user", [{ text: "Read a.md, expanded" }], { displayContent: [{ text: "/review a.md" }] })
    .message("user", [
      { text: "See @b.md" },
      { text: "\n--- Content from referenced files ---" },
      { text: "b" },
    ])
    .prompt("Please continue.")
    .prompt("I ran the following shell command:\n```sh\nls\n```")
    .begin("run_shell_command", { command: "rm -r x" })
    .finish("[Operation Cancelled] Reason: User denied execution.", "cancelled")
    .begin("run_shell_command", { command: "serve" })
    .finish("Command moved to background (PID: 5).")
    .begin("write_file", { file_path: "src/a.ts" })
    .finish()
    .begin("write_file", { file_path: "refused.ts" })
    .finish("No.", "error")
    .begin("ask_user", { questions: [{ question: "Which shelf?" }] })
    .finish('{"answers":{"0":"The top"}}')
    .begin("invoke_agent", { agent_name: "generalist", prompt: "Find the ledger" });
  new GeminiWriter(world, { parent: chat }).prompt("Find the ledger").reply("In the attic.", SPENT);
  chat.finish().compress("See @b.md");
  chat.add({
    $set: { summary: "Stocktaking", messages: [first, { ...first, id: "copy", tokens: undefined }] },
  });
  appendFileSync(chat.path, '{"id":"torn","timestamp":"20');
  chat.prompt("And the prices").reply("Done.", SPENT);

  const shown = await get(chat);
  expect(textsOf(shown)).toEqual([
    ...["Count the stock", "/review a.md", "See @b.md"],
    ...["The top (asked: Which shelf?)", "And the prices"],
  ]);
  expect(shown).toMatchObject({
    title: "Stocktaking",
    tokens: tokensOf(2800, 200, 0, 12_000),
    context_window: { tokens: 524_288 },
    files_changed: [`${cwd}/src/a.ts`],
    commands: [{ outcome: "background" }, { outcome: "denied" }, { outcome: "failed", exit_code: 2 }],
    subagents: [{ description: "Find the ledger", type: "generalist" }],
  });
  expect(idsOf(await list({ agent: "gemini", query: "attic" }))).toEqual([chat.id]);
  expect((await list({ agent: "gemini" })).totals.sessions).toBe(1);
});

test("an older release's document is one chat with the log that a resume makes of it", async () => {
  const { world, get } = await watchedWorld();
  const chat = new GeminiWriter(world, { cwd });
  const messages = [chat.message("user", "Old question").last, chat.reply("Old answer.", SPENT).last];
  const log = readFileSync(chat.path);
  rmSync(chat.path);
  writeFileSync(join(dirname(chat.path), "../.project_root"), `/home/${TOKEN}`);
  writeFileSync(chat.path.slice(0, -1), JSON.stringify({ sessionId: chat.id, messages }, null, 2));
  expect(await get(chat)).toMatchObject({
    title: "Old question",
    tokens: tokensOf(700, 50, 0, 3000),
    resume_command: expect.stringContaining(chat.resume),
  });
  writeFileSync(chat.path, log);
  const shown = await get(chat.prompt("New question").reply("New answer.", SPENT));
  expect([textsOf(shown), shown.tokens.output]).toEqual([["Old question", "New question"], 100]);
  expect(filesHolding(world.home, TOKEN)).toEqual([]);
});

test("a person's rewind takes prompts back, and a failed request's does not", () => {
  const chat = new GeminiWriter(newWorld(), { cwd });
  const ask = (text) => chat.prompt(text).last.id;
  const fail = (text) => chat.message("error", text) && summaryOf(chat);
  const [, , second] = [ask("First"), chat.reply("One.", SPENT), ask("Second")];
  chat.reply("Two.", SPENT).compress("Second").add({ $rewindTo: chat.last.id });
  expect(summaryOf(chat)).toMatchObject({ rewound: [second], tail: "done", contextTokens: undefined });

  chat.add({ $rewindTo: ask("Third") });
  expect(summaryOf(chat)).toMatchObject({ rewound: [second], tail: "failed", cutOff: { by: "error" } });
  expect(fail('[API Error: {"error":{"code":400,"message":"Bad part"}}]').cutOff).toEqual({
    by: "error",
    message: "Bad part",
  });
  const message = "You have exhausted your capacity on this model. Your quota will reset after 2h0m4s.";
  expect(fail(`[API Error: ${message}]\nPlease wait.`).cutOff).toEqual({
    by: "limit",
    message,
    resetsAt: new Date(chat.at + 7_204_000).toISOString(),
  });

  const interrupted = ask("Fourth");
  chat.edit("a.ts").message("info", "Request cancelled.").add({ $rewindTo: interrupted });
  expect(fail("Unknown command: /x")).toMatchObject({ rewound: [second], tail: "done", cutOff: undefined });
});

test("the hook tells a wait from a running command, and a subagent is not advised", async () => {
  const { world, get } = await watchedWorld();
  world.write(
    "user/.gemini/settings.json",
    '{\n// "compressionThreshold": 0.9\n"model": {"compressionThreshold": 0.1}}',
  );
  const chat = new GeminiWriter(world, { cwd });
  const hook = hookOf(world, chat);
  await hook("SessionStart", { source: "startup" });
  chat.at = Date.now();
  chat.prompt("Build it").begin("run_shell_command", { command: "make" }, { input: 80_000 });
  expect(await get(chat)).toMatchObject({ activity: "working", context_percent: 76 });
  const details = { type: "exec", command: `make ${TOKEN}` };
  await hook("Notification", { notification_type: "ToolPermission", details });
  expect((await get(chat)).waiting_for).toMatch(/^permission prompt: run_shell_command: make \[secret/);

  // This test's process ran the hook, so it stands for Gemini CLI.
  const shell = spawn("sh", ["-c", "echo; read _; : bgpids.tmp"]);
  onTestFinished(() => shell.stdin.end());
  await once(shell.stdout, "data");
  expect(await get(chat)).toMatchObject({ activity: "working" });

  chat.finish().begin("invoke_agent", { prompt: "Look" }, { input: 80_000 });
  expect(await hook("AfterTool", { tool_name: "read_file" })).toBe("");
  expect(await hook("AfterTool", { tool_name: "invoke_agent" })).toContain("context is 76% full");
  chat.at = Date.now();
  chat.finish().reply("Built.", SPENT);
  await hook("SessionEnd");
  expect(await get(chat)).toMatchObject({ activity: "ended" });
  expect(filesHolding(world.home, TOKEN)).toEqual([]);
});

test("a chat hears once of one that hit its limit, and of its rules with the prompt that compresses it", async () => {
  const { world, agent } = await watchedWorld();
  const [cutOff, chat] = [0, 1].map(() => new GeminiWriter(world, { cwd: world.project }));
  cutOff.prompt("Count the stock").add({ $rewindTo: cutOff.last.id });
  cutOff.message("error", "[API Error: You have exhausted your daily quota on this model.]");
  const hook = hookOf(world, chat);
  expect(await hook("SessionStart", { source: "clear" })).toBe("");
  expect(await hook("BeforeAgent")).toMatch(new RegExp(`Gemini CLI chat ${cutOff.id}.*limit`));
  expect(await hook("BeforeAgent")).toBe("");

  await agent.call("session_rules", { add: ["Never guess."] });
  chat.prompt("Go on").reply("Gone.", { input: 600_000 });
  expect(await hook("BeforeAgent")).toContain("Never guess.");
  chat.compress().prompt("More").command("ls", 0);
  expect(await hook("AfterTool")).toContain("Never guess.");
  expect(await hook("AfterTool")).toBe("");
});

test("setup adds the hooks to an earlier entry, doctor sees them turned off, and removal leaves no file", async () => {
  const world = newWorld();
  const path = join(world.agentHomes.gemini, "settings.json");
  const setup = (...flags) => world.cli(["setup", "--yes", "--no-checks", "--client", "gemini", ...flags]);
  await setup();
  const settings = JSON.parse(readFileSync(path, "utf8"));
  expect(settings.hooks.AfterTool).toMatchObject([{ hooks: [{ name: "sessionwell", timeout: 5000 }] }]);
  await setup("--remove");
  expect(existsSync(path)).toBe(false);

  const earlier = { mcpServers: settings.mcpServers, hooksConfig: { disabled: ["sessionwell"] } };
  world.write("user/.gemini/settings.json", JSON.stringify(earlier));
  expect((await setup()).stdout).toContain("hooksConfig.disabled");
  expect(JSON.parse(readFileSync(path, "utf8"))).toEqual({ ...settings, ...earlier });
  expect((await world.cli(["doctor", "--quick"])).stdout).toContain("Gemini CLI (hooks turned off)");
});
