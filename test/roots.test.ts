import { chmodSync, existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { deferred } from "../src/core/timing.ts";
import { Agent } from "./support/agent.ts";
import { python } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const url = (path) => pathToFileURL(path).href;

/** A server that starts in the home folder, as an editor's does. */
async function inHome(world, { modern = false, env = {}, list }) {
  const agent = await Agent.connect(
    { ...world.launch(["mcp"], env), cwd: world.userHome },
    {
      modern,
      capabilities: { roots: { listChanged: true } },
      handlers: { "roots/list": async () => ({ roots: (await list()).map((uri) => ({ uri })) }) },
    },
  );
  world.agents.push(agent);
  return agent;
}

describe.skipIf(process.env.SESSIONWELL_TEST_DEVICE)("roots", () => {
  test.for([false, true])("give the project, and new sessions follow a change (2026: %s)", async (modern) => {
    const world = newWorld({ SESSIONWELL_PYTHON: "" });
    const shop = join(world.root, "my shop é%20");
    world.write("my shop é%20/shop.py", "name = 'shop'");
    mkdirSync(join(shop, ".venv/bin"), { recursive: true });
    symlinkSync(python, join(shop, ".venv/bin/python"));
    const marker = join(world.root, "ran");
    for (const name of ["git", "bwrap"])
      chmodSync(world.write(`project/bin/${name}`, `#!/bin/sh\n: > ${marker}`), 0o755);
    const useless = [
      url(world.userHome),
      "file:///",
      "https://example.com/x",
      "file://far/x",
      url(`${shop}-gone`),
    ];
    let roots = [...useless, `${url(shop)}/`, url(world.project)];
    const env = { PATH: `${world.project}/bin:${world.env.PATH}` };
    const agent = await inHome(world, { modern, env, list: () => roots });
    const change = async (next) => {
      roots = next;
      if (!modern) await agent.client.sendRootsListChanged();
    };

    const first = await agent.start();
    expect(first.started).toMatchObject({ project: shop, interpreter: join(shop, ".venv/bin/python") });
    expect(first.started.note).toContain("first folder");
    await change([url(world.project)]);
    const second = await agent.start();
    expect(second.started.project).toBe(world.project);
    expect(second.started.interpreter).not.toContain(".venv");
    expect(await first.value("import shop; shop.name")).toBe("'shop'");
    await change(useless);
    expect((await agent.start()).started).toMatchObject({
      project: null,
      note: expect.stringContaining("SESSIONWELL_PROJECT"),
    });
    expect(existsSync(marker)).toBe(false);
  });

  test("are not asked for when a setting names the project", async () => {
    const world = newWorld();
    let asked = 0;
    const agent = await inHome(world, {
      env: { SESSIONWELL_PROJECT: world.project },
      list: () => [String(++asked)],
    });
    expect([(await agent.start()).started.project, asked]).toEqual([world.project, 0]);
  });

  test("a call goes on without an answer, and a late one serves the next", async () => {
    const world = newWorld();
    const answer = deferred();
    const agent = await inHome(world, { list: () => answer.promise });
    const failed = await agent.call("execute_code", { code: "open('data.csv')" });
    expect(failed).toMatchObject({ verdict: "RTE", note: expect.stringContaining("no project") });
    answer.resolve([url(world.project)]);
    await agent.client.ping();
    await agent.client.ping();
    expect((await agent.start()).started.project).toBe(world.project);
  });
});
