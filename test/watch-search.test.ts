import { expect, test } from "vitest";
import { idsOf, LONG_AGO, watchedWorld } from "./support/transcripts.ts";

test("a query finds words, titles, branches and changed paths, and no tool output", async () => {
  const { chat, list } = await watchedWorld();
  chat().user("Something else");
  const one = chat({ gitBranch: "fix/walrus" }).user("The café menu").reply("修复数据库连接 => done");
  one.tool("Edit", { file_path: "/src/basket.ts" }, { content: "tooloutput" });
  one.state({ type: "custom-title", customTitle: "Crème plan" });
  for (const [query, place, snippet] of [
    ["CAFE", "prompt", "The café menu"],
    ['"café menu"', "prompt", "The café menu"],
    ["数据库", "reply", "修复数据库连接 => done"],
    ["=>", "reply", "修复数据库连接 => done"],
    ["basket.ts", "file", "/src/basket.ts"],
    ["walrus", "branch", "fix/walrus"],
    ["crème".normalize("NFD"), "title", "Crème plan"],
  ]) {
    expect((await list({ query })).sessions, query).toMatchObject([
      { claude_code_session_id: one.id, match: { in: place, snippet } },
    ]);
  }
  for (const query of ["tooloutput", '"menu café"']) expect(idsOf(await list({ query }))).toEqual([]);
});

test("any text is a valid query", async () => {
  const { chat, list } = await watchedWorld();
  const one = chat().user("Plain words");
  const hostile = [
    '"',
    "'; drop table x; --",
    "NEAR(a b)",
    "a OR",
    "NOT",
    "text:x",
    "*",
    "^(",
    "\\",
    "%",
    "\0",
    "\ud800",
    "😀",
    "\u0301",
  ];
  for (const query of [...hostile, "z".repeat(50_000), "数".repeat(9000), "q-".repeat(5000)])
    expect(await list({ query }), query.slice(0, 20)).toMatchObject({ success: true, sessions: [] });
  for (const query of ["", "  "]) expect(idsOf(await list({ query }))).toEqual([one.id]);
});

test("the chat that asks is not its own best match", async () => {
  const { chat, list } = await watchedWorld();
  const asker = chat().user("walrus walrus").live("busy");
  expect((await list({ query: "walrus" })).reply_lines).toEqual([
    "No session matches, other than this chat itself.",
  ]);
  const other = chat({ at: LONG_AGO }).user("Go").reply("We once moved a walrus, among many other things");
  expect(idsOf(await list({ query: "walrus" }))).toEqual([other.id, asker.id]);
});

test("filters and pages leave the totals alone", async () => {
  const { chat, list } = await watchedWorld();
  const [old, fresh] = [chat({ at: LONG_AGO, cwd: "/home/ada/shop2" }).user("Old"), chat().user("New")];
  for (const [input, one] of [
    [{ since: "7d" }, fresh],
    [{ until: "2025-01-10" }, old],
    [{ project: "/home/ada/shop" }, fresh],
    [{ page_size: 1, cursor: (await list({ page_size: 1 })).next_cursor }, old],
  ]) {
    const page = await list(input);
    expect([idsOf(page), page.totals.sessions]).toEqual([[one.id], 2]);
  }
});
