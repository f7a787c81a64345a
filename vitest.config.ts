import { defineConfig } from "vitest/config";

const inEveryProject = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { requireAssertions: true, poll: { timeout: 15_000, interval: 25 } },
};

export default defineConfig({
  test: {
    // Most tests wait for real processes, so more files than cores can run at once.
    maxWorkers: 4,
    globalSetup: ["test/support/compile-runtime.ts", "test/support/postgres.ts"],
    projects: [
      { test: { name: "units", include: ["src/**/*.test.ts"], ...inEveryProject } },
      // These keep all their state in other processes, so one process can run file after file.
      { test: { name: "product", include: ["test/**/*.test.ts"], isolate: false, ...inEveryProject } },
    ],
  },
});
