import type { IncomingMessage } from "node:http";
import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { App } from "../../app.ts";
import { Refusal } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { Directory } from "../../team/access/directory.ts";
import { OpenIdProvider } from "../../team/access/openid.ts";
import { scopesToAsk } from "../../team/access/scopes.ts";
import type { TeamLimits } from "../../team/limits/team-limits.ts";
import type { OpenIdSettings } from "../../team/settings.ts";
import { Authenticator, bearerIn, type TeamEnv } from "./admission.ts";
import { AllowedHosts } from "./allowed-hosts.ts";
import { BodyReader } from "./bodies.ts";
import { clusterProbe, databaseProbe } from "./health.ts";
import { laptopSyncRoutes } from "./laptop-sync-routes.ts";
import { faultOf, type Log } from "./log.ts";
import { McpEndpoint } from "./mcp-endpoint.ts";
import { Metrics } from "./metrics.ts";
import { operatorRoutes } from "./operator-routes.ts";
import { answerDownload } from "./page-download.ts";
import { pageFiles } from "./page-files.ts";
import { answerPageCall, LARGEST_PAGE_REQUEST } from "./page-tools.ts";
import { HttpRefusal, refusalResponse } from "./refusals.ts";
import type { Drain } from "./requests.ts";
import { followRequests } from "./requests.ts";
import { TeamDispatcher } from "./team-dispatcher.ts";

export function teamRoutes(
  app: App,
  settings: Settings,
  { host, log, drain }: { host: string; log: Log; drain: Drain },
): Hono<TeamEnv> {
  const { publicUrl, openId, metricsToken } = settings.serve;
  const addresses = new AllowedHosts(host, publicUrl);
  const authenticator = new Authenticator(
    app.tokens,
    new Directory(app.db),
    openId && new OpenIdProvider(openId),
  );
  const isDatabaseUp = databaseProbe(app.db);
  const clusterHealth = clusterProbe(app);
  const metrics = new Metrics(isDatabaseUp, clusterHealth);
  const calls = new TeamDispatcher(app.dispatcher, metrics, log, drain);
  const mcp = new McpEndpoint(settings, app.dispatcher, calls, app.limits, app.cancellations);

  const routes = new Hono<TeamEnv>().notFound(noSuchRoute).onError((error, context) => {
    if (!(error instanceof Refusal)) log.error({ fault: faultOf(error) }, "fault");
    const response = refusalResponse(error);
    if (response.status === 401)
      response.headers.set("WWW-Authenticate", challengeFor(addresses, openId, context.env.incoming));
    return response;
  });
  routes.use(followRequests(metrics, log, drain), (context, next) => {
    addresses.check(context.env.incoming);
    return next();
  });
  routes.route("/", pageFiles({ team: true }));
  routes.route("/", operatorRoutes({ authenticator, metrics, metricsToken, isDatabaseUp, clusterHealth }));
  routes.route("/.well-known", resourceMetadata(addresses, openId));
  routes.route("/api", teamDownloads(authenticator, calls));

  // Every route from here on needs a token.
  routes.use(requireToken(authenticator));
  routes.all("/mcp", (context) => mcp.answer(context));
  routes.route("/api", teamPageApi(calls, app.limits));
  routes.route("/report", laptopSyncRoutes(app, drain));
  return routes;
}

function requireToken(authenticator: Authenticator): MiddlewareHandler<TeamEnv> {
  const bodies = new BodyReader();
  return async (context, next) => {
    const admission = await authenticator.admit(bearerIn(context.env.incoming.headers.authorization));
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
  throw new HttpRefusal("no_route", "There is nothing at this path.", "MCP is at /mcp, and the page at /.");
}

export function teamPageApi(calls: TeamDispatcher, limits: TeamLimits | undefined): Hono<TeamEnv> {
  const routes = new Hono<TeamEnv>();
  routes.post("/me", (context) => {
    limits?.countRequest(context.var.caller);
    const { name, readOnly, workspaces } = context.var.caller;
    return context.json({
      ok: true,
      name,
      read_only: readOnly,
      workspaces: workspaces.map(({ id, name }) => ({ workspace_id: id, workspace_name: name })),
    });
  });
  routes.post("/tools/:name", async ({ req, var: { caller, admission, json } }) =>
    answerPageCall(req.param("name"), await json(LARGEST_PAGE_REQUEST), caller, (request) =>
      calls.dispatch(admission, request),
    ),
  );
  return routes;
}

/** A download's token is in its form, which is therefore read first. */
function teamDownloads(authenticator: Authenticator, calls: TeamDispatcher): Hono<TeamEnv> {
  const onError = () => {
    throw new HttpRefusal("too_large", "The request is over 64 KB.", "Send less.");
  };
  const limit = bodyLimit({ maxSize: LARGEST_PAGE_REQUEST, onError });
  return new Hono<TeamEnv>().post("/download", limit, async (context) => {
    const form = new URLSearchParams(await context.req.text());
    const admission = await authenticator.admit(form.get("token") ?? undefined);
    context.set("caller", admission.caller);
    return answerDownload(form, admission.caller, (request) => calls.dispatch(admission, request));
  });
}

const METADATA = "/oauth-protected-resource";

/** RFC 9728: tells a client which provider signs people in. It is mounted at /.well-known. */
export function resourceMetadata(addresses: AllowedHosts, openId: OpenIdSettings | undefined): Hono<TeamEnv> {
  const routes = new Hono<TeamEnv>();
  routes.on("GET", [METADATA, `${METADATA}/mcp`], (context) => {
    const resource = `${addresses.originFor(context.env.incoming)}/mcp`;
    return context.json({
      resource,
      resource_name: "Sessionwell",
      authorization_servers: openId && [openId.issuer],
      scopes_supported: openId && scopesToAsk(openId, resource),
      bearer_methods_supported: ["header"],
    });
  });
  // Clients try other documents here, and go on to the next only after a 404.
  routes.get("/*", () => {
    throw new HttpRefusal(
      "no_route",
      "This server signs nobody in itself.",
      "Use a token from `sessionwell token create`, or the provider in the protected-resource metadata.",
    );
  });
  return routes;
}

/** The WWW-Authenticate header of a 401. */
function challengeFor(
  addresses: AllowedHosts,
  openId: OpenIdSettings | undefined,
  request: IncomingMessage,
): string {
  const error = bearerIn(request.headers.authorization) ? 'error="invalid_token", ' : "";
  const origin = addresses.originFor(request);
  const scope = openId ? `, scope="${scopesToAsk(openId, `${origin}/mcp`).join(" ")}"` : "";
  return `Bearer ${error}resource_metadata="${origin}/.well-known${METADATA}/mcp"${scope}`;
}
