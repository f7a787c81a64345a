// Pins today's interface and freezes a home and a cluster as this version's, for every later build to keep to.
import { execFileSync } from "node:child_process";

function run(args, env = {}) {
  execFileSync("npx", args, { stdio: "inherit", env: { ...process.env, ...env } });
}

const vitest = ["vitest", "run", "--project", "product"];
// They hold the path of their temp folder, which must say nothing about this machine.
const freezing = { SESSIONWELL_TEST_FREEZE: "1", SESSIONWELL_TEST_NO_SKIPS: "1", TMPDIR: "/tmp" };
run([...vitest, "test/released-cluster.test.ts", "-t", "is frozen"], freezing);
run([...vitest, "test/released-home.test.ts", "test/schemas.test.ts"], freezing);
run(["biome", "format", "--write", "test/fixtures"]);
run([...vitest, "test/released-", "-t", "opens"]);
