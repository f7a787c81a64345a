import {
  type CallToolResult,
  CLIENT_INFO_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import type { App } from "../app.ts";
import { build } from "../core/build.ts";
import type { Toolset } from "../core/settings.ts";
import { quote } from "../core/text.ts";
import { publish, toolsIn } from "../dispatch/catalogue.ts";
import { type Reply, refusalReply } from "../dispatch/reply.ts";
import { instructionsFor } from "./instructions.ts";
import { servePrompts } from "./prompts.ts";
import { serveResources } from "./resources.ts";

const NOTE_CLIENT_AFTER_MS = 50;
const TOOL_LIST_TTL_MS = 3_600_000;

/** The app opens late, so that listing tools waits for no database. */
export function createServer(openApp: () => Promise<App>, toolsets: Toolset[]): Server {
  const tools = toolsIn(toolsets);
  const server = new Server(
    { name: "sessionwell", title: "Sessionwell", version: build.version },
    {
      capabilities: {
        tools: {},
        ...(toolsets.includes("code") && { resources: {} }),
        ...(toolsets.includes("handoff") && { prompts: {} }),
      },
      instructions: instructionsFor(toolsets),
      cacheHints: { "tools/list": { ttlMs: TOOL_LIST_TTL_MS, cacheScope: "private" } },
    },
  );
  const clientNameOf = (context?: ServerContext) => {
    const envelope: Record<string, unknown> = context?.mcpReq.envelope ?? {};
    return ((envelope[CLIENT_INFO_META_KEY] as { name: string } | undefined) ?? server.getClientVersion())
      ?.name;
  };
  // A client has connected even if it never calls a tool. Its first requests go ahead of this.
  const noteClient = (name: string | undefined) =>
    setTimeout(
      () =>
        openApp().then(
          ({ dispatcher, caller }) => dispatcher.noteClient(caller, name),
          () => {},
        ),
      NOTE_CLIENT_AFTER_MS,
    );
  server.oninitialized = () => noteClient(clientNameOf());
  server.setRequestHandler("tools/list", (_request, context) => {
    noteClient(clientNameOf(context));
    return { tools: tools.map(publish) as never };
  });
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${quote(params.name)}.`);
    const request = {
      tool,
      arguments: params.arguments ?? {},
      via: "mcp",
      opensConversation: true,
      clientName: clientNameOf(context),
      meta: context.mcpReq._meta,
      cancelled: explicitCancellation(context.mcpReq.signal),
      progress: progressReporter(context),
    } as const;
    const reply = await openApp().then(
      ({ dispatcher, caller }) => dispatcher.dispatch({ ...request, caller }),
      (error) => refusalReply(tool, error),
    );
    return toToolResult(reply);
  });
  if (toolsets.includes("code")) serveResources(server, openApp);
  if (toolsets.includes("handoff")) servePrompts(server);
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
