import { defineConfig } from "vitest/config";

const inEveryProject = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { requireAssertions: true, poll: { timeout: 15_000, interval: 25 } },
};

// SESSIONWELL_TEST_DEVICE=nats runs any other file that way.
const ALSO_THROUGH_NATS = ["every-tool", "files", "python-figures"];

export default defineConfig({
  test: {
    // Most tests wait for real processes, so more files than cores can run at once.
    maxWorkers: 4,
    globalSetup: [
      "test/support/compile-runtime.ts",
      "test/support/sandboxes.ts",
      "test/support/postgres.ts",
      "test/support/nats-device.ts",
    ],
    projects: [
      { test: { name: "units", include: ["src/**/*.test.ts"], ...inEveryProject } },
      // These keep all their state in other processes, so one process can run file after file.
      { test: { name: "product", include: ["test/**/*.test.ts"], isolate: false, ...inEveryProject } },
      {
        test: {
          name: "nats",
          include: ALSO_THROUGH_NATS.map((name) => `test/${name}.test.ts`),
          env: { SESSIONWELL_TEST_DEVICE: "nats" },
          globalSetup: ["test/support/nats-device.ts"],
          setupFiles: ["test/support/needs-cluster.ts"],
          ...inEveryProject,
        },
      },
    ],
  },
});
