/** docs/recipes/debugging.md, through the real clients: two fixes in two forks, a build, the dev server and one apply. */
import { expect, test } from "vitest";
import { loadTools } from "./support/analysis.ts";
import { writePythonShop, writeViteShop } from "./support/debugging.ts";
import { shellWithGit } from "./support/git.ts";
import { Job } from "./support/job.ts";
import { launchBrowser, openTab } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { wayIntoClient } from "./support/real-clients.ts";
import { newWorld } from "./support/world.ts";

const prompt = "A test fails. Try two fixes apart, build the better one, show me its page, and apply it.";

/** Plays the model. `look(link)` is the person at the browser. */
function debug(job, client, { file, tests, build, serve, port }, look) {
  const reach = wayIntoClient(job.world);
  return job.chat(client, { prompt, approves: true }, async (model) => {
    const call = async (tool, input) => (await model.call(tool, input)).data;
    async function run(session_id, code, verdict) {
      let ran = await call("execute_code", { session_id, code });
      while (ran.state === "running") ran = await call("run_inspect", { run_id: ran.run_id, wait: 40 });
      expect([ran.verdict, ran.blocked], ran.stdout + ran.stderr).toEqual([verdict, undefined]);
      return ran;
    }
    await loadTools(model, "session_start", "execute_code", "session_snapshot", "session_changes");
    const { session_id } = await call("session_start", { language: "bash" });
    expect((await run(session_id, `cat ${file}; ${tests}`, "RTE")).stdout).toContain("2 failed");

    const fork = async (name) =>
      (await call("session_snapshot", { action: "fork", session_id, name })).session_id;
    const [dropped, multiplied] = [await fork("drop-count"), await fork("multiply")];
    const fix = (text) => `sed -i 's/price + count/${text}/' ${file} && ${tests}`;
    expect((await run(dropped, fix("price"), "RTE")).stdout).toContain("1 failed");
    const mended = await run(multiplied, fix("price * count"), "OK");
    expect([mended.stdout, mended.artifacts_created]).toEqual([
      expect.stringContaining("2 passed"),
      undefined,
    ]);

    const built = await run(multiplied, build, "OK");
    const served = await run(
      multiplied,
      `${serve} &\nuntil curl -so /dev/null localhost:${port}; do sleep 0.2; done`,
      "OK",
    );
    const [link] = /http:\S+/.exec(served.note);
    await look(await reach(link));
    expect(shellWithGit(job.world, "git status --porcelain")).toBe("");

    expect(await call("session_changes", { session_id: multiplied, apply: true })).toMatchObject({
      applied: true,
      changes: [{ path: file, kind: "modified" }],
    });
    expect(shellWithGit(job.world, "git diff -U0")).toMatch(/\n-.*price \+ count.*\n\+.*price \* count.*$/);
    return built;
  });
}

async function pageAt(world, link) {
  const browser = await launchBrowser(world.root);
  world.endings.push(() => browser.close());
  const tab = await openTab(browser, link);
  const shown = () => tab.frameLocator("iframe").locator("html").innerText();
  await expect.poll(shown, { timeout: 90_000, interval: 250 }).toContain("Total: 17");
  expect(tab.faults).toEqual([]);
  return tab.frames()[1];
}

test("Claude Code mends a Python project with no grant and one approval", async (context) => {
  needs(context, "linux", "bubblewrap", "claude", "git", "curl", "pytest", "chromium");
  const world = newWorld({ SESSIONWELL_PYTHON: undefined });
  writePythonShop(world);
  const job = await Job.setUp(world, "claude-code");
  const steps = {
    file: "src/shop/prices.py",
    tests: "python -m pytest -q --tb=line",
    build: "python -m pip wheel -q --no-build-isolation -w dist .",
    serve: "python -m shop.web",
    port: 8000,
  };
  const { value: built } = await debug(job, "claude", steps, (link) => pageAt(world, link));
  job.expectAtMost({ calls: 9, tokens: 1900, commands: 0, approvals: 1 });
  expect(built.artifacts_created.map(({ path }) => path)).toContain("dist/shop-1.0-py3-none-any.whl");
}, 300_000);

test("Codex mends a Vite project with no grant and one approval", async (context) => {
  needs(context, "linux", "bubblewrap", "codex", "git", "curl", "npm", "chromium");
  const world = newWorld();
  writeViteShop(world);
  const job = await Job.setUp(world, "codex");
  const steps = {
    file: "lib/prices.js",
    tests: "npm test",
    build: "npm run build",
    serve: "npm run dev",
    port: 5173,
  };
  const { value: built } = await debug(job, "codex", steps, async (link) => {
    const page = await pageAt(world, link);
    const font = () =>
      fetch(/url\("(.*)"\)/.exec(document.styleSheets[0].cssRules[0].cssText)[1]).then((reply) =>
        reply.text(),
      );
    expect(await page.evaluate(font)).toBe("glyphs");
    const hotReload = page.page().waitForEvent("console", (said) => said.text() === "[vite] connected.");
    await page.goto(page.url());
    await hotReload;
  });
  job.expectAtMost({ calls: 9, tokens: 2750, commands: 0, approvals: 1 });
  expect(built.stdout).toContain("built in");
  expect(built.note).toBe(
    'The change to "dist/index.html" is private, and git ignores it, so no apply takes it.',
  );
}, 300_000);
