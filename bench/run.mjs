import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { chosen, describeMachine } from "./support.mjs";

const BENCHMARKS = [
  "sessions",
  "languages",
  "snapshots",
  "checkpoints",
  "undo",
  "project",
  "watch",
  "handoffs",
  "hooks",
  "history",
  "runs",
  "soak",
  "team",
  "scale",
];

if (chosen.some((name) => !BENCHMARKS.includes(name))) {
  console.error(`The benchmarks are: ${BENCHMARKS.join(", ")}.`);
  process.exit(2);
}
console.log(`${describeMachine()}\n`);
// Each has a process of its own, since one that has grown starts programs more slowly.
for (const name of chosen.length > 0 ? chosen : BENCHMARKS) {
  const script = fileURLToPath(new URL(`${name}.mjs`, import.meta.url));
  // Node's fetch leaves a listener on an HTTP client's signal until the next collection.
  const flags = ["--disable-warning=MaxListenersExceededWarning"];
  execFileSync(process.execPath, [...flags, script, ...process.argv.slice(2)], { stdio: "inherit" });
}
