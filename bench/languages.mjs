import assert from "node:assert/strict";
import { median, printTable, ratioRow, repeat, timed, withServer } from "./support.mjs";

const ROUNDS = 10;
const WARM_UP_ROUNDS = 5;
const CALLS_PER_ROUND = 200;
// Each cell differs from the last, so that no cache of compiled code helps.
const CELLS = {
  python3: (n) => `x = ${n}; print(x)`,
  node: (n) => `let x = ${n}; console.log(x)`,
  typescript: (n) => `let x: number = ${n}; console.log(x)`,
  bash: (n) => `x=${n}; echo $x`,
};

await withServer(async ({ call }) => {
  const { session_id, sandbox } = await call("session_start");
  let count = 0;
  const timedCall = (language) =>
    timed(async () => {
      const { stdout } = await call("execute_code", { session_id, language, code: CELLS[language](++count) });
      assert.equal(stdout, `${count}\n`);
    });
  async function round() {
    const times = {};
    for (const language in CELLS) times[language] = await repeat(CALLS_PER_ROUND, () => timedCall(language));
    return times;
  }
  await repeat(WARM_UP_ROUNDS, round);
  const rounds = await repeat(ROUNDS, round);
  const of = (language) => median(rounds.flatMap((times) => times[language]));
  console.log(`Languages, under ${sandbox}\n`);
  printTable(
    ["node", "typescript", "bash"].map((language) =>
      ratioRow(`a warm call in \`${language}\``, of(language), "`python3`", of("python3"), 2),
    ),
  );
});
