import {
  Client,
  ClientCredentialsProvider,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { exportSPKI, generateKeyPair, UnsecuredJWT } from "jose";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Directory } from "../src/team/access/directory.ts";
import { send } from "./support/http.ts";
import { AUDIENCE, Issuer } from "./support/issuer.ts";
import { Team } from "./support/team.ts";
import { World } from "./support/world.ts";

const ANN = { email: "ann@example.com" };
let [world, issuer, team, research] = [];

beforeAll(async () => {
  [world, issuer] = [new World(), await Issuer.start()];
  team = await Team.start(world, {
    SESSIONWELL_OIDC_ISSUER: issuer.url,
    SESSIONWELL_OIDC_AUDIENCE: AUDIENCE,
    SESSIONWELL_OIDC_CLAIM: "email",
  });
  research = await team.workspace("Research");
  await team.workspace("Sales");
  await new Directory(team.db).addMember(research, ANN.email);
});
afterAll(() => world.dispose().then(() => issuer.server.close()));

async function me(token) {
  return send(`${team.url}/api/me`, { token: await token, body: {} });
}

// First, since what discovery finds is kept.
test("a provider that is down or is another gives 503, and the server's own tokens still work", async () => {
  issuer.isDown = true;
  expect((await me(issuer.sign(ANN))).status).toBe(503);
  expect((await me(team.token("bob", [research]))).json.name).toBe("bob");
  Object.assign(issuer, { isDown: false, claimsToBe: "https://other.example" });
  expect((await me(issuer.sign(ANN))).json.error).toContain("another issuer");
  issuer.claimsToBe = undefined;
  expect((await me(issuer.sign(ANN))).status).toBe(200);
});

test("a client with no token finds the provider, signs in, and has the person's workspaces", async () => {
  issuer.clientClaims = ANN;
  const authProvider = new ClientCredentialsProvider({
    clientId: "editor",
    clientSecret: "secret",
    expectedIssuer: issuer.url,
  });
  const client = new Client({ name: "editor", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(`${team.url}/mcp`), { authProvider }));
  world.agents.push({ client });
  const { structuredContent } = await client.callTool({ name: "well_list_workspaces" });
  expect(structuredContent.workspaces).toMatchObject([{ workspace_id: research, is_primary: true }]);
  expect((await send(`${team.url}/.well-known/oauth-protected-resource`)).json).toMatchObject({
    resource: `${team.url}/mcp`,
    authorization_servers: [issuer.url],
    scopes_supported: ["openid", "email"],
  });
  expect((await me()).headers["www-authenticate"]).toMatch(/\/mcp", scope="openid email"$/);
});

test("a read-only JWT reads, and writes by no route", async () => {
  const token = await issuer.sign({ ...ANN, scope: "openid sessionwell.read" });
  const post = (path, body = {}) => send(`${team.url}${path}`, { token, body });
  const denied = { code: "permission_denied", error: expect.stringContaining("read-only") };
  expect((await me(token)).json).toMatchObject({ name: ANN.email, read_only: true });
  expect((await me(issuer.sign(ANN))).json.read_only).toBe(false);
  const agent = await team.agent(token);
  expect(await agent.call("session_list")).toMatchObject({ ok: true });
  expect(await agent.call("session_start")).toMatchObject(denied);
  expect((await post("/api/tools/session_stop", { session_id: "any" })).json).toMatchObject(denied);
  for (const path of ["hello", "batch", "goodbye", "questions", "answer"])
    expect((await post(`/report/${path}`)).json).toMatchObject(denied);
});

test.for([
  [{ iss: "https://other.example" }, '"iss"'],
  [{ aud: "another-service" }, '"aud"'],
  [{ aud: undefined }, '"aud"'],
  [{ exp: Math.floor(Date.now() / 1000) - 10 }, "expired"],
  [{ exp: undefined }, '"exp"'],
  [{ nbf: 2 ** 32 }, '"nbf"'],
  [{ email: undefined }, '"email"'],
  [{ email: ["ann@example.com"] }, '"email"'],
  [{ email: "ann@example.com\0" }, '"email"'],
  [{ email_verified: false }, "not verified"],
])("a JWT with %o is refused", async ([claims, words]) => {
  expect(await me(issuer.sign({ ...ANN, ...claims }))).toMatchObject({
    status: 401,
    json: { error: expect.stringContaining(words) },
  });
});

test("only the provider's private key signs", async () => {
  const { header, publicKey } = issuer.key;
  const secret = new TextEncoder().encode(await exportSPKI(publicKey));
  for (const jwt of [
    issuer.sign(ANN, { header, ...(await generateKeyPair("RS256")) }),
    issuer.sign(ANN, { header: { ...header, alg: "HS256" }, privateKey: secret }),
    new UnsecuredJWT({ ...ANN, iss: issuer.url, aud: AUDIENCE, exp: 2 ** 32 }).encode(),
    "not.a.jwt",
  ])
    expect((await me(jwt)).status).toBe(401);
});

test("a stranger, the home's own person and a former member have no workspace", async () => {
  const directory = new Directory(team.db);
  await directory.addMember(research, "left@example.com");
  const former = await issuer.sign({ email: "left@example.com" });
  expect((await me(former)).status).toBe(200);
  await directory.removeMembers(research, "left@example.com");
  const strangers = ["new@example.com", "local", " local"].map((email) => issuer.sign({ email }));
  for (const jwt of [former, ...strangers]) expect((await me(jwt)).status).toBe(403);
});

test("a new key is taken up, and the old one dropped, with no restart", async () => {
  const old = await issuer.sign(ANN);
  await issuer.rotate("ES256");
  await expect.poll(async () => (await me(issuer.sign(ANN))).status).toBe(200);
  expect((await me(old)).status).toBe(401);
  expect(team.log).not.toMatch(/example\.com|eyJ/);
});
