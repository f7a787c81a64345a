import { createInterface } from "node:readline";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

test.for([
  [false, "2025-11-25"],
  [true, "2026-07-28"],
])("instructions, progress and results reach a client (modern: %s)", async ([modern, revision]) => {
  const agent = await shared.world.agent({}, { modern });
  expect(agent.client.getNegotiatedProtocolVersion()).toBe(revision);
  expect(agent.client.getInstructions()).toMatch(/session_start/);
  const session = await agent.start();
  const heard = [];
  const onprogress = (progress) => {
    heard.push(progress);
    if (progress.message === "step 1") void session.call("session_write_file", { path: "go", content: "" });
  };
  const code = 'import os, time\nprint("step 1")\nwhile not os.path.exists("go"): time.sleep(0.01)';
  expect(await session.run(code, {}, { onprogress })).toMatchObject({ verdict: "OK" });
  expect(heard.map(({ progress }) => progress)).toEqual(heard.map((_, at) => at + 1));
});

test("the first SDK's client, which checks refusals against the output schema too, is served", async () => {
  const client = new OlderClient({ name: "older", version: "1" });
  await client.connect(new OlderTransport(shared.world.launch([])));
  onTestFinished(() => client.close());
  for (const { name } of (await client.listTools()).tools) {
    const refusal = await client.callTool({ name, arguments: { no_such_argument: 1 } });
    expect(refusal).toMatchObject({ isError: true, structuredContent: { code: "validation" } });
  }
  const run = await client.callTool({ name: "execute_code", arguments: { code: "6 * 7" } });
  expect(run.structuredContent.result).toBe("42");
});

test("an unknown tool is a protocol error", async () => {
  await expect(shared.agent.raw("no_such_tool")).rejects.toMatchObject({ code: -32602 });
});

test("stdout holds nothing but protocol, whatever code prints or the client sends", async () => {
  const server = shared.world.spawn([]);
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  send({
    id: 1,
    method: "initialize",
    params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "raw", version: "1" } },
  });
  server.stdin.write("not json\n");
  send({
    id: 2,
    method: "tools/call",
    params: { name: "execute_code", arguments: { code: "import os; os.system('echo noise')" } },
  });
  const ids = [];
  for await (const line of createInterface(server.stdout)) {
    ids.push(JSON.parse(line).id);
    if (ids.length === 2) server.stdin.end();
  }
  expect(ids).toEqual([1, 2]);
});

test("an argument past its limit is refused, and the connection lives", async () => {
  expect(await shared.agent.call("execute_code", { code: "#".repeat(11 * 2 ** 20) })).toMatchObject({
    code: "validation",
  });
  expect((await shared.agent.call("session_list")).ok).toBe(true);
});
