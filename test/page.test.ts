import { createServer } from "node:http";
import { afterAll, afterEach, beforeEach, expect, test } from "vitest";
import { lazy } from "../src/core/timing.ts";
import { launchBrowser, look, openTab, servePage } from "./support/page.ts";
import { furnishChats, furnishWork } from "./support/page-scene.ts";
import { needs } from "./support/programs.ts";
import { listening } from "./support/services.ts";
import { Transcript } from "./support/transcripts.ts";
import { sharedWorld } from "./support/world.ts";

const MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>';
const shared = sharedWorld();
let [browser, page, tab] = [];

const open = lazy(async () => {
  [browser, page] = await Promise.all([launchBrowser(shared.world.userHome), servePage(shared.world)]);
  tab = await openTab(browser, page.link);
});
const chats = lazy(async () => furnishChats(shared.world));
const work = lazy(() => furnishWork(shared.world, shared.agent));

beforeEach((context) => {
  needs(context, "chromium", "git", "matplotlib");
  return open();
});
afterEach(() => expect(tab?.faults ?? []).toEqual([]));
afterAll(() => browser?.close());

const go = (...parts) => tab.evaluate((hash) => location.assign(hash), `#/${parts.join("/")}`);
const sees = (text) => tab.getByText(text).first().waitFor();

test("an empty home says what to do in each view, in both themes", async () => {
  expect(tab.url()).not.toContain("enter");
  for (const [view, advice] of [
    ["handoffs", "hand it off"],
    ["sessions", "sessionwell setup"],
    ["chats", "Start claude"],
  ]) {
    await go(view);
    await sees(advice);
  }
  await look(tab, "empty");
  const background = () => tab.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  await tab.emulateMedia({ colorScheme: "dark" });
  const dark = await background();
  await tab.emulateMedia({ colorScheme: "light" });
  expect(await background()).not.toBe(dark);
});

test("text stays text, and a session's HTML and SVG neither run nor load anything", async () => {
  await chats();
  const { session } = await work();
  const asked = [];
  const port = await listening(createServer(({ url }, reply) => reply.end(String(asked.push(url)))));
  const outside = `http://127.0.0.1:${port}`;
  const script = `<script>alert(1); top.document.title = "ran"</script>`;
  const files = {
    "page.html": `<meta http-equiv="refresh" content="0;${outside}/a"><h1>Report</h1>${script}<img src="${outside}/b"><a href="${outside}/c">on</a>`,
    "drawing.svg": `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">${script}<image href="${outside}/d"/></svg>`,
    "<b>odd %/#name.txt": MARKUP,
  };
  for (const [path, content] of Object.entries(files))
    await session.call("session_write_file", { path, content });
  await session.run(`print('${MARKUP}')`);
  const chat = new Transcript(shared.world).user(`Look at ${MARKUP}`).reply(MARKUP);
  const follow = (name) => tab.getByRole("link", { name }).click();

  await go("sessions", session.id, "files");
  await follow("page.html");
  await tab.frameLocator("iframe").getByRole("heading", { name: "Report" }).waitFor();
  await tab.frameLocator("iframe").getByText("on", { exact: true }).click();
  await follow("workdir");
  await follow("drawing.svg");
  await expect.poll(() => tab.getByAltText("drawing.svg").evaluate((image) => image.naturalWidth)).toBe(9);
  await follow("workdir");
  await look(tab, "files");
  for (const name of ["<b>odd %/", "#name.txt"]) await follow(name);
  await sees(MARKUP);
  for (const route of [
    ["sessions", session.id],
    ["chats", chat.id],
  ]) {
    await go(...route);
    await tab.locator(".outputs pre, p.said").getByText(MARKUP).first().waitFor();
    expect(await tab.locator("b").count()).toBe(0);
  }
  expect([asked, await tab.title()]).toEqual([[], "(1) Sessionwell"]);
});

test("a used link and a closed server each say what to do", async () => {
  await chats();
  const other = await openTab(browser, page.link);
  await other.getByText("You need a new link").waitFor();
  await other.goto(await page.anotherLink());
  await other.getByText("Waiting for you").waitFor();
  await page.end();
  await other.getByText("Run sessionwell open again").waitFor();
  expect(await other.locator(".row").count()).toBeGreaterThan(0);
});
