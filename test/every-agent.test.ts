/** What the watch list does for the chats of every agent. Each agent's own format has its own tests. */
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { AGENTS } from "../src/features/watch/agents/registry.ts";
import { TOKEN } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { Laptop, personOn, post } from "./support/laptops.ts";
import { sharedTeam } from "./support/team.ts";
import { idsOf, LONG_AGO, tokensOf, watchedWorld } from "./support/transcripts.ts";
import { WRITERS } from "./support/writers/all.ts";
import { CodexWriter } from "./support/writers/codex.ts";
import { GeminiWriter } from "./support/writers/gemini.ts";

const shared = sharedTeam();
const CWD = "/home/ada/ada's shop";
const SESSION = "ses_0123abcd4567efgh";
const COSTS = { "claude-code": 0.0078, codex: 0.0135, gemini: 0.003625 };
const SPENT = { input: 700, output: 50, cache_read: 3000 };

function begun(Writer, world, at = Date.now() - 30_000) {
  return new Writer(world, { cwd: CWD, at }).prompt("Mend the quokka cart");
}

function mended(chat) {
  return chat
    .command("npm test", 2)
    .edit(`${CWD}/basket.ts`)
    .command("npm run lint", 0)
    .cell("df = load()\npivot(df)", { session_id: SESSION })
    .todos(["Feed the quokka"])
    .reply("The cart is mended.", SPENT)
    .prompt(`Now deploy the wombat, with ${TOKEN}`)
    .reply("It is deployed.", { ...SPENT, cache_read: 4000 });
}

function figuresOf(chat) {
  return {
    claude_code_session_id: chat.id,
    agent: chat.constructor.agent,
    cwd: CWD,
    model: expect.any(String),
    context_tokens: chat.contextTokens,
    tokens: tokensOf(1400, 100, 0, 7000),
    cost_usd: COSTS[chat.constructor.agent],
    resume_command: `cd '/home/ada/ada'\\''s shop' && ${chat.resume}`,
  };
}

const STORY = {
  title: "Mend the quokka cart",
  prompts: [{ text: "Mend the quokka cart" }, { text: expect.stringMatching(/^Now deploy the wombat/) }],
  last_reply: "It is deployed.",
  files_changed: [`${CWD}/basket.ts`],
  commands: [
    { command: "npm run lint", outcome: "ok", exit_code: 0 },
    { command: "npm test", outcome: "failed", exit_code: 2 },
  ],
  open_todos: [{ text: "Feed the quokka" }],
};

test("every agent has a writer", () => {
  expect(WRITERS.map(({ agent }) => agent).sort()).toEqual(AGENTS.map(({ name }) => name).sort());
});

describe.for(WRITERS.map((Writer) => [Writer.agent, Writer]))("%s", ([agent, Writer]) => {
  test("a chat has a row, a story and a place in the search, until it is stopped and removed", async () => {
    const { world, list, get, stop, update, remove } = await watchedWorld();
    // The agent's folders come into being after the server has first looked.
    expect(idsOf(await list({ agent }))).toEqual([]);
    const chat = begun(Writer, world);
    expect((await list({ agent })).sessions).toMatchObject([{ agent, activity: "working" }]);

    mended(chat);
    const { sessions, totals } = await list({ agent });
    expect(sessions).toMatchObject([{ ...figuresOf(chat), activity: "idle" }]);
    expect(totals).toMatchObject({ sessions: 1, tokens: figuresOf(chat).tokens });
    expect(await get(chat)).toMatchObject({ ...figuresOf(chat), ...STORY });
    for (const query of [
      "the wombats",
      "deployed",
      "basket.ts",
      "linting",
      "pivot",
      SESSION,
      chat.id.slice(0, 13),
    ])
      expect(idsOf(await list({ agent, query })), query).toEqual([chat.id]);
    expect(filesHolding(world.home, TOKEN)).toEqual([]);

    await stop(chat);
    chat.prompt("One more").reply("Later.", SPENT);
    expect(await get(chat)).toMatchObject({ watch_state: "stopped", last_reply: "It is deployed." });
    const written = readFileSync(chat.path, "utf8");
    await remove(chat);
    expect(await list({ agent })).toMatchObject({
      sessions: [],
      totals: { sessions: 0, tokens: { output: 0 } },
    });
    expect([filesHolding(world.home, "wombat"), readFileSync(chat.path, "utf8")]).toEqual([[], written]);

    expect(await update(chat, { watch_state: "watching" })).toMatchObject({
      agent,
      last_reply: "Later.",
      tokens: { output: 150 },
    });
    rmSync(chat.path);
    expect((await list({ agent })).sessions).toMatchObject([{ last_reply: "Later.", resume_command: null }]);
  });
});

test("a chat of any agent shows the question that it ended with, until it is answered", async () => {
  const { world, list } = await watchedWorld();
  const chats = WRITERS.map((Writer) => begun(Writer, world).reply("Done. Shall I push?", SPENT));
  const shown = async () =>
    (await list({ agent: "all" })).sessions.map((row) => [row.activity, row.question]);
  expect(await shown()).toEqual(chats.map(() => ["idle", "Shall I push?"]));
  expect((await world.cli(["watch"])).stdout).toContain("Mend the quokka cart asks: Shall I push?");
  for (const chat of chats) chat.prompt("Yes").reply("Pushed.", SPENT);
  expect(await shown()).toEqual(chats.map(() => ["idle", undefined]));
});

test("the list, its totals and the command take one agent or all", async () => {
  const { world, list } = await watchedWorld();
  const chats = WRITERS.flatMap((Writer) => [begun(Writer, world), mended(begun(Writer, world, LONG_AGO))]);
  const idsFor = (agent) =>
    chats
      .filter((chat) => agent === "all" || chat.constructor.agent === agent)
      .map(({ id }) => id)
      .sort();
  const watch = async (...args) => JSON.parse((await world.cli(["watch", ...args, "--json"])).stdout);
  for (const agent of [undefined, "all", ...WRITERS.map((Writer) => Writer.agent)]) {
    const [listed, ids] = [await list({ agent }), idsFor(agent ?? "claude-code")];
    expect(idsOf(listed).sort(), agent).toEqual(ids);
    expect(listed.totals).toMatchObject({ sessions: ids.length, tokens: { output: 50 * ids.length } });
    expect(listed.reply_lines[0]).toContain(
      `You have ${ids.length} sessions. None needs you, and ${ids.length / 2} `,
    );
    expect(listed.reply_lines.join().includes('agent "all"')).toBe(ids.length < chats.length);
    expect(idsOf(await list({ agent, query: "quokka" })).sort()).toEqual(ids);
  }
  expect(idsOf(await watch()).sort()).toEqual(idsFor("all"));
  const { agent } = WRITERS.at(-1);
  expect(idsOf(await watch("--agent", agent)).sort()).toEqual(idsFor(agent));
  expect((await watch("prune", "--older-than", "30d", "--yes")).removed).toHaveLength(WRITERS.length);
});

test("a name that Codex took from a prompt is text, and shows no part of a secret", async () => {
  const person = await personOn(shared.team);
  const laptop = new Laptop(shared.team, person);
  const cases = [
    ["Mend `the` [cart](https://example.com/a)\n\n1. for **Acme**", "Mend the cart for Acme"],
    [`Deploy it with ${TOKEN}`, `Deploy it with ${TOKEN.slice(0, 20)}…`],
    [undefined, "Not recorded yet"],
    ["Mend the cart", "Cart repairs"],
  ];
  const chats = cases.map(([prompt]) => {
    const chat = new CodexWriter(laptop.world);
    return prompt ? chat.prompt(prompt) : chat;
  });
  const names = chats.map(({ id }, at) => JSON.stringify({ id, thread_name: cases[at][1] }));
  laptop.world.write("user/.codex/session_index.jsonl", names.join("\n"));
  const titles = () => Promise.all(chats.map(async (chat) => (await person.get(chat)).title));
  await laptop.once();
  expect(await titles()).toEqual(["", "", "", "Cart repairs"]);
  await laptop.once("--text");
  expect((await titles())[0]).toBe("Mend the cart for Acme");
  expect(filesHolding(laptop.world.home, TOKEN.slice(0, 20))).toEqual([]);
});

test("two agents' chats with one id share a row, which resumes the later one", async () => {
  const { world, get } = await watchedWorld();
  const { id } = new CodexWriter(world).prompt("Later").reply("From Codex", SPENT);
  const other = new GeminiWriter(world, { id, cwd: CWD, at: LONG_AGO }).prompt("Earlier");
  const shown = (agent, last_reply) => ({
    agent,
    last_reply,
    resume_command: expect.stringContaining(`&& ${agent} `),
  });
  expect(await get(other)).toMatchObject(shown("codex", "From Codex"));
  other.reply("Still earlier", SPENT);
  expect(await get(other)).toMatchObject(shown("codex", "From Codex"));
  Object.assign(other, { at: Date.now() }).reply("From Gemini", SPENT);
  expect(await get(other)).toMatchObject(shown("gemini", "From Gemini"));
});

test("a laptop reports every agent's chats, with text only when asked", async () => {
  const person = await personOn(shared.team);
  const laptop = new Laptop(shared.team, person);
  const chats = WRITERS.map((Writer) => mended(begun(Writer, laptop.world)));
  await laptop.once();
  for (const chat of chats) {
    const shown = await person.get(chat);
    expect(shown).toMatchObject({ ...figuresOf(chat), activity: "idle", device: "laptop", prompts: [] });
    const { sessions, totals } = await person.list({ agent: shown.agent });
    expect([sessions.length, totals.tokens, totals.cost_usd]).toEqual([1, shown.tokens, shown.cost_usd]);
  }
  expect(JSON.stringify(await shared.team.db.selectFrom("transcripts").selectAll().execute())).not.toContain(
    "quokka",
  );
  await laptop.once("--text");
  for (const chat of chats) expect(await person.get(chat)).toMatchObject({ ...figuresOf(chat), ...STORY });
});

test("a server that names no agents, as release 0.1.0 does, is sent only what it can take, and the rest later", async () => {
  const person = await personOn(shared.team);
  let isUpgraded = false;
  const older = createServer(async (request, response) => {
    const route = request.url.split("/").at(-1);
    const body = await json(request);
    if (!isUpgraded) for (const sent of body.transcripts ?? []) delete sent.pricing;
    const { status, ...answer } = await post(shared.team, person, route, body);
    if (!isUpgraded) delete answer.agents;
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(answer));
  });
  await once(older.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void older.close());
  const laptop = new Laptop({ url: `http://127.0.0.1:${older.address().port}` }, person);
  for (const Writer of WRITERS) mended(begun(Writer, laptop.world));
  expect(await laptop.once("--text")).toMatchObject({ ok: true, sessions: 1 });
  expect((await person.list({ agent: "all" })).sessions).toMatchObject([{ agent: "claude-code" }]);
  expect(idsOf(await person.list({ query: "pivot" }))).toEqual([]);

  isUpgraded = true;
  expect(await laptop.once("--text")).toMatchObject({ ok: true, sessions: 3, sessions_sent: 3 });
  expect((await person.list({ query: "pivot" })).sessions).toMatchObject([
    { cost_usd: COSTS["claude-code"] },
  ]);
});
