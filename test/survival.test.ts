import { once } from "node:events";
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { SupervisorClocks } from "./support/clock.ts";
import { kill, treeOf } from "./support/processes.ts";
import { needs } from "./support/programs.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

test.for([
  ["a closed stdin", (agent) => agent.client.close()],
  ["SIGINT", (agent) => kill(agent.pid, "SIGINT")],
  ["SIGTERM", (agent) => kill(agent.pid, "SIGTERM")],
  ["SIGKILL of its whole tree", (agent) => treeOf(agent.pid).map((pid) => kill(pid))],
])("a server that ends by %s cancels nothing", async ([, end]) => {
  const world = newWorld();
  const first = await world.session();
  await first.value("x = 41");
  const call = first.run(`${WAIT_FOR_GO}x += 1\nprint("done")`).catch(() => "cut off");
  await whenBegun(first);
  await end(first.agent);
  expect(await call).toBe("cut off");

  const session = (await world.agent()).attach(first);
  const { sessions } = await session.agent.call("session_list");
  expect(sessions).toMatchObject([{ session_id: first.id, state: "busy", alive: true, language: "python3" }]);
  await session.call("session_write_file", { path: "go", content: "" });
  const { runs } = await session.call("session_inspect");
  expect(await session.finish(runs[0].run_id)).toMatchObject({ verdict: "OK", stdout: "waiting\ndone\n" });
  expect(await session.value("x")).toBe("42");
});

test("a server exits when its stdin closes, also during a call", async () => {
  const world = newWorld();
  const session = await world.session();
  const server = world.spawn(["mcp"]);
  const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  send({
    id: 1,
    method: "initialize",
    params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "raw", version: "1" } },
  });
  send({
    id: 2,
    method: "tools/call",
    params: { name: "execute_code", arguments: { session_id: session.id, code: WAIT_FOR_GO } },
  });
  await whenBegun(session);
  server.stdin.end();
  server.stdout.resume();
  await expect.poll(() => server.exitCode).toBe(0);
});

test("a deadline holds while no server is alive", async () => {
  const world = newWorld();
  const clocks = new SupervisorClocks(world);
  const first = await world.session();
  const run_id = await first.begin(
    'print("on")\nimport time\ntry: time.sleep(600)\nfinally: open("begun", "w").close()',
    { timeout: 300 },
  );
  for (const pid of treeOf(first.agent.pid)) kill(pid);
  await clocks.advance(first, 300_000);
  await whenBegun(first);
  expect(await (await world.agent()).attach(first).finish(run_id)).toMatchObject({
    verdict: "TLE",
    stdout: "on\n",
  });
});

test("two servers use one session at once, and the runs queue", async () => {
  const world = newWorld();
  const first = await world.session();
  const second = (await world.agent()).attach(first);
  await first.value("import time; n = 0");
  const add = "seen = n; time.sleep(0.005); n = seen + 1; print(n)";
  const runs = await Promise.all(Array.from({ length: 20 }, (_, at) => (at % 2 ? first : second).run(add)));
  expect(runs.map(({ stdout }) => Number(stdout)).sort((a, b) => a - b)).toEqual(
    Array.from({ length: 20 }, (_, at) => at + 1),
  );
});

test("after the death of every process, a run is reported as lost and never repeated", async () => {
  const world = newWorld();
  const session = await world.session();
  const earlier = await session.run('print("kept")');
  const run_id = await session.begin(`open("count", "a").write("x")\n${WAIT_FOR_GO}`);
  const queued = await session.run('open("count", "a").write("y")', { background: true });
  await world.reboot();
  expect((await session.agent.call("session_list")).sessions).toMatchObject([
    { state: "hibernated", alive: false },
  ]);

  expect(await session.finish(earlier.run_id)).toMatchObject({ verdict: "OK", stdout: "kept\n" });
  const lost = await session.finish(run_id);
  expect(lost).toMatchObject({ ok: false, verdict: "RTE", stdout: "waiting\n" });
  expect(lost.stderr).toMatch(/ended during this run. It is not run again/);
  expect((await session.finish(queued.run_id)).stderr).toMatch(/ended before this run/);
  const next = await session.run('open("count").read()');
  expect(next.result).toBe("'x'");
  expect(next.recovered.why).toMatch(/as in a reboot/);
  expect(next.recovered.lost_runs).toContain(run_id);
});

test("a killed supervisor takes its sandbox along, and servers that wake the session together get one new one", async () => {
  const world = newWorld();
  const session = await world.session();
  const others = await Promise.all([1, 2, 3].map(() => world.agent()));
  kill(world.supervisorOf(session));
  await expect.poll(() => world.processes()).toEqual([]);
  const count = 'n = globals().get("n", 0) + 1; n';
  const counts = await Promise.all(
    [session.agent, ...others].map((agent) => agent.attach(session).value(count)),
  );
  expect(counts.sort()).toEqual(["1", "2", "3", "4"]);
  await expect
    .poll(() => world.processes().filter(({ command }) => command.includes("supervisor.cjs")))
    .toHaveLength(1);
});

test("a stop ends the call that waits for a run", async () => {
  const world = newWorld();
  const session = await world.session();
  const call = session.run(WAIT_FOR_GO);
  await whenBegun(session);
  expect(await session.call("session_stop")).toMatchObject({ deleted: true });
  expect(await call).toMatchObject({ verdict: "CANCELLED", stdout: "waiting\n" });
  await expect.poll(() => world.processes()).toEqual([]);
  expect([readdirSync(join(world.home, "sessions")), readdirSync(join(world.home, "trash"))]).toEqual([
    [],
    [],
  ]);
});

test("a stop ends a supervisor that does not answer", async () => {
  const world = newWorld();
  const session = await world.session();
  kill(world.supervisorOf(session), "SIGSTOP");
  expect(await session.call("session_stop")).toMatchObject({ deleted: true });
  await expect.poll(() => world.processes()).toEqual([]);
});

test("a supervisor whose home is deleted exits", async () => {
  const world = newWorld();
  await world.session();
  rmSync(world.home, { recursive: true });
  await expect.poll(() => world.processes()).toEqual([]);
});

test("a damaged database is named, and a new one finds the sessions again", async () => {
  const world = newWorld(ON_SQLITE);
  const first = await world.session();
  await first.value("x = 41");
  await first.agent.client.close();
  const files = () =>
    readdirSync(world.home)
      .filter((name) => name.startsWith("sessionwell.db"))
      .map((name) => join(world.home, name));
  for (const file of files()) writeFileSync(file, "not a database ".repeat(500));
  const agent = await world.agent();
  expect(await agent.call("session_list")).toMatchObject({
    ok: false,
    error: expect.stringMatching(/is damaged/),
  });
  for (const file of files()) rmSync(file);
  expect(await agent.attach(first).value("x")).toBe("41");
});

test("a session of a newer format is refused and left as it is", async () => {
  const world = newWorld();
  const session = await world.session();
  await world.reboot();
  const file = join(session.workdir, "../session.json");
  const newer = JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), format: 99 });
  writeFileSync(file, newer);
  const refusal = await session.run("1");
  expect(refusal).toMatchObject({ code: "conflict", error: expect.stringMatching(/format version 99/) });
  expect(readFileSync(file, "utf8")).toBe(newer);
});

test("ten processes start on a new home at once", async () => {
  const world = newWorld();
  const servers = Array.from({ length: 10 }, () => world.spawn(["call", "session_list", "{}"]));
  const statuses = await Promise.all(servers.map(async (server) => (await once(server, "exit"))[0]));
  expect(statuses).toEqual(Array(10).fill(0));
});

test("a home that was moved into the project stays closed to its old sessions", async (context) => {
  needs(context, "linux", "bubblewrap");
  const world = newWorld();
  const session = await world.session();
  await session.value("open('note', 'w').write('kept')");
  await session.agent.client.close();
  await world.reboot();
  world.env.SESSIONWELL_HOME = join(world.project, "moved");
  renameSync(world.home, world.env.SESSIONWELL_HOME);
  const code = "import os; open('note').read(), os.path.exists('../session.json')";
  expect(await (await world.agent()).attach(session).value(code)).toBe("('kept', False)");
});
