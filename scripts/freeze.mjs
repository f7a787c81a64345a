// Pins today's interface and freezes a home as this version's, for every later build to keep to.
import { execFileSync } from "node:child_process";

function run(args, env = {}) {
  execFileSync("npx", args, { stdio: "inherit", env: { ...process.env, ...env } });
}

const tests = ["vitest", "run", "--project", "product", "test/released-home.test.ts"];
// The home holds the path of its temp folder, which must say nothing about this machine.
run([...tests, "test/schemas.test.ts"], { SESSIONWELL_TEST_FREEZE: "1", TMPDIR: "/tmp" });
run(["biome", "format", "--write", "test/fixtures"]);
run([...tests, "-t", "opens"]);
