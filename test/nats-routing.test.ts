import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { Cluster, steadyServices } from "./support/cluster.ts";
import { has, needs } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

test("one machine loads no client of NATS, S3 or PostgreSQL", async () => {
  const world = newWorld({ SESSIONWELL_DATABASE_URL: "" });
  const list = world.write("loaded", "");
  const spy = world.write(
    "spy.cjs",
    `const vm = require("node:vm");
    vm.Script = class extends vm.Script {
      constructor(code, options) { super(code, options); require("node:fs").appendFileSync(${JSON.stringify(list)}, code); }
    };`,
  );
  const { status } = await world.cli(["call", "session_list"], { env: { NODE_OPTIONS: `--require ${spy}` } });
  const code = readFileSync(list, "utf8");
  expect([status, code.includes("There is no session")]).toEqual([0, true]);
  for (const mark of ["nats.js", "x-amz-", "SCRAM-SHA-256"]) expect(code.includes(mark), mark).toBe(false);
});

describe("a front end", () => {
  const services = steadyServices();
  let cluster: Cluster;
  beforeAll(() => {
    if (has("cluster"))
      cluster = new Cluster(services, {
        SESSIONWELL_DEVICE_SESSIONS: "2",
        SESSIONWELL_ALLOW_NET: "example.test:443",
      });
  });
  beforeEach((context) => needs(context, "cluster"));
  afterAll(() => cluster?.dispose());

  test("spreads sessions, says what is lacking, and outlasts a device", async () => {
    const agent = await cluster.world.agent();
    expect((await agent.call("session_start")).error).toMatch(/No device is connected/);
    const [one, other] = await Promise.all([cluster.device("one"), cluster.device("other")]);
    const sessions = await Promise.all([1, 2, 3, 4].map(() => agent.start()));
    const [[kept, stopped], elsewhere] = [one, other].map(({ home }) =>
      sessions.filter(({ workdir }) => workdir.startsWith(`${home}/`)),
    );
    expect(elsewhere).toHaveLength(2);
    expect(kept.started.note).toContain(`cannot read this machine's project, ${cluster.world.project}`);
    expect(await agent.call("session_start")).toMatchObject({
      code: "resource_exhausted",
      error: expect.stringMatching(/^No device has room for the session\. The device \w+ has its 2 live/),
      remedy: expect.stringContaining("`sessionwell device list`"),
    });
    await elsewhere[0].call("session_stop");

    one.signalAll("SIGSTOP");
    const [list, run, stop] = await Promise.all([
      agent.call("session_list"),
      kept.run("import os; os.getcwd()"),
      stopped.call("session_stop"),
    ]);
    expect(list.sessions.length).toBeGreaterThanOrEqual(2);
    expect(run.result).toContain(other.home);
    expect(stop).toMatchObject({ deleted: true });
    const { stdout } = await cluster.world.cli(["call", "session_list"]);
    expect(JSON.parse(stdout).sessions).toHaveLength(2);
    await kept.call("session_stop");
  });

  test("keeps no session to which a device grants more than it does", async () => {
    const agent = await cluster.world.agent({ SESSIONWELL_ALLOW_NET: "" });
    const before = await agent.call("session_list");
    for (const [tool, input] of [["session_start"], ["execute_code", { code: "1" }]])
      expect((await agent.call(tool, input)).error).toMatch(/grants more than this server.*example\.test/);
    expect((await agent.call("session_list")).sessions).toHaveLength(before.sessions.length);
  });

  test("passes a 2025 client's cancellation to the one that has the call", async () => {
    const [first, second] = [await cluster.frontEnd("first"), await cluster.frontEnd("second")];
    const token = await first.token("ann", [await first.workspace("lab")]);
    const session = await (await first.agent(token)).start();
    const post = ({ url }, message) =>
      fetch(`${url}/mcp`, {
        method: "POST",
        headers: {
          authorization: `Bearer ${token}`,
          "content-type": "application/json",
          accept: "application/json, text/event-stream",
          "mcp-session-id": "one",
        },
        body: JSON.stringify({ jsonrpc: "2.0", ...message }),
      }).then((response) => response.text());
    const input = { session_id: session.id, code: "import time; time.sleep(30)" };
    const call = post(first, {
      id: 1,
      method: "tools/call",
      params: { name: "execute_code", arguments: input },
    });
    await expect.poll(async () => (await session.call("session_inspect")).runs).toHaveLength(1);
    await post(second, { method: "notifications/cancelled", params: { requestId: 1 } });
    expect(await call).toContain("CANCELLED");
  });
});
