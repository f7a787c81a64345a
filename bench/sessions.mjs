import assert from "node:assert/strict";
import { boundRow, median, printTable, ratioRow, repeat, startPeer, timed, withServer } from "./support.mjs";

const ROUNDS = 10;
// V8 takes about this long to compile the path of a call, in the client too.
const WARM_UP_ROUNDS = 10;
const CALLS_PER_ROUND = 200;
const MAKE_FILES = `import os
for n in range(10_000):
    os.makedirs(f"d{n % 100}", exist_ok=True)
    open(f"d{n % 100}/f{n}", "w").write("x")`;

await withServer(async ({ call, env }) => {
  const peer = startPeer("ipykernel_peer.py", env);
  const print42 = async (session_id) => {
    const result = await call("execute_code", { session_id, code: "print(42)" });
    assert.equal(result.stdout, "42\n");
    return result;
  };
  const warmCalls = (session_id) => repeat(CALLS_PER_ROUND, () => timed(() => print42(session_id)));
  async function startToFirstResult() {
    let session_id;
    const ms = await timed(async () => {
      ({ session_id } = await call("session_start"));
      await print42(session_id);
    });
    await call("session_stop", { session_id });
    return ms;
  }

  try {
    const kernel = `ipykernel ${await peer.ask("version")}`;
    const { session_id: empty, sandbox } = await call("session_start");
    const { session_id: crowded } = await call("session_start");
    await call("execute_code", { session_id: crowded, code: MAKE_FILES });
    const early = {
      ours: median(await warmCalls(empty)),
      kernel: median(await peer.ask(`warm ${CALLS_PER_ROUND}`)),
    };
    await repeat(WARM_UP_ROUNDS, async () => [await warmCalls(empty), await warmCalls(crowded)]);
    await peer.ask(`warm ${CALLS_PER_ROUND}`);
    // Taking turns spreads the machine's other load over both sides.
    const rounds = await repeat(ROUNDS, async () => ({
      warm: await warmCalls(empty),
      crowded: await warmCalls(crowded),
      kernelWarm: await peer.ask(`warm ${CALLS_PER_ROUND}`),
      start: await startToFirstResult(),
      kernelStart: await peer.ask("start"),
    }));
    const of = (name) => median(rounds.flatMap((round) => round[name]));
    console.log(`Sessions, under ${sandbox}\n`);
    printTable([
      ratioRow("warm `execute_code`", of("warm"), kernel, of("kernelWarm"), 1 / 4),
      ratioRow("the same, over a new server's first 200 calls", early.ours, kernel, early.kernel),
      ratioRow("the same with 10,000 files", of("crowded"), "an empty workdir", of("warm"), 1.5),
      ratioRow("`session_start` to first result", of("start"), kernel, of("kernelStart"), 1 / 3),
      boundRow(
        "`structuredContent` of `print(42)`",
        JSON.stringify(await print42(empty)).length,
        300,
        "bytes",
      ),
    ]);
  } finally {
    await peer.close();
  }
});
