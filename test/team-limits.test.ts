import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { send, toolCall } from "./support/http.ts";
import { needs } from "./support/programs.ts";
import { sharedTeam } from "./support/team.ts";

const CALLS_PER_MINUTE = 240;
const AT_ONCE = 8;
const shared = sharedTeam({
  SESSIONWELL_PERSON_CALLS_PER_MINUTE: String(CALLS_PER_MINUTE),
  SESSIONWELL_PERSON_CALLS_AT_ONCE: String(AT_ONCE),
  SESSIONWELL_PERSON_SESSIONS: "2",
  SESSIONWELL_PERSON_MEMORY_MB: "300",
  SESSIONWELL_PERSON_DISK_MB: "20",
  SESSIONWELL_LOG_LEVEL: "warn",
});
const MB = 2 ** 20;

beforeEach((context) => needs(context, "bubblewrap"));

/** Someone new, with two tokens. */
async function person(name) {
  const workspace = await shared.team.workspace(name);
  const token = await shared.team.token(name, [workspace]);
  const [agent, other] = [await shared.team.agent(token), await shared.team.member(name, [workspace])];
  return { agent, other, workspace, token };
}

const over = (setting) => ({
  ok: false,
  code: "resource_exhausted",
  remedy: expect.stringContaining(`operator can raise SESSIONWELL_PERSON_${setting}`),
});
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, index) => work(index)));
const eventually = (look) => expect.poll(look, { interval: 200, timeout: 15_000 });
const write = (name, mb) => `import os; n = open("${name}", "wb").write(os.urandom(${mb * MB}))`;

test("live sessions are limited by every road, at the same moment, and across tokens", async () => {
  const { agent, other, workspace } = await person("starter");
  const sleeper = await agent.start();
  await sleeper.value("kept = 7");
  const { snapshot_id } = await sleeper.call("session_snapshot");
  const status = await agent.call("get_ai_session_status", {
    conversation_id: sleeper.started.conversation_id,
  });
  const { handoff_id } = await agent.call("session_handoff", {
    ai_session_id: status.ai_session_id,
    action_id: status.action_id,
    task_count: status.task_count,
    handoff_prompt: "Carry on.",
  });
  process.kill(shared.world.supervisorOf(sleeper), "SIGKILL");

  const starts = await times(6, (index) => (index % 2 ? agent : other).call("session_start"));
  const [first, second, ...more] = starts.filter(({ ok }) => ok);
  expect([second?.ok, more]).toEqual([true, []]);
  for (const refused of starts.filter(({ ok }) => !ok)) expect(refused).toMatchObject(over("SESSIONS"));
  const roads = [
    await other.call("execute_code", { code: "1" }),
    await sleeper.run("kept"),
    await sleeper.call("install_package", { language: "python3", package: "anything" }),
    await other.call("session_snapshot", { action: "restore", snapshot_id }),
    await other.call("session_snapshot", { action: "restore", snapshot_id, replace: true }),
    await other.call("session_resume", { handoff_id, fork: true }),
  ];
  for (const refused of roads) expect(refused).toMatchObject(over("SESSIONS"));
  expect(roads[0].error).toContain(first.session_id);
  const forking = { action: "fork", session_id: first.session_id, idempotency_key: "fork" };
  expect(await other.call("session_snapshot", forking)).toMatchObject(over("SESSIONS"));
  const reader = await shared.team.member("reader", [workspace], { readOnly: true });
  expect(await reader.call("session_snapshot", forking)).toMatchObject({ code: "permission_denied" });
  expect((await other.call("session_snapshot", { action: "list" })).snapshots).toMatchObject([
    { snapshot_id },
  ]);
  expect(readdirSync(join(shared.world.home, "sessions"))).toHaveLength(3);

  const colleague = await shared.team.member("colleague", [workspace]);
  const theirs = await colleague.attach(sleeper).run("kept");
  expect(theirs).toMatchObject({ code: "resource_exhausted", error: expect.stringContaining("a colleague") });
  expect(await colleague.call("execute_code", { code: "1 + 1" })).toMatchObject({ result: "2" });

  // A link to a session's server would open a port on the team's server.
  const code = 'import socket; server = socket.create_server(("", 8000))';
  const served = await agent.call("execute_code", { session_id: first.session_id, code });
  expect([served.verdict, served.note]).toEqual(["OK", undefined]);
  expect(await sleeper.call("session_files")).toMatchObject({ ok: true });
  expect(await other.call("session_stop", { session_id: first.session_id })).toMatchObject({ deleted: true });
  for (const code of ["1", "2"])
    expect(await agent.call("execute_code", { code })).toMatchObject({ result: code });
  expect(await sleeper.value("kept")).toBe("7");

  await shared.team.stop();
  await shared.team.serve();
  expect(await agent.call("session_start")).toMatchObject(over("SESSIONS"));
});

test("memory is a measured total, which stops growth and spares what is there", async () => {
  const { agent } = await person("hoarder");
  const [one, two] = await times(2, () => agent.start());
  expect(one.started.limits).toMatchObject({ memory_mb: 300, disk_mb: 20 });
  await one.value(`big = b"x" * ${230 * MB}`);
  const grown = await two.run(`import time
time.sleep(1.2)
parts = []
for _ in range(28):
    parts.append(b"y" * ${5 * MB}); time.sleep(0.06)
time.sleep(10)`);
  expect(grown).toMatchObject({ verdict: "MLE", blocked: { what: expect.stringContaining("one person's") } });
  expect(await one.value("len(big)")).toBe(String(230 * MB));

  await two.run(`more = b"z" * ${100 * MB}`);
  await eventually(() => two.run("1")).toMatchObject(over("MEMORY_MB"));
  expect(await two.call("session_inspect")).toMatchObject({ ok: true });
  expect(await two.run("1", { restart: true })).toMatchObject({ ok: true });
  expect(await one.value("len(big)")).toBe(String(230 * MB));
});

test("disk is a measured total over sessions and snapshots, with what they share counted once", async () => {
  const { agent, other } = await person("filler");
  const [one, two] = await times(2, () => agent.start());
  await one.value(write("data", 7));
  const saves = [await one.call("session_snapshot"), await one.call("session_snapshot")];
  expect(saves).toMatchObject([{ ok: true }, { ok: true }]);

  const content = "x".repeat(2.5 * MB);
  const writes = await times(4, (index) =>
    other.attach(index % 2 ? one : two).call("session_write_file", { path: `f${index}`, content }),
  );
  expect(writes.filter(({ ok }) => ok)).toHaveLength(2);
  expect(writes.find(({ ok }) => !ok)).toMatchObject(over("DISK_MB"));
  const grown = await two.run(write("more", 3));
  expect(grown).toMatchObject({ verdict: "OLE", blocked: { what: expect.stringContaining("one person's") } });
  await eventually(() => two.call("session_snapshot")).toMatchObject(over("DISK_MB"));
  const install = await two.call("install_package", { language: "python3", package: "anything" });
  expect(install).toMatchObject(over("DISK_MB"));
  expect(await one.call("session_read_file", { path: "data" })).toMatchObject({ ok: true });
  expect(await two.run('os.remove("more")')).toMatchObject({ verdict: "OK" });

  await two.call("session_stop");
  const { snapshot_id } = saves[0];
  expect(await other.call("session_snapshot", { action: "restore", snapshot_id })).toMatchObject(
    over("DISK_MB"),
  );
  await one.value(`[os.remove(name) for name in os.listdir()]\n${write("new", 7)}`);
  expect(await one.call("session_snapshot")).toMatchObject(over("DISK_MB"));
  expect((await agent.call("session_snapshot", { action: "list" })).snapshots).toHaveLength(2);
  for (const { snapshot_id } of saves)
    await other.call("session_snapshot", { action: "delete", snapshot_id });
  expect(await one.call("session_snapshot")).toMatchObject({ ok: true });
});

test("someone with every call in flight can still look and cancel, and holds nobody else up", async () => {
  const [{ agent, other }, bystander] = [await person("flooder"), await person("bystander")];
  const session = await agent.start();
  const run_id = await session.begin("print('spinning')\nwhile True: pass");
  const queued = Array.from({ length: AT_ONCE + 1 }, () => session.run("1"));
  expect(await Promise.race(queued)).toMatchObject(over("CALLS_AT_ONCE"));
  expect(await other.call("session_start")).toMatchObject(over("CALLS_AT_ONCE"));

  expect(await bystander.agent.call("execute_code", { code: "6 * 7" })).toMatchObject({ result: "42" });
  expect(await other.call("run_inspect", { run_id })).toMatchObject({ state: "running" });
  expect(await other.call("run_cancel", { run_id })).toMatchObject({ cancelled: true });
  expect((await Promise.all(queued)).filter(({ ok }) => ok)).toHaveLength(AT_ONCE);
});

test("a refusal for rate says how long to wait, and leaves reading, stopping and other people alone", async () => {
  const { agent, other, token } = await person("hasty");
  const unknown = { session_id: "ses_0000000000000000", code: "1" };
  async function untilRefused(call, isRefused) {
    for (let made = 0; ; made += AT_ONCE) {
      const refused = (await times(AT_ONCE, call)).find(isRefused);
      if (refused) return { refused, made: made + AT_ONCE };
    }
  }
  const { refused, made } = await untilRefused(
    (index) => (index % 2 ? agent : other).call("execute_code", unknown),
    ({ code }) => code !== "not_found",
  );
  expect(made).toBeGreaterThan(CALLS_PER_MINUTE);
  expect(refused).toMatchObject({ ...over("CALLS_PER_MINUTE"), retry_after_seconds: 1 });
  expect(refused.remedy).toContain("Wait 1 s");
  expect(await agent.call("session_list")).toMatchObject({ ok: true });
  expect(await agent.call("session_stop", { session_id: unknown.session_id })).toMatchObject({ ok: true });
  expect(await (await person("calm")).agent.call("execute_code", unknown)).toMatchObject({
    code: "not_found",
  });
  await eventually(() => agent.call("execute_code", unknown)).toMatchObject({ code: "not_found" });

  const ping = () =>
    send(`${shared.team.url}/mcp`, { token, body: { jsonrpc: "2.0", id: 1, method: "ping" } });
  const { refused: response } = await untilRefused(ping, ({ status }) => status !== 200);
  expect(response).toMatchObject({
    status: 429,
    headers: { "retry-after": "1" },
    json: over("CALLS_PER_MINUTE"),
  });
});

test("calls that are refused anyway count too, and beyond the limit they store nothing", async () => {
  const { team } = shared;
  const token = await team.token("clumsy", [await team.workspace("Clumsy")], { readOnly: true });
  const batch = (message) =>
    send(`${team.url}/mcp`, { token, body: Array.from({ length: 100 }, (_, id) => ({ ...message, id })) });
  const conversations = async () => (await team.db.selectFrom("conversations").selectAll().execute()).length;
  for (const call of [
    toolCall("execute_code", { code: "1" }),
    toolCall("session_list", { workspace_id: "nowhere" }),
    toolCall("session_list", { colour: "red" }),
  ]) {
    const before = await conversations();
    const results = (await times(4, () => batch(call)))
      .flatMap(({ text }) => text.match(/(?<=^data: ).+/gm))
      .map((line) => JSON.parse(line).result.structuredContent);
    const tooFast = results.filter(({ code }) => code === "resource_exhausted");
    expect(tooFast[0]).toMatchObject({ ...over("CALLS_PER_MINUTE"), conversation_id: expect.any(String) });
    expect((await conversations()) - before).toBe(results.length - tooFast.length);
  }
  expect((await batch(toolCall("no_such_tool"))).status).toBe(429);
  for (const path of ["/api/me", "/mcp"]) {
    const answers = await times(AT_ONCE, () => send(team.url + path, { token, body: "{" }));
    expect(answers.map(({ status }) => status)).toContain(429);
  }
});

test("code gives way to the server, and a person's busy sessions share one weight", async () => {
  const [one, two] = await person("spinner").then(({ agent }) => times(2, () => agent.start()));
  expect(await one.value("import os; os.nice(0)")).toBe("10");
  expect(await one.value("int(open('/proc/self/oom_score_adj').read())")).toBe("500");
  if (!existsSync("/proc/self/autogroup")) return;
  await two.begin("print('spinning')\nwhile True: pass");
  const spinUntil = (nice) =>
    `while not open("/proc/self/autogroup").read().endswith("nice ${nice}\\n"): pass`;
  expect(await one.run(spinUntil(8), { timeout: 15 })).toMatchObject({ verdict: "OK" });
  await two.call("session_stop");
  expect(await one.run(spinUntil(5), { timeout: 15 })).toMatchObject({ verdict: "OK" });
});
