import { cpSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openCluster } from "../src/cluster/front/cluster-device.ts";
import { build } from "../src/core/build.ts";
import { newToken, runIdFrom, sessionIdFrom, wayBackIdFrom } from "../src/core/ids.ts";
import { SESSION_OPERATIONS } from "../src/device/operations.ts";
import { openDatabase } from "../src/infra/db/records/home-database.ts";
import { prepareHome } from "../src/infra/home/home.ts";
import { runtimeOf } from "../src/runtime/link/installation.ts";
import { localDevice } from "../src/runtime/local/local-device.ts";
import { loadSettings } from "../src/settings.ts";
import { Cluster, steadyServices } from "./support/cluster.ts";
import { needs } from "./support/programs.ts";
import { MAIN, newWorld } from "./support/world.ts";

const VIEW = { waitMs: 60_000, mostBytes: 1000 };
const QUOTA = { limitMb: 4000, elsewhereBytes: 0 };
const OWNER = { workspaceId: "ws_test", personId: "person_test", conversationId: null };
const BY = { via: "command", conversation: "test", client: "test", isNamed: false };
const NO_INSTALLS = { SESSIONWELL_INSTALL: "off" };
const services = steadyServices();

/** For each row of the table, in the order of calling: its arguments after the session's id, and part of its answer. */
function casesFor(sessionId) {
  const runId = runIdFrom(sessionId, newToken());
  const run = { runId, language: "python3", code: "x = 6 * 7\nx", restart: false };
  return {
    startSession: [[], { workdir: expect.stringContaining(sessionId) }],
    setShare: [[{ memory: QUOTA, disk: QUOTA, busySessions: 1 }, true], undefined],
    run: [[run, VIEW], { verdict: "OK", result: "42" }],
    inspectRun: [[runId, VIEW], { run_id: runId, result: "42" }],
    readHistory: [
      [{ most: 10, withOutputs: true }],
      { runs: [{ run_id: runId, code: run.code, outputs: [{ data: { "text/plain": "42" } }] }] },
    ],
    cancelRun: [[runId], { cancelled: false, state: "finished" }],
    firstRows: [["x"], { rows: expect.toBeOneOf([[], null]) }],
    install: [
      [runIdFrom(sessionId, newToken()), { language: "python3", name: "six", extras: [] }, VIEW],
      { refusal: expect.stringContaining("SESSIONWELL_INSTALL=off") },
    ],
    sessionStatus: [[], { state: "idle", alive: true }],
    sessionUse: [[true], { isLive: true }],
    inspectSession: [[], { variables: [{ name: "x", type: "int" }] }],
    outlineSession: [[true], { variables: ["x"], checkpointAt: expect.any(String) }],
    writeFile: [["a.txt", btoa("text")], { path: "a.txt", size: 4 }],
    readFile: [["a.txt", 0, 100], { base64: btoa("text") }],
    listFiles: [[".", undefined, 10], [{ row: { path: "a.txt", size: 4 } }]],
    countChanges: [[], 1],
    readChanges: [[{ paths: [], form: "text", mostCharacters: 1000 }], { changes: [{ path: "a.txt" }] }],
    keepChanges: [[], { count: 1 }],
    undoableRuns: [[true], [runId]],
    undoTo: [[runId, wayBackIdFrom(sessionId, newToken()), BY], { files: 0, variables: [] }],
  };
}

async function expectEveryOperation(device) {
  const sessionId = sessionIdFrom(newToken());
  const cases = casesFor(sessionId);
  expect(Object.keys(cases).sort()).toEqual(Object.keys(SESSION_OPERATIONS).sort());
  await device.createSession({ sessionId, name: null, language: "python3", throwAway: false, owner: OWNER });
  for (const [name, [args, expected]] of Object.entries(cases)) {
    const answer = await device[name](sessionId, ...args).catch(({ message }) => ({ refusal: message }));
    expect({ [name]: answer }).toMatchObject({ [name]: expected });
  }
  expect(await device.removeSession(sessionId)).toBe(true);
}

test("one machine serves every operation of the table", async () => {
  const world = newWorld();
  // The source has no bundled supervisor of its own, so it gets the built one.
  const built = readdirSync(dirname(MAIN)).find((name) => name.startsWith("runtime-"));
  cpSync(join(dirname(MAIN), built), runtimeOf(world.home, build), { recursive: true });
  const env = { ...world.env, ...NO_INSTALLS, SESSIONWELL_NATS_URL: "", SESSIONWELL_S3_URL: "" };
  await expectEveryOperation(localDevice(loadSettings({}, env, world.project)));
});

test("a cluster serves every operation of the table through NATS", async (context) => {
  needs(context, "cluster");
  const cluster = new Cluster(services, NO_INSTALLS);
  onTestFinished(() => cluster.dispose());
  await cluster.device("one", { SESSIONWELL_PROJECT: cluster.world.project });
  const settings = loadSettings({}, cluster.world.env, cluster.world.project);
  prepareHome(settings);
  const db = await openDatabase(settings);
  const device = await openCluster(settings, db);
  onTestFinished(() => Promise.all([device.wire.close(), db.destroy()]));
  await expectEveryOperation(device);
});
