import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { psTable } from "../src/infra/processes/ps.ts";
import { CodexWindow } from "./support/codex-window.ts";
import { clientProgram, needs } from "./support/programs.ts";
import { chatIn } from "./support/real-clients.ts";
import { idsOf, toolsOf } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

const RULE = "Never count the test accounts.";
const SOON = { timeout: 30_000 };
const RESET = Math.floor(Date.now() / 1000) + 3600;

const script = (tool, input) => ({
  call: {
    id: crypto.randomUUID(),
    name: "exec",
    input: `text(await tools.${tool}(${JSON.stringify(input)}))`,
  },
});

test("a real Codex chat waits, fills up, is rewound, hits its limit, and resumes", {
  timeout: 240_000,
}, async (context) => {
  needs(context, "bubblewrap", "codex");
  const world = newWorld();
  world.write("project/AGENTS.md", "Indent with tabs.");
  const setUp = () => world.cli(["setup", "--yes", "--no-checks", "--client", "codex"]);
  expect((await setUp()).stdout).toContain("with /hooks");
  const codex = await CodexWindow.open(world, ["-c", "tools.update_plan.enabled=true"]);
  expect(await codex.trustHooks(world.project)).toEqual([]);
  expect((await setUp()).stdout).not.toContain("with /hooks");
  const { list, get } = toolsOf(await world.agent());
  const settings = { approvalPolicy: "on-request", sandbox: "workspace-write" };
  const { thread: chat, model: modelName } = await codex.call("thread/start", settings);

  await codex.turn(chat.id, "Count the walruses.", async (model) => {
    const asked = codex.next("item/commandExecution/requestApproval");
    const risky = {
      cmd: "echo tusk; exit 3",
      sandbox_permissions: "require_escalated",
      justification: "To count.",
    };
    await model.step(script("exec_command", risky));
    const { id } = await asked;
    await expect
      .poll(() => get(chat), SOON)
      .toMatchObject({
        agent: "codex",
        activity: "waiting",
        waiting_for: "permission prompt: Bash: echo tusk; exit 3",
        pid: expect.any(Number),
      });
    codex.send({ id, result: { decision: "accept" } });
    await model.step(script("apply_patch", "*** Begin Patch\n*** Add File: count.txt\n+3\n*** End Patch"));
    await model.step(script("update_plan", { plan: [{ step: "Weigh them", status: "in_progress" }] }));
    await model.call("session_rules", { add: [RULE] });
    await expect.poll(() => get(chat), SOON).toMatchObject({ activity: "working" });
    expect(await model.sees("SESSION_HANDOFF_RECOMMENDED")).toBe(false);
    await model.say("There are three.", { tokens: 200_000 });
  });
  await expect
    .poll(() => get(chat), SOON)
    .toMatchObject({
      title: "Count the walruses.",
      activity: "idle",
      cwd: world.project,
      model: modelName,
      tokens: { input: 204_000, output: 50 },
      context_tokens: 200_010,
      prompts: [{ text: "Count the walruses." }],
      last_reply: "There are three.",
      commands: [{ command: "echo tusk; exit 3", outcome: "failed", exit_code: 3 }],
      files_changed: [join(world.project, "count.txt")],
      open_todos: [{ text: "Weigh them", status: "in_progress" }],
    });
  const { context_percent, pid } = await get(chat);
  const lock = join(world.agentHomes.codex, "thread-writer-locks", `${chat.id}.lock`);
  // Without /proc the holder comes from lsof, if the machine has that.
  expect(psTable.lockHolders([lock])?.get(lock) ?? pid).toBe(pid);

  await codex.turn(chat.id, "Go on.", async (model) => {
    expect(await model.sees(`this chat's context is ${context_percent}% full`)).toBe(true);
    await model.say("Going.");
  });
  await codex.turn(chat.id, "", (model) => model.say("A summary."), "thread/compact/start");
  const mistaken = await codex.turn(chat.id, "Count the seals instead.", async (model) => {
    expect(await model.sees(`These rules still hold:\n- ${RULE}`)).toBe(true);
    await model.say("No seals.");
  });
  await codex.call("thread/revert", { threadId: chat.id, beforeTurnId: mistaken.id });
  await codex.call("thread/name/set", { threadId: chat.id, name: "Walrus census" });
  await codex.turn(chat.id, "Weigh them.", (model) => model.hitLimit(RESET));
  await expect
    .poll(() => get(chat), SOON)
    .toMatchObject({
      title: "Walrus census",
      activity: "failed",
      cut_off: { by: "limit", resets_at: new Date(1000 * RESET).toISOString() },
      tokens: { input: 207_000, output: 80 },
      last_reply: expect.any(String),
      open_todos: [{ text: "Weigh them" }],
    });
  const { thread: next } = await codex.call("thread/start", settings);
  await codex.turn(next.id, "Hello.", async (model) => {
    expect(await model.sees(`the Codex chat ${chat.id}`)).toBe(true);
    const { data } = await model.call("session_resume", { chat_id: chat.id });
    const carried = JSON.stringify(data);
    for (const text of [RULE, "Count the walruses.", "Weigh them"]) expect(carried).toContain(text);
    expect(carried).not.toContain("seals instead");
    await model.say("Carrying on.");
  });
  await codex.call("thread/archive", { threadId: chat.id });
  await codex.kill();
  await expect.poll(() => get(next), SOON).toMatchObject({ activity: "ended", pid: null });

  // A shell runs the command up to `resume`, whose screen `exec` does without.
  const [prepare, id] = (await get(chat)).resume_command.split(" && codex resume ");
  const { HOME, PATH } = world.env;
  const alone = ["--unshare-net", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc"];
  const env = { HOME, PATH: `${dirname(clientProgram("codex"))}:${PATH}` };
  execFileSync("bwrap", [...alone, "sh", "-c", prepare], { env, stdio: "pipe" });
  expect(readdirSync(join(world.agentHomes.codex, "archived_sessions"))).toEqual([]);
  await chatIn(world, "codex", { prompt: "resume", args: [id, "And now?"] }, async (model) =>
    expect(await model.sees("Weigh them.")).toBe(true),
  );
  expect(await get(chat)).toMatchObject({
    activity: "ended",
    last_reply: "All done.",
    tokens: { output: 90 },
  });
  expect(idsOf(await list({ agent: "codex" })).sort()).toEqual([chat.id, next.id]);
});
