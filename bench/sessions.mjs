import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { pssMb, sessionProcesses, treeOf } from "./processes.mjs";
import {
  boundRow,
  connect,
  countRow,
  MAIN,
  median,
  percentile,
  printTable,
  ratioRow,
  repeat,
  startPeer,
  timed,
  withServer,
} from "./support.mjs";

const ROUNDS = 10;
const CALLS_PER_ROUND = 200;
// V8 takes about this long to compile the path of a call, in the client too.
const WARM_UP_CALLS = 2000;
const IDLE_SESSIONS = 20;
const CHECKPOINTED_AFTER_MS = 1500;
const HIBERNATES_WITHIN_MS = 10_000;
const MAKE_FILES = `import os
for n in range(10_000):
    os.makedirs(f"d{n % 100}", exist_ok=True)
    open(f"d{n % 100}/f{n}", "w").write("x")`;

const timesOf = (work, calls = CALLS_PER_ROUND) => repeat(calls, () => timed(work));

/** Taking turns spreads the machine's other load over all sides. Returns each side's times. */
async function inTurns(rounds, sides) {
  const times = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++)
    for (const [name, side] of Object.entries(sides)) times[name] = times[name].concat(await side());
  return times;
}

async function print42({ call }, session_id) {
  const result = await call("execute_code", { session_id, code: "print(42)" });
  assert.equal(result.stdout, "42\n");
  return result;
}

async function newSession(server) {
  const { session_id } = await server.call("session_start");
  await print42(server, session_id);
  return session_id;
}

function bundle(name, { root }) {
  const outfile = join(root, `${name}.cjs`);
  const entryPoints = [fileURLToPath(new URL(`${name}.mjs`, import.meta.url))];
  buildSync({ entryPoints, outfile, bundle: true, platform: "node", minify: true, logLevel: "warning" });
  return outfile;
}

async function warmRows(server, { peer, kernel, oneTool }) {
  const [empty, crowded] = [await newSession(server), await newSession(server)];
  await server.run(crowded, MAKE_FILES);
  const idle = await connect(oneTool, server);
  const relay = await connect(bundle("relay-server", server), server);
  const sides = (calls) => ({
    ours: () => timesOf(() => print42(server, empty), calls),
    crowded: () => timesOf(() => print42(server, crowded), calls),
    nothing: () => timesOf(() => idle.callTool({ name: "nothing", arguments: {} }), calls),
    relayed: () => timesOf(() => relay.callTool({ name: "nothing", arguments: {} }), calls),
    kernel: () => peer.ask(`warm ${CALLS_PER_ROUND}`),
  });
  const early = await inTurns(1, sides(CALLS_PER_ROUND));
  await inTurns(1, sides(WARM_UP_CALLS));
  const warm = await inTurns(ROUNDS, sides(CALLS_PER_ROUND));
  const replyBytes = JSON.stringify(await print42(server, empty)).length;
  await Promise.all([idle.close(), relay.close()]);
  for (const session_id of [empty, crowded]) await server.call("session_stop", { session_id });
  const [ours, nothing] = [median(warm.ours), "a do-nothing tool"];
  return [
    ratioRow("warm `execute_code`", ours, kernel, median(warm.kernel), 1 / 8),
    ratioRow("the same", ours, nothing, median(warm.nothing)),
    ratioRow("its 99th percentile", percentile(warm.ours, 99), nothing, percentile(warm.nothing, 99), 2),
    ratioRow("over a new server's first 200 calls", median(early.ours), kernel, median(early.kernel)),
    ratioRow("warm, with 10,000 files", median(warm.crowded), "an empty workdir", ours, 1.5),
    boundRow("`structuredContent` of `print(42)`", replyBytes, 300, "bytes"),
    ratioRow("a call that five processes only pass on", median(warm.relayed), kernel, median(warm.kernel)),
    ratioRow("its 99th percentile", percentile(warm.relayed, 99), nothing, percentile(warm.nothing, 99)),
  ];
}

/** What is started stays up, to be weighed once it is idle. */
async function sessionRows(server, { peer, kernel }) {
  const starts = await inTurns(IDLE_SESSIONS, {
    ours: () => timed(() => newSession(server)),
    kernel: () => peer.ask("start"),
  });
  await sleep(CHECKPOINTED_AFTER_MS);
  const ours = pssMb(sessionProcesses(server.env.SESSIONWELL_HOME)) / IDLE_SESSIONS;
  const theirs = pssMb((await peer.ask("pids")).flatMap(treeOf)) / IDLE_SESSIONS;
  return [
    ratioRow("`session_start` to first result", median(starts.ours), kernel, median(starts.kernel), 1 / 5),
    ratioRow("memory (PSS) of an idle session", ours, kernel, theirs, 1 / 2, "MB"),
  ];
}

async function listingRow(server, { oneTool }) {
  async function timeToList(main) {
    const began = performance.now();
    const client = await connect(main, server);
    const ms = performance.now() - began;
    await client.close();
    return ms;
  }
  const times = await inTurns(ROUNDS, { ours: () => timeToList(MAIN), theirs: () => timeToList(oneTool) });
  return ratioRow(
    "process start to `tools/list`",
    median(times.ours),
    "a one-tool server",
    median(times.theirs),
    1.5,
  );
}

async function hibernationRow(server) {
  await newSession(server);
  const count = () => sessionProcesses(server.env.SESSIONWELL_HOME).length;
  const [live, giveUp] = [count(), performance.now() + HIBERNATES_WITHIN_MS];
  while (count() > 0 && performance.now() < giveUp) await sleep(200);
  return countRow("its processes left when hibernated", count(), live, 0);
}

const rows = await withServer(async (server) => {
  const peer = startPeer("ipykernel_peer.py", server.env);
  try {
    const kernel = `ipykernel ${await peer.ask("version")}`;
    const peers = { peer, kernel, oneTool: bundle("one-tool-server", server) };
    const { session_id, sandbox } = await server.call("session_start");
    await server.call("session_stop", { session_id });
    console.log(`Sessions, under ${sandbox}\n`);
    return [
      ...(await warmRows(server, peers)),
      await listingRow(server, peers),
      ...(await sessionRows(server, peers)),
    ];
  } finally {
    await peer.close();
  }
});
printTable([...rows, await withServer(hibernationRow, { SESSIONWELL_IDLE_SECONDS: "1" })]);
