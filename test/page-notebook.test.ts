import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, afterEach, beforeEach, expect, test } from "vitest";
import { lazy } from "../src/core/timing.ts";
import { auditEntries } from "../src/team/access/audit-list.ts";
import { launchBrowser, look, openTab, servePage } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { listening } from "./support/services.ts";
import { Team } from "./support/team.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
let [browser, tab] = [];

const open = lazy(async () => {
  const served = servePage(shared.world);
  browser = await launchBrowser(shared.world.userHome);
  tab = await openTab(browser, (await served).link);
});

beforeEach((context) => {
  needs(context, "chromium", "matplotlib", "pandas", "plotly");
  return open();
});
afterEach(() => expect(tab?.faults ?? []).toEqual([]));
afterAll(() => browser?.close());

const go = ({ id }, ...parts) =>
  tab.evaluate((hash) => location.assign(hash), ["#/sessions", id, ...parts].join("/"));
const sees = (text, place = tab) => place.getByText(text).first().waitFor();
const press = (name, place = tab) => place.getByRole("button", { name, exact: true }).first().click();
const follow = (name) => tab.getByRole("link", { name }).first().click();
const cell = (number) => tab.getByRole("article", { name: `Run ${number}`, exact: true });
const badges = () => tab.locator(".cell .badge").allTextContents();

test("cells show their outputs in order, download, and leave 404 variables to read", async () => {
  const session = await shared.agent.start({ name: "sales" });
  await session.run(`import pandas as pd, matplotlib.pyplot as plt, plotly.graph_objects as go
df = pd.DataFrame({"region": ["<b>north</b>", "south"], "total": [12.5, None]})
print("<b>first</b>"); display(df); plt.figure(figsize=(4, 2)); plt.plot([1, 2]); plt.show()
df.to_csv("sales.csv")
globals().update({f"v{n}": n * 7 for n in range(403)})
go.Figure(go.Bar(y=[3, 1], name="<img src=x>"))`);
  await go(session);
  await sees("<b>north</b>", tab.frameLocator("iframe[title=Output]"));
  await tab.locator(".plotly").scrollIntoViewIfNeeded();
  const chart = tab.frameLocator(".plotly iframe");
  // A frame that has just come into view can miss the first move.
  async function hovered() {
    await tab.mouse.move(0, 0);
    await chart.locator(".bars .point").first().hover({ force: true });
    return chart
      .locator(".hovertext")
      .waitFor({ timeout: 2000 })
      .then(
        () => true,
        () => false,
      );
  }
  await expect.poll(hovered, { timeout: 60_000 }).toBe(true);
  const reach = () =>
    Promise.allSettled([fetch("icon.svg", { mode: "no-cors" }), (async () => parent.document)()]).then(
      (all) => all.map(({ status }) => status),
    );
  expect(await chart.locator("body").evaluate(reach)).toEqual(["rejected", "rejected"]);
  const kinds = await tab.locator(".outputs > *").evaluateAll((all) => all.map(({ className }) => className));
  expect(kinds).toEqual(["stdout", "rich-frame", "picture", "rich-frame plotly"]);
  expect(await tab.locator(".cell b").count()).toBe(0);
  await cell(1).getByRole("link", { name: "sales.csv" }).waitFor();
  await look(tab, "notebook");

  const files = await session.call("session_files");
  for (const [label, name] of [
    ["notebook", "sales.ipynb"],
    ["script", "sales.py"],
    ["HTML", "sales.html"],
  ]) {
    const [download] = await Promise.all([tab.waitForEvent("download"), press(`Download as ${label}`)]);
    expect(download.suggestedFilename()).toBe(name);
    expect(readFileSync(await download.path(), "utf8")).toContain("to_csv");
  }
  expect((await session.call("session_files")).files).toEqual(files.files);

  await go(session, "variables");
  await sees("200 of 404 variables");
  await press("Columns and first rows of df");
  await tab.getByRole("row", { name: "0 <b>north</b> 12.5" }).waitFor();
  await look(tab, "variables");
  await press("Show more", tab.locator(".variables"));
  await sees("2814", tab.locator(".variables li", { hasText: "v402" }));
});

test("a running cell shows its rich outputs in order, and they reach no listener", async () => {
  const listener = createServer((_, reply) => reply.end());
  let connections = 0;
  listener.on("connection", () => connections++);
  const far = `http://127.0.0.1:${await listening(listener)}`;
  const ahead = `<link rel=preconnect href=${far}><iframe src=${far}></iframe>`;
  const session = await shared.agent.start();
  const { run_id } = await session.call("execute_code", {
    background: true,
    code: `import os, sys, time, plotly.graph_objects as go
def show(kind, text): display({kind: text}, raw=True)
go.Figure(go.Bar(y=[3]), dict(title='<a href="${far}" target="_self">away</a>', images=[dict(source="${far}/a.png")])).show()
print("between")
show("text/html", "<pre>\\n\\n\\nplain</pre><img src=${far}><style>@import '${far}';</style>${ahead}")
show("text/html", "<form><math><mtext></form><form><mglyph><style></math>${ahead}")
show("image/svg+xml", '<svg><image href="${far}"/></svg>')
show("text/markdown", "![far](${far}) ${ahead}")
print("\\r40%", end="", file=sys.stderr, flush=True)
while not os.path.exists("go"): time.sleep(0.05)`,
  });
  await go(session);
  await sees("40%", cell(1).locator(".outputs"));
  await sees("Picture: far", cell(1).locator(".outputs"));
  const kinds = await tab.locator(".outputs > *").evaluateAll((all) => all.map(({ className }) => className));
  expect(kinds.filter((kind) => kind !== "stderr").join()).toBe(
    "rich-frame plotly,stdout,rich-frame,rich-frame,picture,markdown",
  );
  const frames = tab.locator("iframe[title=Output]");
  await sees("plain", frames.first().contentFrame());
  await frames.last().contentFrame().locator("math").waitFor({ state: "attached" });
  expect(await frames.last().contentFrame().locator("link, iframe").count()).toBe(0);
  await tab.locator(".plotly").scrollIntoViewIfNeeded();
  const chart = tab.frameLocator(".plotly iframe");
  await sees("away", chart);
  await chart.getByText("away").click({ force: true });
  await session.call("session_write_file", { path: "go", content: "" });
  await session.finish(run_id);
  await sees("ok", cell(1).locator("header"));
  expect(connections).toBe(0);
});

test("the person runs a cell, undoes and forks, and the agent hears of it once", async () => {
  const session = await shared.agent.start();
  await session.run("x = 1 / 1");
  await go(session);
  await cell(1).waitFor();
  const isSaved = async () => (await session.call("session_inspect")).checkpoint_at;
  await expect.poll(isSaved, { timeout: 20_000 }).not.toBeNull();
  await tab.getByLabel("Code to run").pressSequentially("x = 4 / 2; x");
  await tab.keyboard.press("Shift+Enter");
  await sees("2.0", cell(2).locator(".outputs"));
  expect((await session.run("x")).meanwhile).toMatch(/a person on the page ran code.*x = 4 \/ 2/);
  expect((await session.run("x")).meanwhile).toBeUndefined();

  await press("Undo to here…", cell(1));
  await press("Undo to here", cell(1));
  await sees("undone", cell(4));
  expect(await session.value("x")).toBe("1.0");
  await press("Redo…");
  await press("Redo");
  await sees("Took the undo back.");
  expect(await session.value("x")).toBe("2.0");
  await press("Fork from here", cell(1));
  await sees("This is a fork from just after run 1.");
  const session_id = tab.url().split("/").at(-1);
  expect((await shared.agent.call("execute_code", { session_id, code: "x" })).result).toBe("1.0");
});

test("a long queue keeps its running cell, which is followed to its end, and all runs can be found", async () => {
  const session = await shared.agent.start();
  await session.begin(`import os, time
for n in range(100): print("line", n)
while not os.path.exists("go"): time.sleep(0.05)
for n in range(100, 200): print("line", n)
"the result"`);
  let last = "";
  for (let number = 2; number <= 25; number++)
    last = (await session.call("execute_code", { code: `step_${number} = 0`, background: true })).run_id;
  await go(session);
  await sees("is running, and 24 are queued");
  expect(await badges()).toEqual(["running", ...Array(24).fill("queued")]);
  await sees("line 99");
  await look(tab, "queue");
  await go(session, "runs", "10");
  await sees("line 99");
  await session.call("session_write_file", { path: "go", content: "" });
  await session.finish(last);
  await sees("ok", cell(1).locator("header"));
  await sees("the result", cell(1).locator(".outputs"));
  const hidden = (box) => box.scrollHeight - box.scrollTop - box.clientHeight;
  expect(await cell(1).locator(".stdout").evaluate(hidden)).toBeLessThan(8);

  await follow("Latest");
  await cell(25).waitFor();
  await follow("Earlier");
  await cell(1).waitFor();
  await tab.getByLabel("Search the code").fill("STEP_17");
  await expect.poll(badges).toHaveLength(1);
  await tab.reload();
  await follow("Show in its place");
  await cell(16).waitFor();
  expect(await tab.getByLabel("Search the code").inputValue()).toBe("");
});

test("a cancel that kills the worker says what is lost", async () => {
  const session = await shared.agent.start();
  await session.run("import signal, time\nkept = 1\nrows = (n for n in range(9))");
  await session.call("session_snapshot");
  await session.begin('signal.signal(signal.SIGINT, signal.SIG_IGN); print("deaf"); time.sleep(600)');
  await go(session);
  await sees("deaf", cell(2).locator(".outputs"));
  await press("Cancel run 2");
  await sees(/ignored the interrupt.*are lost: rows\./);
  await sees("lost", cell(2).locator("header"));
  await go(session, "variables");
  await sees("rows", tab.locator(".variables section"));
  expect(await tab.locator(".variables .name").allTextContents()).toEqual(["kept"]);
  expect((await session.run("kept")).recovered.skipped_variables).toMatchObject([{ name: "rows" }]);
});

test("on a team, a reader sees cells and masked rows, and only a writer runs one", async (context) => {
  needs(context, "bubblewrap");
  const team = await Team.start(newWorld({ SESSIONWELL_ALLOW_ENV: "WORD", WORD: "a-granted-value" }));
  const workspace = await team.workspace("Research");
  const [writer, reader] = [
    await team.token("writer", [workspace]),
    await team.token("reader", [workspace], { readOnly: true }),
  ];
  const session = await (await team.agent(writer)).start();
  const ask = async (token, name, input) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const body = JSON.stringify({ session_id: session.id, ...input });
    return (await fetch(new URL(`/api/tools/${name}`, team.url), { method: "POST", headers, body })).json();
  };
  const code = `import os, pandas as pd
df = pd.DataFrame({"word": [os.environ["WORD"], "plain"]})
for n in range(100_000): print(n)`;
  expect(await ask(reader, "run_cell", { code })).toMatchObject({ code: "permission_denied" });
  const { run_id } = await ask(writer, "run_cell", { code });
  await session.finish(run_id);
  const trail = await auditEntries(team.db, { workspace }, 100);
  expect(trail.filter(({ via }) => via === "page")).toMatchObject([{ subject: run_id }]);
  expect((await ask(reader, "notebook_cells")).cells).toMatchObject([
    { code, verdict: "OK", by: { person: "writer", via: "page" } },
  ]);
  const rows = async () => (await ask(reader, "frame_rows", { variable: "df" })).rows;
  const masked = expect.not.stringContaining("a-granted-value");
  await expect.poll(rows).toEqual([
    ["", "word"],
    ["0", masked],
    ["1", "plain"],
  ]);

  const { outputs, ending } = await ask(reader, "notebook_outputs", { run_id });
  expect([outputs[0].text.slice(0, 4), ending[0].text.slice(-6)]).toEqual(["0\n1\n", "99999\n"]);
  const whole = await ask(reader, "notebook_outputs", { run_id, most: 90 });
  expect([whole.outputs[0].text.split("\n").length, whole.ending]).toEqual([100_001, undefined]);
  const { headers } = await fetch(new URL("/chart.html", team.url), { method: "HEAD" });
  expect(headers.get("content-security-policy")).toMatch(/^sandbox allow-scripts; default-src 'none'/);
});
