import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { browserProgram } from "./programs.ts";

/** A running `sessionwell open`. It ends with its world. */
export async function servePage(world) {
  const child = world.spawn(["open", "--json", "--home", world.home]);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLink = async () => JSON.parse((await lines.next()).value).url;
  const link = await nextLink();
  return {
    link,
    origin: new URL(link).origin,
    anotherLink: () => child.stdin.write("\n") && nextLink(),
    end: () => child.kill() && once(child, "close"),
  };
}

export function launchBrowser(home) {
  return chromium.launch({
    executablePath: browserProgram,
    env: { HOME: home, LANG: "C.UTF-8" },
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1, EXCLUDE *.localhost",
    ],
  });
}

/** A tab that notes in `faults` every script error and dialog. */
export async function openTab(browser, link, options = {}) {
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    locale: "en-GB",
    // A pulsing mark would have the browser draw 60 frames a second, without a GPU.
    reducedMotion: "reduce",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const tab = Object.assign(await context.newPage(), { faults: [] });
  tab.setDefaultTimeout(45_000);
  tab.on("pageerror", (error) => tab.faults.push(error.message));
  tab.on("dialog", (dialog) => tab.faults.push("a dialog") && dialog.dismiss());
  await tab.goto(link);
  return tab;
}

/** Checks the view at both widths, in both themes. With SESSIONWELL_TEST_SCREENSHOTS, also saves it there. */
export async function look(tab, name) {
  const folder = process.env.SESSIONWELL_TEST_SCREENSHOTS;
  for (const width of [360, 1280]) {
    await tab.setViewportSize({ width, height: 800 });
    for (const colorScheme of ["dark", "light"]) {
      await tab.emulateMedia({ colorScheme });
      await expect.poll(() => tab.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
      if (folder) await tab.screenshot({ path: join(folder, `${name}-${width}-${colorScheme}.png`) });
    }
  }
}
