/** Damage at known places. `kills.test.ts` adds it at random ones, in every kind of stored file. */
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../src/core/ids.ts";
import { DAMAGED, HARMS } from "./support/damage.ts";
import { kill, processesMentioning } from "./support/processes.ts";
import { fork, listedIds, namesInHome, rollingBack, snapshot } from "./support/snapshots.ts";
import { sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
const inSession = (session, ...names) => join(session.workdir, "..", ...names);

async function crash(session) {
  for (const { pid } of processesMentioning(session.id)) kill(pid);
  await expect.poll(() => processesMentioning(session.id)).toEqual([]);
}

/** Undo points keep earlier checkpoints, so the journal says which is the worker's. */
function checkpointOf(session, language, file) {
  const journal = readFileSync(inSession(session, "journal.jsonl"), "utf8");
  const [, name] = [...journal.matchAll(new RegExp(`"checkpoint":"(\\w+-${language}[^"]*)"`, "g"))].at(-1);
  return inSession(session, "checkpoints", name, file);
}

test.for(Object.keys(HARMS))("a save relies on no blob that is %s", async (harm) => {
  const session = await shared.agent.start();
  const reading = `open('big').read() == '${harm}' * 200_000, open('small').read()`;
  // The wait lets the next save take both files for unchanged.
  await session.value(
    `import os, time; open('big', 'w').write('${harm}' * 200_000); open('small', 'w').write('s'); time.sleep(0.05)`,
  );
  const first = await snapshot(session);
  const archive = join(shared.world.root, `${harm}.tar`);
  await shared.world.json("export", first.snapshot_id, archive);
  const harmBlobs = () => {
    for (const name of namesInHome(shared.world, "blobs"))
      HARMS[harm](join(shared.world.home, "blobs", name));
  };
  harmBlobs();
  const second = await snapshot(session);
  // With the list of files whole, this save goes by what it knows of unchanged files.
  for (const name of namesInHome(shared.world, "blobs")) {
    const path = join(shared.world.home, "blobs", name);
    if (!readFileSync(path, "latin1").startsWith('{"path"')) HARMS[harm](path);
  }
  const third = await snapshot(session);
  await session.value("os.remove('big'); os.remove('small')");
  await snapshot(session, rollingBack(third));
  expect(await session.value(reading)).toBe("(True, 's')");

  harmBlobs();
  expect(await session.call("session_snapshot", rollingBack(second))).toMatchObject({
    code: "conflict",
    error: DAMAGED,
  });
  const imported = await shared.world.json("import", archive);
  const forked = await fork(shared.agent, imported);
  expect(await forked.value(reading)).toBe("(True, 's')");
  await snapshot(shared.agent, { action: "delete", snapshot_id: imported.snapshot_id });
  for (const one of [session, forked]) await one.call("session_stop");
});

test("a save large enough to be checked on a thread finds one bad blob, wherever it lies", async () => {
  const session = await shared.agent.start();
  await session.value(
    `import time\nfor n in range(120): open(f'f{n:03}', 'wb').write(b'%03d' % n * 50_000)\ntime.sleep(0.05)`,
  );
  await snapshot(session);
  const harms = { ...HARMS, grown: (path) => appendFileSync(path, "x") };
  for (const [index, harm] of Object.values(harms).entries()) {
    const whole = String(index * 39)
      .padStart(3, "0")
      .repeat(50_000);
    const blob = join(shared.world.home, "blobs", sha256(whole));
    harm(blob);
    await snapshot(session);
    expect(readFileSync(blob, "latin1") === whole).toBe(true);
  }
  await session.call("session_stop");
});

const CELLS = {
  python3: ["x = bytes([7]) * 100_000", "print(sum(x) if 'x' in globals() else 'none')"],
  node: [
    "var x = new Uint8Array(100000).fill(7)",
    "console.log(globalThis.x?.reduce((a, b) => a + b) ?? 'none')",
  ],
  bash: ["printf -v x '7%.0s' {1..5000}", '[[ -v x ]] && echo "$x" || echo none'],
};

test("a damaged checkpoint is named and never loaded, in each language, and the others still load", async () => {
  const session = await shared.agent.start();
  const languages = Object.keys(CELLS);
  const run = (language, cell) => session.run(CELLS[language][cell], { language });
  for (const language of languages) await run(language, 0);
  const whole = await snapshot(session);
  const right = {};
  for (const language of languages) right[language] = (await run(language, 1)).stdout;
  const rounds = [
    { python3: "data flipped", node: "data flipped", bash: "data flipped" },
    { python3: "data cut", node: "summary.json missing", bash: "summary.json flipped" },
    { node: "data missing", bash: "summary.json cut" },
  ];
  for (const round of rounds) {
    await snapshot(session, rollingBack(whole));
    await crash(session);
    for (const [language, fault] of Object.entries(round)) {
      const [file, harm] = fault.split(" ");
      HARMS[harm](checkpointOf(session, language, file));
    }
    expect(await session.call("session_inspect")).toMatchObject({ note: DAMAGED });
    const saved = await snapshot(session);
    expect(saved).toMatchObject({ note: DAMAGED, variables: round.python3 ? [] : ["x"] });
    for (const language of languages) {
      const { stdout, recovered } = await run(language, 1);
      if (!round[language]) expect(stdout).toBe(right[language]);
      else
        expect([stdout, recovered]).toMatchObject([
          "none\n",
          { why: DAMAGED, skipped_variables: [{ reason: DAMAGED }] },
        ]);
    }
  }
});

test.for(Object.keys(HARMS))("a journal that is %s is named once, and costs no variable", async (harm) => {
  const session = await shared.agent.start();
  const { run_id } = await session.run("x = 41; print('first')");
  await snapshot(session);
  await crash(session);
  const journal = inSession(session, "journal.jsonl");
  const lines = readFileSync(journal, "utf8").split(/(?<=\n)/);
  const verdictAt = lines.findIndex((line) => line.includes('"verdict"'));
  // A cut at the end of a line leaves nothing that looks broken.
  if (harm === "cut") writeFileSync(journal, lines.slice(0, verdictAt).join(""));
  else if (harm === "flipped")
    writeFileSync(journal, lines.join("").replace('"exit_code":0', '"exit_code":1'));
  else rmSync(journal);
  expect(await session.run("x + 1")).toMatchObject({ stdout: "", result: "42", recovered: { why: DAMAGED } });
  expect(await session.agent.call("run_inspect", { run_id })).toMatchObject(
    harm === "missing" ? { error: DAMAGED } : { stderr: DAMAGED },
  );
  await crash(session);
  expect((await session.run("x")).recovered.why).not.toContain("damaged");
});

test("a journal and output that go while the session is live are written on", async () => {
  const session = await shared.agent.start();
  await session.run("x = 41; print('first')");
  HARMS.missing(inSession(session, "journal.jsonl"));
  HARMS.cut(inSession(session, "output/0"));
  expect((await session.run("print('second')")).stdout).toBe("second\n");
  await snapshot(session);
  await crash(session);
  expect(await session.run("x")).toMatchObject({ result: "41", recovered: { lost_runs: [] } });
});

test("a damaged session.json is named, and the files and snapshots stay within reach", async () => {
  const session = await shared.agent.start();
  await session.value("x = 41; open('notes', 'w').write('kept')");
  const saved = await snapshot(session);
  await crash(session);
  const path = inSession(session, "session.json");
  const whole = readFileSync(path, "utf8");
  const harms = [
    () => writeFileSync(path, whole.replace('"output_mb": 64', '"output_mb": 65')),
    () => HARMS.cut(path),
    () => HARMS.missing(path),
  ];
  for (const harm of harms) {
    harm();
    expect(await session.run("x")).toMatchObject({ code: "conflict", error: DAMAGED });
    expect((await shared.agent.call("session_list")).sessions.map((one) => one.session_id)).toContain(
      session.id,
    );
    expect(await session.call("session_read_file", { path: "notes" })).toMatchObject({ content: "kept" });
  }
  expect(await session.call("session_stop", { keep_snapshots: true })).toMatchObject({ deleted: true });
  expect(await (await fork(shared.agent, saved)).value("x")).toBe("41");
});

test("a snapshot whose record is gone is called damaged, and keeps its blobs until it is deleted", async () => {
  const session = await shared.agent.start();
  const { snapshot_id } = await snapshot(session);
  HARMS.missing(join(shared.world.home, "snapshots", `${snapshot_id}.json`));
  expect(await listedIds(session)).toEqual([snapshot_id]);
  expect(await session.call("session_snapshot", rollingBack({ snapshot_id }))).toMatchObject({
    code: "conflict",
    error: DAMAGED,
  });
  expect(await shared.world.json("gc")).toMatchObject({ error: DAMAGED });
  expect(await snapshot(session, { action: "delete", snapshot_id })).toMatchObject({ deleted: true });
  expect(await shared.world.json("gc")).toMatchObject({ ok: true });
});
