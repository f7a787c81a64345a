import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Directory } from "../src/team/access/directory.ts";
import { API_ID, browse, CALLBACK_PORT, PERSON, startProvider } from "./support/openid-provider.ts";
import { kill, treeOf } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { chatIn, openToClients, runClient } from "./support/real-clients.ts";
import { Team } from "./support/team.ts";
import { World } from "./support/world.ts";

let [world, team, issuer] = [];

beforeAll(async () => {
  world = new World();
  issuer = await startProvider(world);
  team = await Team.start(world, {
    SESSIONWELL_OIDC_ISSUER: issuer,
    SESSIONWELL_OIDC_AUDIENCE: API_ID,
    SESSIONWELL_OIDC_CLAIM: "oid",
  });
  await new Directory(team.db).addMember(await team.workspace("Research"), PERSON);
  for (const url of [issuer, team.url]) await openToClients(world, url);
});
afterAll(() => world.dispose());

/** Plays the person, who opens the address that the client prints and pastes back the one that the browser ends on. */
async function signIn(client) {
  const run = runClient(world, client, ["mcp", "login", "sessionwell", "--no-browser"], {
    stdin: "pipe",
    onTerminal: true,
  });
  onTestFinished(() => {
    if (run.child.exitCode === null) for (const pid of treeOf(run.child.pid)) kill(pid);
  });
  let screen = "";
  run.child.stdout.on("data", (data) => {
    screen += data;
  });
  await expect.poll(() => screen, { timeout: 90_000 }).toMatch(/\/auth\?\S+\s.*(paste|callback url)/is);
  const [address] = /http:[!-~]+\/auth\?[!-~]+/.exec(screen);
  run.child.stdin.write(`${await browse(address)}\r`);
  expect((await run).status, screen).toBe(0);
  return new URL(address);
}

test("Claude Code signs in with the scope that the server names, and runs code", async (context) => {
  needs(context, "bubblewrap", "claude");
  const add = ["mcp", "add", "--scope", "user", "--transport", "http", "sessionwell", `${team.url}/mcp`];
  await runClient(world, "claude", [...add, "--client-id", "writer", "--callback-port", CALLBACK_PORT]);
  const address = await signIn("claude");
  expect(address.searchParams.get("scope").split(" ")).toContain(`${team.url}/mcp/.default`);
  address.searchParams.delete("scope");
  await expect(browse(address)).rejects.toThrow("AADSTS900144");
  await chatIn(world, "claude", {}, async (model) => {
    const { data } = await model.call("execute_code", { language: "python", code: "print(6 * 7)" });
    expect(data).toMatchObject({ ok: true, stdout: "42\n" });
  });
});

test("Codex signs in as a client that was granted only reading", async (context) => {
  needs(context, "bubblewrap", "codex");
  const config = `mcp_oauth_credentials_store = "file"
[mcp_servers.sessionwell]
url = "${team.url}/mcp"
oauth = { client_id = "reader", callback_url = "http://127.0.0.1:${CALLBACK_PORT}/callback", callback_port = ${CALLBACK_PORT} }`;
  world.write("user/.codex/config.toml", config);
  await signIn("codex");
  await chatIn(world, "codex", {}, async (model) => {
    expect((await model.call("session_list")).data.ok).toBe(true);
    expect((await model.call("session_start")).data.error).toContain("read-only");
  });
});
