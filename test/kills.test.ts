import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { HARMS } from "./support/damage.ts";
import { ApplyingClient } from "./support/kill-applier.ts";
import { CarefulClient } from "./support/kill-client.ts";
import { DamageTrials, GRANTED } from "./support/kill-damage.ts";
import { Dice } from "./support/kill-dice.ts";
import { PROJECT_FILES } from "./support/kill-model.ts";
import { Killer } from "./support/killer.ts";
import { needs } from "./support/programs.ts";
import { listedIds } from "./support/snapshots.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

const KILLS = Number(process.env.SESSIONWELL_TEST_KILLS ?? 25);
const SEED = process.env.SESSIONWELL_TEST_SEED ?? "1";
// One kill in five is matched by a trial with a damaged file. A long run goes through every kind and harm.
const DAMAGES = Math.ceil(KILLS / 5);
const CLIENTS = [...(KILLS < 100 ? "ab" : "abcde")];
/** What a home with no session and no snapshot holds. */
const LASTING =
  /^(sessionwell\.db(-wal|-shm)?$|database\.json$|reserve$|clock-v1$|machine-v1(-\w{6})?\/|hooks-v1\/|records\/|patches\/(ses_\w+\.patch$|apply_\w+\/|lock\/$|empty\.git\/)|runtime\/[0-9a-f]{16}\/)/;

test(`${KILLS} kills with seed ${SEED} lose nothing unsaid, run nothing twice and leave nothing behind`, {
  timeout: 180_000 + KILLS * 5000,
}, async (context) => {
  needs(context, "linux");
  const world = newWorld();
  // Outside every workdir, so that no roll-back erases an execution.
  const evidence = world.write("evidence/runs", "");
  world.env.SESSIONWELL_ALLOW_WRITE = dirname(evidence);
  // A server that is killed in an export leaves its temp folder.
  world.env.TMPDIR = dirname(world.write("tmp/empty", ""));
  for (const path of PROJECT_FILES) world.write(`project/${path}`, path);
  const auditor = await world.agent();
  // Installs the runtime. `gc` spares a half-made copy of it for an hour, which no test can wait for.
  await (await auditor.start()).call("session_stop");

  const killer = new Killer(world, SEED, KILLS);
  const shared = { world, killer, seed: SEED, evidence };
  const clients = CLIENTS.map((name, index) => new CarefulClient(name, index, shared));
  // Only one, since any command mends every apply of the home, and only that command says so.
  const everyone = [...clients, new ApplyingClient("z", shared)];
  const work = everyone.map((client) => client.work());
  await Promise.allSettled(work);
  await Promise.all(work);
  expect(killer.noted).toBe(KILLS);

  const executed = readFileSync(evidence, "utf8").split("\n").filter(Boolean);
  const acknowledged = clients.flatMap((client) => client.acknowledgedRuns);
  const repeated = executed.filter((name, index) => executed.indexOf(name) !== index);
  expect(repeated, "runs that executed twice").toEqual([]);
  expect(executed).toEqual(expect.arrayContaining(acknowledged));

  const handoffs = clients.flatMap((client) => [...client.handoffs]);
  if (process.env.SESSIONWELL_TEST_KILLS) {
    const checked = { runs: acknowledged.length, handoffs: handoffs.length };
    for (const [what, count] of everyone.flatMap((client) => Object.entries(client.checked)))
      checked[what] = (checked[what] ?? 0) + count;
    console.table(killer.tally);
    console.table(checked);
  }
  for (const [handoff_id, handoff_prompt] of handoffs)
    expect(await auditor.call("session_resume", { handoff_id, preview: true })).toMatchObject({
      handoff_prompt,
    });

  expect((await auditor.call("session_list")).sessions).toEqual([]);
  expect(await listedIds(auditor)).toEqual([]);
  await expect.poll(() => world.processes(), { interval: 250, timeout: 60_000 }).toEqual([]);
  expect(await world.cli(["gc"])).toMatchObject({ status: 0 });
  expect(leftOverIn(world.home)).toEqual([]);
});

test(`${DAMAGES} damaged files with seed ${SEED} each give the right data, or are called damaged`, {
  timeout: 180_000 + DAMAGES * 20_000,
}, async (context) => {
  needs(context, "linux");
  const trials = await DamageTrials.prepare(newWorld({ ...ON_SQLITE, ...GRANTED }));
  const dice = new Dice(`${SEED} damage`);
  const kinds = trials.kinds();
  const tally = {};
  let deck = [];
  for (let count = 0; count < DAMAGES; count++) {
    if (deck.length === 0)
      deck = [...kinds.keys()].flatMap((kind) => Object.keys(HARMS).map((harm) => [kind, harm]));
    const [[kind, harm]] = deck.splice(dice.below(deck.length), 1);
    const isNamed = await trials.run(dice.pick(kinds.get(kind)), harm, dice);
    tally[kind] = { ...tally[kind], [harm]: isNamed ? "named" : "right" };
  }
  if (process.env.SESSIONWELL_TEST_KILLS) console.table(tally);
});

/** The home's own folders may stay, if they are empty. */
function leftOverIn(home) {
  return readdirSync(home, { recursive: true, withFileTypes: true })
    .filter((entry) => !(entry.isDirectory() && entry.parentPath === home))
    .map((entry) => relative(home, join(entry.parentPath, entry.name)) + (entry.isDirectory() ? "/" : ""))
    .filter((path) => !LASTING.test(path));
}
