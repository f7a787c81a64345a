// A tool that does nothing, served in the cheapest way that the SDK has for each protocol revision.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { getRequestListener } from "@hono/node-server";
import {
  createMcpHandler,
  isLegacyRequest,
  Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";

function mcpServer() {
  const server = new Server({ name: "idle", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: [{ name: "nothing", inputSchema: { type: "object" } }],
  }));
  server.setRequestHandler("tools/call", () => ({ content: [], structuredContent: { ok: true } }));
  return server;
}

const modern = createMcpHandler(mcpServer, { legacy: "reject" });

async function answer(request, { incoming }) {
  if (request.method !== "POST") return new Response(null, { status: 405 });
  const parsedBody = await json(incoming);
  if (!(await isLegacyRequest(request, parsedBody))) return modern.fetch(request, { parsedBody });
  const transport = new WebStandardStreamableHTTPServerTransport({ enableJsonResponse: true });
  await mcpServer().connect(transport);
  return transport.handleRequest(request, { parsedBody });
}

const server = createServer({ keepAliveTimeout: 125_000 }, getRequestListener(answer));
server.listen(0, "127.0.0.1", () =>
  console.log(JSON.stringify({ url: `http://127.0.0.1:${server.address().port}` })),
);
