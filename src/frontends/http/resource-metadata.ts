import type { IncomingMessage } from "node:http";
import { Hono } from "hono";
import type { OpenIdSettings } from "../../team/settings.ts";
import type { Addresses } from "./addresses.ts";
import { bearerIn, type TeamEnv } from "./admission.ts";
import { TurnedAway } from "./refusals.ts";

const METADATA = "/oauth-protected-resource";

/** RFC 9728: tells a client which provider signs people in. It is mounted at /.well-known. */
export function resourceMetadata(addresses: Addresses, openId: OpenIdSettings | undefined): Hono<TeamEnv> {
  const routes = new Hono<TeamEnv>();
  routes.on("GET", [METADATA, `${METADATA}/mcp`], (context) =>
    context.json({
      resource: `${addresses.originFor(context.env.incoming)}/mcp`,
      resource_name: "Sessionwell",
      authorization_servers: openId && [openId.issuer],
      bearer_methods_supported: ["header"],
    }),
  );
  // Clients try other documents here, and go on to the next only after a 404.
  routes.get("/*", () => {
    throw new TurnedAway(
      "no_route",
      "This server signs nobody in itself.",
      "Use a token from `sessionwell token create`, or the provider in the protected-resource metadata.",
    );
  });
  return routes;
}

/** The WWW-Authenticate header of a 401. */
export function challengeFor(addresses: Addresses, request: IncomingMessage): string {
  const error = bearerIn(request.headers.authorization) ? 'error="invalid_token", ' : "";
  return `Bearer ${error}resource_metadata="${addresses.originFor(request)}/.well-known${METADATA}/mcp"`;
}
