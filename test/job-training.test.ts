import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { DAY_MS, SupervisorClocks } from "./support/clock.ts";
import { kill } from "./support/processes.ts";
import { newWorld } from "./support/world.ts";

const TRAIN = `${WAIT_FOR_GO}
weight = 0.0
for epoch in range(200): weight -= 0.1 * (weight - 3)
with open("model.txt", "w") as model: model.write(f"{weight:.3f}")
print("trained")`;

test("training outlasts a sleep longer than its deadline, and the model is copied out", async () => {
  const world = newWorld();
  const clocks = new SupervisorClocks(world);
  const agent = await world.agent();
  const [training, resting] = await Promise.all([agent.start({ name: "train" }), agent.start()]);
  const runId = (await world.cli(["exec", "-s", "train", "--background", TRAIN])).stdout.trim();
  const waiting = world.cli(["wait", runId]);
  await resting.value("x = 1");
  await whenBegun(training);

  for (const session of [training, resting]) {
    await clocks.sleep(session, 2 * DAY_MS);
    // A deadline has a timer of its own, which has looked at the clock by the end of one more tick.
    await clocks.advance(session, 0);
  }
  await training.call("session_write_file", { path: "go", content: "" });
  const { sessions } = await agent.call("session_list");
  expect(sessions.map(({ alive }) => alive)).toEqual([true, true]);
  expect(await waiting).toMatchObject({
    status: 0,
    stdout: "waiting\ntrained\n",
    stderr: expect.stringMatching(/model\.txt\n.*ended with OK/),
  });
  expect((await world.cli(["cp", "train:model.txt", "."])).status).toBe(0);
  expect(readFileSync(join(world.project, "model.txt"), "utf8")).toBe("3.000");
});

test("a background run ends at the operator's limit, and wait fails with it", async () => {
  const world = newWorld({ SESSIONWELL_MAX_RUN_SECONDS: "3600" });
  const clocks = new SupervisorClocks(world);
  const session = await world.session();
  const runId = (await world.cli(["exec", "-s", session.id, "--background", WAIT_FOR_GO])).stdout.trim();
  await whenBegun(session);
  await clocks.advance(session, 3_400_000);
  await clocks.advance(session, 0);
  expect(await session.agent.call("run_inspect", { run_id: runId })).toMatchObject({ state: "running" });
  await clocks.advance(session, 200_000);
  const { status, stdout } = await world.cli(["wait", "--json", runId]);
  expect([status, JSON.parse(stdout)]).toMatchObject([
    1,
    { verdict: "TLE", blocked: { remedy: expect.stringContaining("SESSIONWELL_MAX_RUN_SECONDS") } },
  ]);
});

test("giving up on waiting leaves the run going, and a supervisor's death ends the wait", async () => {
  const world = newWorld();
  const session = await world.session();
  const { stdout } = await world.cli(["exec", "-s", session.id, "--background", "--json", WAIT_FOR_GO]);
  const { run_id, seconds_left } = JSON.parse(stdout);
  expect(seconds_left).toBeGreaterThan(86_000);
  const interrupted = world.spawn(["wait", run_id]);
  const patient = world.cli(["wait", "--json", run_id]);
  const late = await world.cli(["wait", "--json", "--timeout", "0.5", run_id]);
  expect([late.status, JSON.parse(late.stdout).code]).toEqual([1, "timeout"]);
  interrupted.kill("SIGINT");
  await once(interrupted, "close");
  expect(await session.agent.call("run_inspect", { run_id })).toMatchObject({ state: "running" });

  kill(world.supervisorOf(session));
  expect(JSON.parse((await patient).stdout)).toMatchObject({ ok: false, state: "finished" });
  expect(JSON.parse((await world.cli(["wait", "--json", "run_none"])).stdout).code).toBe("not_found");
});
