import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { idsOf, LONG_AGO, Transcript, watchedWorld } from "./support/transcripts.ts";
import { newWorld } from "./support/world.ts";

test("watch lists, shows, removes and adds, and prints no terminal codes", async () => {
  const world = newWorld();
  const one = new Transcript(world, { cwd: "/home/\x1b[2Jada" })
    .user("Mend \x1b[31mthe cart")
    .reply("Mended");
  const watch = async (...args) => (await world.cli(["watch", ...args])).stdout;
  const short = one.id.slice(0, 8);
  const [table, story] = [await watch(), await watch("show", short)];
  expect(table).toMatch(new RegExp(`^${short} +idle .*the cart$`, "m"));
  expect(story).toContain("Last reply\n  Mended");
  expect(table + story).not.toContain("\x1b");
  expect(await watch("remove", short)).toContain(`sessionwell watch add ${one.id}\n`);
  expect(JSON.parse(await watch("add", one.id, "--json")).last_reply).toBe("Mended");
});

test("prune previews, then removes the old and spares the live", async () => {
  const { world, chat, list } = await watchedWorld();
  const [old, live] = [chat({ at: LONG_AGO }).user("Old"), chat({ at: LONG_AGO }).user("Live").live("idle")];
  const fresh = chat().user("Fresh");
  const prune = (...args) => world.cli(["watch", "prune", "--older-than", "30d", "--json", ...args]);
  const unasked = await prune();
  expect([unasked.status, JSON.parse(unasked.stdout)]).toEqual([
    1,
    { ok: false, removed: [], would_remove: [old.id] },
  ]);
  expect(JSON.parse((await prune("--yes")).stdout).removed).toEqual([old.id]);
  expect(idsOf(await list())).toEqual([live.id, fresh.id]);
});

test("prune reaches a session that never wrote a transcript", async () => {
  const { world, chat, list } = await watchedWorld();
  const ghost = chat().live("busy");
  expect(idsOf(await list())).toEqual([ghost.id]);
  rmSync(join(world.claude, "sessions"), { recursive: true });
  const { stdout } = await world.cli(["watch", "prune", "--older-than", "0d", "--yes", "--json"]);
  expect(JSON.parse(stdout).removed).toEqual([ghost.id]);
});

test("--follow prints again when a session changes", async () => {
  const world = newWorld();
  const one = new Transcript(world).user("Go").live("busy");
  const child = world.spawn(["watch", "--follow", "--json"]);
  const closed = once(child, "close");
  let output = "";
  child.stdout.on("data", (chunk) => {
    output += chunk;
  });
  const seen = () =>
    output
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line).sessions[0].activity)
      .at(-1);
  try {
    await expect.poll(seen).toBe("working");
    one.live("waiting");
    await expect.poll(seen).toBe("waiting");
  } finally {
    child.kill();
    await closed;
  }
});
