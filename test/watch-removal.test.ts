import { rmSync } from "node:fs";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { safe } from "../src/features/watch/transcripts/words.ts";
import { filesHolding, filesUnder } from "./support/folders.ts";
import { idsOf, tokensOf, toolsOf, watchedWorld } from "./support/transcripts.ts";
import { ON_SQLITE } from "./support/world.ts";
import { CodexWriter } from "./support/writers/codex.ts";

const databaseFiles = (world) =>
  filesUnder(world.home).filter((path) => /\.(db|sqlite3?)(-wal|-shm)?$/.test(path));

test("a stopped row is frozen, and only such a row can be deleted", async () => {
  const { chat, get, stop, remove, update } = await watchedWorld();
  const one = chat().user("Go").reply("One").live("waiting");
  expect(await remove(one)).toMatchObject({
    success: false,
    code: "conflict",
    remedy: expect.stringContaining("well_update_claude_code_session"),
  });
  await stop(one);
  const frozen = { last_reply: "One", tokens: tokensOf(1, 2, 3, 4), activity: "unknown", waiting_for: null };
  expect(await get(one.reply("Two"))).toMatchObject(frozen);
  expect((await update(one, { watch_state: "watching" })).last_reply).toBe("Two");
  await stop(one);
  expect(await remove(one)).toMatchObject({ success: true, claude_code_session_id: one.id });
  for (const call of [remove, get, stop]) expect((await call(one)).code).toBe("not_found");
});

test("deleted text is in no byte of the home, and stays away until it is watched again", async () => {
  const { world, agent, chat, list, update, remove } = await watchedWorld(ON_SQLITE);
  const kept = chat().user("Other").reply("a");
  const one = chat({ gitBranch: "zqxwalrus" }).user("zqxwalrus").reply("zqxwalrus");
  one.tool("Bash", { command: "echo zqxwalrus" }, {});
  chat({ id: one.id, file: "agent-a.jsonl", isSidechain: true }).user("zqxwalrus").reply("zqxwalrus");
  await update(one, { watch_state: "stopped", title: "zqxwalrus", idempotency_key: "k" });
  expect(filesHolding(world.home, "xwalrus")).not.toEqual([]);
  await remove(one);
  const expectGone = async (list) => {
    one.user("zqxwalrus again").live("busy");
    const page = await list();
    expect([idsOf(page), page.totals.tokens]).toEqual([[kept.id], tokensOf(1, 2, 3, 4)]);
    expect(filesHolding(world.home, "xwalrus")).toEqual([]);
  };
  await expectGone(list);
  await agent.client.close();
  expect(databaseFiles(world)).not.toEqual([]);
  for (const path of databaseFiles(world)) rmSync(path);
  const rebuilt = toolsOf(await world.agent());
  await expectGone(rebuilt.list);
  expect((await rebuilt.update(one, { watch_state: "watching" })).tokens).toEqual(tokensOf(3, 6, 9, 12));
});

test("an older Codex chat is erased with its subagents' subagents", async () => {
  const { world, list, stop, remove } = await watchedWorld(ON_SQLITE);
  const top = new CodexWriter(world, { isLegacy: true }).prompt("Go").reply("Done");
  let parent = top;
  for (const depth of [1, 2, 3]) {
    const source = { subagent: { thread_spawn: { parent_thread_id: parent.id, depth } } };
    parent = new CodexWriter(world, { isLegacy: true, header: { source } });
    parent.prompt("zqxwalrus").reply("zqxwalrus");
  }
  const { sessions } = await list({ agent: "codex" });
  await stop(top);
  await remove(top);
  expect(filesHolding(world.home, "xwalrus")).toEqual([]);
  expect(sessions).toMatchObject([{ tokens: { output: 40 } }]);
});

test("erasing waits for another reader of the database", async () => {
  const { world, chat, stop, remove } = await watchedWorld(ON_SQLITE);
  const one = chat().user("zqxwalrus");
  await stop(one);
  const [other, observer] = [1, 2].map(
    () => new DatabaseSync(databaseFiles(world).sort()[0], { readOnly: true }),
  );
  other.exec("begin; select count(*) from watched_items");
  const removing = remove(one);
  await expect.poll(() => observer.prepare("select count(*) as n from watched_items").get().n).toBe(0);
  observer.close();
  other.exec("commit");
  other.close();
  await removing;
  expect(filesHolding(world.home, "xwalrus")).toEqual([]);
});

test("a secret is neither shown nor stored, wherever it is pasted", async () => {
  const { world, chat, get, list, update } = await watchedWorld();
  const body = "Zk3Qw9Lm2Xv7Rt5Yb8Nc1Hd4Fg6Js0Pa9UeT";
  const secret = `ghp_${body}`;
  const text = `use ${secret}`;
  const one = chat({ gitBranch: secret, cwd: "/home/ada/shop" })
    .user(`${"x ".repeat(50)}${text}`)
    .reply(text);
  one.state({ type: "ai-title", aiTitle: text }).tool("Bash", { command: text }, { content: text });
  one
    .tool("Write", { file_path: `/tmp/${secret}` }, {})
    .tool("TodoWrite", { todos: [{ content: text }] }, {});
  one.tool("AskUserQuestion", { questions: [{ question: text }] }).live("waiting", { waitingFor: text });
  chat({ id: one.id, file: "agent-a.jsonl", isSidechain: true }).user(text).reply(text);
  chat().user("Go").apiError(text);
  const replies = [await list(), await list({ query: "use" }), await get(one)];
  replies.push(await update(one, { title: text, idempotency_key: "k" }));
  expect(replies.map(({ success }) => success)).toEqual([true, true, true, true]);
  expect(JSON.stringify(replies)).not.toContain(body.slice(0, 8));
  for (const part of [body.slice(0, 8), body.slice(0, 8).toLowerCase()])
    expect(filesHolding(world.home, part)).toEqual([]);
});

test("a cut leaves no half of a secret, even after a long one has shrunk the text", () => {
  const shown = Array.from({ length: 200 }, (_, extra) => {
    const key = "MIIEvQIBADANBgkq".repeat(600).slice(0, 8100 + extra);
    const pem = ["-----BEGIN", `PRIVATE KEY-----\n${key}\n-----END`, "PRIVATE KEY-----"].join(" ");
    return safe(`${pem} then ghp_${"Zk3Qw9Lm2Xv7".repeat(3)} and so on`, 120);
  });
  expect(shown.filter((text) => text.includes("Zk3Q"))).toEqual([]);
  expect(shown[0]).toContain("and so on");
});
