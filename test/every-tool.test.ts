import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { processTable } from "../src/infra/processes/processes.ts";
import { kill } from "./support/processes.ts";
import { has } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();

describe("results and refusals", () => {
  test("a result is sent as structure and as text, and print(42) is small", async () => {
    const session = await shared.agent.start();
    const raw = await shared.agent.raw("execute_code", { session_id: session.id, code: "print(42)" });
    expect(raw.structuredContent).toEqual({
      ok: true,
      run_id: expect.any(String),
      state: "finished",
      verdict: "OK",
      stdout: "42\n",
      stderr: "",
      exit_code: 0,
      duration_ms: expect.any(Number),
      conversation_id: raw._meta["well/conversation_id"],
      conversation_id_source: "session",
    });
    expect(raw.content.map(({ text }) => JSON.parse(text))).toEqual([raw.structuredContent]);
    expect(JSON.stringify(raw.structuredContent).length).toBeLessThan(300);
  });

  test("code that fails is not a refusal", async () => {
    const raw = await shared.agent.raw("execute_code", { code: "{}['a']" });
    expect(raw).toMatchObject({
      isError: false,
      structuredContent: { ok: false, verdict: "RTE", exit_code: 1 },
    });
    expect(raw.structuredContent).not.toHaveProperty("code");
  });

  test.for([
    ["execute_code", {}, "validation", /code is required/],
    ["execute_code", { code: "1", timeout: "soon" }, "validation", /timeout/],
    ["execute_code", { code: "1", timeout: -1 }, "validation", /timeout/],
    ["execute_code", { code: "1", sesion_id: "x" }, "validation", /"sesion_id".*session_id/],
    ["execute_code", { code: "1", language: "cobol" }, "validation", /"cobol".*python3/],
    ["execute_code", { code: "1", session_id: "../../etc" }, "not_found", /session_list/],
    ["session_start", { language: "constructor" }, "validation", /python3/],
    ["session_start", { name: "a\0b" }, "validation", /name/],
    ["run_inspect", { run_id: "run_0" }, "not_found", /no run/],
    ["session_list", { page_size: 201 }, "validation", /200/],
    ["session_list", { cursor: "made-up" }, "validation", /cursor/],
  ])("%s refuses %j", async ([tool, input, code, words]) => {
    const { isError, structuredContent: refusal } = await shared.agent.raw(tool, input);
    expect(isError).toBe(true);
    expect(refusal).toMatchObject({ ok: false, code, conversation_id: expect.any(String) });
    expect(`${refusal.error} ${refusal.remedy}`).toMatch(words);
  });

  test("a missing interpreter is a missing dependency", async () => {
    const agent = await newWorld({ SESSIONWELL_PYTHON: "/no/such/python" }).agent();
    expect(await agent.call("session_start")).toMatchObject({ code: "dependency_missing" });
    expect(await agent.call("session_list")).toMatchObject({ sessions: [], languages: [] });
  });

  test("arguments are read as models send them", async () => {
    const session = await shared.agent.start({ language: " PY " });
    const loose = {
      session_id: ` ${session.id}\n`,
      timeout: "5",
      background: "False",
      stdin: null,
      max_cpu: "",
      restart: 0,
    };
    expect(await shared.agent.call("execute_code", { code: 42, ...loose })).toMatchObject({
      ok: true,
      result: "42",
    });
    expect(
      await session.call("session_write_file", { path: "a", content: "aGk=", encoding: "BASE64" }),
    ).toMatchObject({ size: 2 });
    expect(
      await session.call("session_write_file", { path: "a", content: "aGk=", encoding: "UTF-8" }),
    ).toMatchObject({ size: 4 });
  });

  test("an unknown workspace is refused with the near ones", async () => {
    await shared.agent.start();
    const [{ workspace_id }] = (await shared.agent.call("session_list")).sessions;
    expect(await shared.agent.call("session_list", { workspace_id })).toMatchObject({ ok: true });
    expect(await shared.agent.call("session_start", { workspace_id: "personl" })).toMatchObject({
      code: "not_found",
      near_candidates: [{ company_id: workspace_id, name: "Personal" }],
      near_candidates_truncated: false,
    });
  });
});

describe("sessions", () => {
  test("the list pages, newest first, without shifting when one is stopped", async () => {
    const agent = await newWorld().agent();
    const sessions = [];
    for (const name of ["a", "b", "c"]) sessions.push(await agent.start({ name }));
    const first = await agent.call("session_list", { page_size: 2 });
    expect(first).toMatchObject({
      sessions: [{ name: "c", state: "idle" }, { name: "b" }],
      languages: expect.arrayContaining(["python3"]),
    });
    await sessions[2].call("session_stop");
    const second = await agent.call("session_list", { page_size: 2, cursor: first.next_cursor });
    expect(second).toMatchObject({ sessions: [{ name: "a" }], next_cursor: null });
  });

  test("a stop is idempotent", async () => {
    const session = await shared.agent.start();
    expect(await session.call("session_stop")).toMatchObject({
      ok: true,
      session_id: session.id,
      deleted: true,
      snapshots_deleted: 0,
    });
    expect(await session.call("session_stop")).toMatchObject({ ok: true, deleted: false });
    expect(await shared.agent.call("session_stop", { session_id: "../.." })).toMatchObject({
      ok: true,
      deleted: false,
    });
    expect(await session.run("1")).toMatchObject({ code: "not_found" });
  });

  test("an inspection shows variables and runs, and while busy the variables as last seen", async () => {
    const session = await shared.agent.start();
    const { run_id } = await session.run(
      'import os\nnames = ["a", "b"]\nopen("f", "wb").write(bytes(2**21))',
    );
    const variables = [{ name: "names", type: "list", size: 2 }];
    const idle = await session.call("session_inspect");
    expect(idle).toMatchObject({
      state: "idle",
      variables,
      runs: [{ run_id, verdict: "OK" }],
      packages: expect.any(Array),
    });
    expect(idle.disk_mb).toBeCloseTo(2, 0);
    await session.begin('print("on")\nimport time; time.sleep(600)');
    expect(await session.call("session_inspect")).toMatchObject({
      state: "busy",
      variables,
      note: expect.stringMatching(/as last seen/),
    });
  });

  test("an inspection of very many variables stays short and says so", async () => {
    const session = await shared.agent.start();
    await session.value('globals().update({f"v{i}": i for i in range(9000)})');
    // On a loaded machine the worker takes so long to list them that it counts as busy.
    const inspect = async () => JSON.stringify(await session.call("session_inspect"));
    await expect
      .poll(inspect, { timeout: 90_000 })
      .toSatisfy((text) => text.includes("9000 variables") && text.length < 10_500);
  });

  test("a run without a session keeps only its output", async () => {
    const world = newWorld();
    const agent = await world.agent();
    const run = await agent.call("execute_code", {
      code: 'import os; open("f", "w").close(); print(os.getcwd())',
    });
    expect(run).toMatchObject({ ok: true, throw_away: true });
    expect(run).not.toHaveProperty("artifacts_created");
    expect(existsSync(run.stdout.trim())).toBe(false);
    expect((await agent.call("session_list")).sessions).toEqual([]);
    await expect.poll(() => world.processes()).toEqual([]);
    expect(await agent.call("run_inspect", { run_id: run.run_id })).toMatchObject({
      stdout: run.stdout,
      throw_away: true,
    });
  });
});

describe("conversations", () => {
  const sourceOf = ({ conversation_id, conversation_id_source }) => [conversation_id_source, conversation_id];

  test("a connection is not a conversation, and only a fresh one has a note", async () => {
    const [first, second] = [
      await shared.agent.call("session_list"),
      await shared.agent.call("session_list"),
    ];
    expect(first).toMatchObject({
      conversation_id_source: "fresh",
      conversation_id_note: expect.any(String),
    });
    expect(second.conversation_id).not.toBe(first.conversation_id);
    const again = await shared.agent.call(
      "session_list",
      { conversation_id: ` ${first.conversation_id} ` },
      { _meta: { threadId: "t" } },
    );
    expect(sourceOf(again)).toEqual(["argument", first.conversation_id]);
    expect(again).not.toHaveProperty("conversation_id_note");
  });

  test("an unknown id gives a fresh one, whatever the host says", async () => {
    const result = await shared.agent.call(
      "session_list",
      { conversation_id: "made-up" },
      { _meta: { threadId: "t" } },
    );
    expect(sourceOf(result)).toEqual(["fresh", expect.stringMatching(/^conv_/)]);
  });

  test.for(["well/conversation_id", "threadId", "vscode.conversationId", "openai/session"])(
    "the host's %s maps to one id, on any server",
    async (key) => {
      const ask = (agent, chat) => agent.call("session_list", {}, { _meta: { [key]: chat } });
      const [one, same, other] = await Promise.all([
        ask(shared.agent, "a"),
        ask(await shared.world.agent(), "a"),
        ask(shared.agent, "b"),
      ]);
      expect(sourceOf(same)).toEqual(["host", one.conversation_id]);
      expect(other.conversation_id).not.toBe(one.conversation_id);
    },
  );

  test("a session or a run names the conversation that holds it", async () => {
    const session = await shared.agent.start();
    const { conversation_id } = session.started;
    const run = await session.run("1");
    expect(sourceOf(run)).toEqual(["session", conversation_id]);
    expect(sourceOf(await session.finish(run.run_id))).toEqual(["session", conversation_id]);
    const { sessions } = await shared.agent.call("session_list", { conversation_id });
    expect(sessions.filter(({ mine }) => mine)).toMatchObject([{ session_id: session.id }]);
  });

  test("Claude Code's session file is read on every call, and one left by a dead process is not", async () => {
    const world = newWorld();
    const agent = await world.agent();
    // Claude Code notes its start in ticks on Linux, and elsewhere as `ps` prints it.
    const env = { PATH: process.env.PATH, LC_ALL: "C", TZ: "UTC" };
    const [ownStart, otherStart] = has("linux")
      ? [processTable.stat(process.pid).startTime, "1"]
      : [
          `${execFileSync("ps", ["-o", "lstart=", "-p", `${process.pid}`], { env })}`,
          "Sun Sep  9 01:46:40 2001",
        ];
    const withFile = async (sessionId, procStart = ownStart) => {
      world.write(
        `claude/sessions/${process.pid}.json`,
        JSON.stringify({ pid: process.pid, sessionId, procStart }),
      );
      return sourceOf(await agent.call("session_list"));
    };
    const before = await withFile("before-clear");
    expect(before[0]).toBe("host");
    expect(await withFile("after-clear")).not.toEqual(before);
    expect(await withFile("before-clear")).toEqual(before);
    expect((await withFile("before-clear", otherStart))[0]).toBe("fresh");
  });
});

describe("idempotency keys", () => {
  test("one session comes of calls at the same moment from two servers", async () => {
    const other = await shared.world.agent();
    const input = { name: "once", idempotency_key: "start" };
    const results = await Promise.all(
      [shared.agent, other, shared.agent, other].map((agent) => agent.call("session_start", input)),
    );
    expect(new Set(results.map(({ session_id }) => session_id)).size).toBe(1);
    expect(new Set(results.map(({ conversation_id }) => conversation_id)).size).toBe(4);
    const { sessions } = await other.call("session_list", { page_size: 200 });
    expect(sessions.filter(({ name }) => name === "once")).toHaveLength(1);
  });

  test("arguments are compared after coercion and defaults", async () => {
    const session = await shared.agent.start();
    await session.value("n = 0");
    const first = await session.run("n += 1; n", { idempotency_key: "add", timeout: 5 });
    const again = await session.run("n += 1; n", {
      idempotency_key: "add",
      timeout: "5",
      background: false,
      conversation_id: "other",
    });
    expect(again).toMatchObject({ run_id: first.run_id, result: "1", conversation_id_source: "fresh" });
    expect(await session.run("n += 2; n", { idempotency_key: "add", timeout: 5 })).toMatchObject({
      code: "conflict",
    });
    expect(await session.value("n")).toBe("1");
  });

  test("a refusal does not use up its key, and a replay has no second effect", async () => {
    const session = await shared.agent.start();
    const write = (path) =>
      session.call("session_write_file", { path, content: "first", idempotency_key: "write" });
    expect((await write("../out")).ok).toBe(false);
    expect((await write("in")).ok).toBe(true);
    await session.call("session_write_file", { path: "in", content: "second" });
    expect(await write("in")).toMatchObject({ ok: true, size: 5 });
    expect(readFileSync(join(session.workdir, "in"), "utf8")).toBe("second");
  });

  test("a replayed run gives its present state, and outlives its session", async () => {
    const session = await shared.agent.start();
    const call = () =>
      session.run("import time; time.sleep(600)", { background: true, idempotency_key: "long" });
    const { run_id } = await call();
    await shared.agent.call("run_cancel", { run_id });
    expect(await call()).toMatchObject({ run_id, ok: false, verdict: "CANCELLED" });
    const stop = () => session.call("session_stop", { idempotency_key: "long" });
    expect([(await stop()).deleted, (await stop()).deleted]).toEqual([true, true]);
    expect(await call()).toMatchObject({ run_id });
  });

  test("a retry after the server's death completes the same run", async () => {
    const dying = await shared.world.session();
    const code =
      'import os, time\nwith open("count", "a") as f: f.write("x")\nwhile not os.path.exists("go"): time.sleep(0.01)\nopen("count").read()';
    const call = dying.run(code, { idempotency_key: "retry" }).catch(() => "cut off");
    await expect.poll(() => existsSync(join(dying.workdir, "count"))).toBe(true);
    kill(dying.agent.pid);
    await call;
    // The run is held until the retry reports progress, and so is known to have joined it.
    const onprogress = () => writeFileSync(join(dying.workdir, "go"), "");
    expect(
      await shared.agent.attach(dying).run(code, { idempotency_key: "retry" }, { onprogress }),
    ).toMatchObject({
      ok: true,
      result: "'x'",
    });
  });
});

test("spellings and defaults of one request share a key", async () => {
  const start = (input) => shared.agent.call("session_start", { ...input, idempotency_key: "spelt" });
  const { session_id } = await start({});
  expect(await start({ language: "Python" })).toMatchObject({ session_id });
  const run = (input) =>
    shared.agent.call("execute_code", { session_id, code: "1", ...input, idempotency_key: "spelt" });
  const { run_id } = await run({});
  expect(await run({ timeout: 300, max_cpu: 0, stdin: "" })).toMatchObject({ run_id });
});

test.for(['"a","b"\\n', "\\n", "\\x01"])("a reply full of %s stays near 10,000 characters", async (text) => {
  const session = await shared.agent.start();
  const run = await session.run(
    `text = '${text}' * 50_000\nfor n in range(20): open("n" * 150 + str(n), "w").close()\nprint(text); open("f", "w").write(text)`,
  );
  expect(JSON.stringify(run).length).toBeLessThan(10_000);
  expect(JSON.stringify(await session.call("session_read_file", { path: "f" })).length).toBeLessThan(10_000);
});

test("a resource that JSON would blow up comes as a blob", async () => {
  const session = await shared.agent.start();
  await session.value('open("f", "wb").write(b"\\x01" * 3_000_000)');
  const { contents } = await shared.agent.client.readResource({
    uri: `sessionwell://session/${session.id}/files/f`,
  });
  expect(contents[0].blob).toHaveLength(4_000_000);
});

test("calls that race a stop find no session", async () => {
  const session = await shared.agent.start();
  async function untilRefused(call) {
    for (;;) {
      const { code } = await call();
      if (code) return code;
    }
  }
  const racers = [
    () => session.run("1"),
    () => session.call("session_write_file", { path: "f", content: "" }),
  ].map(untilRefused);
  await session.call("session_stop", { keep_snapshots: false });
  expect(await Promise.all(racers)).toEqual(["not_found", "not_found"]);
});
