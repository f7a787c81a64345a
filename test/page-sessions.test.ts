import { afterAll, afterEach, beforeEach, expect, test } from "vitest";
import { lazy } from "../src/core/timing.ts";
import { chatsOn } from "./support/chats.ts";
import { shellWithGit } from "./support/git.ts";
import { launchBrowser, look, openTab, servePage } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
let [browser, page, tab] = [];

const open = lazy(async () => {
  shellWithGit(shared.world, "git init -qb main; echo one > code.py; git add .; git commit -qm Start");
  [browser, page] = await Promise.all([launchBrowser(shared.world.userHome), servePage(shared.world)]);
  tab = await openTab(browser, page.link);
});
beforeEach((context) => {
  needs(context, "chromium", "git");
  return open();
});
afterEach(() => expect(tab?.faults ?? []).toEqual([]));
afterAll(() => browser?.close());

const go = (...parts) => tab.evaluate((hash) => location.assign(hash), `#/${parts.join("/")}`);
const sees = (text) => tab.getByText(text).first().waitFor();
const press = (name, within = tab) => within.getByRole("button", { name, exact: true }).first().click();
const rows = () => tab.locator(".row strong").allTextContents();
const refresh = () => tab.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

/** The drawn tree as text, with each branch in brackets. */
async function expectTree(selector, expected) {
  const read = (roots) => {
    const lineOf = (branch) =>
      [...branch.querySelectorAll(":scope > ol > li")]
        .flatMap((item) => [
          item.firstElementChild.querySelector("strong")?.textContent ?? item.firstElementChild.textContent,
          ...[...item.querySelectorAll(":scope > .branch")].map((one) => `[${lineOf(one)}]`),
        ])
        .join(", ");
    return roots.map(lineOf).join(" | ");
  };
  await refresh();
  await expect.poll(() => tab.locator(`${selector} > .branch`).evaluateAll(read)).toBe(expected);
}

test("the tree branches at a roll-back or an undo, and outlasts a stopped fork and a deleted snapshot", async () => {
  const session = await shared.agent.start({ name: "Études" });
  const save = (label, one = session) => snapshot(one, { label });
  const forkAs = async (name, { snapshot_id }) =>
    shared.agent.attach({
      started: await shared.agent.call("session_snapshot", { action: "restore", snapshot_id, name }),
    });
  const row = (label) => tab.locator(".snapshot", { has: tab.getByText(label, { exact: true }) });
  await save("A");
  const { run_id } = await session.run("x = 1");
  const b = await save("B");
  await go("sessions", session.id, "snapshots");
  await press("Roll back…", row("A"));
  await press("Roll back");
  await expectTree(".tree", "A, [B], This session is here");
  await press("Undo…");
  await press("Undo");
  await expectTree(".tree", "A, B, This session is here");
  expect(
    await session.call("session_snapshot", { action: "restore", before_run: run_id, replace: true }),
  ).toMatchObject({ replaced: true });
  await save("C");
  const middle = await forkAs("middle", b);
  await forkAs("child", await save("M", middle));
  await expectTree(".tree", "A, [B, [M, [child is here], middle is here]], C, This session is here");
  await look(tab, "snapshots");
  await middle.call("session_stop");
  await expectTree(".tree", "A, [B, [child is here]], C, This session is here");
  await press("Delete…", row("B"));
  await press("Delete");
  await sees("Deleted the snapshot.");
  await save("D");
  await expectTree(".tree", "A, [child is here], C, D, This session is here");

  await tab.getByRole("searchbox").fill("éTUD python");
  await expect.poll(rows).toEqual(["Études"]);
  await tab.getByRole("searchbox").fill("100%");
  await sees("No session matches");
  await tab.getByRole("heading", { name: "Études" }).waitFor();
  await tab.getByRole("searchbox").clear();
});

test("a roll-back changes the session whose page it is on, and no relative", async () => {
  const parent = await shared.agent.start({ name: "trunk" });
  await parent.value('stage = "saved"');
  const copy = await fork(shared.agent, await snapshot(parent, { label: "Fork point" }));
  await copy.value('stage = "in the fork"');
  await snapshot(copy, { label: "Fork's own" });
  async function rollBack(label, ...route) {
    for (const session of [parent, copy]) await session.value('stage = "later"');
    await go("sessions", ...route);
    if (route.length > 1) await tab.locator("dd", { hasText: route[0] }).waitFor();
    else await tab.getByRole("heading", { name: "All snapshots" }).waitFor();
    const row = tab.locator(".snapshot", { hasText: label });
    // The last roll-back's message would be taken for this one's. It may also have gone by itself.
    await tab.evaluate(() => document.querySelector(".toasts button")?.click());
    await row.getByRole("button", { name: "Roll back…" }).click();
    await row.getByRole("button", { name: "Roll back", exact: true }).click();
    await sees("Rolled the session back.");
    return [await parent.value("stage"), await copy.value("stage")];
  }
  expect(await rollBack("Fork point", copy.id, "snapshots")).toEqual(["'later'", "'saved'"]);
  expect(await rollBack("Fork's own", parent.id, "snapshots")).toEqual(["'in the fork'", "'later'"]);
  expect(await rollBack("Fork point", "snapshots")).toEqual(["'saved'", "'later'"]);
  for (const session of [copy, parent]) await session.call("session_stop");
});

test("a save counts every variable and keeps its label when busy, and Stop says what is at stake", async () => {
  const session = await shared.agent.start({ name: "crowded" });
  await session.run(
    'globals().update({f"measurement_number_{n}": n for n in range(404)}); open("code.py", "w").write("two"); open("new.env", "w").write("A=1")',
  );
  await go("sessions", session.id, "snapshots");
  await tab.getByRole("heading", { name: "crowded" }).waitFor();
  await press("Save…");
  await tab.keyboard.type("Many\n");
  await sees("Saved 404 variables");
  await session.begin('print("going", flush=True); __import__("time").sleep(600)');
  await press("Save…");
  await sees("A run is going.");
  await tab.keyboard.type("Too soon\n");
  const refusal = await tab.getByRole("dialog").getByRole("alert").textContent({ timeout: 60_000 });
  expect(refusal).toContain("Wait for its run to end, or cancel it");
  expect(await tab.getByLabel("Label, if you like").inputValue()).toBe("Too soon");
  await press("Not now");

  await press("Stop…");
  await tab.getByRole("checkbox").check();
  await expect
    .poll(() => tab.locator(".stakes").textContent())
    .toMatch(/A run is going.*404 variables.*1 private change.*lose 1 changed file that.*1 snapshot/);
  await look(tab, "stop");
  await press("Not now");
  await press("Stop…");
  expect(await tab.getByRole("checkbox").isChecked()).toBe(false);
  await press("Stop");
  await sees("Stopped the session.");
  await go("sessions", "snapshots");
  await sees("Many");
});

test("handoffs branch, and say what has changed and what could not be checked", async () => {
  const [one, two, three, forker] = chatsOn(shared.agent, 4);
  shellWithGit(shared.world, "for n in $(seq 150); do echo > a-long-name-for-a-changed-file-$n.txt; done");
  const session = await one.start({ name: "march-sales" });
  const a = await one.handOff({ summary_title: "A" });
  await two.resume(a);
  await three.resume(await two.handOff({ summary_title: "B", rules: ["Never push to main."] }));
  await three.call("execute_code", { session_id: session.id, code: "!npm() { true; }; npm test" });
  const c = await three.handOff({ summary_title: "C", awaiting_user: ["May I drop the returns?"] });
  await forker.resume(a, { fork: true });
  await forker.handOff({ summary_title: "D" });

  await go("handoffs", a.handoff_id);
  await expectTree(".workflow", "A, [D], B, C");
  expect(await tab.locator(".newest").allTextContents()).toEqual(["newest of its branch", "newest"]);
  await sees("has claimed this handoff");
  await sees("“march-sales” has run more code");
  expect(await tab.locator(".copyable").count()).toBe(0);

  await go("handoffs", c.handoff_id);
  for (const text of [
    "have not changed since",
    "Never push to main.",
    "May I drop the returns?",
    c.resume_phrase,
  ])
    await sees(text);
  await press("Copy the resume phrase");
  await expect.poll(() => tab.evaluate(() => navigator.clipboard.readText())).toBe(c.resume_phrase);
  await tab.getByRole("heading", { name: "Dirty files 150" }).waitFor();
  expect(await tab.locator(".dirty code").count()).toBe(150);
  const check = tab.locator("li", { hasText: "npm test" });
  expect(await check.locator(".badge").allTextContents()).toEqual(["passed"]);
  shared.world.write("project/code.py", "three");
  await refresh();
  await check.getByText("stale", { exact: true }).waitFor();
  await look(tab, "handoff");
  shellWithGit(shared.world, "mv .git ../moved.git");
  await refresh();
  await sees("The files could not be checked.");
  await check.getByText("may be stale").waitFor();
  expect(await tab.locator(".notice.good").count()).toBe(0);
  await look(tab, "unchecked");

  const pageOfTwo = (route) =>
    route.continue({ postData: { ...route.request().postDataJSON(), page_size: 2 } });
  await tab.route("**/handoff_list", pageOfTwo);
  await expectTree(".workflow", "C | D");
  await press("Show older handoffs");
  await expectTree(".workflow", "A, [D], B, C");
});
