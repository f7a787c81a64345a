import { expect, test } from "vitest";
import { Chat, chatsOn, PROMPT } from "./support/chats.ts";
import { Transcript, usageOf } from "./support/transcripts.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld({ SESSIONWELL_HANDOFF_TASKS: "3" });

/** The task counts of the advisories that so many runs bring. */
async function advisedAt(session, runs) {
  const counts = [];
  for (let run = 0; run < runs; run++) counts.push((await session.run("1")).advisory?.task_count);
  return counts.filter(Boolean);
}

test("the advisory comes at the threshold and every tenth task, counted across servers", async () => {
  const chat = new Chat(shared.agent);
  const session = await chat.start();
  const { ai_session_id, action_id, ...before } = await chat.status();
  expect(before).toMatchObject({
    status: "ACTIVE",
    task_count: 0,
    handoff_threshold: 3,
    handoff_trigger_count: null,
    action_state: "AVAILABLE",
  });
  expect(await advisedAt(session, 2)).toEqual([]);

  const elsewhere = chat.on(await shared.world.agent());
  const third = await elsewhere.call("execute_code", { session_id: session.id, code: "6 * 7" });
  expect(third).toMatchObject({ result: "42", handoff_notice: expect.stringContaining("only if they ask") });
  expect(third.advisory).toEqual({
    type: "SESSION_HANDOFF_RECOMMENDED",
    ai_session_id,
    action_id,
    task_count: 3,
    reason: "This chat has run 3 tasks.",
  });
  expect(await advisedAt(session, 21)).toEqual([13, 23]);
  expect(await elsewhere.status()).toMatchObject({
    task_count: 24,
    handoff_trigger_count: 3,
    action_id,
    action_state: "PENDING",
  });
});

test("task_count is accepted from the frozen count to the live one, and a handoff ends the advisories", async () => {
  const chat = new Chat(shared.agent);
  const session = await chat.start();
  await advisedAt(session, 5);
  for (const task_count of [2, 6]) {
    expect(await chat.handOff({ task_count })).toMatchObject({
      code: "validation",
      error: `task_count is ${task_count}, but the frozen count is 3 and the live count is 5.`,
    });
  }
  for (const task_count of [3, "4", 5]) expect((await chat.handOff({ task_count })).replayed).toBe(false);
  expect(await advisedAt(session, 10)).toEqual([]);
  expect(await chat.status()).toMatchObject({
    status: "HANDED_OFF",
    action_state: "AVAILABLE",
    task_count: 15,
  });
});

test("a repeated key and a refused run are not tasks, and a failed run is", async () => {
  const chat = new Chat(shared.agent);
  const session = await chat.start();
  await Promise.all([1, 2, 3].map(() => session.run("1", { idempotency_key: "once" })));
  await session.run("1", { no_such_argument: 1 });
  await session.run("1 / 0");
  expect((await chat.status()).task_count).toBe(2);
});

test("a model with no host id that never passes conversation_id is counted by its session", async () => {
  const session = await shared.agent.start();
  await advisedAt(session, 2);
  const { ai_session_id, action_id, task_count } = (await session.run("1")).advisory;
  expect(ai_session_id).toBe(session.started.conversation_id);
  const request = { ai_session_id, action_id, task_count, handoff_prompt: PROMPT };
  const { handoff_id } = await shared.agent.call("session_handoff", request);
  const successor = await shared.agent.call("session_resume", { handoff_id });
  expect((await session.run("1")).conversation_id).toBe(successor.ai_session_id);
});

test("a successor starts at zero, and is not told at once to hand off again", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const session = await old.start();
  await advisedAt(session, 4);
  await next.resume(await old.handOff());
  expect(await next.status()).toMatchObject({ status: "ACTIVE", task_count: 0, handoff_trigger_count: null });
  expect(await next.call("execute_code", { session_id: session.id, code: "1" })).not.toHaveProperty(
    "advisory",
  );
});

test("a context three quarters full brings the advisory early", async () => {
  const world = newWorld({ CLAUDE_CODE_AUTO_COMPACT_WINDOW: "100000" });
  const transcript = new Transcript(world, { cwd: world.project }).live("busy").user("Count the sales.");
  const session = await world.session();
  transcript.reply("Nearly.", { usage: usageOf(0, 0, 0, 74_000) });
  transcript.reply("A subagent's.", { usage: usageOf(0, 0, 0, 99_000), isSidechain: true });
  expect(await advisedAt(session, 1)).toEqual([]);
  transcript.reply("Full.", { usage: usageOf(0, 0, 0, 75_000) });
  expect((await session.run("1")).advisory).toMatchObject({
    task_count: 2,
    reason: "This chat's context is 75% full.",
  });
  expect(await advisedAt(session, 10)).toEqual([12]);
});
