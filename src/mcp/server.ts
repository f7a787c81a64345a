import {
  type CallToolResult,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import type { App } from "../app.ts";
import { build } from "../core/build.ts";
import { quote } from "../core/text.ts";
import { findTool, publish, TOOLS } from "../dispatch/catalogue.ts";
import { type Reply, refusalReply } from "../dispatch/reply.ts";
import { INSTRUCTIONS } from "./instructions.ts";
import { serveResources } from "./resources.ts";

const TOOL_LIST_TTL_MS = 3_600_000;

/** The app opens at the first call, so that listing tools waits for no database. */
export function createServer(openApp: () => Promise<App>): Server {
  const server = new Server(
    { name: "sessionwell", title: "Sessionwell", version: build.version },
    {
      capabilities: { tools: {}, resources: {} },
      instructions: INSTRUCTIONS,
      cacheHints: { "tools/list": { ttlMs: TOOL_LIST_TTL_MS, cacheScope: "private" } },
    },
  );
  server.setRequestHandler("tools/list", () => ({ tools: TOOLS.map(publish) as never }));
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    const tool = findTool(params.name);
    if (!tool)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${quote(params.name)}.`);
    const request = {
      tool,
      arguments: params.arguments ?? {},
      via: "mcp",
      opensConversation: true,
      meta: context.mcpReq._meta,
      cancelled: explicitCancellation(context.mcpReq.signal),
      progress: progressReporter(context),
    } as const;
    const reply = await openApp().then(
      ({ dispatcher, caller }) => dispatcher.dispatch({ ...request, caller }),
      refusalReply,
    );
    return toToolResult(reply);
  });
  serveResources(server, openApp);
  return server;
}

/** Some clients show a model only the text, and others only the structure. */
function toToolResult({ result, pictures, refused }: Reply): CallToolResult {
  return {
    content: [
      { type: "text", text: JSON.stringify(result) },
      ...pictures.map((picture) => ({ type: "image" as const, ...picture })),
    ],
    structuredContent: result,
    isError: refused,
    _meta: { "well/conversation_id": result.conversation_id },
  };
}

/** The SDK aborts one signal both for a cancellation and for a client that went away. */
function explicitCancellation(signal: AbortSignal): AbortSignal {
  const explicit = new AbortController();
  const pass = () => {
    const wentAway =
      signal.reason instanceof SdkError && signal.reason.code === SdkErrorCode.ConnectionClosed;
    if (!wentAway) explicit.abort();
  };
  if (signal.aborted) pass();
  else signal.addEventListener("abort", pass);
  return explicit.signal;
}

function progressReporter({ mcpReq }: ServerContext): ((message: string) => void) | undefined {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  return (message) => {
    const params = { progressToken, progress: ++progress, message };
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  };
}
