import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Directory } from "../src/team/access/directory.ts";
import { sharedTeam } from "./support/team.ts";

const shared = sharedTeam();

async function run(...args) {
  return shared.world.json(...args);
}

async function workspacesOf(token) {
  const { workspaces } = await (await shared.team.agent(token)).call("well_list_workspaces");
  return workspaces.map(({ workspace_name, is_primary }) => [workspace_name, is_primary]);
}

test("a token works from its creation to its revocation, and is never stored or shown again", async () => {
  const { workspace_id: top } = await run("workspace", "create", "Top");
  expect(await run("workspace", "create", "Under", "--parent", top)).toMatchObject({ parent_id: top });
  const made = await run(
    "token",
    "create",
    "--user",
    "one",
    "--workspace",
    "Under",
    "--workspace",
    top,
    "--expires",
    "90d",
  );
  expect(Date.parse(made.expires_at) - Date.now()).toBeGreaterThan(89 * 86_400_000);
  expect(await workspacesOf(made.token)).toEqual([
    ["Under", true],
    ["Top", false],
  ]);

  const listed = await run("token", "list", "--user", "one");
  expect(listed.tokens).toMatchObject([{ token_id: made.token_id, state: "active" }]);
  const stored = readdirSync(shared.world.home)
    .filter((name) => name.startsWith("sessionwell.db"))
    .map((name) => readFileSync(join(shared.world.home, name), "latin1"));
  expect([JSON.stringify(listed), ...stored].join()).not.toContain(made.token.slice(-32));

  const agent = await shared.team.agent(made.token);
  expect(await run("token", "revoke", made.token)).toMatchObject({
    token_id: made.token_id,
    state: "revoked",
  });
  await expect(agent.call("well_list_workspaces")).rejects.toThrow();
});

test("a day that the calendar lacks is no expiry", async () => {
  const args = ["token", "create", "--user", "late", "--workspace", "Personal", "--expires", "2130-02-31"];
  expect((await shared.world.cli(args)).status).toBe(2);
});

test("an expired token is refused", async () => {
  const { team } = shared;
  const token = await team.token("two", [await team.workspace("Past")], {
    expiresAt: new Date().toISOString(),
  });
  const answer = await fetch(`${team.url}/mcp`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
  });
  expect(answer.status).toBe(401);
});

test("a revoked workspace leaves a member's tokens for good", async () => {
  const { team } = shared;
  const [left, kept] = [await team.workspace("Left"), await team.workspace("Kept")];
  const [leaving, staying] = [await team.token("three", [left, kept]), await team.token("four", [left])];
  expect(await run("workspace", "revoke", left, "--user", "three")).toMatchObject({ users: ["three"] });
  const directory = new Directory(team.db);
  await directory.addMember(left, "three");
  expect(await workspacesOf(leaving)).toEqual([["Kept", true]]);
  expect(await workspacesOf(staying)).toEqual([["Left", true]]);
  expect((await directory.callerNamed("three")).workspaces.map(({ id }) => id)).toEqual([kept, left]);
});

test("a mistake makes nothing, and says what to do", async () => {
  const { team, world } = shared;
  const twin = await team.workspace("Twin");
  await team.workspace("Twin");
  await expect(team.token("five", ["Twin"])).rejects.toMatchObject({ code: "conflict" });
  await expect(team.token("five", [twin, "Absent"])).rejects.toMatchObject({ code: "not_found" });
  await expect(team.token("fi\nve", [twin])).rejects.toMatchObject({ code: "validation" });
  const { status, stderr } = await world.cli([
    "token",
    "create",
    "--user",
    "five",
    "--workspace",
    twin,
    "--expires",
    "6m",
  ]);
  expect([status, stderr]).toEqual([2, expect.stringContaining("such as 90d")]);
  expect(await new Directory(team.db).callerNamed("five")).toBeUndefined();
});
