import {
  type CallToolResult,
  CLIENT_INFO_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  Server,
  type ServerContext,
  type ServerOptions,
} from "@modelcontextprotocol/server";
import { build } from "../core/build.ts";
import type { Caller } from "../core/call.ts";
import type { Settings } from "../core/settings.ts";
import { quote } from "../core/text.ts";
import { lazy } from "../core/timing.ts";
import type { Tool } from "../core/tool.ts";
import { publish, toolsIn } from "../dispatch/catalogue.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { type Reply, refusalReply } from "../dispatch/reply.ts";
import { instructionsFor } from "./instructions.ts";
import { servePrompts } from "./prompts.ts";
import { serveResources } from "./resources.ts";

const TOOL_LIST_TTL_MS = 3_600_000;

export interface Backend {
  caller: Caller;
  dispatcher: Pick<Dispatcher, "dispatch">;
}

/** The backend opens late, so that listing tools waits for no database. */
type CreateServer = (open: () => Promise<Backend>, onClient?: (name: string | undefined) => void) => Server;

/** Over HTTP every request has a server of its own, so all that they share is worked out once. */
export function serverFactory(settings: Pick<Settings, "toolsets" | "team">): CreateServer {
  const { toolsets } = settings;
  const tools = toolsIn(toolsets);
  const published = lazy(async () => ({ tools: tools.map(publish) as never }));
  const options: ServerOptions = {
    capabilities: {
      tools: {},
      ...(toolsets.includes("code") && { resources: {} }),
      ...(toolsets.includes("handoff") && { prompts: {} }),
    },
    instructions: instructionsFor(settings),
    cacheHints: { "tools/list": { ttlMs: TOOL_LIST_TTL_MS, cacheScope: "private" } },
  };
  return (open, onClient) => {
    const server = new Server({ name: "sessionwell", title: "Sessionwell", version: build.version }, options);
    server.oninitialized = () => onClient?.(clientNameOf(server));
    server.setRequestHandler("tools/list", (_request, context) => {
      onClient?.(clientNameOf(server, context));
      return published();
    });
    serveCalls(server, tools, open);
    if (toolsets.includes("code")) serveResources(server, open);
    if (toolsets.includes("handoff")) servePrompts(server);
    return server;
  };
}

function serveCalls(server: Server, tools: Tool[], open: () => Promise<Backend>): void {
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${quote(params.name)}.`);
    const request = {
      tool,
      arguments: params.arguments ?? {},
      via: "mcp",
      opensConversation: true,
      clientName: clientNameOf(server, context),
      meta: context.mcpReq._meta,
      cancelled: explicitCancellation(context.mcpReq.signal),
      progress: progressReporter(context),
    } as const;
    const reply = await open().then(
      ({ dispatcher, caller }) => dispatcher.dispatch({ ...request, caller }),
      (error) => refusalReply(tool, error),
    );
    return toToolResult(reply);
  });
}

function clientNameOf(server: Server, context?: ServerContext): string | undefined {
  const envelope: Record<string, unknown> = context?.mcpReq.envelope ?? {};
  return ((envelope[CLIENT_INFO_META_KEY] as { name: string } | undefined) ?? server.getClientVersion())
    ?.name;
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
