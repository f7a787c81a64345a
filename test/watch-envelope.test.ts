import { expect, test } from "vitest";
import { toolsOf, watchedWorld } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

test("results and refusals carry the envelope", async () => {
  const { agent, list, get } = await watchedWorld();
  const first = await agent.call("well_list_workspaces");
  expect(first).toMatchObject({
    success: true,
    workspaces: [{ is_primary: true, parent_id: null }],
    conversation_id_source: "fresh",
    conversation_id_note: expect.any(String),
  });
  const { conversation_id } = first;
  const [{ workspace_id, workspace_name }] = first.workspaces;
  expect(await list({ conversation_id, workspace_id, workspace_scope: "family" })).toMatchObject({
    conversation_id,
    conversation_id_source: "argument",
    totals: { workspace_id },
    reply_lines: ["There are no Claude Code sessions on your list yet."],
  });
  const error = 'There is no session "x" on the list.';
  expect(await get({ id: "x" }, { conversation_id })).toMatchObject({
    success: false,
    code: "not_found",
    error,
    reply_lines: [error],
    conversation_id,
  });
  expect(await list({ workspace_id: `${workspace_id}x` })).toMatchObject({
    near_candidates: [{ company_id: workspace_id, name: workspace_name }],
    near_candidates_truncated: false,
  });
});

test("a keyed delete is replayed, and its key fits no other call", async () => {
  const { chat, stop, remove } = await watchedWorld();
  const [one, key] = [chat().user("Go"), { idempotency_key: "k" }];
  await stop(one);
  for (const _ of [1, 2]) expect((await remove(one, key)).success).toBe(true);
  expect((await remove({ id: "other" }, key)).code).toBe("conflict");
});

test.each([false, true])("a newcomer is announced once across servers (modern: %s)", async (modern) => {
  const world = newWorld();
  const connect = async (name) => toolsOf(await world.agent({}, { name, modern }));
  const listeners = await Promise.all([connect("desk"), connect("desk")]);
  // A refusal records the client, and uses up no notice.
  for (const name of ["phone", "tablet"]) await (await connect(name)).get({ id: "x" });
  const results = await Promise.all([...listeners, ...listeners].map(({ list }) => list()));
  expect(results.flatMap(({ newly_connected = [] }) => newly_connected)).toEqual([
    { name: "phone" },
    { name: "tablet" },
  ]);
});

test.each([
  ["watch", 5],
  ["code", 0],
])("SESSIONWELL_TOOLS=%s offers %i well tools", async (tools, count) => {
  const { client } = await newWorld({ SESSIONWELL_TOOLS: tools }).agent();
  const names = (await client.listTools()).tools.map(({ name }) => name);
  expect(names.filter((name) => name.startsWith("well_"))).toHaveLength(count);
  expect(names.includes("execute_code")).toBe(tools === "code");
});
