import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allow } from "./support/grants.ts";
import { newWorld } from "./support/world.ts";

const alter = (file, from, to) =>
  writeFileSync(file, readFileSync(file, "latin1").replaceAll(from, to), "latin1");

test("the home's copy of the workers' code is mended before it runs", async () => {
  const world = newWorld();
  const first = await world.session();
  await world.reboot();
  const runtimes = join(world.home, "runtime");
  const files = readdirSync(runtimes, { recursive: true }).map((name) => join(runtimes, name));
  const launchers = files.filter((file) => /\/launcher\.(py|cpython-\d+\.pyc)$/.test(file));
  expect(launchers.length).toBeGreaterThan(1);
  for (const file of launchers) alter(file, "workdir", "workdis");
  rmSync(files.find((file) => file.endsWith("/supervisor.cjs")));
  expect(await (await world.agent()).attach(first).value("6 * 7")).toBe("42");
});

test("a damaged grant opens nothing, and is named", async () => {
  const world = newWorld();
  await allow(world, "net", "localhost:5432");
  alter(join(world.home, "grants", readdirSync(join(world.home, "grants"))[0]), "5432", "5433");
  expect((await (await world.agent()).call("session_start")).error).toContain("is damaged");
});
