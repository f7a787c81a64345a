import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CELLS, firstHalf, loadTools, NEEDS, REQUEST, runCell, writeTrips } from "./support/analysis.ts";
import { Job } from "./support/job.ts";
import { needs } from "./support/programs.ts";
import { continueIn } from "./support/real-continue.ts";
import { newWorld } from "./support/world.ts";

const RULE = "Never score a model on its training rows.";
const PROMPT = `${REQUEST} Then compare two sets of features, and give me a notebook. ${RULE}`;
const SUMMARY = "Some data was analysed.";
const LAST_CELL = "model.coef_.tolist()";
const LAST_WORDS = "The minutes improve the fit.";
const FULL_CONTEXT = 990_000;
// Claude Code reports a plan's limit only to someone who has signed in.
const ON_A_PLAN = { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: "made-up" };
// A client's default model may be newer than the package's prices.
const PRICED = { claude: ["--model", "claude-sonnet-5-5"], codex: ["--model", "gpt-6.1-sol"] };

const refit = (features) => `features = ${JSON.stringify(features)}
model = LinearRegression().fit(train[features], train.fare)
round(model.score(test[features], test.fare), 4)`;

test("one command takes an analysis from Claude Code, compacted and at its limit, to Codex", {
  timeout: 400_000,
}, async (context) => {
  needs(context, ...NEEDS, "claude", "codex");
  const world = newWorld();
  const data = writeTrips(world);
  const job = await Job.setUp(world, "claude-code", "codex");
  const resetsAt = Math.floor(Date.now() / 1000) + 7200;
  const chats = async () => (await world.json("watch")).sessions;

  const options = { prompt: PROMPT, args: PRICED.claude, env: ON_A_PLAN, lastWords: null };
  const { value: fit } = await job.chat("claude", options, async (model) => {
    expect(await model.sees("call session_rules at once")).toBe(true);
    await loadTools(model, "session_rules");
    await model.call("session_rules", { add: [RULE] });
    const { session_id, fit } = await firstHalf(model, world, data);
    await model.call(
      "execute_code",
      { session_id, code: LAST_CELL },
      { tokens: FULL_CONTEXT, summary: SUMMARY },
    );

    expect(await model.sees(SUMMARY)).toBe(true);
    expect([await model.sees(PROMPT), await model.sees(CELLS.clean)]).toEqual([false, false]);
    expect(await model.sees(`These rules still hold:\n- ${RULE}\nThese code sessions`)).toBe(true);
    expect(await model.sees(`${session_id} (python3) "trips"`)).toBe(true);
    await model.hitLimit(resetsAt);
    await expect.poll(() => job.client.exitCode, { timeout: 120_000 }).toBe(1);
    return fit;
  });

  async function finish(scripted, handoff_id) {
    const model = job.counted(scripted);
    const { data: resumed } = await model.call("session_resume", { handoff_id });
    expect(await model.sees(RULE)).toBe(true);
    expect(resumed).toMatchObject({ rules: [RULE], handoff_prompt: expect.stringContaining(`> ${PROMPT}`) });
    const [{ session_id, variables, runs }] = resumed.sessions;
    expect(variables).toEqual(expect.arrayContaining(["trips", "train", "test", "model"]));
    const standing = runs.filter(({ fate }) => !fate).map(({ code }) => code);
    expect(standing).toEqual([LAST_CELL, CELLS.fit, CELLS.chart, CELLS.clean, CELLS.load]);

    const tryFork = async (name, features) => {
      const fork = (await model.call("session_snapshot", { action: "fork", session_id, name })).data;
      return { ...fork, score: (await runCell(model, fork.session_id, refit(features))).result };
    };
    expect(fit).toContain(`, ${(await tryFork("distance", ["km"])).score})`);
    const best = await tryFork("minutes", ["km", "minutes"]);
    expect(Number(best.score)).toBeGreaterThan(0.95);
    const exported = await model.call("session_export", { session_id: best.session_id, path: "trips.ipynb" });
    await model.say(LAST_WORDS);
    const replies = async () => (await chats()).map(({ last_reply }) => last_reply);
    await expect.poll(replies, { timeout: 120_000, interval: 500 }).toContain(LAST_WORDS);
    return { ...best, ...exported.data };
  }
  job.commands.push(["continue", "--in", "codex"]);
  const last = await continueIn(world, "codex", finish, PRICED.codex);

  const [claude, codex, another] = (await chats()).sort((a, b) => a.agent.localeCompare(b.agent));
  expect(another).toBeUndefined();
  expect(claude.cut_off).toMatchObject({ by: "limit", resets_at: new Date(resetsAt * 1000).toISOString() });
  expect(codex).toMatchObject({ agent: "codex", title: claude.title });
  for (const { cost_usd, unpriced_models } of [claude, codex])
    expect([cost_usd > 0, unpriced_models]).toEqual([true, undefined]);

  // The analysis ends with its own command, and the notebook has both agents' cells.
  expect(await job.type(last.copy_command.split(" ").slice(1))).toMatchObject({ status: 0 });
  const notebook = readFileSync(join(world.project, "trips.ipynb"), "utf8");
  for (const result of [fit, last.score]) expect(notebook).toContain(result);
  job.expectAtMost({ calls: 15, otherCalls: 2, tokens: 3600, commands: 2, approvals: 0 });
});
