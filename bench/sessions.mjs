import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { pssMb, sessionProcesses, treeOf } from "./processes.mjs";
import {
  boundRow,
  connect,
  countRow,
  inTurns,
  MAIN,
  median,
  newSession,
  print42,
  printTable,
  ratioRow,
  repeat,
  startPeer,
  timed,
  withServer,
} from "./support.mjs";

const NEW_SERVERS = 5;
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

function bundle(name, { root }) {
  const outfile = join(root, `${name}.cjs`);
  const entryPoints = [fileURLToPath(new URL(`${name}.mjs`, import.meta.url))];
  buildSync({ entryPoints, outfile, bundle: true, platform: "node", minify: true, logLevel: "warning" });
  return outfile;
}

function firstCallsRow({ kernel }) {
  const program = fileURLToPath(new URL("first-calls.mjs", import.meta.url));
  const runs = Array.from({ length: NEW_SERVERS }, () =>
    JSON.parse(execFileSync(process.execPath, [program])),
  );
  const [ours, theirs] = ["ours", "kernel"].map((side) => median(runs.flatMap((times) => times[side])));
  return ratioRow("warm `execute_code`, over a new server's first 500 calls", ours, kernel, theirs, 0.6);
}

async function warmRows(server, { peer, kernel, oneTool }) {
  const [empty, crowded] = [await newSession(server), await newSession(server)];
  await server.run(crowded, MAKE_FILES);
  const idle = await connect(oneTool, server);
  const sides = (calls) => ({
    ours: () => timesOf(() => print42(server, empty), calls),
    crowded: () => timesOf(() => print42(server, crowded), calls),
    nothing: () => timesOf(() => idle.callTool({ name: "nothing", arguments: {} }), calls),
    kernel: () => peer.ask(`warm ${CALLS_PER_ROUND}`),
  });
  await inTurns(1, sides(WARM_UP_CALLS));
  const warm = await inTurns(ROUNDS, sides(CALLS_PER_ROUND));
  const replyBytes = JSON.stringify(await print42(server, empty)).length;
  await idle.close();
  for (const session_id of [empty, crowded]) await server.call("session_stop", { session_id });
  const [ours, nothing] = [median(warm.ours), "a do-nothing tool"];
  return [
    ratioRow(`the same, after ${WARM_UP_CALLS} calls`, ours, kernel, median(warm.kernel)),
    ratioRow("the same", ours, nothing, median(warm.nothing)),
    ratioRow("warm, with 10,000 files", median(warm.crowded), "an empty workdir", ours, 1.5),
    boundRow("`structuredContent` of `print(42)`", replyBytes, 300, "bytes"),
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
    ratioRow("`session_start` to first result", median(starts.ours), kernel, median(starts.kernel), 1 / 3),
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
      firstCallsRow(peers),
      ...(await warmRows(server, peers)),
      await listingRow(server, peers),
      ...(await sessionRows(server, peers)),
    ];
  } finally {
    await peer.close();
  }
});
printTable([...rows, await withServer(hibernationRow, { SESSIONWELL_IDLE_SECONDS: "1" })]);
