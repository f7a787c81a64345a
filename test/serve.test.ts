import { existsSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { describe, expect, test } from "vitest";
import { Tokens } from "../src/team/access/tokens.ts";
import { Agent } from "./support/agent.ts";
import { answerTo, begin, send, toolCall } from "./support/http.ts";
import { beforeAllWithCode, sharedTeam } from "./support/team.ts";

const PUBLIC = "https://well.example.com";
const SCRAPER = "a-secret-for-the-scraper";
const MB = 2 ** 20;
const shared = sharedTeam({
  SESSIONWELL_PUBLIC_URL: PUBLIC,
  SESSIONWELL_METRICS_TOKEN: SCRAPER,
  SESSIONWELL_LOG_LEVEL: "debug",
});
let [team, workspace, token, agent, session, mcp] = [];

beforeAllWithCode(async () => {
  ({ team } = shared);
  mcp = `${team.url}/mcp`;
  workspace = await team.workspace("Marked-workspace");
  token = await team.token("marked-person", [workspace]);
  agent = await team.agent(token);
  session = await agent.start();
});

async function v1Agent(secret, name) {
  const client = new Client({ name, version: "1" });
  const requestInit = { headers: { authorization: `Bearer ${secret}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(mcp), { requestInit }));
  await client.listTools();
  shared.world.agents.push({ client });
  const v1 = new Agent(client);
  v1.raw = (tool, input, options) => client.callTool({ name: tool, arguments: input }, undefined, options);
  return v1;
}

const CLIENTS = {
  "v2 auto": (secret, name) => team.agent(secret, { modern: true, name }),
  "v2 default": (secret, name) => team.agent(secret, { name }),
  v1: v1Agent,
};

/** Code that says when it has begun, and waits to be let go. */
function heldCode(name) {
  const [begun, go] = ["begun", "go"].map((step) => `${name.replace(/\W/g, "")}.${step}`);
  return {
    code: `import os, time\nopen("${begun}", "w").close()\nwhile not os.path.exists("${go}"): time.sleep(0.01)\nprint("let go")`,
    begun: () => expect.poll(() => existsSync(join(session.workdir, begun))).toBe(true),
    letGo: () => writeFileSync(join(session.workdir, go), ""),
  };
}

async function verdictOf(code) {
  await session.value("1");
  const { runs } = await session.call("session_inspect");
  return runs.find((run) => run.code.includes(code.split('"')[1])).verdict;
}

describe("the protocol", () => {
  test("every client runs code, and hears progress", async () => {
    const runs = Object.values(CLIENTS).map(async (agentFor, at) => {
      const [heard, held] = [[], heldCode(`progress${at}`)];
      const onprogress = ({ message }) => heard.push(message) && held.letGo();
      const run = await (await agentFor(token, "a")).attach(session).run(held.code, {}, { onprogress });
      return [run.stdout, heard.length > 0];
    });
    expect(await Promise.all(runs)).toEqual(Array(3).fill(["let go\n", true]));
  });

  test.for(Object.keys(CLIENTS))("the name of a %s client is told to others, once", async (kind) => {
    const secret = await team.token("ann", [await team.workspace(kind)]);
    const newConnections = async (one) => (await one.call("well_list_claude_code_sessions")).newly_connected;
    const first = await CLIENTS[kind](secret, "Éditeur 一");
    expect(await newConnections(first)).toBeUndefined();
    const second = await CLIENTS[kind](secret, "second");
    expect(await newConnections(second)).toEqual([{ name: "Éditeur 一" }]);
    expect(await newConnections(first)).toEqual([{ name: "second" }]);
    expect(await newConnections(first)).toBeUndefined();
  });

  test.for([
    ["v2 default", "CANCELLED"],
    ["v1", "CANCELLED"],
    // It only closes the connection.
    ["v2 auto", "OK"],
  ])("a call that a %s client cancels ends as %s", async ([kind, verdict]) => {
    const [held, cancel] = [heldCode(`cancel ${kind}`), new AbortController()];
    const run = (await CLIENTS[kind](token, "a"))
      .attach(session)
      .run(held.code, {}, { signal: cancel.signal });
    await held.begun();
    const logged = team.log.length;
    cancel.abort();
    await expect(run).rejects.toThrow();
    if (verdict === "OK") {
      await expect.poll(() => team.log.slice(logged)).toContain('"status":499');
      held.letGo();
    }
    expect(await verdictOf(held.code)).toBe(verdict);
  });

  test("neither a dropped connection nor a colleague's cancellation cancels a run", async () => {
    const [held, headers] = [heldCode("dropped"), { "mcp-session-id": "same" }];
    const request = begin(mcp, { token, headers });
    request.end(JSON.stringify(toolCall("execute_code", { session_id: session.id, code: held.code })));
    await held.begun();
    const body = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
    const colleague = await team.token("bob", [workspace]);
    expect((await send(mcp, { token: colleague, headers, body })).status).toBe(202);
    const logged = team.log.length;
    request.destroy();
    await expect.poll(() => team.log.slice(logged)).toContain('"status":499');
    held.letGo();
    expect(await verdictOf(held.code)).toBe("OK");
  });

  test.for([
    ["{", 400, -32700],
    ["", 400, -32700],
    ["null", 400, expect.any(Number)],
    ["[]", 400, expect.any(Number)],
    ['{"jsonrpc":"2.0","id":1,"method":"nope"}', 200, -32601],
  ])("the body %j gets a protocol error", async ([body, status, code]) => {
    expect(await send(mcp, { token, body })).toMatchObject({ status, json: { error: { code } } });
  });

  test("there is no stream to hold open", async () => {
    expect((await send(mcp, { token, method: "GET" })).status).toBe(405);
  });
});

describe("the door", () => {
  const body = toolCall("session_list");

  test("a missing or wrong token is challenged before any body is read", async () => {
    const metadata = `resource_metadata="${PUBLIC}/.well-known/oauth-protected-resource/mcp"`;
    for (const path of ["/mcp", "/api/me", "/api/tools/session_list", "/report", "/other"]) {
      const request = begin(team.url + path, { headers: { "content-length": 10 } });
      request.flushHeaders();
      expect(await answerTo(request)).toMatchObject({
        status: 401,
        headers: { "www-authenticate": `Bearer ${metadata}` },
      });
      request.destroy();
    }
    for (const wrong of [`${token}0`, "a.b.c", SCRAPER]) {
      const { headers } = await send(mcp, { token: wrong, body });
      expect(headers["www-authenticate"]).toBe(`Bearer error="invalid_token", ${metadata}`);
    }
  });

  test("Host and Origin must be the server's own", async () => {
    const statusWith = async (headers) => (await send(mcp, { token, headers, body })).status;
    const { port } = new URL(team.url);
    for (const headers of [
      { origin: team.url },
      { origin: PUBLIC },
      { host: "well.example.com", origin: PUBLIC },
      { host: "localhost:9", origin: "http://localhost:9" },
    ])
      expect(await statusWith(headers), JSON.stringify(headers)).toBe(200);
    for (const headers of [
      { host: `other.example:${port}` },
      { host: `other.example:${port}`, origin: `http://other.example:${port}` },
      { host: "well.example.com", origin: "http://well.example.com" },
      { origin: "http://127.0.0.1:1" },
      { origin: "http://localhost:1" },
      { origin: "null" },
    ])
      expect(await statusWith(headers), JSON.stringify(headers)).toBe(403);
    for (const path of ["/", "/healthz", "/metrics"])
      expect((await send(team.url + path, { token, headers: { host: "other.example" } })).status).toBe(403);
  });

  test("the largest file fits a request, and a larger body is refused before it is sent", async () => {
    const content = Buffer.alloc(32 * MB).toString("base64");
    const written = await session.call("session_write_file", { path: "big", content, encoding: "base64" });
    expect(written.size).toBe(32 * MB);
    const request = begin(mcp, { token, headers: { "content-length": 64 * MB + 1 } });
    request.flushHeaders();
    expect(await answerTo(request)).toMatchObject({
      status: 413,
      json: { error: "The request is over 64 MB." },
    });
    request.destroy();
    const chunked = begin(`${team.url}/api/tools/session_list`, { token });
    chunked.write(" ".repeat(70_000));
    expect((await answerTo(chunked)).status).toBe(413);
    chunked.destroy();
  });

  test("a body of very many values is refused unparsed, and the same as text is not", async () => {
    const many = `[${'{},"\\"",'.repeat(200_000)}0]`;
    expect((await send(mcp, { token, body: many })).status).toBe(413);
    const body = { jsonrpc: "2.0", id: 1, method: "ping", params: { many } };
    expect((await send(mcp, { token, body })).status).toBe(200);
  });

  test("one person's unanswered bodies are bounded, and the room comes back", async () => {
    const greedy = await team.token("greedy", [workspace]);
    const part = Buffer.alloc(52 * MB, " ");
    const uploads = Array.from({ length: 5 }, () => begin(mcp, { token: greedy }));
    for (const upload of uploads) upload.write(part);
    expect(await Promise.any(uploads.map(answerTo))).toMatchObject({ status: 429 });
    expect((await send(mcp, { token, body })).status).toBe(200);
    for (const upload of uploads) upload.destroy();
    await expect.poll(async () => (await send(mcp, { token: greedy, body })).status).toBe(200);
  });

  test("a token that is revoked during a call or an upload gains nothing more", async () => {
    const [doomed, held, heard] = [await team.token("eve", [workspace]), heldCode("revoked"), []];
    const onprogress = (progress) => heard.push(progress);
    const run = (await team.agent(doomed)).attach(session).run(held.code, {}, { onprogress });
    const upload = begin(mcp, { token: doomed });
    const uploaded = answerTo(upload);
    upload.write(" ");
    await held.begun();
    await new Tokens(team.db).revoke(doomed);
    // A colleague's queued run hears progress just as often, and so shows when the revoked one would have.
    let beats = 0;
    const queued = session.run("1", {}, { onprogress: () => beats++ });
    await expect.poll(() => beats).toBeGreaterThan(0);
    const [before, beatsBefore] = [heard.length, beats];
    await expect.poll(() => beats).toBeGreaterThan(beatsBefore + 1);
    held.letGo();
    await queued;
    upload.end(JSON.stringify(body));
    expect((await uploaded).status).toBe(401);
    expect(await run).toMatchObject({ ok: false, code: "permission_denied" });
    expect(JSON.stringify(await run)).not.toContain("let go");
    expect(heard).toHaveLength(before);
  });

  test("while the database fails, the answer is 503 and not 401", async () => {
    const rename = (from, to) => team.db.schema.alterTable(from).renameTo(to).execute();
    await rename("tokens", "tokens_away");
    const [call, health, metrics] = await Promise.all([
      send(mcp, { token, body }),
      send(`${team.url}/healthz`),
      send(`${team.url}/metrics`, { token: SCRAPER }),
    ]).finally(() => rename("tokens_away", "tokens"));
    expect(call).toMatchObject({ status: 503, headers: { "retry-after": "2" } });
    expect(call.json.error).toContain("database");
    expect(health.status).toBe(503);
    expect(metrics.text).toContain("sessionwell_database_up 0");
    expect(await send(`${team.url}/healthz`)).toMatchObject({ status: 200, json: { ok: true } });
    expect((await send(mcp, { token, body })).status).toBe(200);
  });

  test.for([
    [["--port", "x"], 2, "--port takes a number"],
    [["--host", ""], 2, "--host takes an address"],
    [["--public-url", `${PUBLIC}/path`], 2, "no path"],
    [["--oidc-issuer", "http://id.example.com"], 2, "must be an https address"],
  ])("serve %j does not start", async ([args, status, words]) => {
    const ended = await shared.world.cli(["serve", ...args]);
    expect(ended).toMatchObject({ status, stderr: expect.stringContaining(words) });
  });
});

describe("monitoring", () => {
  test("metrics count calls by outcome, and neither they nor the log hold anyone's text", async () => {
    await session.run("print('Marked-code'); 1 / 0", { stdin: "Marked-stdin" });
    await session.call("session_read_file", { path: "Marked-path" });
    await agent.call("session_list", { "Marked-argument": 1 });
    await agent.call("session_handoff", { handoff_prompt: "Marked-prompt" });
    await team.agent(token, { name: "Marked-client" });
    await send(`${team.url}/Marked-url?q=Marked-query`, { token });
    await send(`${team.url}/api/tools/Marked-tool`, { token, body: {} });
    await send(mcp, { token: "Marked-token", headers: { "user-agent": "Marked-agent" }, body: {} });
    for (const body of ["Marked-json", toolCall("Marked-tool"), { method: "Marked-method" }])
      await send(mcp, { token, body });
    // The message of an unexpected error could quote anything. This one names a column.
    const rename = (from, to) => team.db.schema.alterTable("sessions").renameColumn(from, to).execute();
    await rename("workspace_id", "away");
    const broken = await agent.call("session_list").finally(() => rename("away", "workspace_id"));
    expect(broken).toMatchObject({ code: "internal", error: expect.stringContaining("workspace_id") });

    expect((await send(`${team.url}/metrics`)).status).toBe(401);
    const { text } = await send(`${team.url}/metrics`, { token });
    for (const line of [
      'sessionwell_calls_total{tool="execute_code",via="mcp",outcome="failed"}',
      'sessionwell_calls_total{tool="session_read_file",via="mcp",outcome="not_found"} 1',
      'sessionwell_call_duration_seconds_count{tool="session_read_file"} 1',
      'sessionwell_http_requests_total{route="/api/tools/:name",status="404"} 1',
      'sessionwell_http_refusals_total{reason="no_route"} 2',
      'sessionwell_http_requests_total{route="/metrics",status="401"} 1',
      "sessionwell_calls_in_flight 0",
      "process_resident_memory_bytes",
    ])
      expect(text).toContain(line);
    await expect.poll(() => team.log).toContain('"outcome":"internal"');
    const lines = team.log.split("\n").slice(0, -1).map(JSON.parse);
    expect(lines.find(({ msg }) => msg === "fault").fault.at.length).toBeGreaterThan(0);
    expect(lines).toContainEqual(
      expect.objectContaining({ msg: "call", tool: "execute_code", outcome: "ok" }),
    );
    for (const kept of [text, team.log])
      expect(kept).not.toMatch(new RegExp(`marked|workspace_id|${token}|${SCRAPER}`, "i"));
  });
});

describe("stopping", () => {
  test("SIGTERM answers the calls in hand and takes no others, and sessions live on", async () => {
    await session.run("kept = 41");
    // Requests that were queued on a connection that dropped hold nothing up.
    const dropped = connect(new URL(team.url).port, "127.0.0.1");
    dropped.write("GET /main.js HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(20), () => dropped.destroy());
    const held = heldCode("drained");
    const run = session.run(held.code);
    await held.begun();
    const stopped = team.stop();
    await expect.poll(() => team.log).toContain('"msg":"draining"');
    await expect(send(`${team.url}/healthz`)).rejects.toThrow("ECONNREFUSED");
    held.letGo();
    expect(await run).toMatchObject({ verdict: "OK", stdout: "let go\n" });
    expect(await stopped).toBe(0);
    await team.serve();
    expect(await session.run("kept + 1")).toSatisfy(({ result, recovered }) => result === "42" && !recovered);
  });

  test("a second signal exits at once, and the run goes on", async () => {
    const held = heldCode("cut off");
    const run = session.run(held.code).catch(() => "cut off");
    await held.begun();
    team.server.kill();
    await expect.poll(() => team.log.match(/"msg":"draining"/g).length).toBe(2);
    expect([await team.stop(), await run]).toEqual([1, "cut off"]);
    await team.serve();
    held.letGo();
    expect(await verdictOf(held.code)).toBe("OK");
  });
});
