import { describe, expect, onTestFinished, test, vi } from "vitest";
import { NewConnections } from "../src/features/conversations/new-connections.ts";
import { begin, send, toolCall } from "./support/http.ts";
import { beforeAllWithCode, sharedTeam } from "./support/team.ts";

const LINK = "https://claude.ai/code/session_01BBBBBBBBBBBBBBBBBBBBBB";

const shared = sharedTeam();
const ws = {};
const people = {};

/** Calls that share one conversation. */
async function chatOf(agent) {
  const { conversation_id } = await agent.call("session_list");
  const chat = (tool, input) => agent.call(tool, { conversation_id, ...input });
  chat.id = conversation_id;
  chat.handOff = async (input) => {
    const { ai_session_id, action_id, task_count } = await chat("get_ai_session_status");
    return chat("session_handoff", {
      ai_session_id,
      action_id,
      task_count,
      handoff_prompt: "Go on.",
      ...input,
    });
  };
  return chat;
}

const totalsOf = async (chat, input) =>
  (await chat("well_list_claude_code_sessions", input)).totals.workspace_id;

beforeAllWithCode(async () => {
  const { team } = shared;
  ws.group = await team.workspace("Group");
  ws.region = await team.workspace("Region", ws.group);
  ws.shop = await team.workspace("Shop", ws.region);
  ws.lab = await team.workspace("Lab");
  await team.workspace("Shops abroad");
  people.ada = await team.member("ada", [ws.group, ws.shop, ws.lab]);
  people.adaInLab = await team.member("ada", [ws.lab]);
  people.bob = await team.member("bob", [ws.lab, ws.shop], { modern: true });
  people.cy = await team.member("cy", [ws.shop]);
  people.reader = await team.member("di", [ws.shop], { readOnly: true });
});

describe("a write lands in exactly one workspace", () => {
  test.for([
    ["session_start", {}],
    ["execute_code", { code: "1" }],
    ["well_update_claude_code_session", { claude_code_session_id: LINK, watch_state: "watching" }],
    ["well_delete_claude_code_session", { claude_code_session_id: LINK }],
  ])("%s does not guess", async ([tool, input]) => {
    expect(await people.bob.call(tool, input)).toMatchObject({
      code: "workspace_required",
      choices: [
        { workspace_id: ws.lab, workspace_name: "Lab" },
        { workspace_id: ws.shop, workspace_name: "Shop" },
      ],
    });
  });

  test("the conversation remembers the last choice of a successful call", async () => {
    const chat = await chatOf(people.ada);
    expect(await totalsOf(chat)).toBe(ws.group);
    await chat("session_list", { workspace_id: ws.shop });
    expect(await chat("session_start", { workspace_id: ws.lab, language: "cobol" })).toMatchObject({
      ok: false,
    });
    expect(await totalsOf(chat)).toBe(ws.shop);
    const { run_id } = await chat("execute_code", { code: "1" });
    expect(await people.cy.call("run_inspect", { run_id })).toMatchObject({ ok: true });
    expect(await people.ada.call("execute_code", { code: "1" })).toMatchObject({
      code: "workspace_required",
    });

    const narrower = await shared.team.member("ada", [ws.lab, ws.group]);
    const input = { conversation_id: chat.id };
    expect(await narrower.call("session_start", input)).toMatchObject({
      code: "workspace_required",
      conversation_id: chat.id,
    });
    expect((await narrower.call("well_list_claude_code_sessions", input)).totals.workspace_id).toBe(ws.lab);
  });

  test("a watched session is changed only in its own workspace", async () => {
    const chat = await chatOf(people.ada);
    const update = (input) =>
      chat("well_update_claude_code_session", { claude_code_session_id: LINK, ...input });
    expect(await update({ watch_state: "watching", workspace_id: ws.shop })).toMatchObject({
      workspace_id: ws.shop,
    });
    expect(await update({ watch_state: "stopped", workspace_id: ws.lab })).toMatchObject({
      code: "not_found",
      error: expect.stringContaining(`It is in the workspace "Shop": pass workspace_id ${ws.shop}.`),
    });
    expect(await chat("well_list_claude_code_sessions")).toMatchObject({
      sessions: [{ workspace_id: ws.shop, watch_state: "watching" }],
      totals: { workspace_id: ws.shop, sessions: 1 },
    });
    expect((await people.cy.call("well_list_claude_code_sessions")).sessions).toEqual([]);
  });
});

test("family is the primary and its descendants at any depth, and an unseen parent is not named", async () => {
  const list = async (input) =>
    (await people.ada.call("well_list_workspaces", input)).workspaces.map((one) => [
      one.workspace_name,
      one.is_primary,
      one.parent_id,
    ]);
  expect(await list({ workspace_scope: "family" })).toEqual([
    ["Group", true, null],
    ["Shop", false, null],
  ]);
  expect(await list()).toHaveLength(3);
  const whole = await shared.team.member("ada", [ws.region, ws.group, ws.shop]);
  expect((await whole.call("well_list_workspaces", { workspace_scope: "family" })).workspaces).toMatchObject([
    { workspace_id: ws.region, parent_id: ws.group },
    { workspace_id: ws.shop, parent_id: ws.region },
  ]);
  const chat = await chatOf(people.ada);
  await chat("session_list", { workspace_id: ws.lab });
  expect(await totalsOf(chat, { workspace_scope: "family" })).toBe(ws.group);
  expect(
    await chat("well_list_workspaces", { workspace_scope: "family", workspace_id: ws.lab }),
  ).toMatchObject({ code: "not_found" });
});

test("near_candidates come only from what the caller may see", async () => {
  const near = async (agent) => (await agent.call("session_list", { workspace_id: "shops" })).near_candidates;
  expect(await near(people.ada)).toEqual([{ company_id: ws.shop, name: "Shop" }]);
  expect(await near(people.adaInLab)).toEqual([]);
  expect(
    (await people.ada.call("session_list", { workspace_id: "ws_00sh00ho00op0000" })).near_candidates,
  ).toEqual([]);
});

test("a newcomer to several workspaces is told once, to one of their members", async () => {
  const { team } = shared;
  const [north, south] = [await team.workspace("North"), await team.workspace("South")];
  const members = await Promise.all(
    [[north], [south], [south, north]].map((ids, at) => team.member(`m${at}`, ids)),
  );
  await (await team.member("eli", [north, south], { name: "Editor" })).call("session_list");
  await new NewConnections(team.db).note([south], "build-box");
  const told = async (agent) =>
    ((await agent.call("well_list_workspaces")).newly_connected ?? []).map(({ name }) => name);
  expect(await told(people.cy)).toEqual([]);
  expect((await Promise.all([...members, ...members].map(told))).flat().sort()).toEqual([
    "Editor",
    "build-box",
  ]);
});

test("newcomers are told oldest first, twenty at a time, and not into a connection that has dropped", async () => {
  const { team } = shared;
  const busy = await team.workspace("Busy");
  const token = await team.token("host", [busy]);
  const names = Array.from({ length: 21 }, (_, at) => `client-${at}`);
  const began = Date.now() - names.length;
  onTestFinished(() => void vi.useRealTimers());
  for (const [at, name] of names.entries()) {
    vi.setSystemTime(began + at);
    await new NewConnections(team.db).note([busy], name);
  }
  vi.useRealTimers();
  const [mcp, body] = [`${team.url}/mcp`, toolCall("well_list_workspaces")];
  const logged = team.log.length;
  // So that the request and the end of its connection are both there when the server looks.
  team.server.kill("SIGSTOP");
  const dropped = begin(mcp, { token });
  await new Promise((closed) =>
    dropped.on("close", closed).end(JSON.stringify(body), () => dropped.destroy()),
  );
  team.server.kill("SIGCONT");
  await expect.poll(() => team.log.slice(logged)).toMatch(/"status":499|well_list_workspaces/);
  const told = async () =>
    (await send(mcp, { token, body })).json.result.structuredContent.newly_connected.map(({ name }) => name);
  expect([await told(), await told()]).toEqual([names.slice(0, 20), names.slice(20)]);
});

describe("a conversation with sessions in two workspaces", () => {
  const work = {};
  beforeAllWithCode(async () => {
    work.chat = await chatOf(people.ada);
    for (const name of ["shop", "lab"]) {
      work[name] = (
        await work.chat("session_start", {
          workspace_id: ws[name],
          name: `of-${name}`,
          idempotency_key: name,
        })
      ).session_id;
      await work.chat("execute_code", { session_id: work[name], code: `in_${name} = 7` });
      await work.chat("execute_code", {
        session_id: work[name],
        language: "bash",
        code: `pytest tests_of_${name}`,
      });
    }
    work.handoff = await work.chat.handOff({ workspace_id: ws.shop });
    await work.chat("session_list", { workspace_id: ws.lab });
  });

  test("reads merge, and ids name their own workspace", async () => {
    expect((await work.chat("session_list")).sessions).toMatchObject([
      { session_id: work.lab, workspace_id: ws.lab, mine: true },
      { session_id: work.shop, workspace_id: ws.shop, mine: true },
    ]);
    const { snapshot_id } = await work.chat("session_snapshot", { session_id: work.shop });
    expect(await work.chat("session_snapshot", { action: "restore", snapshot_id })).toMatchObject({
      workspace_id: ws.shop,
    });
    expect(await people.adaInLab.call("session_snapshot", { action: "list" })).toMatchObject({
      snapshots: [],
      stored_bytes: 0,
    });
    expect(await work.chat("session_inspect", { session_id: work.shop })).toMatchObject({ ok: true });
  });

  test("a key is one person's, and replays only to a token that has its workspace", async () => {
    const input = { workspace_id: ws.lab, name: "of-lab", idempotency_key: "lab" };
    expect(await people.adaInLab.call("session_start", input)).toMatchObject({ session_id: work.lab });
    const write = { session_id: work.shop, path: "a", content: "", idempotency_key: "write" };
    expect(await people.ada.call("session_write_file", write)).toMatchObject({ size: 0 });
    expect(await people.adaInLab.call("session_write_file", write)).toMatchObject({ code: "conflict" });
    expect(await people.cy.call("session_write_file", { ...write, content: "x" })).toMatchObject({ size: 1 });
    const list = { action: "list", idempotency_key: "list" };
    expect((await people.ada.call("session_snapshot", list)).snapshots).not.toEqual([]);
    expect(await people.adaInLab.call("session_snapshot", list)).toMatchObject({ code: "conflict" });
  });

  test("a handoff holds one workspace's work, and only its author hears of the rest", async () => {
    expect(await (await chatOf(people.bob)).handOff()).toMatchObject({ code: "workspace_required" });
    expect(work.handoff).toMatchObject({
      workspace_id: ws.shop,
      observed: { sessions: [{ session_id: work.shop }], checks: [{ command: "pytest tests_of_shop" }] },
      warnings: expect.arrayContaining([expect.stringContaining('1 session in the workspace "Lab"')]),
    });
    const preview = await people.cy.call("session_resume", {
      handoff_id: work.handoff.handoff_id,
      preview: true,
    });
    expect(preview).toMatchObject({ workspace_id: ws.shop, author: "ada" });
    expect(JSON.stringify(preview)).not.toMatch(new RegExp(`Lab|[-_]lab\\b|${work.lab}|${ws.lab}`));
    const status = await people.adaInLab.call("get_ai_session_status", { ai_session_id: work.chat.id });
    expect(status.observed).toMatchObject({
      sessions: [{ session_id: work.lab }],
      checks: [{ command: "pytest tests_of_lab" }],
    });
  });

  test("a read-only token reads, and changes nothing", async () => {
    const { handoff_id } = work.handoff;
    const session_id = work.shop;
    const codeOf = async (tool, input) => (await people.reader.call(tool, input)).code;
    expect(await codeOf("session_inspect", { session_id })).toBeUndefined();
    expect(await codeOf("session_snapshot", { action: "list" })).toBeUndefined();
    expect(await codeOf("session_resume", { handoff_id, preview: true })).toBeUndefined();
    const before_run = (await people.reader.call("session_history", { session_id })).runs.at(-1).run_id;
    for (const [tool, input] of [
      ["session_snapshot", { action: "restore", before_run }],
      ["session_snapshot", { action: "restore", before_run, replace: true }],
      ["execute_code", { session_id, code: "1" }],
      ["session_stop", { session_id }],
      ["session_snapshot", { session_id }],
      ["session_resume", { handoff_id, fork: true }],
      ["well_update_claude_code_session", { claude_code_session_id: LINK, watch_state: "watching" }],
    ])
      expect(await codeOf(tool, input), tool).toBe("permission_denied");
  });

  test("a fork stays in the handoff's workspace, whatever the conversation chose", async () => {
    const chat = await chatOf(people.bob);
    await chat("session_list", { workspace_id: ws.lab });
    const { sessions } = await chat("session_resume", { handoff_id: work.handoff.handoff_id, fork: true });
    expect(sessions).toMatchObject([{ copy_of: work.shop, variables: expect.arrayContaining(["in_shop"]) }]);
    expect((await chat("session_list")).sessions.filter(({ mine }) => mine)).toMatchObject([
      { session_id: sessions[0].session_id, workspace_id: ws.shop },
    ]);
  });

  test("a colleague is offered the handoff, and takes over by its id", async () => {
    const { handoff_id } = work.handoff;
    const chat = await chatOf(people.cy);
    const run = (agent) => agent.call("execute_code", { session_id: work.shop, code: "in_shop" });
    expect(await run(people.cy)).toMatchObject({ result: "7", conversation_id_source: "fresh" });
    expect((await chat("session_resume")).candidates).toMatchObject([
      { handoff_id, author: "ada", workspace_id: ws.shop, state: "open" },
    ]);
    expect(await chat("session_resume", { handoff_id })).toMatchObject({ ai_session_id: chat.id });
    expect(await run(people.cy)).toMatchObject({
      result: "7",
      conversation_id: chat.id,
      conversation_id_source: "session",
    });
    expect(await run(people.ada)).toMatchObject({ result: "7", conversation_id_source: "fresh" });
    const held = async (one) =>
      (await one("session_list")).sessions.filter(({ mine }) => mine).map(({ session_id }) => session_id);
    expect(await held(chat)).toEqual([work.shop]);
    expect(await held(work.chat)).toContain(work.lab);
    expect(await held(work.chat)).not.toContain(work.shop);
  });
});
