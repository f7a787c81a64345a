import {
  CLIENT_INFO_META_KEY,
  createMcpHandler,
  isLegacyRequest,
  ProtocolErrorCode,
  type Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import type { Context } from "hono";
import type { Settings } from "../../core/settings/settings.ts";
import type { Broadcast } from "../../device/device.ts";
import { toolsIn } from "../../dispatch/catalogue.ts";
import type { Request as Call, Dispatcher } from "../../dispatch/dispatcher.ts";
import type { TeamLimits } from "../../team/limits/team-limits.ts";
import { type Backend, serverFactory } from "../mcp/server.ts";
import type { TeamEnv } from "./admission.ts";
import { LARGEST_BODY } from "./bodies.ts";
import { Cancellations, clientNameIn, sessionIdFor } from "./legacy-clients.ts";
import { HttpRefusal } from "./refusals.ts";
import { hasDropped } from "./requests.ts";
import type { TeamDispatcher } from "./team-dispatcher.ts";

/** The fields that are read before the SDK has validated a message. A batch is an array, and has none of them. */
interface Message {
  id?: unknown;
  method?: unknown;
  params?: {
    name?: unknown;
    requestId?: unknown;
    clientInfo?: { name?: unknown };
    _meta?: { progressToken?: unknown; [CLIENT_INFO_META_KEY]?: { name?: unknown } };
  };
}

/** Streamable HTTP for both protocol revisions. Each request gets a server of its own, and leaves nothing. */
export class McpEndpoint {
  private readonly createServer: ReturnType<typeof serverFactory>;
  private readonly toolNames: Set<unknown>;
  private readonly cancellations: Cancellations;
  private readonly modern = createMcpHandler(({ authInfo }) => authInfo?.extra?.server as Server, {
    legacy: "reject",
  });

  constructor(
    settings: Settings,
    private readonly dispatcher: Dispatcher,
    private readonly calls: TeamDispatcher,
    private readonly limits: TeamLimits | undefined,
    broadcast: Broadcast | undefined,
  ) {
    this.cancellations = new Cancellations(broadcast);
    this.createServer = serverFactory(settings);
    this.toolNames = new Set(toolsIn(settings.toolsets).map(({ name }) => name));
  }

  async answer(context: Context<TeamEnv>): Promise<Response> {
    // Nothing is ever sent unasked, and there is no session to delete.
    if (context.req.method !== "POST") return protocolError(405, -32000, "Only POST is served here.");
    let parsedBody: unknown;
    try {
      parsedBody = await context.var.json(LARGEST_BODY);
    } catch (error) {
      if (!(error instanceof HttpRefusal && error.reason === "bad_body")) throw error;
      this.limits?.countRequest(context.var.caller);
      return protocolError(400, ProtocolErrorCode.ParseError, error.message);
    }
    const message: Message = parsedBody ?? {};
    for (const each of Array.isArray(message) ? message : [message])
      if (this.countsAsRequest(each ?? {})) this.limits?.countRequest(context.var.caller);
    const server = await this.serverFor(context, message);
    if (await isLegacyRequest(context.req.raw, parsedBody))
      return answerLegacy(server, context.req.raw, parsedBody);
    const authInfo = { token: "", clientId: "", scopes: [], extra: { server } };
    return this.modern.fetch(context.req.raw, { parsedBody, authInfo });
  }

  /** The dispatcher counts the calls of tools, and a cancellation must always get through. */
  private countsAsRequest({ method, params }: Message): boolean {
    return method === "tools/call" ? !this.toolNames.has(params?.name) : method !== "notifications/cancelled";
  }

  private async serverFor(context: Context<TeamEnv>, message: Message): Promise<Server> {
    const { caller, admission } = context.var;
    const sessionId = context.env.incoming.headers["mcp-session-id"]?.toString();
    const clientName = ownNameIn(message) ?? clientNameIn(sessionId);
    // A request's id is unique only within its session.
    const keyOf = (id: unknown) => JSON.stringify([caller.personId, sessionId, id]);
    if (this.countsAsRequest(message)) await this.dispatcher.noteClient(caller, clientName);
    if (message.method === "notifications/cancelled" && sessionId)
      this.cancellations.cancel(keyOf(message.params?.requestId));
    const known = { clientName, isAbandoned: () => hasDropped(context.env) };
    const dispatch = (call: Call) =>
      message.method === "tools/call" && sessionId
        ? this.cancellations.during(keyOf(message.id), (cancelled) =>
            this.calls.dispatch(admission, { ...call, ...known, cancelled }),
          )
        : this.calls.dispatch(admission, { ...call, ...known });
    const backend: Backend = { caller, dispatcher: { dispatch } };
    return this.createServer(async () => backend);
  }
}

/** The SDK's own fallback gives out no session id, and streams every answer, which costs more than the call. */
async function answerLegacy(server: Server, request: Request, parsedBody: unknown): Promise<Response> {
  const message: Message = parsedBody ?? {};
  const transport = new WebStandardStreamableHTTPServerTransport({
    sessionIdGenerator:
      message.method === "initialize" ? () => sessionIdFor(ownNameIn(message) ?? "") : undefined,
    enableJsonResponse: !Array.isArray(message) && message.params?._meta?.progressToken === undefined,
  });
  await server.connect(transport);
  return transport.handleRequest(request, { parsedBody });
}

function ownNameIn({ params }: Message): string | undefined {
  const name = (params?._meta?.[CLIENT_INFO_META_KEY] ?? params?.clientInfo)?.name;
  return typeof name === "string" ? name : undefined;
}

function protocolError(status: number, code: number, message: string): Response {
  const body = { jsonrpc: "2.0", id: null, error: { code, message } };
  return Response.json(body, { status, headers: { Allow: "POST" } });
}
