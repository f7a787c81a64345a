/** The three jobs that the demo tells. Each sentence that it prints is followed by its check. */
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Result } from "../../core/tool.ts";
import type { Row } from "../../features/watch/rows/shapes.ts";
import { CHARACTERS_PER_TOKEN, type DemoAgent } from "./demo-agent.ts";
import { PRICES, ROWS, type Trip, writeProject } from "./demo-project.ts";
import { ClaudeCodeChat, writeCodexChat } from "./demo-transcripts.ts";
import { table } from "./terminal.ts";
import { sessionTable } from "./watch-view.ts";

const RULE = "Always give money in cents.";
const SAVE_WAIT_MS = 60_000;

const LOAD = `import csv
rows = list(csv.DictReader(open("trips.csv")))
trips = [(int(r["km"]), int(r["fare"])) for r in rows if r["fare"]]
len(rows), len(trips)`;
const MEAN_FARE = "100 * sum(fare for km, fare in trips) // len(trips)";

function meanFare(trips: Trip[]): string {
  return String(Math.floor((100 * trips.reduce((sum, { fare }) => sum + fare, 0)) / trips.length));
}

export async function tellStory(agent: DemoAgent): Promise<void> {
  console.log(
    "A real MCP client does three jobs on a real server, in a temporary home. No model is involved: a script plays the\n" +
      "agent and you. The project is made up, and so are the two chats' transcripts, with their usage limit and tokens.",
  );
  const { CLAUDE_CONFIG_DIR, SESSIONWELL_PROJECT } = agent.env;
  const trips = writeProject(SESSIONWELL_PROJECT);
  const chat = new ClaudeCodeChat(CLAUDE_CONFIG_DIR, SESSIONWELL_PROJECT);
  await agent.connect();
  await analyse(agent, chat, trips);
  await debug(agent);
  await carryOn(agent, chat, trips);

  console.log("\nWhat each job took:\n");
  const rows = agent.jobs.map(({ name, calls, characters, commands, approvals }) =>
    [name, calls, Math.ceil(characters / CHARACTERS_PER_TOKEN), commands, approvals].map(String),
  );
  const counts = ["CALLS", "TOKENS", "COMMANDS", "APPROVALS"];
  agent.say(table(["JOB", ...counts], rows, counts));
  console.log(
    `\nTokens are an estimate: the calls' arguments and results, at ${CHARACTERS_PER_TOKEN} characters each.`,
  );
}

async function analyse(agent: DemoAgent, chat: ClaudeCodeChat, trips: Trip[]): Promise<void> {
  agent.beginJob("Analyse", `${ROWS.toLocaleString("en")} taxi trips in the project`);
  const prompt = `Compare the fares of short and long trips. ${RULE}`;
  chat.prompt(prompt);
  agent.step(`You say: "${prompt}"`);
  assert.deepEqual((await agent.call("session_rules", { add: [RULE] })).rules, [RULE]);
  const { session_id, sandbox, confined } = await agent.call("session_start", { name: "trips" });
  agent.say(
    `The agent records the rule, and starts a session ${confined ? `under ${sandbox}` : "with no sandbox"}.`,
  );
  assert.equal((await agent.run(session_id, LOAD)).result, `(${ROWS}, ${trips.length})`);
  await untilSaved(agent, session_id);

  agent.step("Every process is killed, as by a power cut.");
  const killed = await agent.killEverything();
  assert.ok(killed >= 3, "The server, the supervisor and the worker were not all found.");
  agent.say(`SIGKILL to ${killed} processes`);
  await agent.connect();

  agent.step("A new server has the variables. Then a bad cell throws them away, and the agent undoes it.");
  const bad = await agent.run(
    session_id,
    "print(len(trips))\ntrips = [t for t in trips if t[0] > 100]; len(trips)",
  );
  assert.deepEqual([bad.stdout, bad.result], [`${trips.length}\n`, "0"]);
  await agent.call("session_snapshot", { action: "restore", before_run: bad.run_id, replace: true });
  agent.say("undone");
  assert.equal((await agent.run(session_id, "len(trips)")).result, String(trips.length));

  agent.step('Two forks, "short" and "long", each filter their own copy.');
  for (const [name, test, isKept] of [
    ["short", "< 10", (km: number) => km < 10],
    ["long", ">= 10", (km: number) => km >= 10],
  ] as const) {
    const fork = await agent.call("session_snapshot", { action: "fork", session_id, name });
    const run = await agent.run(fork.session_id, `trips = [t for t in trips if t[0] ${test}]\n${MEAN_FARE}`);
    assert.equal(run.result, meanFare(trips.filter(({ km }) => isKept(km))));
  }

  agent.step("You take one as a notebook, which leaves the bad cell out.");
  // Without a sandbox, the check is refused.
  await agent.type(`notebook export long trips.ipynb${confined ? " --check" : ""}`);
  const notebook = readFileSync(join(agent.env.SESSIONWELL_PROJECT, "trips.ipynb"), "utf8");
  assert.ok(
    notebook.includes(meanFare(trips.filter(({ km }) => km >= 10))) && !notebook.includes("t[0] > 100"),
  );
  chat.reply("Long trips cost more. The notebook is trips.ipynb.");
}

/** A session saves in the pause that a model takes to write its next cell. A script must wait for that. */
async function untilSaved(agent: DemoAgent, session_id: unknown): Promise<void> {
  const deadline = performance.now() + SAVE_WAIT_MS;
  while (!(await agent.look("session_inspect", { session_id })).checkpoint_at) {
    assert.ok(performance.now() < deadline, "The session did not save its variables.");
    await sleep(300);
  }
}

async function debug(agent: DemoAgent): Promise<void> {
  agent.beginJob("Debug", "a failing test in the project");
  const prices = () => readFileSync(join(agent.env.SESSIONWELL_PROJECT, "prices.py"), "utf8");
  const test = async (session_id: unknown) =>
    (await agent.run(session_id, "!python3 test_prices.py 2>&1 | tail -1")).stdout;
  agent.step("The agent runs the test in a private copy of the project.");
  const first = await agent.call("session_start", { name: "prices" });
  assert.equal(await test(first.session_id), "AssertionError: 5\n");

  const tryFix = async (name: string, formula: string) => {
    agent.step(`In the fork "${name}", it tries: return ${formula}`);
    const { session_id } = await agent.call("session_snapshot", {
      action: "fork",
      session_id: first.session_id,
      name,
    });
    const content = PRICES.replace(/int\(.*\)/, formula);
    await agent.call("session_write_file", { session_id, path: "prices.py", content });
    return { session_id, content, output: await test(session_id) };
  };
  assert.equal((await tryFix("dimes", "round(3 + 1.25 * km, 1)")).output, "AssertionError: 4.2\n");
  const good = await tryFix("exact", "3 + 1.25 * km");
  assert.equal(good.output, "passed\n");

  agent.step("Your prices.py is as it was, until you say yes to this diff in your client's dialog.");
  assert.equal(prices(), PRICES);
  await agent.call("session_changes", { session_id: good.session_id, apply: true });
  agent.say(agent.approved.match(/^│ ?[-+] .*/gm)?.join("\n") ?? assert.fail("The dialog showed no diff."));
  assert.equal(prices(), good.content);
}

async function carryOn(agent: DemoAgent, chat: ClaudeCodeChat, trips: Trip[]): Promise<void> {
  agent.beginJob("Carry on", "from Claude Code to Codex");
  const prompt = "Now find the highest fare.";
  chat.prompt(prompt);
  chat.hitLimit();
  agent.step(`You say "${prompt}", and the chat hits its usage limit. Without --print, this starts Codex:`);
  const printed = await agent.type("continue --in codex --print");
  const [, phrase = "", handoff_id] = /'(Resume .*?(hand_\w+).*)'/.exec(printed) ?? [];

  agent.step("The new chat has the request, the rule, the code and the variables.");
  const threadId = randomUUID();
  await agent.connect({ threadId });
  type Resumed = { handoff_prompt: string; rules: string[]; sessions: (Result & { runs: Result[] })[] };
  const { handoff_prompt, rules, sessions } = await agent.call<Resumed>("session_resume", { handoff_id });
  const session = sessions.find(({ name }) => name === "trips");
  assert.ok(handoff_prompt.includes(prompt) && session?.runs.some(({ code }) => code === LOAD));
  assert.deepEqual(rules, [RULE]);
  agent.say(`rules: ${rules}`);
  const { result } = await agent.run(session?.session_id, "100 * max(fare for km, fare in trips)");
  assert.equal(result, String(100 * Math.max(...trips.map(({ fare }) => fare))));
  const { CODEX_HOME, SESSIONWELL_PROJECT } = agent.env;
  writeCodexChat(CODEX_HOME, threadId, SESSIONWELL_PROJECT, phrase, `It is ${result} cents.`);

  agent.step("Both chats are on the list, with what their made-up tokens would cost.");
  const list = await agent.call<{ sessions: Row[] }>("well_list_claude_code_sessions", { agent: "all" });
  agent.say(sessionTable(list.sessions));
  const priced = list.sessions.filter(({ cost_usd }) => cost_usd).map((row) => row.claude_code_session_id);
  assert.deepEqual(priced.sort(), [chat.id, threadId].sort());
}
