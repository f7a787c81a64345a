import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Chat } from "./support/chats.ts";
import { launchBrowser, openTab, servePage } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { listening } from "./support/services.ts";
import { rollingBack, snapshot } from "./support/snapshots.ts";
import { steadyPostgres } from "./support/stores.ts";
import { Team } from "./support/team.ts";
import { Transcript } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

const newDatabase = steadyPostgres();

/** Ends TLS on loopback, and answers with a page of its own while the server is down, as real proxies do. */
async function tlsProxy(world, upstream) {
  const [cert, key] = [join(world.root, "cert.pem"), join(world.root, "key.pem")];
  const options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=proxy".split(" ");
  execFileSync("openssl", [...options, "-out", cert, "-keyout", key], { stdio: "ignore" });
  const proxy = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (asked, reply) => {
    const { method, headers, url } = asked;
    const onward = request(upstream() + url, { method, headers, agent: false }, (answer) =>
      answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
    );
    asked
      .pipe(onward)
      .on("error", () =>
        reply.headersSent ? reply.destroy() : reply.writeHead(502).end("<h1>Bad gateway</h1>"),
      );
  });
  return `https://127.0.0.1:${await listening(proxy)}`;
}

/** The header's parts that are cut short, off the screen or on top of another. */
function clashes() {
  const parts = [...document.querySelectorAll(".top .brand, .top a, .top button")];
  return parts
    .filter((part) => {
      const box = part.getBoundingClientRect();
      const meets = (other) =>
        box.left < other.right &&
        other.left < box.right &&
        box.top + 2 < other.bottom &&
        other.top + 2 < box.bottom;
      const isCovered = parts.some((other) => other !== part && meets(other.getBoundingClientRect()));
      return isCovered || part.scrollWidth > part.clientWidth + 1 || box.right > innerWidth;
    })
    .map((part) => part.textContent);
}

test("a team's page works on PostgreSQL behind a TLS proxy, through a restart and a freeze", async (context) => {
  needs(context, "chromium", "bubblewrap", "openssl");
  const world = newWorld({ SESSIONWELL_DATABASE_URL: await newDatabase(context) });
  const address = await tlsProxy(world, () => team.url);
  const team = await Team.start(world, { SESSIONWELL_PUBLIC_URL: address });
  const research = await team.workspace("Research");
  const token = await team.token("a-member-with-a-long-name", [research]);
  const session = await (await team.agent(token)).start({ name: "forecast" });
  await session.value('print("made", 6 * 7)');
  const browser = await launchBrowser(world.userHome);
  context.onTestFinished(() => browser.close());
  const tab = await openTab(browser, `${address}/#/sessions/${session.id}`, { ignoreHTTPSErrors: true });
  const outage = tab.getByText("not answering").first();

  await tab.getByLabel("Your token").fill(token);
  await team.stop();
  await tab.keyboard.press("Enter");
  await outage.waitFor();
  await team.serve();
  await tab.getByText("made 42").waitFor();

  await tab.getByLabel("Code to run").fill('open("sum.txt", "w").write("42")');
  await tab.keyboard.press("Shift+Enter");
  await tab.getByRole("link", { name: "sum.txt" }).click();
  const [download] = await Promise.all([
    tab.waitForEvent("download"),
    tab.getByRole("button", { name: "Download sum.txt" }).first().click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toBe("42");

  team.server.kill("SIGSTOP");
  await outage.waitFor().finally(() => team.server.kill("SIGCONT"));
  await outage.waitFor({ state: "detached" });

  for (const size of [14, 28]) {
    await tab.addStyleTag({ content: `:root { font-size: ${size}px }` });
    for (const width of [360, 560, 600, 640, 820]) {
      await tab.setViewportSize({ width, height: 700 });
      expect(await tab.evaluate(clashes), `${size} px text in ${width} px`).toEqual([]);
    }
  }
  for (const view of ["Handoffs", "Needs you"]) {
    await tab.getByRole("link", { name: view }).first().click();
    await tab.locator(".list .empty").waitFor();
    await expect.poll(() => tab.getByRole("alert").count()).toBe(0);
  }

  const chatOf = async (name) => new Chat(await team.agent(await team.token(name, [research])));
  const [author, claimer] = [await chatOf("author"), await chatOf("claimer")];
  const handoff = await author.handOff({ summary_title: "Half done" });
  await claimer.resume(handoff);
  await tab.goto(`${address}/#/handoffs/${handoff.handoff_id}`);
  await tab.getByText("The files could not be checked.").waitFor();
  await tab.getByText("A chat of claimer has claimed").waitFor();
  await tab.locator(".row", { hasText: "By author · claimed by claimer" }).waitFor({ state: "attached" });
  expect(await tab.locator(".notice.good, .copyable").count()).toBe(0);

  const first = await snapshot(session, { label: "First" });
  await snapshot(session, { label: "Left behind" });
  await snapshot(session, rollingBack(first));
  await tab.goto(`${address}/#/sessions/${session.id}/snapshots`);
  await tab.locator(".branch .branch", { hasText: "Left behind" }).waitFor();
  expect(tab.faults).toEqual([]);
}, 300_000);

test("a bad address says so, a new link keeps the view, and Markdown brings no markup", async (context) => {
  needs(context, "chromium");
  const world = newWorld();
  const [browser, page] = await Promise.all([launchBrowser(world.userHome), servePage(world)]);
  context.onTestFinished(() => browser.close());
  const tab = await openTab(browser, page.link);
  const go = (hash) => tab.evaluate((to) => location.assign(to), hash);
  for (const bad of ["handoffs/%20", "chats/%", "sessions/null", "nowhere", `chats/${"x".repeat(201)}`]) {
    await go(`#/${bad}`);
    await tab.getByText("There is nothing at this address").waitFor();
    await go("#/handoffs");
    await tab.getByText("hand it off").first().waitFor();
  }
  for (const one of [tab, await tab.context().newPage()]) {
    await one.goto(await page.anotherLink());
    await one.waitForURL(`${page.origin}/#/handoffs`);
    await one.getByText("hand it off").first().waitFor();
  }

  const chat = new Transcript(world).user("Report").reply(
    `**Sums** &lt;i&gt; <code><img src=x onerror="alert(1)"></code> [run](javascript:alert(1)) ![far](https://example.com/a.png)
~~~html
<script>alert(1)</script>
~~~`,
  );
  await tab.bringToFront();
  await go(`#/chats/${chat.id}`);
  const reply = tab.locator(".markdown", { has: tab.locator("strong") }).first();
  expect(await reply.textContent()).toMatch(/Sums <i> <code><img src=x .* run Picture: far<script>alert/);
  expect(await reply.locator("img, script, i").count()).toBe(0);
  expect(await reply.locator("a").evaluateAll((links) => links.map(({ href }) => href))).toEqual([
    "https://example.com/a.png",
  ]);
  expect(tab.faults).toEqual([]);
});
