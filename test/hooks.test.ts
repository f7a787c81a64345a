import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { hookSettings } from "../src/frontends/hooks/registration.ts";
import { Chat, TOKEN } from "./support/chats.ts";
import { filesHolding, filesUnder } from "./support/folders.ts";
import { Transcript, toolsOf, usageOf } from "./support/transcripts.ts";
import { MAIN, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const QUIET = { stdout: "", stderr: "", status: 0 };
const WINDOW = { context_window: { context_window_size: 200_000 } };
const bash = (command) => ({ tool_name: "Bash", tool_input: { command } });
const newChat = () => new Transcript(shared.world, { cwd: shared.world.project }).user("Count the sales.");
const rowOf = (chat) => toolsOf(shared.agent).get(chat);
const filesOf = (chat) =>
  filesUnder(join(shared.world.home, "hooks-v1")).filter((path) => path.includes(chat.id));

/** What the model is told. */
async function fire({ id, path, cwd }, hook_event_name, fields = {}, env = {}) {
  const input = JSON.stringify({ session_id: id, transcript_path: path, cwd, hook_event_name, ...fields });
  const { stdout, ...rest } = await shared.world.cli(["hook"], { input, env });
  expect(rest).toEqual({ stderr: "", status: 0 });
  if (!stdout) return "";
  const { hookEventName, additionalContext } = JSON.parse(stdout).hookSpecificOutput;
  expect(hookEventName).toBe(hook_event_name);
  return additionalContext;
}

/** As when both set-up and the plugin have installed it. */
async function fireTwice(...event) {
  const told = (await Promise.all([fire(...event), fire(...event)])).filter(Boolean);
  expect(told).toHaveLength(1);
  return told[0];
}

/** A chat that only the hook can name. */
function callerFor(transcript) {
  const chat = new Chat(shared.agent);
  chat.call = async (name, input) => {
    const tool_use_id = `toolu_${randomUUID()}`;
    await fire(transcript, "PreToolUse", { tool_name: `mcp__well__${name}`, tool_use_id });
    return shared.agent.call(name, input, { _meta: { "claudecode/toolUseId": tool_use_id } });
  };
  return chat;
}

test("it is silent and succeeds, whatever it is given", async () => {
  const { world } = shared;
  const asking = (session_id) => JSON.stringify({ session_id, hook_event_name: "PermissionRequest" });
  const cases = [
    { input: "{" },
    { input: "x".repeat(17 * 2 ** 20) },
    { input: asking("../../out") },
    { input: asking("a"), env: { SESSIONWELL_MEMORY_MB: "much" } },
    { input: asking("a"), env: { SESSIONWELL_HOME: world.write("a-file", "") } },
  ];
  for (const options of cases) expect(await world.cli(["hook", "--odd"], options)).toEqual(QUIET);
  expect(existsSync(join(world.home, "out"))).toBe(false);
});

test("the registered line survives a shell", () => {
  const home = join(shared.world.root, "it's a $home");
  const [{ hooks }] = hookSettings([process.execPath, MAIN, "hook", "--home", home]).Stop;
  const input = JSON.stringify({ session_id: "a", hook_event_name: "Stop", ...WINDOW });
  execFileSync("sh", ["-c", hooks[0].command], { input, env: shared.world.env });
  expect(filesUnder(home).toSorted()).toEqual([
    join(home, "hooks-v1/windows/a"),
    expect.stringContaining("machine-v1/"),
  ]);
});

test("the registered line is silent once Node or the package has gone", () => {
  const gone = join(shared.world.root, "gone");
  for (const node of [process.execPath, gone]) {
    const [{ hooks }] = hookSettings([node, gone, "hook"]).Stop;
    const options = { env: shared.world.env, encoding: "utf8" };
    expect(spawnSync("sh", ["-c", hooks[0].command], options)).toMatchObject(QUIET);
  }
});

test("a wait shows at once and masked, ends with Esc or an answer, and is erased with its row", async () => {
  const chat = newChat();
  await fire(chat, "PermissionRequest", { ...bash(`deploy ${TOKEN}`), ...WINDOW });
  await fire(chat, "PreToolUse", { ...bash("ls"), agent_id: "helper" });
  const waiting = {
    activity: "waiting",
    waiting_for: "permission prompt: Bash: deploy [secret: GitHub token]",
  };
  expect(await rowOf(chat)).toMatchObject(waiting);
  expect(filesHolding(shared.world.home, TOKEN)).toEqual([]);
  chat.at = Date.now();
  chat.user("[Request interrupted by user for tool use]");
  expect((await rowOf(chat)).activity).toBe("idle");

  await fire(chat, "PermissionRequest", {
    tool_name: "AskUserQuestion",
    tool_input: { questions: [{ question: "Which?" }] },
  });
  expect((await rowOf(chat)).waiting_for).toBe("input needed: Which?");
  // Not this process, whose file would name the caller of every later call.
  chat.live("busy", { pid: shared.agent.pid, statusUpdatedAt: Date.now() });
  expect((await rowOf(chat)).activity).toBe("working");

  await toolsOf(shared.agent).stop(chat);
  await toolsOf(shared.agent).remove(chat);
  await fire(chat, "PermissionRequest", { ...bash("ls"), ...WINDOW });
  expect(filesOf(chat)).toEqual([]);
});

test("a chat that has exited is ended at once, until it is taken up again", async () => {
  const chat = newChat().reply("Done.");
  await fire(chat, "SessionEnd", { reason: "other" });
  expect((await rowOf(chat)).activity).toBe("ended");
  await fire(chat, "SessionStart", { source: "resume" });
  expect((await rowOf(chat)).activity).not.toBe("ended");

  await fire(chat, "SessionEnd", { reason: "other" });
  chat.at = Date.now();
  chat.user("Go on, without hooks.");
  expect((await rowOf(chat)).activity).toBe("working");
});

test("the true window gives a percentage, and a sparing advisory", async () => {
  const chat = newChat().reply("Done.", { usage: usageOf(160_000, 1, 0, 0) });
  expect(await fire(chat, "UserPromptSubmit")).toBe("");
  expect(await fireTwice(chat, "PreToolUse", { ...bash("ls"), ...WINDOW })).toMatch(
    /80% full.*session_handoff/,
  );
  expect((await rowOf(chat)).context_percent).toBe(80);
  expect(await fire(chat, "UserPromptSubmit")).toBe("");
  expect(await fireTwice(chat, "SessionStart", { source: "compact" })).toContain(
    "Disregard any earlier advisory",
  );
  expect(await fire(chat, "UserPromptSubmit")).toContain("SESSION_HANDOFF_RECOMMENDED");

  chat.reply("More.", { usage: usageOf(180_000, 1, 0, 0) });
  const { advisory } = await callerFor(chat).call("execute_code", { code: "1" });
  expect(advisory.reason).toBe("This chat's context is 90% full.");
  expect(await fire(chat, "UserPromptSubmit")).toBe("");

  for (const path of filesOf(chat)) utimesSync(path, 0, 0);
  await shared.world.cli(["gc"]);
  expect(filesOf(chat)).toEqual([]);
});

test("a new chat hears of an open handoff, and after compaction of its rules and sessions", async () => {
  const [first, second] = [newChat(), newChat()];
  const session = await callerFor(first).start({ name: "sales" });
  const rules = Array.from({ length: 30 }, (_, index) =>
    `Rule ${index}: ${"never push. ".repeat(40)}`.trim(),
  );
  const handoff = await callerFor(first).handOff({ rules });
  first.reply("Done.", { usage: usageOf(190_000, 1, 0, 0) });
  expect(await fire(first, "UserPromptSubmit", WINDOW)).toBe("");

  expect(await fire({ ...second, cwd: shared.world.userHome }, "SessionStart", { source: "startup" })).toBe(
    "",
  );
  expect(await fireTwice(second, "SessionStart", { source: "startup" })).toContain(handoff.handoff_id);
  expect(await callerFor(second).resume()).toMatchObject({ ok: true, conversation_id_source: "host" });
  expect(await fire(newChat(), "SessionStart", { source: "clear" })).toBe("");

  await session.run("walruses, seals = 1, 2\nopen('fix.py', 'w').close()");
  const told = await fireTwice(second, "SessionStart", { source: "compact" });
  expect(told).toContain("variables walruses, seals");
  expect(told).toContain("1 private change, not in the project");
  for (const part of [rules[0], session.id, "Call session_rules for"]) expect(told).toContain(part);
  expect(told.length).toBeLessThanOrEqual(10_000);
  expect(await fire(first, "SessionStart", { source: "compact" })).not.toContain(session.id);
});

test("a desktop notice comes only when asked for, once, with the text as text", async () => {
  const { world } = shared;
  const log = world.write("notices", "");
  for (const name of ["notify-send", "osascript"])
    chmodSync(world.write(`bin/${name}`, `#!/bin/sh\nprintf '%s\\n' "$*" >> ${log}\n`), 0o755);
  const PATH = join(world.root, "bin");
  await fire(newChat(), "PermissionRequest", bash("unasked"), { PATH });
  const event = [newChat(), "PermissionRequest", bash('echo "$(id)"'), { PATH, SESSIONWELL_NOTIFY: "on" }];
  await Promise.all([fire(...event), fire(...event)]);
  await expect
    .poll(() => readFileSync(log, "utf8"))
    .toMatch(/^.*waiting in project permission prompt: Bash: echo "\$\(id\)"\n$/);
});
