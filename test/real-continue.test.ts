import { dirname } from "node:path";
import { expect, test } from "vitest";
import { clientProgram, needs } from "./support/programs.ts";
import { CODEX_SETTINGS, chatIn, terminalChatIn } from "./support/real-clients.ts";
import { MAIN, newWorld } from "./support/world.ts";

const RULE = "Never include test accounts.";
// Claude Code reports a plan's limit only to someone who has signed in.
const ON_A_PLAN = { ANTHROPIC_API_KEY: undefined, CLAUDE_CODE_OAUTH_TOKEN: "made-up" };

test("a variable goes from Claude Code at its limit to Codex, and from its crash to Gemini CLI and on", {
  timeout: 300_000,
}, async (context) => {
  needs(context, "bubblewrap", "claude", "codex", "gemini");
  const world = newWorld();
  world.write("state/config.json", JSON.stringify({ python: world.env.SESSIONWELL_PYTHON }));
  await world.cli(["setup", "--yes", "--no-checks", "--client", "claude-code,codex,gemini"]);
  const rowOf = async (agent) => (await world.json("watch", "--agent", agent)).sessions[0];
  const resetsAt = Math.floor(Date.now() / 1000) + 7200;
  const code = "import random\nlucky = random.random()\nlucky";

  let lucky: string;
  const limited = chatIn(
    world,
    "claude",
    { prompt: "Count the walruses.", env: ON_A_PLAN },
    async (model) => {
      await model.call("session_rules", { add: [RULE] });
      const { session_id } = (await model.call("session_start")).data;
      lucky = (await model.call("execute_code", { session_id, code })).data.result;
      await model.hitLimit(resetsAt);
    },
  );
  await expect(limited).rejects.toThrow("claude ended with 1");
  expect((await rowOf("claude-code")).cut_off).toMatchObject({
    by: "limit",
    resets_at: new Date(resetsAt * 1000).toISOString(),
  });

  /** The script ends with the client killed in the middle of its turn. */
  async function carryOn(from, to, flags) {
    const { claude_code_session_id: id } = await rowOf(from);
    const env = {
      PATH: `${dirname(clientProgram(to))}:${world.env.PATH}`,
      SESSIONWELL_HOME: world.home,
      TERM: "xterm",
    };
    const args = [MAIN, "continue", id, "--in", to, "--", ...flags];
    const script = async (model) => {
      const handoff_id = /Resume Sessionwell handoff (hand_\w+)/.exec(await model.context())[1];
      await takeOver(model, { handoff_id });
    };
    await terminalChatIn(world, to, args, script, { program: process.execPath, env });
    expect(await rowOf(to)).toMatchObject({ title: "Count the walruses.", cut_off: { by: "crash" } });
  }

  async function takeOver(model, input) {
    const { data } = await model.call("session_resume", input);
    expect(data).toMatchObject({
      rules: [RULE],
      handoff_prompt: expect.stringContaining("> Count the walruses."),
      sessions: [{ runs: expect.arrayContaining([expect.objectContaining({ code })]) }],
    });
    const [{ session_id }] = data.sessions;
    expect((await model.call("execute_code", { session_id, code: "lucky" })).data.result).toBe(lucky);
  }

  const trust = `projects={${JSON.stringify(world.project)}={trust_level="trusted"}}`;
  await carryOn("claude-code", "codex", [
    ...CODEX_SETTINGS,
    "-c",
    trust,
    "-c",
    "features.hooks=false",
    "-c",
    "check_for_update_on_startup=false",
  ]);
  await carryOn("codex", "gemini", ["--yolo"]);

  const { claude_code_session_id: chat_id } = await rowOf("gemini");
  await chatIn(world, "claude", { prompt: "Hello." }, async (model) => {
    // Only the hook can have told the model of that chat.
    expect(await model.sees(`Gemini CLI chat ${chat_id}`)).toBe(true);
    expect((await model.call("session_resume")).data.chats).toMatchObject([{ chat_id }]);
    await takeOver(model, { chat_id });
  });
});
