// A do-nothing tool whose call passes through as many processes as a run's does, and back. They only pass it on.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const LAUNCHER_AND_WORKER = `import os
requests, replies = os.pipe(), os.pipe()
if os.fork():
    while line := os.read(0, 99):
        os.write(requests[1], line)
        os.write(1, os.read(replies[0], 99))
else:
    os.close(requests[1])
    while line := os.read(requests[0], 99): os.write(replies[1], line)`;
const SUPERVISOR = `const python = require("child_process").spawn(process.env.SESSIONWELL_PYTHON, ["-c", process.argv[1]]);
process.stdin.pipe(python.stdin);
python.stdout.pipe(process.stdout);`;

const relay = spawn(process.execPath, ["-e", SUPERVISOR, LAUNCHER_AND_WORKER]);
process.stdin.on("end", () => relay.stdin.end());

serveStdio(() => {
  const server = new Server({ name: "relay", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: [{ name: "nothing", inputSchema: { type: "object" } }],
  }));
  server.setRequestHandler("tools/call", async () => {
    relay.stdin.write("\n");
    await once(relay.stdout, "data");
    return { content: [], structuredContent: { ok: true } };
  });
  return server;
});
