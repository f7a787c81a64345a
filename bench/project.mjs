/** What a view of the project costs: at a session's start, in a warm call, and on the disk. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync, statfsSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  median,
  openServer,
  options,
  plainRow,
  printTable,
  ratioRow,
  repeat,
  temporaryHome,
  timed,
} from "./support.mjs";

const { quick } = options;
const ROUNDS = quick ? 3 : 7;
const WARM_CALLS = quick ? 100 : 300;
const SANDBOXES = options.sandbox ? [options.sandbox] : quick ? ["bubblewrap"] : ["bubblewrap", "landlock"];
const FILES = 5000;
const FILES_A_PACKAGE = 50;
const PACKAGES = 1000;
const DATA_BYTES = 5 * 10 ** 9;
const QUIET_MS = 1500;

const AREAS = ["src", "src", "src", "src", "test", "test", "docs", "assets"];
/** Most source files are small, and a few are not. The mean is 6 KB. */
const SIZES = [300, 700, 1200, 1800, 2500, 3500, 5000, 7000, 12_000, 26_000];

/** Ten files a folder, three levels down. */
function sourcePath(index) {
  const folder = Math.floor(index / 10);
  return `${AREAS[folder % AREAS.length]}/part${Math.floor(folder / 64)}/unit${folder}/file${index}.ts`;
}

function put(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function writeSources(folder, count) {
  for (let index = 0; index < count; index++)
    put(join(folder, sourcePath(index)), `// ${index}\n`.padEnd(SIZES[index % SIZES.length], "let a = 1;\n"));
}

/** A tenth of the packages have a scope. The quick form has as many packages, with one file each. */
function writePackages(folder, count) {
  mkdirSync(join(folder, ".bin"), { recursive: true });
  for (let index = 0; index < count; index++) {
    const name = index % 10 === 0 ? `@scope${index % 70}/package${index}` : `package${index}`;
    put(join(folder, name, "package.json"), JSON.stringify({ name, main: "lib/0/1.js" }));
    for (let file = 1; file < (quick ? 1 : FILES_A_PACKAGE); file++)
      put(join(folder, name, `lib/${file % 5}/${file}.js`), `exports.n = ${file};\n`);
    if (index % 20 === 1) symlinkSync(`../${name}/package.json`, join(folder, ".bin", `tool${index}`));
  }
}

/** Returns a folder with only the sources, for `cp -r`. */
function makeProject({ root, project, env }, scale) {
  const sources = join(root, "sources");
  for (const folder of [project, sources]) writeSources(folder, FILES * scale);
  put(join(project, ".gitignore"), "node_modules/\n*.bin\n");
  put(join(project, ".env"), "TOKEN=secret\n");
  const identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"];
  for (const args of [["init"], ["add", "."], ["commit", "-m", "Begin"]])
    execFileSync("git", [...identity, ...args], { cwd: project, env, stdio: "ignore" });
  writePackages(join(project, "node_modules"), PACKAGES * scale);
  execFileSync("sync", ["-f", root]);
  return sources;
}

const megabytesIn = (path) => Number.parseInt(execFileSync("du", ["-sk", path]).toString(), 10) / 1024;

async function withServers(homes, sandbox, work) {
  const open = (home) => openServer({ ...home, env: { ...home.env, SESSIONWELL_SANDBOX: sandbox } });
  const servers = await Promise.all(homes.map(open));
  try {
    return await work(...servers);
  } finally {
    for (const { call, close } of servers) {
      for (const { session_id } of (await call("session_list")).sessions)
        await call("session_stop", { session_id });
      await close();
    }
  }
}

/** The first result reads a file of the project by its relative path, where there is one. */
async function firstResult({ call, run }, path) {
  let session;
  const ms = await timed(async () => {
    session = await call("session_start");
    const found = await run(session.session_id, `import os; os.path.getsize(${JSON.stringify(path)}) > 0`);
    assert.equal(found, "True");
  });
  const mb = megabytesIn(dirname(session.workdir));
  await call("session_stop", { session_id: session.session_id });
  return { ms, mb };
}

async function timeCopy(sources) {
  const copy = `${sources}-copy`;
  const ms = await timed(() => execFileSync("cp", ["-r", sources, copy]));
  rmSync(copy, { recursive: true });
  return ms;
}

/** The two sessions take turns, so that both meet the same load. */
async function warmCalls(empty, full, project) {
  const runners = [];
  for (const { call, run } of [empty, full]) {
    const { session_id } = await call("session_start");
    await run(session_id, "x = 0");
    runners.push((code = "x += 1") => timed(() => run(session_id, code)));
  }
  await sleep(QUIET_MS);
  const [inEmpty, inFull] = runners;
  const mediansOf = async (times, before) => {
    const pairs = await repeat(times, async () => {
      await before?.();
      return [await inEmpty(), await inFull()];
    });
    return { empty: median(pairs.map(([ms]) => ms)), full: median(pairs.map(([, ms]) => ms)) };
  };
  return {
    warm: await mediansOf(WARM_CALLS),
    paused: await mediansOf(ROUNDS, () => sleep(QUIET_MS)),
    edited: await mediansOf(ROUNDS * 3, () => appendFileSync(join(project, sourcePath(1)), "// edited\n")),
  };
}

async function measureFiles([empty, full], project, sources, scale) {
  const rounds = await repeat(ROUNDS + 1, async () => ({
    empty: (await firstResult(empty, "/bin/sh")).ms,
    ...(await firstResult(full, sourcePath(0))),
    copy: await timeCopy(sources),
  }));
  // The first round also pays for the server's look at the interpreter.
  const of = (key) => median(rounds.slice(1).map((round) => round[key]));
  const { warm, paused, edited } = await warmCalls(empty, full, project);
  const bound = `an empty start (${Math.round(of("empty"))} ms) plus 1.5 times cp -r (${Math.round(of("copy"))} ms)`;
  const target = (most) => (scale === 1 ? most : undefined);
  return [
    ratioRow("start to first result", of("ms"), bound, of("empty") + 1.5 * of("copy"), target(1)),
    ratioRow("a warm call", warm.full, "an empty project", warm.empty, target(1.5)),
    ratioRow("a call after a pause", paused.full, "an empty project", paused.empty),
    ratioRow("a call after the person's edit", edited.full, "an empty project", edited.empty),
    plainRow("a session's disk", of("mb"), "MB"),
  ];
}

/** The file's blocks are allocated where the disk has room, since a copy of holes could cost nothing. */
async function measureData(full, project) {
  const [path, aside] = [join(project, "data.bin"), join(project, "../data.bin")];
  const { bavail, bsize } = statfsSync(project);
  const isSparse = quick || bavail * bsize < 3 * DATA_BYTES;
  execFileSync(
    ...(isSparse ? ["truncate", ["-s", DATA_BYTES, aside]] : ["fallocate", ["-l", DATA_BYTES, aside]]),
  );
  const rounds = await repeat(ROUNDS, async () => {
    const without = await firstResult(full, sourcePath(0));
    execFileSync("mv", [aside, path]);
    const beside = await firstResult(full, "data.bin");
    execFileSync("mv", [path, aside]);
    return { without, beside };
  });
  rmSync(aside);
  const of = (side, key) => median(rounds.map((round) => round[side][key]));
  const file = `a 5 GB file${isSparse ? " of holes" : ""}`;
  return [
    ratioRow(`start beside ${file}`, of("beside", "ms"), "without it", of("without", "ms"), 1.1),
    ratioRow(`disk beside ${file}`, of("beside", "mb"), "without it", of("without", "mb"), 1.01, "MB"),
  ];
}

for (const scale of quick ? [1] : [1, 10]) {
  const homes = [temporaryHome(), temporaryHome()];
  const { project } = homes[1];
  try {
    const sources = makeProject(homes[1], scale);
    for (const sandbox of SANDBOXES) {
      const rows = await withServers(homes, sandbox, async (...servers) => [
        ...(await measureFiles(servers, project, sources, scale)),
        ...(scale === 1 ? await measureData(servers[1], project) : []),
      ]);
      const packaged = PACKAGES * scale * (quick ? 1 : FILES_A_PACKAGE);
      console.log(`${FILES * scale} files beside a node_modules of ${packaged}, under ${sandbox}\n`);
      printTable(rows);
    }
  } finally {
    for (const { root } of homes) rmSync(root, { recursive: true, force: true });
  }
}
