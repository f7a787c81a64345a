import { spawn } from "node:child_process";
import { rmSync } from "node:fs";
import { afterAll, afterEach, beforeEach, expect, test } from "vitest";
import { lazy } from "../src/core/timing.ts";
import { costText } from "../src/features/watch/costs/cost.ts";
import { Laptop, personOn } from "./support/laptops.ts";
import { launchBrowser, look, openTab, servePage } from "./support/page.ts";
import { furnishChats } from "./support/page-scene.ts";
import { needs } from "./support/programs.ts";
import { sharedTeam } from "./support/team.ts";
import { LONG_AGO, Transcript, usageOf } from "./support/transcripts.ts";
import { sharedWorld } from "./support/world.ts";
import { WRITERS } from "./support/writers/all.ts";

// Far from UTC, so that a day taken in the wrong zone shows.
const ZONE = "Pacific/Kiritimati";
const shared = sharedWorld();
const server = sharedTeam();
let [browser, page, tab] = [];

const open = lazy(async () => {
  [browser, page] = await Promise.all([launchBrowser(shared.world.userHome), servePage(shared.world)]);
  tab = await openTab(browser, "about:blank");
  const devtools = await tab.context().newCDPSession(tab);
  await devtools.send("Emulation.setTimezoneOverride", { timezoneId: ZONE });
  await tab.goto(page.link);
});
const chats = lazy(async () => furnishChats(shared.world));

beforeEach((context) => {
  needs(context, "chromium");
  return open();
});
afterEach(() => expect(tab?.faults ?? []).toEqual([]));
afterAll(() => browser?.close());

const go = (...parts) => tab.evaluate((hash) => location.assign(hash), `#/${parts.join("/")}`);
const sees = (text) => tab.getByText(text).first().waitFor();
const press = (name) => tab.getByRole("button", { name, exact: true }).first().click();
const clipboard = () => tab.evaluate(() => navigator.clipboard.readText());
const rows = () => tab.locator(".row strong").allTextContents();

const choose = (label, option) => tab.getByLabel(label, { exact: true }).selectOption({ label: option });

test("old chats of every agent are reached, and each figure is the command's", async () => {
  const { world } = shared;
  for (const [index, Writer] of WRITERS.entries())
    new Writer(world, { cwd: `/home/me/old${index}`, at: Date.parse(`2021-0${index + 1}-15T11:00Z`) })
      .prompt("Tidy up")
      .reply("Tidied.", { input: 4000, output: 500, cache_read: 60_000 });
  new Transcript(world, { at: Date.parse("2021-02-28T11:00Z") })
    .user("Price it")
    .reply("Priced.", { model: "claude-opus-4-7", usage: usageOf(9, 90_000, 3000, 7) });
  await press("Show all time");
  const shown = () =>
    tab
      .locator(".usage :is(tbody, tfoot) tr")
      .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));
  async function expectTheCommands(by, flags, names) {
    await choose("Rows", `By ${by}`);
    const args = ["usage", "--by", by, ...flags];
    await sees(new RegExp(`^sessionwell ${args.join(" ")}$`));
    const { rows, totals } = JSON.parse((await world.cli([...args, "--json"], { env: { TZ: ZONE } })).stdout);
    const cells = (name, { tokens, ...cost }) => {
      const counts = Object.values(tokens);
      return [
        name,
        ...[...counts, counts.reduce((a, b) => a + b)].map((count) => count.toLocaleString("en")),
        costText(cost),
      ];
    };
    expect(rows.map((row) => row[by]).sort()).toEqual(names);
    const expected = (by === "day" ? rows.reverse() : rows).map((row) => cells(row[by], row));
    await expect.poll(shown).toEqual([...expected, cells("Total", totals)]);
  }
  await expectTheCommands("agent", [], ["claude-code", "codex", "gemini"]);
  await look(tab, "all-time");
  await choose("Period", "Since a date");
  await tab.getByLabel("Since", { exact: true }).fill("2021-03-01");
  await expectTheCommands("day", ["--since", "2021-03-01"], ["2021-03-01", "2021-03-16"]);
  await choose("Period", "14 days");
});

test("chats appear by themselves, waiting ones first, with gauges and a chart", async () => {
  await chats();
  await sees("permission prompt: Bash: npm run migrate");
  await tab.locator(".legend").getByText("/home/me/billing-api").waitFor();
  await expect.poll(() => tab.title()).toBe("(1) Sessionwell");
  await expect
    .poll(async () => (await rows()).slice(0, 2))
    .toEqual(["Move checkout to the new payments API", "Why did March sales dip?"]);
  await expect.poll(() => tab.getByRole("progressbar").first().getAttribute("value")).toBe("82");
  await expect.poll(() => tab.locator(".day").count()).toBe(14);
  expect(await tab.locator(".row .meta").first().textContent()).toMatch(/\$\d+\.\d\d/);
  await look(tab, "chats");
  await tab.locator(".row").first().click();
  await sees("src/payments/adapter.ts");
  await sees("at list prices");
  await look(tab, "chat");
});

test("a phone reaches the chart, keeps its place in the list, and shows how a reply ends", async () => {
  await chats();
  new Transcript(shared.world, { at: Date.now() - 99 * 86_400_000 })
    .user("Oldest")
    .reply(`${"Lengthy words. ".repeat(40)}Shall I go on?`);
  await tab.setViewportSize({ width: 360, height: 500 });
  await go("chats");
  await tab.getByRole("link", { name: "Tokens by day" }).click();
  await tab.locator(".chosen .chart").waitFor();
  await tab.keyboard.press("Escape");
  const row = tab.locator(".row", { hasText: "Oldest" });
  await expect.poll(() => row.locator(".excerpt").textContent()).toMatch(/^…(Lengthy|words).{50,80}go on\?$/);
  await row.click();
  await tab.getByRole("heading", { name: "Oldest" }).waitFor();
  await tab.locator(".back").click();
  await row.and(tab.locator(":focus")).waitFor();
  expect((await row.boundingBox()).y).toBeLessThan(500);
  await tab.setViewportSize({ width: 1280, height: 800 });
});

test("a chat's open question shows, and so do the words that a match lacks", async () => {
  const asking = new Transcript(shared.world).user("Tidy the schema");
  asking.reply("Shall I drop the table? It has no rows.").live("idle");
  await go("chats", asking.id);
  await tab.locator(".notice", { hasText: "It asks: Shall I drop the table?" }).waitFor();
  await sees("Asking you");
  await tab.getByRole("searchbox").fill("tidied schemas zebra");
  await sees("Without: zebra");
  await look(tab, "question");
  await tab.getByRole("searchbox").clear();
  asking.user("No");
});

test("a chat at its usage limit shows so, with its reset", async () => {
  const limited = new Transcript(shared.world).user("Count the refunds");
  const quotaLimits = { resetsAt: Math.floor(Date.now() / 1000) + 5400 };
  limited.reply("No more.", { isApiErrorMessage: true, error: "rate_limit", quotaLimits });
  await go("chats", limited.id);
  const row = tab.locator(".row", { hasText: "It hit its usage limit, which resets in 1 h" });
  await row.locator(".badge", { hasText: "limit" }).waitFor();
  await expect.poll(() => tab.locator(".notice.warn", { hasText: "usage limit" }).count()).toBe(1);
});

test("a chat is found, read, copied, stopped, removed and put back by keyboard alone", async () => {
  const { ended } = await chats();
  const focus = async (name) => {
    const button = tab.getByRole("button", { name });
    await button.waitFor();
    while (!(await button.evaluate((element) => element === document.activeElement)))
      await tab.keyboard.press("Tab");
    await tab.keyboard.press("Enter");
  };
  await tab.keyboard.press("/");
  await tab.keyboard.type("onboarding");
  await expect.poll(rows).toEqual(["Rewrite the onboarding guide"]);
  for (const key of ["ArrowDown", "Enter"]) await tab.keyboard.press(key);
  await sees("four pages became two");
  await focus("Copy the resume command");
  await expect.poll(clipboard).toBe(`cd /home/me/handbook && claude --resume ${ended.id}`);
  await tab.keyboard.press("Shift+Tab");
  await focus("Stop watching");
  await focus("Remove…");
  await focus(/^Remove$/);
  await sees("No chat has most of those words");
  await tab.getByRole("button", { name: "Put back" }).and(tab.locator(":focus")).waitFor();
  await look(tab, "removed");
  await tab.reload();
  await sees("No chat has most of those words");
  expect(await tab.getByRole("searchbox").inputValue()).toBe("onboarding");
  await focus("Put back");
  await tab.locator(".dialogue").getByText("four pages became two").waitFor();
  await tab.locator(".detail:focus").waitFor();
  await expect.poll(rows).toEqual(["Rewrite the onboarding guide"]);
  await tab.getByRole("searchbox").clear();
});

test("a chat reads whole and in one order, and continues in the agent that is picked", async () => {
  const [long, script] = [`${"A long prompt. ".repeat(2000)}The end.`, "for f in *; do\n  wc $f\ndone"];
  const chat = new Transcript(shared.world, { at: LONG_AGO }).user(long);
  chat
    .tool("Bash", { command: script }, { content: "3" })
    .reply("**Counted** <b>them</b>:\n\n- one\n- `two`");
  for (let turn = 0; turn < 30; turn++)
    chat.user(`Step ${turn}`).tool("Bash", { command: `echo ${turn}` }, { content: "" });
  await go("chats", chat.id);
  await tab.locator(".dialogue").getByText("Counted").waitFor();
  await tab.locator(".dialogue .command").first().scrollIntoViewIfNeeded();
  await look(tab, "dialogue");
  await press("Read all 30,008 characters");
  await press("Show later");
  const texts = () => tab.locator(".dialogue > :not(.reply) > :nth-child(2)").allTextContents();
  const all = [
    long,
    script,
    ...Array.from({ length: 30 }, (_, turn) => [`Step ${turn}`, `echo ${turn}`]).flat(),
  ];
  await expect.poll(texts).toEqual(all);
  const command = tab.locator(".dialogue .command").first();
  expect(await command.locator("pre").innerText()).toBe(script);
  expect(await command.locator("time").textContent()).toMatch(/10 Jan 2025.*23:00:00/);
  expect(await tab.locator(".reply .markdown :is(strong, li, b)").allTextContents()).toEqual([
    "Counted",
    "one",
    "two",
  ]);
  await choose("Order", "Newest first");
  await expect.poll(texts).toEqual(all.toReversed().slice(0, 50));
  await press("Show earlier");
  await expect.poll(async () => (await texts()).slice(0, -1)).toEqual(all.toReversed().slice(0, -1));
  await choose("Show", "Commands");
  await expect.poll(texts).toEqual(all.filter((_, index) => index % 2).reverse());

  chat.tool("Bash", { command: "true; ".repeat(400) });
  await tab.locator(".dialogue .command", { hasText: "Only its start is indexed" }).waitFor();

  await choose("Continue in", "Gemini CLI");
  await press("Copy the continue command");
  await expect.poll(clipboard).toBe(`sessionwell continue ${chat.id} --in gemini`);
});

test("an unreadable transcript is warned of, in the list and over the totals", async () => {
  const name = "rollout-2021-01-01T00-00-00-01770000-0000-7000-8000-000000000000.jsonl.zst";
  const path = shared.world.write(`user/.codex/sessions/2021/01/01/${name}`, "This is not packed.");
  await go("chats");
  for (const pane of [".list", ".detail"])
    await tab
      .locator(`${pane} .notice.warn`, { hasText: `1 transcript could not be read, such as ${path}` })
      .waitFor();
  rmSync(path);
  await expect.poll(() => tab.locator(".list .notice.warn").count()).toBe(0);
});

test("110 waiting chats show as 110, and the list reaches them all", async () => {
  await chats();
  const { world } = shared;
  for (let count = 1; count < 110; count++) {
    // A process stands in for each running agent. Its arguments make it end with the world.
    const { pid } = spawn("sh", ["-c", "read line", `${world.root}/`]);
    new Transcript(world).user(`Task ${count}`).live("waiting", { pid, waitingFor: "permission prompt" });
  }
  await go("chats");
  await expect.poll(() => tab.title()).toBe("(110) Sessionwell");
  expect(await tab.locator(".top .count").textContent()).toBe("110");
  for (const count of [100, 110]) {
    await tab.locator(".list .more").click();
    await expect.poll(() => tab.locator(".row.waiting").count()).toBe(count);
  }
});

test("a team's page gives the phrase to say, and a removed chat comes back from its laptop", async () => {
  const person = await personOn(server.team);
  const laptop = new Laptop(server.team, person);
  const chat = laptop
    .chat({ at: LONG_AGO })
    .user("Count the rows")
    .tool("Bash", { command: "wc -l" }, { content: "3" });
  chat.reply("**Three** rows, in `data.csv`.");
  await laptop.once("--text");
  await tab.close();
  tab = await openTab(browser, server.team.url);
  await tab.getByLabel("Your token").fill(person.token);
  await tab.keyboard.press("Enter");
  expect(await tab.locator(".row .excerpt").textContent()).toBe("Three rows, in data.csv.");
  await tab.locator(".row").click();
  await sees(`Carry on the chat ${chat.id} with session_resume.`);
  await choose("Order", "Newest first");
  const said = () => tab.locator(".dialogue > * > :nth-child(2)").allTextContents();
  const all = ["Three rows, in data.csv.", "wc -l", "Count the rows"];
  await expect.poll(said).toEqual(all);
  await look(tab, "team-chat");
  for (const name of ["Stop watching", "Remove…", "Remove", "Put back"]) await press(name);
  await sees("The chat is back on your list.");
  await laptop.once("--text");
  await expect.poll(said).toEqual(all);
  expect(await person.agent.call("session_resume", { chat_id: chat.id })).toHaveProperty("handoff_id");
});
