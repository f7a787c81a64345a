import { expect, test } from "vitest";
import { launchBrowser, openTab, servePage } from "./support/page.ts";
import { furnishChats } from "./support/page-scene.ts";
import { needs } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const CELLS = [
  `import pandas as pd
sales = pd.DataFrame({"north": [52, 61, 38, 66], "south": [44, 47, 49, 55]},
                     index=["Jan", "Feb", "Mar", "Apr"])
sales.T`,
  `sales.plot(figsize=(7, 2), marker="o", title="March dips only in the north")
sales.to_csv("sales.csv")`,
];

// `npm run picture` saves this scene as the README's picture.
test("a session reads as a notebook, with its table and its chart", async (context) => {
  needs(context, "chromium", "pandas", "matplotlib");
  const world = newWorld();
  furnishChats(world);
  const agent = await world.agent();
  for (const name of ["invoice-rounding", "checkout-load-test"])
    await (await agent.start({ name })).value("1");
  const session = await agent.start({ name: "march-sales" });
  for (const code of CELLS) await session.value(code);
  const [browser, page] = await Promise.all([launchBrowser(world.userHome), servePage(world)]);
  context.onTestFinished(() => browser.close());
  const tab = await openTab(browser, page.link, { viewport: { width: 1280, height: 1020 } });
  await tab.locator(".top .count").waitFor();
  await tab.goto(`${page.origin}/#/sessions/${session.id}`);
  await tab.frameLocator("iframe").first().getByRole("cell", { name: "38" }).waitFor();
  const chart = tab.locator(".detail img").first();
  await expect.poll(() => chart.evaluate((image) => image.naturalWidth)).toBeGreaterThan(400);
  const path = process.env.SESSIONWELL_TEST_PICTURE;
  if (path) {
    // The picture must not show this machine's temp folder.
    await tab.getByText(world.project).evaluate((line, project) => {
      line.lastChild.data = line.lastChild.data.replace(project, "/home/me/project");
    }, world.project);
    await tab.screenshot({ path, animations: "disabled" });
  }
  expect(tab.faults).toEqual([]);
});
