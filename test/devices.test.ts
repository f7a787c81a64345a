import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { leaseClockMs } from "../src/cluster/supervisor/pause.ts";
import { Cluster, sharedServices } from "./support/cluster.ts";
import { processes, processesMentioning, treeOf } from "./support/processes.ts";
import { has, needs } from "./support/programs.ts";

const services = sharedServices();
const SLOW = { timeout: 180_000 };
const shared = {};

beforeAll(async () => {
  if (!has("cluster")) return;
  const cluster = new Cluster(services, { SESSIONWELL_LEASE_SECONDS: "2", SESSIONWELL_DRAIN_SECONDS: "2" });
  shared.cluster = cluster;
  const team = await cluster.frontEnd();
  shared.db = team.db;
  const token = await team.token("ada", [await team.workspace("lab")]);
  shared.agent = await team.agent(token);
  shared.askAsPage = async (tool, input) => {
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    const request = { method: "POST", headers, body: JSON.stringify(input) };
    return (await fetch(new URL(`/api/tools/${tool}`, team.url), request)).json();
  };
});
afterAll(() => shared.cluster?.dispose());
beforeEach((context) => needs(context, "cluster"));

const call = (tool, input) => shared.agent.call(tool, input);
const soon = (check) => vi.waitFor(check, { timeout: 20_000, interval: 50 });
const rowsOf = (table, id) => shared.db.selectFrom(table).selectAll().where("session_id", "=", id).execute();
const ownerOf = async (id) => (await rowsOf("placements", id))[0].device_id;
const folderOn = (device, id) => join(device.home, "sessions", id);
const run = (session_id, code, more = {}) => call("execute_code", { session_id, code, ...more });
const checkpointed = (id) => soon(async () => expect(await rowsOf("placed_runs", id)).toEqual([]));

/** Whether bytes have reached a frozen server's port. Linux lists each socket's address, state and queues in hex. */
function hasUnreadRequest(port) {
  const hex = port.toString(16).toUpperCase().padStart(4, "0");
  return new RegExp(`^ *\\d+: \\w+:${hex} \\S+ 01 \\w+:0*[1-9A-F]`, "m").test(
    readFileSync("/proc/net/tcp", "utf8"),
  );
}

async function started(code) {
  const { session_id } = await call("session_start", {});
  expect(await run(session_id, code)).toMatchObject({ verdict: "OK" });
  return session_id;
}

/** The next test must find none of this one's devices. */
async function device(name, env) {
  const host = await shared.cluster.device(name, env);
  onTestFinished(async () => {
    host.signalAll("SIGKILL");
    await shared.db
      .updateTable("devices")
      .set({ lease_until_ms: 0 })
      .where("device_id", "=", host.id)
      .execute();
  });
  return host;
}

test("a frozen device loses its session, says what that cost, and cannot go on with it", SLOW, async () => {
  const first = await device("frozen");
  const id = await started(
    "import os, time\nkept = os.path.abspath('kept.txt')\nopen(kept, 'w').write('old')",
  );
  const second = await device("heir");
  await checkpointed(id);
  const ticking = "while True: time.sleep(0.02)";
  const going = await run(id, ticking, { background: true, idempotency_key: "once" });
  await call("session_write_file", { session_id: id, path: "late.txt", content: "late" });
  first.server.kill("SIGSTOP");

  const woken = await soon(async () => {
    const result = await run(id, "print(open(kept).read(), os.listdir())");
    expect(result.stdout).toBe("old ['kept.txt']\n");
    return result;
  });
  expect(woken.recovered).toMatchObject({ lost_runs: [going.run_id], lost_run_count: 1 });
  expect(woken.recovered.why).toMatch(/"frozen" was lost.*files included.*the write to "late.txt"/);
  expect((await run(id, "1")).recovered).toBeUndefined();
  const lost = { run_id: going.run_id, verdict: "RTE", stderr: expect.stringContaining("is not run again") };
  expect(await call("run_inspect", { run_id: going.run_id })).toMatchObject(lost);
  expect(await run(id, ticking, { background: true, idempotency_key: "once" })).toMatchObject(lost);
  const { runs } = await call("session_history", { session_id: id });
  expect(runs.map(({ fate }) => fate)).toEqual([undefined, undefined, "lost", undefined]);
  expect(runs[2]).toMatchObject({ run_id: going.run_id, code: ticking });

  const supervisor = processesMentioning(folderOn(first, id)).find(({ command }) =>
    command.includes("supervisor.cjs"),
  );
  const [, ...sandbox] = treeOf(supervisor.pid);
  const paused = processes().filter(({ pid, isStopped }) => isStopped && sandbox.includes(pid));
  expect([sandbox.length > 0, paused.length]).toEqual([true, sandbox.length]);
  first.server.kill("SIGCONT");
  // The heir's sandbox names the former workdir too, in a link.
  const isHeirs = ({ command }) => command.includes(folderOn(second, id));
  await soon(() =>
    expect(processesMentioning(folderOn(first, id)).filter((one) => !isHeirs(one))).toEqual([]),
  );
  expect(existsSync(folderOn(first, id))).toBe(false);
  await soon(() => expect(readdirSync(join(first.home, "trash"))).toEqual([]));
  expect((await run(id, "1")).recovered).toBeUndefined();
  expect(await ownerOf(id)).toBe(second.id);
  expect(first.log + second.log).not.toMatch(/kept\.txt|late\.txt|narwhal/);
});

test("a restart of the device and outages of PostgreSQL and S3 lose nothing", SLOW, async () => {
  const host = await device("steady");
  const id = await started("numbers = (n for n in range(9))");
  const next = async () => {
    const { result, recovered } = await run(id, "next(numbers)");
    return recovered ?? result;
  };
  expect((await shared.cluster.world.cli(["device"], { env: host.env })).stderr).toContain(
    "Another device is running",
  );
  expect(await host.stop("SIGHUP")).toBe(0);
  await host.start();
  expect(await next()).toBe("0");

  await services.postgres.stop();
  // The lease ends on the device first, and in the database less than half a second later.
  const leaseEnd = () => Number(readFileSync(join(host.home, "device/lease-v1"), "utf8"));
  await soon(() => expect(leaseClockMs() - leaseEnd()).toBeGreaterThan(500));
  await services.postgres.resume();
  await soon(() => expect(host.log).toContain("the lease is back"));
  expect(await next()).toBe("1");

  const thaw = services.s3.freeze();
  try {
    expect(await next()).toBe("2");
    await soon(() => expect(hasUnreadRequest(services.s3.port)).toBe(true));
    expect(await next()).toBe("3");
    expect(await rowsOf("placed_runs", id)).not.toEqual([]);
  } finally {
    thaw();
  }
  await checkpointed(id);

  await services.s3.stop();
  try {
    const { run_id } = await run(id, "1");
    const warning = /last backup to the cluster's store failed/;
    // A device waits for a pause in the calls before it saves.
    await expect
      .poll(async () => (await call("run_inspect", { run_id })).note ?? "", { interval: 1000 })
      .toMatch(warning);
    expect((await run(id, "1")).note).toMatch(warning);
  } finally {
    await services.s3.resume();
  }
  await checkpointed(id);
  expect((await run(id, "1")).note).toBeUndefined();
});

test("a drain waits for a run, names what cannot move, and calls go on", SLOW, async () => {
  const first = await device("drained");
  const counting = await started("count = 0");
  const odd = await started(
    "import subprocess, time\nchild = subprocess.Popen(['sleep', '600'])\nlazy = (n for n in [1])\nimport os; os.mkfifo('pipe')",
  );
  const second = await device("taker");
  const short = await run(counting, "import time; time.sleep(1)", { background: true });
  const long = await run(odd, "reached = 7; time.sleep(600)", { background: true });

  const draining = shared.cluster.world.cli(["device", "drain", "drained", "--json"]);
  let calls = 0;
  while (first.server.exitCode === null) {
    expect((await run(counting, "count += 1; count")).result).toBe(String(++calls));
    await sleep(50);
  }
  expect(first.server.exitCode).toBe(0);
  expect(JSON.parse((await draining).stdout)).toMatchObject({
    device_id: first.id,
    name: "drained",
    drained: true,
  });
  expect((await call("run_inspect", { run_id: short.run_id })).verdict).toBe("OK");
  expect(await call("run_inspect", { run_id: long.run_id })).toMatchObject({
    verdict: "CANCELLED",
    blocked: { what: expect.stringContaining("drained") },
  });
  const moved = await run(odd, "reached");
  expect(moved).toMatchObject({ result: "7", recovered: { lost_runs: [] } });
  expect(moved.recovered.why).toContain("its device was drained");
  expect(moved.recovered.why).toContain(
    '1 path that the checkpoint could not hold, namely "pipe" (it is a FIFO)',
  );
  expect(moved.recovered.skipped_variables.map(({ name }) => name)).toContain("lazy");
  expect(await ownerOf(odd)).toBe(second.id);
});

/** The session has `a.txt`, and has lost `late.txt`. */
async function expectEveryReadToTell(session_id, loss) {
  const { agent, askAsPage, cluster } = shared;
  const told = expect.stringContaining(loss);
  const file = { session_id, path: "a.txt" };
  expect(await call("session_read_file", file)).toMatchObject({ content: "a", note: told });
  const gone = await call("session_read_file", { session_id, path: "late.txt" });
  expect(gone).toMatchObject({ code: "not_found", error: told });
  for (const tool of ["session_files", "session_inspect", "session_history", "session_export"])
    expect(await call(tool, { session_id }), tool).toMatchObject({ note: told });
  for (const tool of ["notebook_cells", "notebook_download", "session_variables"])
    expect(await askAsPage(tool, { session_id }), tool).toMatchObject({ note: told });
  expect(await askAsPage("file_part", file)).toMatchObject({ note: told });

  const uri = `sessionwell://session/${session_id}/files/a.txt`;
  expect((await agent.client.readResource({ uri })).contents).toMatchObject([{ text: "a" }, { text: told }]);
  const copied = await cluster.world.cli(["cp", `${session_id}:a.txt`, join(cluster.world.root, "a.txt")]);
  expect(copied.stderr).toEqual(told);

  const { snapshot_id, note } = await call("session_snapshot", { session_id });
  const fork = await call("session_snapshot", { action: "restore", snapshot_id });
  expect([note, fork.note]).toEqual([told, told]);
}

test(
  "an acknowledged fork, roll-back or handoff outlives its machine, and what does not is named",
  SLOW,
  async () => {
    const first = await device("doomed");
    const source = await started("import os; path = os.path.abspath('a.txt'); open(path, 'w').write('a')");
    const { snapshot_id } = await call("session_snapshot", { session_id: source });
    const fork = await call("session_snapshot", { action: "restore", snapshot_id });
    const { session_id: handed, conversation_id } = await call("session_start", { language: "bash" });
    await run(source, "open(path, 'w').write('b')");
    await checkpointed(source);
    await run(handed, "x=7; echo 8 > y");
    const { ai_session_id, action_id, task_count } = await call("get_ai_session_status", {
      ai_session_id: conversation_id,
    });
    await Promise.all([
      call("session_snapshot", { action: "restore", snapshot_id, session_id: source, replace: true }),
      call("session_handoff", {
        ai_session_id,
        action_id,
        task_count,
        conversation_id,
        handoff_prompt: "Go on.",
      }),
    ]);
    const thaw = services.s3.freeze();
    await call("session_write_file", { session_id: source, path: "late.txt", content: "late" });
    const { session_id: fresh } = await call("session_start", { language: "bash" });
    const unsaved = await run(fresh, "touch b.txt");
    first.signalAll("SIGKILL");
    thaw();
    const survivor = await device("survivor", { PIP_NO_INDEX: "1" });

    expect(await run(fork.session_id, "open(path).read()")).toMatchObject({
      result: "'a'",
      recovered: { lost_runs: [] },
    });
    expect((await run(handed, "echo $x; cat y")).stdout).toBe("7\n8\n");
    await expectEveryReadToTell(source, 'the write to "late.txt"');
    await survivor.stop("SIGKILL");
    await survivor.start();
    expect((await call("session_files", { session_id: source })).note).toContain('"doomed" was lost');
    const install = await call("install_package", {
      session_id: source,
      language: "python3",
      package: "pip",
    });
    expect(install.recovered.why).toContain('the write to "late.txt"');
    expect((await call("session_files", { session_id: source })).note).toBeUndefined();
    expect((await run(source, "open(path).read()")).result).toBe("'a'");
    expect(await run(fresh, "ls")).toMatchObject({
      stdout: "",
      recovered: { why: expect.stringContaining("no checkpoint yet"), lost_runs: [unsaved.run_id] },
    });
  },
);

test("a hibernated session belongs to no device, and a stopped one leaves nothing", SLOW, async () => {
  const host = await device("sleepy", { SESSIONWELL_IDLE_SECONDS: "1", SESSIONWELL_DEVICE_SESSIONS: "2" });
  const thrown = await call("execute_code", { code: "print('only once')" });
  const id = await started("x = 5; open('a.txt', 'w').write('a')");
  await soon(() => expect(host.log.match(/hibernated/g)).toHaveLength(2));
  expect(await ownerOf(id)).toBe(null);
  expect(existsSync(folderOn(host, id))).toBe(false);

  expect((await call("session_read_file", { session_id: id, path: "a.txt" })).content).toBe("a");
  expect(processesMentioning(folderOn(host, id))).toEqual([]);
  expect((await call("run_inspect", { run_id: thrown.run_id })).stdout).toBe("only once\n");
  expect(await run(id, "x")).toMatchObject({ result: "5", recovered: { lost_runs: [] } });

  await call("session_stop", { session_id: id });
  const references = shared.db.selectFrom("blob_refs").selectAll().where("holder", "=", id).execute();
  expect([await rowsOf("placements", id), await rowsOf("placed_runs", id), await references]).toEqual([
    [],
    [],
    [],
  ]);
});

test("a one-machine home joins, and what a server left running there makes is kept", SLOW, async () => {
  const cluster = new Cluster(services);
  onTestFinished(() => cluster.dispose());
  const before = await cluster.frontEnd("veteran", { SESSIONWELL_NATS_URL: "", SESSIONWELL_S3_URL: "" });
  const token = await before.token("ada", [await before.workspace("lab")]);
  const alone = await before.agent(token);
  const { session_id } = await alone.call("session_start", {});
  await alone.call("execute_code", { session_id, code: "x = 4" });
  const { snapshot_id } = await alone.call("session_snapshot", { session_id });

  const host = await cluster.device("veteran");
  const joined = await (await cluster.frontEnd()).agent(token);
  const fork = await joined.call("session_snapshot", { action: "restore", snapshot_id });
  expect(fork).toMatchObject({ variables: ["x"] });
  expect(await joined.call("execute_code", { session_id, code: "x" })).toMatchObject({ result: "4" });

  await host.stop("SIGHUP");
  // As it is once the lease has run out.
  writeFileSync(join(host.home, "device/lease-v1"), "0");
  const late = await alone.call("session_start", { language: "bash" });
  expect(await alone.call("execute_code", { session_id: late.session_id, code: "echo on" })).toMatchObject({
    stdout: "on\n",
  });
  await host.start();
  expect(
    await joined.call("execute_code", { session_id: late.session_id, code: "echo still" }),
  ).toMatchObject({ stdout: "still\n" });
});

test("a device that alone is cut off from NATS gives its sessions up", SLOW, async () => {
  const sockets = [];
  const cable = createServer((near) => {
    const far = connect(services.nats.port, "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  await once(cable.listen(0, "127.0.0.1"), "listening");
  await device("island", {
    SESSIONWELL_NATS_URL: services.nats.url.replace(/\d+$/, cable.address().port),
    SESSIONWELL_LEASE_SECONDS: "1",
  });
  const id = await started("x = 3");
  cable.close();
  for (const socket of sockets) socket.destroy();
  await device("mainland");
  await soon(async () => expect(await ownerOf(id)).toBe(null));
  const woken = await run(id, "x");
  expect(woken).toMatchObject({ result: "3", recovered: { lost_runs: [] } });
  expect(woken.recovered.why).toContain("cut off from NATS");
});
