import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { median, printTable, python, ratioRow, repeat, timed, withServer } from "./support.mjs";

const ROUNDS = 5;
const SIZES_MB = process.env.SESSIONWELL_BENCH_MB?.split(",").map(Number) ?? [100, 1000];
const QUIET_MS = 2000;

const makeFrame = (mb) => `
import numpy as np, pandas as pd
df = pd.DataFrame(np.random.default_rng(1).random((${mb} * 10**6 // 80, 10)), columns=list("abcdefghij"))
x = 0`;

function measure(mb) {
  return withServer(
    async ({ call, run, root, env }) => {
      const pickled = join(root, "frame.pickle");
      const outside = (code) => execFileSync(python, ["-c", code], { env });
      outside(
        `${makeFrame(mb)}\nimport os, pickle\nwith open(${JSON.stringify(pickled)}, "wb") as f: pickle.dump(df, f, 5)\nos.sync()`,
      );
      const { session_id } = await call("session_start");
      await run(session_id, makeFrame(mb));
      while (!(await call("session_inspect", { session_id })).checkpoint_at) await sleep(QUIET_MS);

      async function undo(pauseMs) {
        await sleep(QUIET_MS);
        const { run_id } = await call("execute_code", {
          session_id,
          code: "x += 1; open('f', 'w').write('f')",
        });
        await sleep(pauseMs);
        return timed(async () => {
          await call("session_snapshot", { action: "restore", before_run: run_id, replace: true });
          assert.equal(await run(session_id, "x, len(df)"), `(0, ${(mb * 10 ** 6) / 80})`);
        });
      }
      // The load is timed inside Python, since freeing the frame at the exit is no part of it.
      const load = () => {
        const began = Date.now();
        const code = `import pandas, pickle, time; df = pickle.load(open(${JSON.stringify(pickled)}, "rb")); print(time.time())`;
        return Number(outside(code)) * 1000 - began;
      };
      const rounds = await repeat(ROUNDS, async () => ({
        later: await undo(QUIET_MS),
        atOnce: await undo(0),
        load: load(),
      }));
      const [later, atOnce, loaded] = ["later", "atOnce", "load"].map((key) =>
        median(rounds.map((round) => round[key])),
      );
      const beside = "a new Python imports pandas and loads the pickle";
      return [
        ratioRow(`undo beside ${mb} MB, to the next result`, later, beside, loaded, 2),
        ratioRow("the same, straight after the run", atOnce, beside, loaded),
      ];
    },
    { SESSIONWELL_MEMORY_MB: "4096" },
  );
}

const rows = [];
for (const mb of SIZES_MB) rows.push(...(await measure(mb)));
printTable(rows);
