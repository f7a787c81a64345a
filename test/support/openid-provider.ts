import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";

const TENANT = "/aaaabbbb-0000-cccc-1111-dddd2222eeee/v2.0";
export const API_ID = "00001111-aaaa-2222-bbbb-3333cccc4444";
export const PERSON = "11112222-bbbb-3333-cccc-4444dddd5555";
export const CALLBACK_PORT = "8123";
/** What an administrator has granted to each client. */
const GRANTED = { writer: "sessionwell.write", reader: "sessionwell.read" };
/** The JWT of the sign-in itself has already expired, so a client gets in only by its refresh token. */
const isRenewed = (token) => token.gty.includes("refresh_token");

/**
 * A real OpenID provider on loopback, with the habits of Microsoft Entra: its form of issuer, no registration of
 * clients, a scope that must be there and begin with the resource, and the API's id as a JWT's audience.
 */
export async function startProvider(world) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.endings.push(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${server.address().port}${TENANT}`;
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const provider = new Provider(issuer, {
    jwks: { keys: [await exportJWK(privateKey)] },
    cookies: { keys: ["made-up"] },
    ttl: {
      AccessToken: (_, token) => (isRenewed(token) ? 600 : 1),
      Grant: 600,
      IdToken: 600,
      Interaction: 600,
      RefreshToken: 600,
      Session: 600,
    },
    clients: Object.keys(GRANTED).map((client_id) => ({
      client_id,
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["localhost", "127.0.0.1"].map((host) => `http://${host}:${CALLBACK_PORT}/callback`),
    })),
    renderError(context, error) {
      context.body = error;
    },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    formats: {
      customizers: {
        jwt(_, token, { payload }) {
          Object.assign(payload, { oid: token.accountId, scp: GRANTED[token.clientId], scope: undefined });
          if (!isRenewed(token)) payload.exp -= 60;
        },
      },
    },
    features: {
      devInteractions: { enabled: false },
      resourceIndicators: {
        useGrantedResource: () => true,
        getResourceServerInfo: (_, resource) => ({
          scope: `${resource}/.default`,
          audience: API_ID,
          accessTokenFormat: "jwt",
        }),
      },
    },
  });

  async function signInAndConsent(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: PERSON, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId: PERSON }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }

  const answer = provider.callback();
  server.on("request", (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer);
    if (pathname.startsWith("/interaction/")) return signInAndConsent(request, response);
    if (!pathname.startsWith(TENANT)) return response.writeHead(404).end();
    const refusal = pathname === `${TENANT}/auth` && refusalOf(searchParams);
    if (refusal) return response.writeHead(400).end(refusal);
    // Entra gives a refresh token for `offline_access` alone, where this provider also wants a prompt.
    if (pathname === `${TENANT}/auth` && !searchParams.has("prompt")) request.url += "&prompt=consent";
    answer(
      Object.assign(request, { originalUrl: request.url, url: request.url.slice(TENANT.length) }),
      response,
    );
  });
  return issuer;
}

function refusalOf(query) {
  if (!query.get("scope")) return "AADSTS900144: no scope";
  const isOfResource = (scope) => scope.startsWith(`${query.get("resource")}/`);
  return query.get("scope").split(" ").some(isOfResource)
    ? undefined
    : "AADSTS9010010: no scope of the resource";
}

/** Follows a sign-in address as a browser does, and gives the address at which the client is called back. */
export async function browse(start) {
  const cookies = new Map();
  let url = new URL(start);
  while (url.origin === new URL(start).origin) {
    const response = await fetch(url, {
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
    });
    if (!response.headers.has("location")) throw new Error(await response.text());
    for (const cookie of response.headers.getSetCookie())
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(response.headers.get("location"), url);
  }
  return url.href;
}
