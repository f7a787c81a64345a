import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { PNG } from "pngjs";
import { afterAll, afterEach, beforeEach, expect, test } from "vitest";
import { MB } from "../src/core/text.ts";
import { lazy } from "../src/core/timing.ts";
import { PART_BYTES } from "../src/features/sessions/downloads.ts";
import { allow } from "./support/grants.ts";
import { launchBrowser, look, openTab, servePage } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { listening } from "./support/services.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { Team } from "./support/team.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const PASSWORD = "Zq8-madeUp-7wXk2LmPv";
const MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>';
const shared = sharedWorld();
let [browser, page, tab] = [];

const open = lazy(async () => {
  [browser, page] = await Promise.all([launchBrowser(shared.world.userHome), servePage(shared.world)]);
  tab = await openTab(browser, page.link);
});
beforeEach((context) => {
  needs(context, "chromium", "git");
  return open();
});
afterEach(() => expect(tab?.faults ?? []).toEqual([]));
afterAll(() => browser?.close());

const go = (...parts) =>
  tab.evaluate((hash) => location.assign(hash), `#/sessions/${parts.map(encodeURIComponent).join("/")}`);
const sees = (text) => tab.getByText(text).first().waitFor();
const press = (name) => tab.getByRole("button", { name, exact: true }).first().click();
const widthOf = (image) => image.evaluate(({ naturalWidth }) => naturalWidth);
const post = (origin, fields, headers) =>
  fetch(new URL("/api/download", origin), { method: "POST", body: new URLSearchParams(fields), headers });

async function downloaded(from, path) {
  const [download] = await Promise.all([
    from.waitForEvent("download"),
    from.getByRole("button", { name: `Download ${path}` }).click(),
  ]);
  return { name: download.suggestedFilename(), text: readFileSync(await download.path(), "utf8") };
}

test("changes are compared, applied exactly as shown, and taken back", async () => {
  const inProject = (name) => join(shared.world.project, name);
  const project = () => ["a b.txt", "c.txt"].map((name) => readFileSync(inProject(name), "utf8"));
  for (const name of ["a b.txt", "c.txt"]) writeFileSync(inProject(name), "old\n");
  const session = await shared.agent.start({ name: "first fix" });
  const write = (where, path, content) => where.call("session_write_file", { path, content });
  await write(session, "c.txt", "shared\n");
  const other = await fork(shared.agent, await snapshot(session));
  await write(session, "a b.txt", `${MARKUP}\n`);
  await write(other, "a b.txt", "another way\n");
  await write(other, "new.txt", "more\n");

  await go(session.id, "changes");
  await sees(`+${MARKUP}`);
  await look(tab, "changes");
  await tab.getByLabel("Compare with").selectOption(other.id);
  await expect
    .poll(() => tab.locator(".changed summary").allTextContents())
    .toEqual(["a b.txt different", "c.txt the same", expect.stringMatching(/^new.txt only in /)]);
  await look(tab, "comparison");
  await tab.getByLabel("Compare with").selectOption("");

  await press("Apply…");
  await sees("Write 2 changes to");
  await look(tab, "plan");
  writeFileSync(inProject("c.txt"), "mine\n");
  await press("Write to the project");
  await sees("these have changed since the diff was shown: c.txt");
  await press("Apply…");
  await tab.getByRole("list", { name: "Conflicts" }).getByText("c.txt").waitFor();
  await look(tab, "conflict");
  await press("Review the other files");
  await sees("Write 1 change to");
  expect(project()).toEqual(["old\n", "mine\n"]);
  await write(session, "a b.txt", "never shown\n");
  await press("Write to the project");
  const applyId = await tab.getByRole("list", { name: "Applies" }).locator("code").textContent();
  expect(project()).toEqual([`${MARKUP}\n`, "mine\n"]);

  await tab.reload();
  await press("Take back…");
  await sees(`sessionwell apply --undo ${applyId}`);
  await look(tab, "take-back");
  await press("Take back");
  await sees("Took back 1 change.");
  expect(project()).toEqual(["old\n", "mine\n"]);
  const { tools } = await shared.agent.client.listTools();
  expect(tools.filter(({ name }) => name.includes("apply"))).toEqual([]);
  expect((await shared.world.cli(["call", "apply", "{}"])).stderr).toContain("There is no tool");
});

test("a change under a quoted name can be picked, and one that is left out is not compared", async () => {
  await allow(shared.world, "env", "DB_PASS");
  const [session, other] = [await shared.world.session({ DB_PASS: PASSWORD }), await shared.agent.start()];
  await session.value(`import os; _ = open(os.environ["DB_PASS"], "w").write("fresh")`);
  await go(session.id, "changes", other.id);
  await tab.locator(".changed summary", { hasText: "[masked DB_PASS] not compared" }).waitFor();
  await tab.getByRole("heading", { name: `Unnamed ${other.id.slice(-4)}` }).waitFor();

  await session.value(
    `for name in ['say "no".txt', "\\u2764\\ufe0f.txt", "unwanted.txt"]: _ = open(name, "w").write("fresh")`,
  );
  await go(session.id, "changes");
  await tab.getByLabel("Apply unwanted.txt").uncheck();
  await press("Apply 2…");
  await sees("Write 2 changes to");
  expect(await tab.locator(".diff .added").allTextContents()).toEqual(["+fresh", "+fresh"]);
  await press("Not now");
});

test("tables, reports and large pictures show, and load nothing from outside", async () => {
  const session = await shared.agent.start();
  const asked = [];
  const port = await listening(createServer(({ url }, reply) => reply.end(String(asked.push(url)))));
  const large = PNG.sync.write(new PNG({ width: 1100, height: 1000 }), { deflateLevel: 0 });
  expect(large.length).toBeGreaterThan(4 * MB);
  const svg = (padding) =>
    `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><!--${" ".repeat(padding)}--></svg>`;
  const rows = Array.from({ length: 250 }, (_, row) => `"Zürich;\r\n${row}";${row},5;${"x".repeat(600)}`);
  for (const [path, content] of Object.entries({
    "large.png": large,
    "large.svg": svg(4 * MB),
    "figures/a b.svg": svg(0),
    "out/look.css": "h1 { color: rgb(1, 2, 3) }",
    "out/report.html": `<link rel=stylesheet href=look.css><h1>Report</h1><img alt=near src="../figures/a%20b.svg">
      <img src="http://127.0.0.1:${port}/far.png"><a href="#end">down</a><p style="margin-top: 3000px" id=end>End</p>`,
    "sales.csv": Buffer.from(`town;sum;<b>note</b>\r\n${rows.join("\r\n")}\r\n`, "latin1"),
  }))
    await session.call("session_write_file", {
      path,
      content: Buffer.from(content).toString("base64"),
      encoding: "base64",
    });

  for (const [name, width] of Object.entries({ "large.png": 1100, "large.svg": 9 })) {
    await go(session.id, "files", "", name);
    await expect.poll(() => widthOf(tab.getByAltText(name))).toBe(width);
  }
  await go(session.id, "files", "", "sales.csv");
  await sees("The first 200 rows");
  await press("Show more");
  await tab.getByText("250 rows", { exact: true }).waitFor();
  expect(await tab.locator("th").allTextContents()).toEqual(["town", "sum", "<b>note</b>"]);
  expect((await tab.locator("tr:last-child td").allInnerTexts())[1]).toBe("249,5");
  await sees("Zürich;");
  await look(tab, "table");

  await go(session.id, "files", "out", "out/report.html");
  const frame = tab.frameLocator("iframe");
  await expect.poll(() => widthOf(frame.getByAltText("near"))).toBe(9);
  expect(await frame.locator("h1").evaluate((title) => getComputedStyle(title).color)).toBe("rgb(1, 2, 3)");
  await sees("1 linked file could not be shown");
  await look(tab, "report");
  await frame.getByRole("link").click();
  await frame.locator("#end:target").waitFor();
  expect(asked).toEqual([]);
});

test("every file of a long folder is reached, and downloads masked, under a safe name", async () => {
  await allow(shared.world, "env", "DB_PASS");
  const session = await shared.world.session({ DB_PASS: PASSWORD });
  await session.value(`import os
os.mkdir("many")
for n in range(205): open(f"many/{n:03}.txt", "w").close()
_ = open('.é"\\u202e.html', "w").write("a" * ${PART_BYTES - 5} + os.environ["DB_PASS"] + "b" * ${2 * PART_BYTES})`);
  await go(session.id, "files");
  const { name, text } = await downloaded(tab, '.é"');
  expect(name).toBe("_é__U+202E_.html");
  const runs = text.replaceAll(/a{9,}|b{9,}/g, (run) => `<${run.length}>`);
  expect(runs).toBe(`<${PART_BYTES - 5}>[masked DB_PASS]<${2 * PART_BYTES}>`);
  await sees('.é"<U+202E>.html');
  await look(tab, "files");
  await tab.getByRole("link", { name: "many/" }).click();
  await press("Show more");
  expect(await downloaded(tab, "many/204.txt")).toEqual({ name: "204.txt", text: "" });

  const token = await tab.evaluate(() => localStorage.getItem("sessionwell-token"));
  const fields = { token, session_id: session.id, path: "many/000.txt" };
  const apply = (headers) =>
    fetch(new URL("/api/tools/plan_apply", page.origin), {
      method: "POST",
      headers,
      body: JSON.stringify({ session_id: session.id, paths: [] }),
    });
  const authorization = `Bearer ${token}`;
  const plans = [apply({}), apply({ authorization, origin: "http://127.0.0.1:1" }), apply({ authorization })];
  expect((await Promise.all(plans)).map(({ status }) => status)).toEqual([401, 403, 200]);
  const answers = await Promise.all([
    post(page.origin, fields),
    post(page.origin, { ...fields, token: "" }),
    post(page.origin, fields, { origin: "null" }),
    post(page.origin, { ...fields, path: "../session.json" }),
    post(page.origin, { ...fields, path: "many" }),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([200, 401, 403, 403, 400]);
});

test("a team's page downloads within the token's workspaces, and never applies", async (context) => {
  needs(context, "bubblewrap");
  const world = newWorld();
  const team = await Team.start(world, { SESSIONWELL_PROJECT: world.project });
  const [ours, theirs] = [await team.workspace("Lab"), await team.workspace("Shop")];
  const token = await team.token("ann", [ours]);
  const session = await (await team.agent(token)).start();
  await session.value(`_ = open("big.txt", "w").write("x" * ${5 * MB})`);
  const fields = { session_id: session.id, path: "big.txt" };
  const answers = [
    await post(team.url, fields),
    await post(team.url, { ...fields, token: await team.token("eve", [theirs]) }),
  ];
  expect(answers.map(({ status }) => status)).toEqual([401, 404]);
  const [session_id, apply_id] = [session.id, "apply_none"];
  const outsider = await team.token("mallory", [theirs]);
  for (const [holder, name, input, code] of [
    [token, "plan_apply", { session_id, paths: [] }, "permission_denied"],
    [token, "apply", { session_id, apply_id }, "permission_denied"],
    [token, "take_back_apply", { apply_id }, "permission_denied"],
    [outsider, "file_part", fields, "not_found"],
    [outsider, "review_changes", { session_id }, "not_found"],
    [outsider, "session_stakes", { session_id }, "not_found"],
  ]) {
    const answer = await fetch(new URL(`/api/tools/${name}`, team.url), {
      method: "POST",
      headers: { authorization: `Bearer ${holder}` },
      body: JSON.stringify(input),
    });
    expect(await answer.json(), name).toMatchObject({ code });
  }

  const reader = await openTab(browser, new URL(`/#/sessions/${session.id}/files`, team.url).href);
  await reader.getByLabel("Your token").fill(await team.token("bob", [ours], { readOnly: true }));
  await reader.keyboard.press("Enter");
  expect((await downloaded(reader, "big.txt")).text.length).toBe(5 * MB);
  await reader.close();
});
