import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { Chat, chatsOn, listedHandoffs, PROMPT, TOKEN } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const RULE = "  Never push to main.\nNot even «hotfixes». ";

test("one action_id from eight callers on two servers gives one handoff", async () => {
  const world = newWorld();
  const agents = await Promise.all([world.agent(), world.agent()]);
  const request = await new Chat(agents[0]).request();
  const replies = await Promise.all(
    Array.from({ length: 8 }, (_, index) => agents[index % 2].call("session_handoff", request)),
  );
  expect(replies.map(({ replayed }) => replayed).sort()).toEqual([false, ...Array(7).fill(true)]);
  const stored = (await listedHandoffs(world)).map(({ handoff_id }) => handoff_id);
  expect([...new Set(replies.map(({ handoff_id }) => handoff_id))]).toEqual(stored);
});

test("a used action_id returns the original whatever the count, and warns of other text", async () => {
  const chat = new Chat(shared.agent);
  const request = await chat.request();
  const first = await chat.call("session_handoff", request);
  expect(await chat.call("session_handoff", { ...request, task_count: 99 })).toEqual({
    ...first,
    replayed: true,
  });
  const changed = await chat.call("session_handoff", { ...request, handoff_prompt: "Other." });
  expect(changed.warnings).toEqual([...first.warnings, expect.stringContaining("other text")]);
  expect((await chat.resume(first, { preview: true })).handoff_prompt).toBe(PROMPT);
});

test("two chats in one worktree never overwrite each other", async () => {
  const [one, two, reader] = chatsOn(shared.agent, 3);
  const both = await Promise.all([
    one.handOff({ handoff_prompt: "One." }),
    two.handOff({ handoff_prompt: "Two." }),
  ]);
  const read = await Promise.all(both.map((handoff) => reader.resume(handoff, { preview: true })));
  expect(read.map(({ handoff_prompt }) => handoff_prompt)).toEqual(["One.", "Two."]);
});

test("a handoff can be revised until it is claimed", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const first = await old.handOff();
  const { handoff_id } = await old.handOff({ handoff_prompt: "Revised." });
  expect(await next.resume(first)).toMatchObject({ handoff_id, handoff_prompt: "Revised." });
  expect(await old.handOff()).toMatchObject({ code: "conflict", error: expect.stringContaining(handoff_id) });
});

test("another chat's ids, and a count that is too high, are refused", async () => {
  const [chat, other] = chatsOn(shared.agent, 2);
  const { action_id, workflow_id } = await other.status();
  for (const wrong of [{ action_id }, { workflow_id }, { task_count: 1 }])
    expect((await chat.handOff(wrong)).code).toBe("validation");
  await other.handOff();
  expect((await chat.handOff({ action_id })).code).toBe("validation");
  expect((await chat.handOff({ ai_session_id: "conv_0000000000000000" })).code).toBe("not_found");
  expect((await chat.handOff({ workflow_id: (await chat.status()).workflow_id })).ok).toBe(true);
});

test("the prompt is bounded, and never cut", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const handoff_prompt = "word ".repeat(6400);
  expect((await old.handOff({ handoff_prompt: `${handoff_prompt}!` })).code).toBe("validation");
  expect((await next.resume(await old.handOff({ handoff_prompt }))).handoff_prompt).toBe(handoff_prompt);
});

test("a secret in any field is refused, is nowhere, and leaves the action usable", async () => {
  const world = newWorld();
  world.command = ["sh", "-c", `exec "$@" 2>>${world.write("stderr.log", "")}`, "sh", ...world.command];
  const chat = new Chat(await world.agent());
  const request = await chat.request();
  const text = `Use ${TOKEN}.`;
  const cases = [
    [{ handoff_prompt: `Deploy.\n${text}` }, "handoff_prompt, line 2, column 5"],
    [{ summary_title: text }, "summary_title, line 1, column 5"],
    [{ rules: ["Be brief.", text] }, "rules[1], line 1, column 5"],
    [{ retire_rules: [text] }, "retire_rules[0], line 1, column 5"],
    [{ awaiting_user: JSON.stringify([text]) }, "awaiting_user[0], line 1, column 5"],
    [{ workflow_id: TOKEN }, "workflow_id, line 1, column 1"],
    [{ action_id: TOKEN }, "action_id, line 1, column 1"],
  ];
  for (const [input, place] of cases) {
    const reply = await chat.agent.raw("session_handoff", { ...request, ...input });
    expect(reply.structuredContent).toMatchObject({
      code: "secret_detected",
      error: `Nothing was stored, because this looks like a secret: GitHub token in ${place}.`,
    });
    expect(JSON.stringify(reply)).not.toContain(TOKEN.slice(4));
  }
  expect(await chat.call("session_handoff", request)).toMatchObject({ ok: true, replayed: false });
  expect(filesHolding(world.root, TOKEN.slice(4))).toEqual([]);
});

test("identifiers that only look random are kept", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const handoff_prompt =
    "Fixed auth: 3f786850e387550fdab836ed7e6dc881de23001b, job 123e4567-e89b-42d3-a456-426614174000, in parseOAuth2TokenResponseV3.";
  expect((await next.resume(await old.handOff({ handoff_prompt }))).handoff_prompt).toBe(handoff_prompt);
});

test("session_rules keeps the list that handoffs pass on, through any server", async () => {
  const [first, second, other] = chatsOn(shared.agent, 3);
  const rules = (chat, input) => chat.call("session_rules", input);
  const elsewhere = first.on(await shared.world.agent());
  const both = ["Use tabs.", "Be brief."];
  await rules(first, { add: [RULE, RULE] });
  await Promise.all([first, elsewhere].map((chat, at) => rules(chat, { add: [both[at]] })));
  expect(await rules(first, { retire: [...both, "be brief"] })).toMatchObject({
    rules: [RULE],
    note: 'No rule has exactly the text "be brief", so none was retired for it.',
  });
  const tooMany = Array.from({ length: 200 }, (_, index) => `Rule ${index}`);
  expect(await rules(first, { add: tooMany })).toMatchObject({ code: "resource_exhausted" });
  expect(await rules(first, { add: [" "] })).toMatchObject({ code: "validation" });
  expect(await rules(first, { add: ["Fine.", `Use ${TOKEN}`] })).toMatchObject({ code: "secret_detected" });
  expect(filesHolding(shared.world.home, TOKEN)).toEqual([]);
  expect((await rules(elsewhere)).rules).toEqual([RULE]);
  expect((await rules(other)).rules).toEqual([]);

  await second.resume(await first.handOff({ rules: ["Use tabs."] }));
  expect((await rules(first, { add: ["Ask first."] })).note).toContain("has been handed off");
  expect((await rules(second, { retire: ["Use tabs."] })).rules).toEqual([RULE]);
  await first.resume(await second.handOff());
  expect((await rules(first)).rules).toEqual([RULE, "Ask first."]);
});

test("rules are inherited word for word until their exact text is retired", async () => {
  const [first, second, third, fourth] = chatsOn(shared.agent, 4);
  const { workflow_id } = await first.status();
  await second.resume(await first.handOff({ rules: [RULE, "Use tabs."] }));
  const missed = await second.handOff({ rules: ["Be brief.", RULE], retire_rules: ["use tabs"] });
  expect(missed.warnings).toEqual(['No rule has exactly the text "use tabs", so none was retired for it.']);
  expect((await third.resume(missed)).rules).toEqual([RULE, "Use tabs.", "Be brief."]);
  const last = await fourth.resume(await third.handOff({ retire_rules: ["Use tabs."] }));
  expect(last).toMatchObject({ workflow_id, rules: [RULE, "Be brief."] });
});

test("a retired rule stays retired when the work returns to the chat that made it", async () => {
  const [first, second, third] = chatsOn(shared.agent, 3);
  await second.resume(await first.handOff({ rules: [RULE, "Use tabs."] }));
  await first.resume(await second.handOff({ retire_rules: ["Use tabs."] }));
  expect((await third.resume(await first.handOff())).rules).toEqual([RULE]);
});

test("a question stays open, and a handoff grants no approval", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  expect(await next.resume(await old.handOff({ awaiting_user: ["May I push?"] }))).toMatchObject({
    awaiting_user: ["May I push?"],
    note: expect.stringContaining("grants no approval"),
  });
});

test("the author is asked to keep done work from open work, and for one first step", async () => {
  const { tools } = await shared.agent.client.listTools();
  const { description } = tools.find(({ name }) => name === "session_handoff");
  expect(description).toMatch(/work done;.*unfinished work;.*the first next step/);
  const { warnings } = await new Chat(shared.agent).handOff({ handoff_prompt: "The parser is done." });
  expect(warnings).toEqual([expect.stringContaining("next step")]);
});

test("the resume phrase is one line that passes through a shell, and serves as the id", async () => {
  const [old, next] = chatsOn(shared.agent, 2);
  const { resume_phrase, handoff_id } = await old.handOff({ summary_title: 'a "b" & %c%' });
  expect(resume_phrase).toMatch(/^[\w ]+$/);
  const pasted = execFileSync("sh", ["-c", `echo ${resume_phrase}`], { encoding: "utf8", env: {} });
  expect((await next.resume({ handoff_id: pasted })).handoff_id).toBe(handoff_id);
});

test("handoff and resume are offered as prompts", async () => {
  const { client } = shared.agent;
  const textOf = async (name, given) =>
    (await client.getPrompt({ name, arguments: given })).messages[0].content.text;
  expect((await client.listPrompts()).prompts.map(({ name }) => name)).toEqual(["handoff", "resume"]);
  expect(await textOf("handoff", { focus: "the tests" })).toMatch(/session_handoff.*start with: the tests$/);
  expect(await textOf("resume", { handoff_id: "hand_1" })).toContain(
    "session_resume with the handoff_id hand_1.",
  );
  expect(await textOf("resume")).toContain("call session_resume. ");
  await expect(textOf("other")).rejects.toThrow('There is no prompt "other"');
});

test("a chat never has two handoffs open, also after resuming another's", async () => {
  const [chat, other, next] = chatsOn(shared.agent, 3);
  const first = await chat.handOff();
  await chat.resume(await other.handOff());
  const second = await chat.handOff();
  expect((await next.resume(first, { preview: true })).handoff_id).toBe(second.handoff_id);
});
