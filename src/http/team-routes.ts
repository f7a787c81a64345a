import { createMcpHandler } from "@modelcontextprotocol/server";
import { Hono } from "hono";
import type { App } from "../app.ts";
import type { Caller } from "../core/call.ts";
import type { Settings } from "../core/settings.ts";
import { createServer } from "../mcp/server.ts";

export function teamRoutes(app: App, settings: Settings): Hono {
  const mcp = createMcpHandler(({ authInfo }) =>
    createServer(async () => ({ ...app, caller: authInfo?.extra?.caller as Caller }), settings.toolsets),
  );
  const routes = new Hono();
  routes.all("/mcp", async (context) => {
    const token = context.req.header("authorization")?.replace(/^Bearer /i, "") ?? "";
    const caller = await app.tokens.callerOf(token);
    if (!caller) return context.body(null, 401);
    return mcp.fetch(context.req.raw, { authInfo: { token, clientId: "", scopes: [], extra: { caller } } });
  });
  return routes;
}
