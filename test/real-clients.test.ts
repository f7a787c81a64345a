import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PROMPT } from "./support/chats.ts";
import { needs } from "./support/programs.ts";
import { chatIn } from "./support/real-clients.ts";
import { newWorld } from "./support/world.ts";

const RULE = "Never push to main.";
const FAILING = "def share(total):\n    return total / 0\n\nshare(sum(sales))";
const CHART = "import matplotlib.pyplot as plt\nplt.bar(range(3), sales)\nplt.show()";
const PNG = "iVBORw0KGgo";

/** The clients know of the server and the hooks only what `setup` writes. */
async function worldSetUpFor(...clients) {
  const world = newWorld();
  world.write(
    "state/config.json",
    JSON.stringify({ handoff_tasks: 3, python: world.env.SESSIONWELL_PYTHON }),
  );
  world.write("project/sales.py", "sales = [10, 20, 30]\n");
  const setup = await world.cli([
    "setup",
    "--yes",
    "--no-checks",
    ...clients.flatMap((client) => ["--client", client]),
  ]);
  expect(setup).toMatchObject({ status: 0 });
  return world;
}

/** Three runs, the last of which brings the advisory. */
async function work(model, session_id, lastCode) {
  const run = (code) => model.call("execute_code", { session_id, code });
  const sum = await run("from sales import sales\nprint('adding')\nsum(sales)");
  expect(sum.data).toMatchObject({ verdict: "OK", stdout: "adding\n", result: "60" });
  expect(sum.data).toMatchObject({ conversation_id_source: "host" });

  const failure = await run(FAILING);
  expect(failure).toMatchObject({ isError: false, data: { ok: false, verdict: "RTE" } });
  expect(failure.data.stderr).toMatch(/Traceback.*return total \/ 0.*ZeroDivisionError/s);

  const refusal = await model.call("execute_code", { session_id: "no-such-session", code: "1" });
  expect(refusal.data).toMatchObject({ ok: false, code: "not_found", remedy: expect.any(String) });

  const last = await run(lastCode);
  expect(last.data).toMatchObject({
    advisory: { type: "SESSION_HANDOFF_RECOMMENDED", task_count: 3 },
    handoff_notice: expect.stringContaining("only if they ask"),
  });
  return last;
}

async function handOff(model, { ai_session_id, action_id, task_count }, input = {}) {
  const request = { ai_session_id, action_id, task_count, handoff_prompt: PROMPT, ...input };
  return (await model.call("session_handoff", request)).data;
}

/** Takes the id from the phrase, as a model must. */
async function resume(model, { resume_phrase }) {
  const handoff_id = /handoff (\w+)/.exec(resume_phrase)[1];
  const { data } = await model.call("session_resume", { handoff_id });
  expect(data).toMatchObject({ handoff_prompt: PROMPT, rules: [RULE] });
  return data.sessions[0].session_id;
}

async function beginInClaudeCode(model) {
  expect(await model.sees("Pass the conversation_id of an earlier result")).toBe(true);
  const { session_id } = (await model.call("session_start")).data;
  const { data } = await work(model, session_id, "import random\nlucky = random.random()\nlucky");

  const { sessions } = (await model.call("well_list_claude_code_sessions")).data;
  expect(sessions).toMatchObject([{ activity: "working", pid: expect.any(Number) }]);
  return { lucky: data.result, handoff: await handOff(model, data.advisory, { rules: [RULE] }) };
}

test("work goes from Claude Code to Codex and back, with its variables", {
  timeout: 180_000,
}, async (context) => {
  needs(context, "bubblewrap", "claude", "codex", "matplotlib");
  const world = await worldSetUpFor("claude-code", "codex");
  const first = await chatIn(world, "claude", { prompt: "Chart the walrus sales." }, beginInClaudeCode);
  const { lucky, handoff } = first.value;

  const { value: back } = await chatIn(world, "codex", { prompt: handoff.resume_phrase }, async (model) => {
    expect(await model.sees("or resumes a handoff.")).toBe(true);
    const { data, images } = await work(model, await resume(model, handoff), `${CHART}\nlucky`);
    expect(data.result).toBe(lucky);
    expect(images).toMatchObject([{ image_url: expect.stringContaining(PNG) }]);

    const { sessions } = (await model.call("well_list_claude_code_sessions", { query: "walrus" })).data;
    expect(sessions).toMatchObject([
      {
        claude_code_session_id: JSON.parse(first.stdout).session_id,
        title: "Chart the walrus sales.",
        cwd: world.project,
        last_reply: "All done.",
        activity: "ended",
        pid: null,
        tokens: { input: JSON.parse(first.stdout).usage.input_tokens },
      },
    ]);
    return handOff(model, data.advisory);
  });

  await chatIn(world, "claude", { prompt: "Hello." }, async (model) => {
    // Only a hook can have told the model of the handoff.
    expect(await model.sees(back.handoff_id)).toBe(true);
    const session_id = await resume(model, back);
    expect((await model.call("execute_code", { session_id, code: "lucky" })).data.result).toBe(lucky);
  });
});

test("a hook brings the advisory to a full chat that calls none of our tools", async (context) => {
  needs(context, "bubblewrap", "claude");
  const world = await worldSetUpFor("claude-code");
  const read = (model, tokens) => model.use("Read", { file_path: `${world.project}/sales.py` }, { tokens });
  const options = {
    args: ["--permission-mode", "default"],
    env: { CLAUDE_CODE_AUTO_COMPACT_WINDOW: "400000" },
  };
  await chatIn(world, "claude", options, async (model) => {
    // Without a terminal nobody is asked, so nothing waits.
    expect(await model.use("Bash", { command: "touch refused" })).toMatchObject({ isError: true });
    expect(existsSync(`${world.home}/hooks-v1/waits`)).toBe(false);
    expect(await model.sees("SESSION_HANDOFF_RECOMMENDED")).toBe(false);
    // The transcript can be one response behind the hook.
    await read(model, 320_000);
    await read(model, 320_000);
    expect(await model.sees("SESSION_HANDOFF_RECOMMENDED")).toBe(true);
  });
});

test("Codex shows a model that calls tools directly each result whole", async (context) => {
  needs(context, "bubblewrap", "codex");
  const world = await worldSetUpFor("codex");
  await chatIn(world, "codex", { args: ["--model", "not-one-of-its-own"] }, async (model) => {
    const { session_id } = (await model.call("session_start")).data;
    // JSON doubles each of these characters, and Codex cuts a result at about 12,000.
    const { data } = await work(model, session_id, `print('"\\n' * 50_000)`);
    expect(data.output_truncated).toBe(true);
    const page = await model.call("run_inspect", { run_id: data.run_id, offset: 0 });
    expect(page.text).not.toMatch(/…\d+ \w+ truncated…/);
    expect(page.data.stdout).toHaveLength(page.data.next_offset);
  });
});

test("with nobody there neither client applies, and a yes through either does", {
  timeout: 180_000,
}, async (context) => {
  needs(context, "bubblewrap", "claude", "codex");
  const world = await worldSetUpFor("claude-code", "codex");
  const session = await world.session();
  await session.run("open('sales.py', 'w').write('sales = []')");
  const apply = async (name, args, person?) => {
    const ask = (model) => model.call("session_changes", { session_id: session.id, apply: true });
    return (await chatIn(world, name, { args, person }, ask)).value.data;
  };
  const unanswered = { ok: false, error: expect.stringContaining("Nobody said yes") };
  expect(await apply("claude", [])).toMatchObject(unanswered);
  expect(await apply("codex", ["--sandbox", "danger-full-access"])).toMatchObject(unanswered);
  const sales = () => readFileSync(`${world.project}/sales.py`, "utf8");
  expect(sales()).toContain("10");

  // A hook stands in for the person.
  const hookSpecificOutput = { hookEventName: "Elicitation", action: "accept", content: { confirm: true } };
  const hook = { type: "command", command: `echo '${JSON.stringify({ hookSpecificOutput })}'` };
  const settings = JSON.stringify({ hooks: { Elicitation: [{ hooks: [hook] }] } });
  expect(await apply("claude", ["--settings", settings])).toMatchObject({ applied: true });
  expect(sales()).toBe("sales = []");

  await session.run("open('sales.py', 'w').write('sales = [1]\\n' * 12 + 'last = 2')");
  let parts = [];
  const person = ({ requestedSchema: { properties } }) => {
    parts = Object.values(properties).map(({ description }) => description);
    return {
      action: "accept",
      content: Object.fromEntries(Object.keys(properties).map((one) => [one, true])),
    };
  };
  expect(await apply("codex", [], person)).toMatchObject({ applied: true });
  expect(parts.length).toBeGreaterThan(1);
  expect(parts.join("\n")).toMatch(/-sales = \[\].*\+last = 2.*modified sales\.py/s);
  expect(sales()).toContain("last = 2");
});
