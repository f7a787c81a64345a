import { join } from "node:path";
import { expect, test } from "vitest";
import { Tokens } from "../src/team/access/tokens.ts";
import { launchBrowser, openTab } from "./support/page.ts";
import { needs } from "./support/programs.ts";
import { sharedTeam } from "./support/team.ts";

const LINK = "https://claude.ai/code/session_01AbCdEfGhIjKlMnOpQrStUv";
const shared = sharedTeam();

async function picture(tab, name) {
  const folder = process.env.SESSIONWELL_TEST_SCREENSHOTS;
  for (const width of folder ? [390, 1280] : []) {
    await tab.setViewportSize({ width, height: 700 });
    await tab.screenshot({ path: join(folder, `team-${name}-${width}.png`) });
  }
}

test("a team's page is behind a sign-in, and acts as the token allows", async (context) => {
  needs(context, "chromium", "bubblewrap");
  const { team, world } = shared;
  const workspaces = [await team.workspace("Research"), await team.workspace("<b>Sales</b>")];
  const token = await team.token("ann", workspaces);
  const agent = await team.agent(token);
  await agent.start({ name: "forecast", workspace_id: workspaces[1] });
  for (const [at, workspace_id] of workspaces.entries()) {
    const watched = { claude_code_session_id: LINK + at, watch_state: "watching", title: `Pricing ${at}` };
    await agent.call("well_update_claude_code_session", { ...watched, workspace_id });
  }

  const browser = await launchBrowser(world.userHome);
  context.onTestFinished(() => browser.close());
  const tab = await openTab(browser, team.url);
  const button = (name) => tab.getByRole("button", { name });
  const says = (text) => tab.getByRole("alert").filter({ hasText: text }).waitFor();
  async function signIn(pasted) {
    await tab.getByLabel("Your token").fill(pasted);
    await tab.keyboard.press("Enter");
  }

  await signIn("swell_wrong");
  await says("The token is unknown");
  await picture(tab, "sign-in");
  await signIn("pässword");
  await says("That is not a token");
  await signIn(` ${token} `);
  await tab.locator(".row", { hasText: "<b>Sales</b>" }).click();
  await button("Stop watching").click();
  await button("Watch again").waitFor();
  const { sessions } = await agent.call("well_list_claude_code_sessions");
  expect(sessions.map((row) => [row.workspace_id, row.watch_state])).toEqual([
    [workspaces[0], "watching"],
    [workspaces[1], "stopped"],
  ]);
  await picture(tab, "chats");

  await tab.reload();
  await tab.getByRole("link", { name: "Code sessions" }).click();
  await tab.locator(".row", { hasText: "forecast" }).click();
  await tab.getByText("Ask your agent to run code in this session.").waitFor();
  expect(await button("Stop…").count()).toBe(1);
  await button("Sign out").click();
  await tab.getByLabel("Your token").waitFor();
  expect(await tab.evaluate(() => localStorage.length)).toBe(0);

  const reader = await team.token("bob", [workspaces[1]], { readOnly: true });
  await signIn(reader);
  await tab.getByText(`sessionwell report --server ${team.url}`).waitFor();
  await tab.getByRole("link", { name: "Code sessions" }).click();
  await tab.locator(".row", { hasText: "forecast" }).click();
  await tab.getByText("Ask your agent to run code in this session.").waitFor();
  expect(await tab.getByRole("button").allTextContents()).toEqual(["Sign out"]);
  expect(await tab.locator(".account").textContent()).toContain("read-only");
  expect(await tab.locator(".workspace").count()).toBe(0);
  await picture(tab, "read-only");

  await new Tokens(team.db).revoke(reader);
  await tab.getByLabel("Your token").waitFor();
  await says("revoked");
  expect(await tab.locator("body").textContent()).not.toContain("forecast");
  expect(tab.faults).toEqual([]);
});
