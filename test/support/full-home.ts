/** Makes a home with every kind of stored thing, through the product. */
import { dirname, join } from "node:path";
import { sql } from "kysely";
import { expect } from "vitest";
import { UndoNotes } from "../../src/frontends/setup/undo-notes.ts";
import { BrokenPromises } from "../../src/infra/home/broken-promises.ts";
import { Chat } from "./chats.ts";
import { HOMES, leaveMachine, makeAnonymous } from "./frozen.ts";
import { allow } from "./grants.ts";
import { snapshot } from "./snapshots.ts";
import { Team } from "./team.ts";
import { Transcript, toolsOf } from "./transcripts.ts";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
export const RULE = "Never round the totals.";
const GRANTED = "made-up-pass-word";
export const UNDONE = ["/client/mcp.json", '{"mcpServers":{}}'];
export const PROJECT_FILES = { "prices.txt": "tea 3\n", "old.txt": "old\n", "kept.txt": "kept\n" };
export const COUNTING = { code: "count += 1; count", idempotency_key: "count" };

export const PYTHON_CELL = `
import base64, os
count, table = 0, {"sales": [1, 2.5, "é"], "seen": {3}}
def double(x): return 2 * x
os.mkdir("data"); open("data/notes", "w").write("saved"); open("big", "w").write("b" * 200_000); os.symlink("big", "link")
class Pixel:
    def _repr_png_(self): return base64.b64decode("${PIXEL}")
print("drawn")
Pixel()`;

export async function command(world, args, options) {
  const { status, stdout, stderr } = await world.cli([...args, "--json"], options);
  if (status !== 0) throw new Error(`${args.join(" ")} failed: ${stdout}${stderr}`);
  return JSON.parse(stdout);
}

export function hook(world, { id }, hook_event_name, fields = {}) {
  return world.cli(["hook"], { input: JSON.stringify({ session_id: id, hook_event_name, ...fields }) });
}

async function done(pending) {
  const result = await pending;
  if (!(result.ok ?? result.success)) throw new Error(`Refused: ${JSON.stringify(result)}`);
  return result;
}

/** Returns the ids by which a later release finds each thing. */
export async function fillHome(world) {
  makeAnonymous(world);
  world.write("state/config.json", JSON.stringify({ version: 1, idle_seconds: 1, handoff_tasks: 77 }));
  await allow(world, "read", dirname(world.write("granted/file", "")));
  for (const [path, content] of Object.entries(PROJECT_FILES)) world.write(`project/${path}`, content);
  const agent = await world.agent({ SESSIONWELL_ALLOW_ENV: "DB_PASS", DB_PASS: GRANTED });
  const [work, chats] = await Promise.all([storeWork(world, agent), storeChats(world, agent)]);
  new UndoNotes(world.home).keep(...UNDONE, "{}");
  await new BrokenPromises(world.home, "landlock").update(["network"], []);
  const team = await storeTeam(world, chats.watched);
  await expect.poll(() => world.processes(), { timeout: 60_000, interval: 250 }).toEqual([]);
  await agent.client.close();
  return { ...work, ...chats, ...team, granted: GRANTED, at: Date.now() };
}

async function storeWork(world, agent) {
  const author = new Chat(agent);
  const claimed = await done(new Chat(agent).handOff());
  await done(author.resume(claimed));
  const session = await author.start({ name: "sales" });
  const drawing = await done(session.run(PYTHON_CELL));
  await done(
    session.run("let prices = new Map([['tea', 3n]]); const triple = (x) => 3 * x", { language: "node" }),
  );
  await done(session.run("cd data; shop=corner; greet() { echo hello $1; }", { language: "bash" }));
  await done(session.run("open('prices.txt', 'w').write('tea 4\\n'); os.remove('old.txt')"));
  const { snapshot_id } = await snapshot(session, { label: "before counting" });
  const counted = await done(session.call("execute_code", COUNTING));
  await done(session.run("make() { :; }; make all", { language: "bash" }));
  await done(session.call("session_write_file", { path: "data/notes", content: "changed" }));
  const { undo_snapshot_id: wayBack, before_run: undone } = await undoARun(agent, session);
  const throwAway = await done(agent.call("execute_code", { code: "print('thrown away')" }));
  const { handoff_id } = await done(author.handOff({ rules: [RULE], summary_title: "Sales" }));
  await Promise.all([
    command(world, ["export", snapshot_id, join(world.root, "snapshot.tar")]),
    command(world, ["export", handoff_id, join(world.root, "handoff.tar")]),
  ]);
  return {
    hasHistory: true,
    hasView: true,
    author: { threadId: author.threadId, status: await author.status() },
    session_id: session.id,
    runs: { drawing: drawing.run_id, counted: counted.run_id, throwAway: throwAway.run_id, undone },
    wayBack,
    snapshot_id,
    handoffs: { open: handoff_id, claimed: claimed.handoff_id },
  };
}

/** Leaves the session as it was, with an undo point and a way back. */
async function undoARun(agent, session) {
  await expect
    .poll(async () => (await agent.call("session_list")).sessions[0].state, { timeout: 60_000 })
    .toBe("hibernated");
  const { run_id } = await done(session.run("count = 9; open('data/notes', 'w').write('undone')"));
  return snapshot(session, { action: "restore", before_run: run_id, replace: true });
}

async function storeChats(world, agent) {
  const tools = toolsOf(agent);
  const [watched, removed] = ["Count the pelicans.", "Forget this."].map((prompt) =>
    new Transcript(world, { cwd: "/shop" }).user(prompt).reply("Done."),
  );
  await done(tools.update(watched, { title: "Birds" }));
  await done(tools.stop(removed));
  await done(tools.remove(removed));
  const tool_name = "mcp__well__session_handoff";
  const context_window = { context_window_size: 200_000 };
  await Promise.all(
    ["status", "handoff", "unanswered"].map((tool_use_id) =>
      hook(world, watched, "PreToolUse", { tool_name, tool_use_id, context_window }),
    ),
  );
  const call = (name, input, id) => done(agent.call(name, input, { _meta: { "claudecode/toolUseId": id } }));
  const { ai_session_id, action_id, task_count } = await call("get_ai_session_status", {}, "status");
  const request = {
    ai_session_id,
    action_id,
    task_count,
    handoff_prompt: "Goal: count them.",
    rules: [RULE],
  };
  await call("session_handoff", request, "handoff");
  await Promise.all([
    hook(world, watched, "SessionStart", { source: "compact" }),
    hook(world, { id: "asking" }, "PermissionRequest", { tool_name: "Bash", tool_input: { command: "ls" } }),
    hook(world, { id: "ended" }, "SessionEnd"),
  ]);
  return { watched: { id: watched.id }, removed: { id: removed.id } };
}

async function storeTeam(world, watched) {
  const team = await Team.start(world);
  const workspace_id = await team.workspace("Research", await team.workspace("Company"));
  const token = await team.token("member", [workspace_id]);
  const report = ["report", "--server", team.url, "--name", "laptop", "--text", "--once"];
  await command(world, report, { env: { SESSIONWELL_TOKEN: token } });
  const member = await team.agent(token);
  await done(toolsOf(member).update(watched, { title: "Reported birds" }));
  await member.client.close();
  await team.stop();
  await sql`pragma wal_checkpoint(truncate)`.execute(team.db);
  return { token, workspace_id };
}

/** Writes the fixture of this version. */
export function freeze(world, facts) {
  leaveMachine(world, "state");
  HOMES.freeze(world, ["state", "claude", "snapshot.tar", "handoff.tar"], facts);
}
