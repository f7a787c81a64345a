/** Each release freezes a cluster with `npm run freeze`, and every later build must open all of them. */
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { Session } from "./support/agent.ts";
import { Chat, PROMPT } from "./support/chats.ts";
import { Cluster, steadyServices } from "./support/cluster.ts";
import { CLUSTERS } from "./support/frozen.ts";
import { fillCluster, freezeCluster, OLD_DEVICE, PYTHON_CELL, thawCluster } from "./support/full-cluster.ts";
import { needs } from "./support/programs.ts";
import { fork } from "./support/snapshots.ts";

const STATE = "count, table, open('data/notes').read(), len(open('link').read())";
const services = steadyServices();
beforeEach((context) => needs(context, "cluster", "bubblewrap"));

function newCluster() {
  const cluster = new Cluster(services, { SESSIONWELL_LEASE_SECONDS: "10" });
  onTestFinished(() => cluster.dispose());
  return cluster;
}

if (process.env.SESSIONWELL_TEST_FREEZE) {
  test("today's cluster is frozen", async () => {
    const cluster = newCluster();
    await freezeCluster(cluster, await fillCluster(cluster));
  });
}

test.for(CLUSTERS.names())("the cluster of %s opens on new services, with another Python", async (name) => {
  const cluster = newCluster();
  const { token, runs, snapshot_id, handoff_id, hasHistory, ...ids } = await thawCluster(name, cluster);
  // It has nothing but what PostgreSQL and S3 give it.
  const [team] = await Promise.all([cluster.frontEnd(), cluster.device("new")]);
  const agent = await team.agent(token);
  const [resting, working] = [ids.resting, ids.working].map(
    (session_id) => new Session(agent, { session_id }),
  );

  expect((await agent.call("session_list")).sessions).toContainEqual(
    expect.objectContaining({ session_id: resting.id, name: "resting", state: "hibernated" }),
  );
  expect(await resting.run(STATE)).toMatchObject({
    result: "(1, {'sales': [1, 2.5, 'é']}, 'changed', 600000)",
    recovered: { lost_runs: [], skipped_variables: [] },
  });
  expect((await resting.run("prices.get('tea')", { language: "node" })).result).toBe("3n");
  const shell = await resting.run("echo $shop; cat notes $TMPDIR/scratch", { language: "bash" });
  expect(shell.stdout).toBe("corner\nchangedtemporary");
  expect((await agent.call("run_inspect", { run_id: runs.filled })).stdout).toBe("filled\n");
  const filling = (session) => session.call("session_history", { run_id: runs.filled });
  const code = hasHistory ? { code: PYTHON_CELL } : { cut: true };
  const filled = { runs: [{ ...code, outputs: [{ text: "filled\n" }] }] };
  expect(await filling(resting)).toMatchObject(filled);

  expect((await resting.call("session_snapshot", { action: "list" })).snapshots).toMatchObject([
    { snapshot_id, label: "before counting" },
  ]);
  const copy = await fork(agent, { snapshot_id });
  expect(await copy.value(STATE)).toBe("(0, {'sales': [1, 2.5, 'é']}, 'saved', 600000)");
  expect(await filling(copy)).toMatchObject(hasHistory ? filled : { code: "not_found" });
  expect(await new Chat(agent).resume({ handoff_id })).toMatchObject({
    handoff_prompt: PROMPT,
    sessions: [{ session_id: resting.id }],
  });

  // Its home has what no checkpoint holds.
  expect((await cluster.device(OLD_DEVICE)).id).toBe(ids.device_id);
  expect(await working.run("kept, open('late').read()")).toMatchObject({
    result: "(42, 'only here')",
    recovered: { lost_runs: [runs.cutOff] },
  });
  expect((await working.call("session_history", { run_id: runs.cutOff })).runs).toMatchObject([
    { fate: "lost" },
  ]);
});
