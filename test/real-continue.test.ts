import { expect, test } from "vitest";
import { Job } from "./support/job.ts";
import { needs } from "./support/programs.ts";
import { chatIn } from "./support/real-clients.ts";
import { continueIn } from "./support/real-continue.ts";
import { newWorld } from "./support/world.ts";

const RULE = "Never include test accounts.";
const PROMPT = "Count the walruses.";

test("a variable goes from Codex at its limit to Gemini CLI, and from its crash to Claude Code", {
  timeout: 300_000,
}, async (context) => {
  needs(context, "bubblewrap", "claude", "codex", "gemini");
  const world = newWorld();
  await Job.setUp(world, "claude-code", "codex", "gemini");
  const code = "import random\nlucky = random.random()\nlucky";

  let lucky: string;
  const limited = chatIn(world, "codex", { prompt: PROMPT }, async (model) => {
    await model.call("session_rules", { add: [RULE] });
    const { session_id } = (await model.call("session_start")).data;
    lucky = (await model.call("execute_code", { session_id, code })).data.result;
    await model.hitLimit(Math.floor(Date.now() / 1000) + 7200);
  });
  await expect(limited).rejects.toThrow("codex ended with 1");

  // Each script ends with the client killed in the middle of its turn.
  for (const agent of ["gemini", "claude-code"])
    await continueIn(world, agent, async (model, handoff_id) => {
      // On a terminal, Claude Code sends the first prompt before its servers have connected. A search waits for them.
      if (agent === "claude-code") await model.use("ToolSearch", { query: "session_resume" });
      const { data } = await model.call("session_resume", { handoff_id });
      expect(data).toMatchObject({
        rules: [RULE],
        handoff_prompt: expect.stringContaining(`> ${PROMPT}`),
        sessions: [{ runs: expect.arrayContaining([expect.objectContaining({ code })]) }],
      });
      const [{ session_id }] = data.sessions;
      expect((await model.call("execute_code", { session_id, code: "lucky" })).data.result).toBe(lucky);
    });

  // A killed client is listed as live until its last thread has gone.
  const rows = async () =>
    (await world.json("watch")).sessions
      .map(({ agent, title, cut_off }) => [agent, title, cut_off?.by])
      .sort();
  await expect.poll(rows, { interval: 500 }).toEqual([
    ["claude-code", PROMPT, "crash"],
    ["codex", PROMPT, "limit"],
    ["gemini", PROMPT, "crash"],
  ]);
});
