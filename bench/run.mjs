import { chosen, describeMachine } from "./support.mjs";

const BENCHMARKS = [
  "sessions",
  "languages",
  "snapshots",
  "watch",
  "handoffs",
  "hooks",
  "history",
  "soak",
  "team",
  "scale",
];

if (chosen.some((name) => !BENCHMARKS.includes(name))) {
  console.error(`The benchmarks are: ${BENCHMARKS.join(", ")}.`);
  process.exit(2);
}
console.log(`${describeMachine()}\n`);
for (const name of chosen.length > 0 ? chosen : BENCHMARKS) await import(`./${name}.mjs`);
