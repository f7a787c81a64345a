import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { ALSO_AS_ON_MACOS } from "./test/support/macos/selection.ts";

const inEveryProject = {
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { requireAssertions: true, poll: { timeout: 15_000, interval: 25 } },
  // One process runs file after file, which spares each file a start of Node and its imports.
  isolate: false,
};

const pathsOf = (names: string) => names.split(/\s+/).map((name) => `test/${name}.test.ts`);

// SESSIONWELL_TEST_DEVICE=nats runs any other file that way.
const ALSO_THROUGH_NATS = pathsOf("every-tool files python-figures");

/** What `npm run test:quick` runs beside the units. These files need no cluster, database server or browser. */
const QUICK =
  pathsOf(`story every-tool protocol schemas manual python-cells python-output node-cells shell-state
  files blocked hibernation handoff-writing hooks setup watch-search watch-command team-access page-access`);

/** These files take longest, or mostly wait. Begun late, one of them would run on alone while the cores idle. */
const BEGUN_FIRST =
  pathsOf(`job-analysing job-carrying-on job-debugging devices cluster-faults long-run kills laptop-reports faults packages-python postgres
  survival fleet real-clients real-codex plugin conformance released-home laptop-git cluster-snapshots commands`);

class SlowFilesFirst extends BaseSequencer {
  override async sort(files: Parameters<BaseSequencer["sort"]>[0]) {
    const rankOf = ({ moduleId }: { moduleId: string }) =>
      [...BEGUN_FIRST, ""].findIndex((path) => moduleId.endsWith(path));
    return (await super.sort(files)).toSorted((one, other) => rankOf(one) - rankOf(other));
  }
}

const units = { name: "units", include: ["src/**/*.test.ts"], unstubEnvs: true };
const product = { name: "product", include: ["test/**/*.test.ts"] };
const nats = {
  name: "nats",
  include: ALSO_THROUGH_NATS,
  env: { SESSIONWELL_TEST_DEVICE: "nats" },
  globalSetup: ["test/support/nats-device.ts"],
  setupFiles: ["test/support/needs-cluster.ts"],
};

const macos = {
  name: "macos",
  // On a Mac, the product's own run is the real thing.
  include: process.platform === "linux" ? Object.keys(ALSO_AS_ON_MACOS).flatMap(pathsOf) : [],
  runner: "test/support/macos/selecting-runner.ts",
  env: { SESSIONWELL_TEST_SYSTEM: "macos" },
  globalSetup: ["test/support/compile-runtime.ts"],
  setupFiles: ["test/support/macos/needs-landlock.ts"],
};

export default defineConfig(({ mode }) => ({
  test: {
    // Most tests wait for real processes, so more files than cores can run at once.
    maxWorkers: 5,
    sequence: { sequencer: SlowFilesFirst },
    globalSetup: [
      "test/support/compile-runtime.ts",
      "test/support/sandboxes.ts",
      "test/support/postgres.ts",
      "test/support/nats-device.ts",
    ],
    projects: (mode === "quick"
      ? [units, { ...product, include: QUICK }]
      : [units, product, nats, macos]
    ).map((project) => ({ test: { ...inEveryProject, ...project } })),
  },
}));
