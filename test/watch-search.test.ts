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

test("a query may be typed as it is said, and chats with most of its words come last", async () => {
  const { chat, list } = await watchedWorld();
  const titled = chat({ at: LONG_AGO }).user("Go");
  titled.state({ type: "ai-title", aiTitle: "Fix the prefix bug in withBase" });
  const said = chat().user("Go").reply("I wrote retry_policies, and tried fixing two bugs with prefixes");
  const partly = chat().user("A prefix bug, prefix bug, prefix bug. Where is it? Add the fixture");
  const found = async (query, more) =>
    (await list({ query, ...more })).sessions.map((row) => [row.claude_code_session_id, row.match.missing]);
  for (const [query, ...chats] of [
    ["fixed withBase", titled],
    ["withbase's bugs", titled],
    ["the chat where we write the retry_policy", said],
    ["tries", said],
    ["that time we talked about retry_policy last week", said],
    ["when I added a fixture yesterday?", partly],
    ["where is it", partly],
    ["bugs fixed “prefix bug in”", titled],
    ['"fixed two"'],
    ["zebra prefix"],
    ["zebra yak prefix bug"],
  ])
    expect(await found(query), query).toEqual(chats.map(({ id }) => [id, undefined]));
  expect(await found("prefix bugs")).toHaveLength(3);
  const query = "where I fixed the prefix bug";
  const first = await list({ query, page_size: 2 });
  expect(idsOf(first)).toEqual([titled.id, said.id]);
  expect(first.sessions[1].match).toEqual({ in: "reply", snippet: expect.stringContaining("fixing") });
  expect(first.reply_lines[0]).toContain("3 sessions match, 1 of them only most of the words.");
  expect(await found(query, { cursor: first.next_cursor })).toEqual([[partly.id, ["fixed"]]]);
});

test("a query finds commands, cells' code and ids", async () => {
  const { chat, list } = await watchedWorld();
  const [session, handoff] = ["ses_0123abcd4567efgh", "hand_9876abcd5432efgh"];
  const [run, commit] = [`run_${session.slice(4)}1111222233334444`, "4be91c07d2".repeat(4)];
  const one = chat().user("Go");
  const other = chat().user(`Look at ${one.id}`);
  const long = (data) => ({ content: JSON.stringify({ ...data, output: "unsearched ".repeat(400) }) });
  other.tool("mcp__sessionwell__session_list", {}, long({ session, handoff }));
  one.tool("Bash", { command: "git commit -am walrus" }, { content: `[main ${commit.slice(0, 8)}] Go` });
  one.tool("mcp__sessionwell__execute_code", { code: "df.pivot_table()" }, long({ session, run }));
  one.tool("mcp__sessionwell__session_handoff", {}, long({ handoff }));
  one.tool("NotebookEdit", { notebook_path: "/a.ipynb", new_source: "sns.heatmap(df)" });
  one.user("<bash-input>make pelican</bash-input>");
  for (const [place, ...queries] of [
    ["command", "walruses", "pelican"],
    ["cell", "pivot_table", "heatmap"],
    ["id", session, session.slice(0, 9), run, handoff, commit, commit.slice(0, 6)],
  ])
    for (const query of queries)
      expect((await list({ query })).sessions, query).toMatchObject([
        { claude_code_session_id: one.id, match: { in: place } },
      ]);
  for (const query of [one.id, one.id.slice(0, 8)])
    expect(idsOf(await list({ query }))).toEqual([one.id, other.id]);
  expect(idsOf(await list({ query: "unsearched" }))).toEqual([]);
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
