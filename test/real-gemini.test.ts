/** The real Gemini CLI, which knows of the server and the hooks only what `setup` writes. */
import { expect, test } from "vitest";
import { PROMPT } from "./support/chats.ts";
import { needs } from "./support/programs.ts";
import { chatIn, terminalChatIn } from "./support/real-clients.ts";
import { tokensOf, watchedWorld } from "./support/transcripts.ts";

const RULE = "Never push to main.";
const SOON = { timeout: 60_000, interval: 200 };

async function setUp(context) {
  needs(context, "bubblewrap", "gemini");
  const watched = await watchedWorld();
  const { world, list } = watched;
  world.write("state/config.json", JSON.stringify({ python: world.env.SESSIONWELL_PYTHON }));
  expect(await world.cli(["setup", "--yes", "--no-checks", "--client", "gemini"])).toMatchObject({
    status: 0,
  });
  return { ...watched, row: async () => (await list({ agent: "gemini" })).sessions[0] };
}

test("a chat runs code, is listed and advised, resumes, and is reminded after a compression", async (context) => {
  const { world, agent, row, get } = await setUp(context);
  const { value: first } = await chatIn(world, "gemini", { prompt: "Add up the sales" }, async (model) => {
    const offered = (await model.request()).tools[0].functionDeclarations;
    for (const { name, inputSchema } of (await agent.client.listTools()).tools) {
      const { parametersJsonSchema } = offered.find((one) => one.name === `mcp_sessionwell_${name}`);
      expect(parametersJsonSchema, name).toMatchObject(inputSchema);
    }
    const { session_id } = (await model.call("session_start")).data;
    const { data } = await model.call("execute_code", {
      session_id,
      code: "total = 60\ntotal",
      wait_for_previous: true,
    });
    expect(data).toMatchObject({ result: "60", conversation_id_source: "host" });
    await model.call("session_rules", { add: [RULE] });
    await model.use("write_file", { file_path: "total.txt", content: "60" });
    expect(await row()).toMatchObject({ activity: "working", resume_command: null });
    const failed = await model.use("run_shell_command", { command: "exit 3" }, { tokens: 400_000 });
    expect(failed.text).toContain("this chat's context is 76% full");
    return { ...data, session_id };
  });

  const { claude_code_session_id: id, resume_command } = await row();
  expect(await get({ id })).toMatchObject({
    activity: "ended",
    title: "Add up the sales",
    cwd: world.project,
    model: "gemini-2.5-pro",
    tokens: tokensOf(405_000 - 600, 60, 0, 600),
    last_reply: "All done.",
    files_changed: [`${world.project}/total.txt`],
    commands: [{ command: "exit 3", outcome: "failed", exit_code: 3 }],
  });

  const [, folder, args] = /^cd (\S+) && gemini (.*)$/.exec(resume_command);
  expect(folder).toBe(world.project);
  await chatIn(world, "gemini", { prompt: "Halve it", args: args.split(" ") }, async (model) => {
    expect(await model.sees("Add up the sales")).toBe(true);
    await model.use("run_shell_command", { command: "true" }, { tokens: 600_000 });
    expect(await model.sees("<state_snapshot>A scripted aside.")).toBe(true);
    const { data, text } = await model.call("get_ai_session_status");
    expect(data.conversation_id).toBe(first.conversation_id);
    expect(text).toMatch(new RegExp(`this chat was compacted.*${RULE}.*${first.session_id}`, "s"));
    const { ai_session_id, action_id, task_count } = data;
    await model.call("session_handoff", { ai_session_id, action_id, task_count, handoff_prompt: PROMPT });
  });
  expect((await get({ id })).prompts).toMatchObject([{ text: "Add up the sales" }, { text: "Halve it" }]);

  await terminalChatIn(world, "gemini", ["--prompt-interactive=Tidy up"], async (model, terminal) => {
    expect(await model.sees("this worktree has 1 open handoff")).toBe(true);
    await model.step({ call: { id: "touch", name: "run_shell_command", input: { command: "touch x" } } });
    await expect.poll(row, SOON).toMatchObject({
      title: "Tidy up",
      activity: "waiting",
      waiting_for: "permission prompt: run_shell_command: touch x",
    });
    // The dialog is drawn a moment before it takes keys, and Enter does nothing once it is gone.
    const allowing = setInterval(() => terminal.type("\r"), 300);
    await model.request().finally(() => clearInterval(allowing));
    expect(await row()).toMatchObject({ activity: "working" });
    await model.say("Tidy.");
    await expect.poll(row, SOON).toMatchObject({ activity: "idle", last_reply: "Tidy." });
  });
  await expect.poll(row, SOON).toMatchObject({ title: "Tidy up", activity: "ended" });
}, 240_000);
