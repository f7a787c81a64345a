import { readFileSync } from "node:fs";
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
import { build, bundled } from "../../core/build.ts";
import type { Caller } from "../../core/call.ts";
import type { Settings, Toolset } from "../../core/settings/settings.ts";
import { quote } from "../../core/text.ts";
import { lazy } from "../../core/timing.ts";
import type { Tool } from "../../core/tool.ts";
import type { PublishedTool } from "../../dispatch/catalogue.ts";
import type { Dispatcher } from "../../dispatch/dispatcher.ts";
import { type Reply, refusalReply } from "../../dispatch/reply.ts";
import { Exchanges } from "./exchanges.ts";
import { instructionsFor } from "./instructions.ts";
import { callForOwnClient } from "./own-client.ts";
import { servePrompts } from "./prompts.ts";
import { type CallTool, serveResources } from "./resources.ts";
import type { Roots } from "./roots.ts";

const TOOL_LIST_TTL_MS = 3_600_000;

export interface Backend {
  caller: Caller;
  dispatcher: Pick<Dispatcher, "dispatch">;
}

/** A client that started this server, on the person's own machine. A remote client's folders and dialogs mean nothing. */
interface OwnClient {
  era: "legacy" | "modern";
  /** Absent where the project is settled. */
  roots: Roots | undefined;
  onConnected(name: string | undefined): void;
}

/** The backend opens late, so that listing tools waits for no database. */
type CreateServer = (open: () => Promise<Backend>, own?: OwnClient) => Server;

/** Over HTTP every request has a server of its own, so all that they share is worked out once. */
export function serverFactory(settings: Pick<Settings, "toolsets" | "team">): CreateServer {
  const { toolsets } = settings;
  const listed = listedTools(toolsets);
  const names = new Set(listed.map(({ name }) => name));
  const definitions = lazy(async () => (await import("../../dispatch/catalogue.ts")).TOOLS);
  const options: ServerOptions = {
    capabilities: {
      tools: {},
      ...(toolsets.includes("code") && { resources: {} }),
      ...(toolsets.includes("handoff") && { prompts: {} }),
    },
    instructions: instructionsFor(settings),
    cacheHints: { "tools/list": { ttlMs: TOOL_LIST_TTL_MS, cacheScope: "private" } },
  };
  return (open, own) => {
    const server = new Server({ name: "sessionwell", title: "Sessionwell", version: build.version }, options);
    server.oninitialized = () => own?.onConnected(clientNameOf(server));
    if (own?.roots)
      server.setNotificationHandler("notifications/roots/list_changed", () => own.roots?.forget());
    server.setRequestHandler("tools/list", (_request, context) => {
      own?.onConnected(clientNameOf(server, context));
      return { tools: listed as never };
    });
    const callTool: CallTool = (name, request) =>
      Promise.all([open(), definitions()]).then(
        ([{ dispatcher, caller }, tools]) =>
          dispatcher.dispatch({ tool: tools.find((tool) => tool.name === name) as Tool, caller, ...request }),
        (error) => refusalReply({ name }, error),
      );
    serveCalls(server, names, callTool, own);
    if (toolsets.includes("code")) serveResources(server, callTool);
    if (toolsets.includes("handoff")) servePrompts(server);
    return server;
  };
}

function serveCalls(
  server: Server,
  names: Set<string>,
  callTool: CallTool,
  own: OwnClient | undefined,
): void {
  const exchanges = new Exchanges(server, own?.era === "modern");
  server.setRequestHandler("tools/call", async ({ params }, context) => {
    if (!names.has(params.name))
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool ${quote(params.name)}.`);
    const { name, arguments: given = {} } = params;
    // Gemini CLI adds this argument to every tool's schema for its own scheduler, and then passes it on.
    const { wait_for_previous: _, ...input } = given;
    const client = clientNameOf(server, context);
    const dispatchIn = (round: ServerContext, asking = {}) =>
      callTool(name, {
        arguments: input,
        via: "mcp",
        opensConversation: true,
        clientName: client,
        meta: round.mcpReq._meta,
        cancelled: explicitCancellation(round.mcpReq.signal),
        progress: progressReporter(round),
        ...asking,
      });
    if (!own) return toToolResult(await dispatchIn(context));
    return exchanges
      .serve(params, context, async (exchange) => {
        const dispatch = (asking: object) => dispatchIn(exchange.context, asking);
        return toToolResult(await callForOwnClient({ name, input, client, dispatch }, exchange, own.roots));
      })
      .catch((error) => toToolResult(refusalReply(params, error)));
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

/**
 * The list comes from the build, since loading the definitions and deriving their schemas would take a third of a
 * start.
 */
export function listedTools(toolsets: readonly Toolset[]): PublishedTool[] {
  const all: Record<Toolset, PublishedTool[]> = JSON.parse(readFileSync(bundled("tools.json"), "utf8"));
  return Object.entries(all).flatMap(([name, tools]) => (toolsets.includes(name as Toolset) ? tools : []));
}
