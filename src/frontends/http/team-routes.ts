import { Hono, type MiddlewareHandler } from "hono";
import type { App } from "../../app.ts";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Directory } from "../../team/access/directory.ts";
import { OpenIdProvider } from "../../team/access/openid.ts";
import { Addresses } from "./addresses.ts";
import { bearerIn, Gate, type TeamEnv } from "./admission.ts";
import { Bodies } from "./bodies.ts";
import { Calls } from "./calls.ts";
import type { Drain } from "./drain.ts";
import { clusterProbe, databaseProbe } from "./health.ts";
import { faultOf, type Log } from "./log.ts";
import { McpEndpoint } from "./mcp-endpoint.ts";
import { Metrics } from "./metrics.ts";
import { operatorRoutes } from "./operator-routes.ts";
import { pageFiles } from "./page-files.ts";
import { refusalResponse, TurnedAway } from "./refusals.ts";
import { reportRoutes } from "./report-routes.ts";
import { followRequests } from "./requests.ts";
import { challengeFor, resourceMetadata } from "./resource-metadata.ts";
import { teamPageApi } from "./team-page-api.ts";

export function teamRoutes(
  app: App,
  settings: Settings,
  { host, log, drain }: { host: string; log: Log; drain: Drain },
): Hono<TeamEnv> {
  const { publicUrl, openId, metricsToken } = settings.serve;
  const addresses = new Addresses(host, publicUrl);
  const gate = new Gate(app.tokens, new Directory(app.db), openId && new OpenIdProvider(openId));
  const isDatabaseUp = databaseProbe(app.db);
  const clusterHealth = clusterProbe(app);
  const metrics = new Metrics(isDatabaseUp, clusterHealth);
  const calls = new Calls(app.dispatcher, metrics, log, drain);
  const mcp = new McpEndpoint(settings, app.dispatcher, calls, app.limits, app.cancellations);

  const routes = new Hono<TeamEnv>().notFound(noSuchRoute).onError((error, context) => {
    if (!(error instanceof Refusal)) log.error({ fault: faultOf(error) }, "fault");
    const response = refusalResponse(error);
    if (response.status === 401)
      response.headers.set("WWW-Authenticate", challengeFor(addresses, context.env.incoming));
    return response;
  });
  routes.use(followRequests(metrics, log, drain), (context, next) => {
    addresses.check(context.env.incoming);
    return next();
  });
  routes.route("/", pageFiles({ team: true }));
  routes.route("/", operatorRoutes({ gate, metrics, metricsToken, isDatabaseUp, clusterHealth }));
  routes.route("/.well-known", resourceMetadata(addresses, openId));

  // Every route from here on needs a token.
  routes.use(requireToken(gate));
  routes.all("/mcp", (context) => mcp.answer(context));
  routes.route("/api", teamPageApi(calls, app.limits));
  routes.route("/report", reportRoutes(app, drain));
  return routes;
}

function requireToken(gate: Gate): MiddlewareHandler<TeamEnv> {
  const bodies = new Bodies();
  return async (context, next) => {
    const admission = await gate.admit(bearerIn(context.env.incoming.headers.authorization));
    context.set("admission", admission);
    context.set("caller", admission.caller);
    context.set("json", async (mostBytes) => {
      const body = await bodies.json(context.env, admission.caller.personId, mostBytes);
      // The token is checked again, since a body can take minutes to arrive.
      await admission.confirm();
      return body;
    });
    await next();
  };
}

function noSuchRoute(): never {
  throw new TurnedAway("no_route", "There is nothing at this path.", "MCP is at /mcp, and the page at /.");
}
