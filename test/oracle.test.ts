/** "The same, or said". SESSIONWELL_TEST_PROGRAMS says how many programs to make in each language, from SESSIONWELL_TEST_SEED on. */
import { beforeAll, describe, expect, test } from "vitest";
import { CARRIED, compare, WAYS } from "./support/oracle.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";
import { PROJECT_FILES, programOf } from "./support/state-programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const { SESSIONWELL_TEST_PROGRAMS: count = 1, SESSIONWELL_TEST_SEED: firstSeed = 1 } = process.env;
const SEEDS = Array.from({ length: Number(count) }, (_, index) => Number(firstSeed) + index);

const shared = sharedWorld();
beforeAll(() => {
  for (const [name, text] of Object.entries(PROJECT_FILES)) shared.world.write(`project/${name}`, text);
});

describe.for(["python3", "node", "bash"])("a generated %s program", (language) => {
  test.for(SEEDS)(
    "of seed %i gives the same answers through every kind of restore",
    async (seed, context) => {
      // Only Linux tells what a shell's descriptors hold.
      if (language === "bash") needs(context, "linux");
      const program = programOf(language, seed, { cells: 3, statements: 30 });
      const by = WAYS.map((_, index) => WAYS[(seed + index) % WAYS.length]);
      const { failures, differences, named } = await compare(shared, { ...program, by });
      expect({ failures, differences, named }).toEqual(CARRIED);
    },
  );
});

test("sets keep their order, also as they change later, and those that cannot are named", async () => {
  const cell = `words = {f"w{at}" for at in range(300)}; words -= {f"w{at}" for at in range(5, 280)}
frozen = frozenset(words); nested = {"in": [{*range(0, 640, 64), "a"}]}; words.pop()
class Node: pass
graph = Node(); graph.nodes = {Node(), Node()}`;
  const probe =
    'words.update("abcdef"); words.pop(), list(words), list(frozen), list(nested["in"][0]), hash("w"), "w1" in frozen';
  const result = await compare(shared, { cells: [cell], probe, by: "fork" });
  expect(result).toMatchObject({ ...CARRIED, named: [{ name: "the order in graph" }] });
});

test("the temp folder goes back with a roll-back and along with an export, without the caches", async () => {
  const session = await shared.agent.start({ language: "bash" });
  const sh = async (one, code) => (await one.run(code, { language: "bash" })).stdout;
  await sh(session, "mkdir -p ~/.cache/{pip,model}; touch ~/.cache/{pip,model}/x; echo a >$TMPDIR/f");
  const { snapshot_id } = await snapshot(session);
  await sh(session, "echo b >$TMPDIR/f; touch $TMPDIR/later");
  await snapshot(session, { action: "restore", snapshot_id, replace: true });
  const archive = `${shared.world.root}/saved.tar`;
  expect(await shared.world.cli(["export", snapshot_id, archive])).toMatchObject({ status: 0 });
  const imported = await fork(shared.agent, await shared.world.json("import", archive));
  for (const one of [session, imported])
    expect(
      await sh(one, "cat $TMPDIR/f; ls $TMPDIR/later ~/.cache/*/x 2>/dev/null | grep -o '[a-z]*/x$\\|later'"),
    ).toBe("a\nmodel/x\n");
});

test("where a sandbox cannot link the old paths, a fork's variables lead to its own files, or are named", async () => {
  const world = newWorld({ SESSIONWELL_SANDBOX: "none" });
  const cells = [
    `import os, pathlib, tempfile
paths = {"text": tempfile.mkstemp()[1], "path": pathlib.Path(tempfile.mkstemp()[1]), "work": pathlib.Path("w").resolve()}
for name, path in paths.items(): pathlib.Path(path).write_text(name)
raw = os.fsencode(paths["text"])`,
    {
      language: "node",
      code: 'const held = [require("os").tmpdir() + "/j"]; require("fs").writeFileSync(held[0], "j")',
    },
  ];
  const probe = [
    "[open(path).read() for path in paths.values()]",
    { language: "node", code: 'require("fs").readFileSync(held[0], "utf8")' },
  ];
  const result = await compare(
    { world, agent: await world.agent() },
    { cells, probe, by: "fork", restores: "once" },
  );
  expect(result).toMatchObject({ ...CARRIED, named: [{ name: "raw" }] });
});
