import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Cluster, sharedServices } from "./support/cluster.ts";
import { needs } from "./support/programs.ts";
import { isFinal, persistently } from "./support/retries.ts";
import { Witness } from "./support/witness.ts";

const services = sharedServices();
const SESSIONS = 6;
const RUNS_PER_SAVE = 8;
const MOST_ATTEMPTS = 300;
const CLEAR_CODES = ["dependency_missing", "timeout", "worker_failure", "resource_exhausted"];
const STATE = `import json; print(json.dumps([done, open("done").read().split()]))`;

/** One chat at work in one session. Like a careful client, it repeats a failed call with its key, at either front end. */
class BusyChat {
  /** Acknowledged runs that the session should still have, in order. */
  kept = [];
  acknowledged = [];
  snapshots = [];
  handoffs = [];
  recoveries = 0;
  calls = 0;

  constructor(name, agents, witness) {
    Object.assign(this, { name, agents, witness });
  }

  call(tool, input, key = `${this.name}-${this.calls}`) {
    const keyed = { ...input, ...(key && { idempotency_key: key }) };
    return persistently(MOST_ATTEMPTS, async () => {
      const agent = this.agents[this.calls++ % this.agents.length];
      const result = await agent.call(tool, keyed).catch(() => undefined);
      if (isFinal(result, CLEAR_CODES)) return result;
      if (result) await sleep(100);
    });
  }

  async start() {
    const { session_id, conversation_id } = await this.call("session_start", {});
    this.ids = { session_id, conversation_id };
  }

  async run() {
    const name = `${this.name}-${this.calls}`;
    const code = `${this.witness.code(this.name, name)}
globals().setdefault("done", []).append("${name}")
with open("done", "a") as file: print("${name}", file=file)
__import__("time").sleep(0.15)
${STATE}`;
    const { ok, run_id, stdout, stderr, recovered } = await this.call("execute_code", { ...this.ids, code });
    this.untold ??= recovered;
    if (!ok) return expect(stderr).toMatch(/not run again/);
    const [variable, file] = JSON.parse(stdout);
    const lost = this.kept.filter((run) => !variable.includes(run.name) || !file.includes(run.name));
    if (this.untold) this.recoveries++;
    expect(
      this.untold?.lost_run_count ?? 0,
      `${name} misses ${lost.map((run) => run.name)}`,
    ).toBeGreaterThanOrEqual(lost.length);
    if (this.untold?.lost_run_count === this.untold?.lost_runs.length)
      expect(this.untold?.lost_runs ?? []).toEqual(expect.arrayContaining(lost.map((run) => run.run_id)));
    // A save that woke the session elsewhere holds what that had, which shows only now.
    for (const snapshot of this.snapshots) snapshot.after ??= variable.slice(0, -1);
    this.untold = undefined;
    this.variable = variable;
    this.kept = [...this.kept.filter((run) => !lost.includes(run)), { name, run_id }];
    this.acknowledged.push(name);
  }

  async save() {
    const { snapshot_id } = await this.call("session_snapshot", this.ids);
    this.snapshots.push({ snapshot_id, before: this.variable });
    const ai_session_id = this.ids.conversation_id;
    const { action_id, task_count } = await this.call("get_ai_session_status", { ai_session_id }, null);
    const handoff_prompt = `Carry on from ${snapshot_id}.`;
    const input = { ai_session_id, action_id, task_count, handoff_prompt };
    this.handoffs.push({ ...(await this.call("session_handoff", input, null)), handoff_prompt });
  }

  async work(isOver) {
    for (let count = 1; !isOver(); count++) {
      if (count % RUNS_PER_SAVE === 3) await this.save();
      await this.run();
    }
  }
}

/** Stands in for a server that is down, until its clients have tried it so many times. */
async function turnAwayConnections(port, count) {
  let tries = 0;
  const server = createServer((socket) => socket.destroy() && tries++).listen(port, "127.0.0.1");
  try {
    await expect.poll(() => tries).toBeGreaterThanOrEqual(count);
  } finally {
    await once(server.close(), "close");
  }
}

test("two front ends and three devices lose nothing acknowledged, and run nothing twice", {
  timeout: 300_000,
}, async (context) => {
  needs(context, "cluster", "bubblewrap");
  const witness = await Witness.start();
  const cluster = new Cluster(services, { SESSIONWELL_ALLOW_NET: witness.address });
  onTestFinished(() => cluster.dispose());
  const devices = await Promise.all(["a", "b", "c"].map((name) => cluster.device(name)));
  const fronts = await Promise.all(["front-1", "front-2"].map((name) => cluster.frontEnd(name)));
  const { db } = fronts[0];
  const token = await fronts[0].token("one", [await fronts[0].workspace("Lab")]);
  const agents = await Promise.all(fronts.map((front) => front.agent(token)));
  const chats = Array.from({ length: SESSIONS }, (_, index) => new BusyChat(`chat${index}`, agents, witness));
  for (const chat of chats) await chat.start();

  const sessionsOn = ({ id }) =>
    db.selectFrom("placements").select("session_id").where("device_id", "=", id).execute();
  async function busiest() {
    const counts = await Promise.all(devices.map(async (device) => (await sessionsOn(device)).length));
    return devices[counts.indexOf(Math.max(...counts))];
  }
  let isOver = false;
  const working = Promise.all(chats.map((chat) => chat.work(() => isOver)));
  async function everyChatGoesOn() {
    const counts = chats.map(({ acknowledged }) => acknowledged.length);
    const haveGoneOn = () =>
      chats.every(({ acknowledged }, index) => acknowledged.length >= counts[index] + 3);
    await Promise.race([working, expect.poll(haveGoneOn, { timeout: 90_000 }).toBe(true)]);
  }

  try {
    await everyChatGoesOn();
    const killed = await busiest();
    killed.signalAll("SIGKILL");
    await everyChatGoesOn();
    expect(await sessionsOn(killed)).toEqual([]);
    await killed.start();

    await fronts[1].stop("SIGKILL");
    await everyChatGoesOn();
    await fronts[1].serve();

    // Its sessions are not frozen with it, so they must stop by themselves before they move.
    const frozen = await busiest();
    frozen.server.kill("SIGSTOP");
    await everyChatGoesOn();
    expect(await sessionsOn(frozen)).toEqual([]);
    frozen.server.kill("SIGCONT");
    await everyChatGoesOn();

    await services.nats.stop();
    await turnAwayConnections(services.nats.port, 2 * (devices.length + fronts.length));
    await services.nats.resume();
    await everyChatGoesOn();
  } finally {
    isOver = true;
    await working;
  }

  expect(chats.reduce((sum, { recoveries }) => sum + recoveries, 0)).toBeGreaterThanOrEqual(4);
  expect(witness.runs).toEqual([...new Set(witness.runs)]);
  expect(witness.runs).toEqual(expect.arrayContaining(chats.flatMap(({ acknowledged }) => acknowledged)));
  for (const turns of witness.turns.values()) expect(turns).toEqual([...new Set(turns)]);
  const interpreters = () =>
    cluster.world.processes().filter(({ command }) => command.includes("supervisor.cjs"));
  await expect.poll(() => interpreters().length).toBe(SESSIONS);

  await Promise.all(
    chats.map(async (chat) => {
      for (const { handoff_id, handoff_prompt } of chat.handoffs) {
        const stored = await db
          .selectFrom("handoffs")
          .select("record")
          .where("handoff_id", "=", handoff_id)
          .execute();
        expect(stored.map(({ record }) => JSON.parse(record).handoff_prompt)).toEqual([handoff_prompt]);
      }
      const { handoff_id, handoff_prompt } = chat.handoffs.at(-1);
      expect(await chat.call("session_resume", { handoff_id })).toMatchObject({ handoff_prompt });
      for (const { snapshot_id, before, after } of chat.snapshots) {
        const { session_id } = await chat.call("session_snapshot", { action: "restore", snapshot_id });
        const [variable, file] = JSON.parse(
          (await chat.call("execute_code", { session_id, code: STATE })).stdout,
        );
        expect([before, after]).toContainEqual(variable);
        expect(file).toEqual(expect.arrayContaining(variable));
        await chat.call("session_stop", { session_id });
      }
    }),
  );
});
