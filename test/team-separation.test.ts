import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { needs } from "./support/programs.ts";
import { sharedTeam, Team } from "./support/team.ts";
import { newWorld } from "./support/world.ts";

const NOT_APART = expect.stringContaining("could not keep people apart");

beforeEach((context) => needs(context, "bubblewrap", "landlock"));

describe("under bubblewrap", () => {
  const shared = sharedTeam({ SESSIONWELL_METRICS_TOKEN: "a-secret-of-the-server" });
  const member = async (name) => shared.team.member(name, [await shared.team.workspace(name)]);

  test("code reaches neither the server's things nor another session's", async () => {
    const { world } = shared;
    const [ours, theirs] = await Promise.all(
      ["one", "two"].map(async (name) => (await member(name)).start()),
    );
    expect(ours.started).toMatchObject({ project: null, grants: { read: [], write: [], network: false } });
    await theirs.value(
      `[open(path, "w").write("x") for path in ("theirs", "/tmp/theirs", "/dev/shm/theirs")]`,
    );
    const closed = [
      world.write("project/plan.txt", "x"),
      world.write("user/notes.txt", "x"),
      world.write("state/config.json", "{}"),
      join(world.home, "sessionwell.db"),
      join(theirs.workdir, "theirs"),
      join(ours.workdir, "../session.json"),
      "/tmp/theirs",
      "/dev/shm/theirs",
    ];
    expect(await ours.value(`import os; [p for p in ${JSON.stringify(closed)} if os.path.exists(p)]`)).toBe(
      "[]",
    );
    const processes = await ours.value(`import glob
[open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/cmdline")], dict(os.environ)`);
    expect(processes).toContain("launcher");
    expect(processes).not.toMatch(/a-secret-of-the-server|SESSIONWELL_|supervisor|--port/);
  });

  test("blocked says the same of a file or a port that the server has and of one that it has not", async () => {
    const session = await (await member("three")).start();
    const there = shared.world.write("project/there.csv", "x");
    const blockedFor = async (path) => {
      const { blocked } = await session.run(`open("${path}")`);
      return JSON.stringify(blocked ?? null).replaceAll(path, "PATH");
    };
    expect(await blockedFor(there)).toBe(await blockedFor(there.replace("there", "absent")));
    expect(await blockedFor("~/there.csv")).toBe("null");
    const { blocked } = await session.run('open("/home/someone/data.csv")');
    expect(blocked.remedy).toMatch(/session_write_file.*its operator can run: sessionwell allow read/);

    const service = createServer().listen(0, "127.0.0.1");
    onTestFinished(() => service.close());
    await once(service, "listening");
    const run = await session.run(
      `import socket; socket.create_connection(("127.0.0.1", ${service.address().port}))`,
    );
    expect([run.verdict, run.blocked]).toEqual(["RTE", undefined]);
    const variable = await session.run('import os; os.environ["API_KEY"]');
    expect(variable.blocked.remedy).toMatch(/^The server's operator can give one/);
  });

  test("a lasting write grant stops all code, in live sessions too, until it is revoked", async () => {
    const session = await (await member("four")).start();
    await session.value("kept = 7");
    await shared.world.cli(["allow", "write", shared.world.project, "--yes"]);
    for (const refused of [await session.run("kept"), await session.agent.call("session_start")]) {
      expect(refused).toMatchObject({ code: "permission_denied", error: NOT_APART });
      expect(JSON.stringify(refused)).not.toContain(shared.world.project);
    }
    await shared.world.cli(["allow", "revoke", "write", shared.world.project]);
    expect(await session.value("kept")).toBe("7");
  });
});

test("with a weaker sandbox the server says why it runs no code, and serves the rest", async () => {
  const team = await Team.start(newWorld(), { SESSIONWELL_SANDBOX: "landlock" });
  const agent = await team.member("one", [await team.workspace("one")]);
  for (const refused of [await agent.call("session_start"), await agent.call("execute_code", { code: "1" })])
    expect(refused).toMatchObject({ code: "dependency_missing", error: expect.stringContaining("Landlock") });
  expect(await agent.call("well_list_claude_code_sessions")).toMatchObject({ success: true });
  expect(await agent.call("get_ai_session_status")).toMatchObject({ ok: true });
  await expect.poll(() => team.log).toContain("could not keep people apart");
});

test("older sessions and their snapshots run only if this server would have made them so", async () => {
  const world = newWorld();
  const ofProject = await world.session();
  const weak = await world.session({ SESSIONWELL_SANDBOX: "landlock" });
  const [{ workspace_id }] = (await weak.agent.call("well_list_workspaces")).workspaces;
  const team = await Team.start(world);
  const agent = await team.member("one", [workspace_id]);
  for (const [older, why] of [
    [ofProject, "a folder that this server does not grant"],
    [weak, "Landlock"],
  ]) {
    const { snapshot_id } = await older.call("session_snapshot");
    const session = agent.attach(older);
    const roads = [
      await session.run("1"),
      await session.call("session_write_file", { path: "a.py", content: "" }),
      await agent.call("session_snapshot", { action: "restore", snapshot_id }),
      await agent.call("session_snapshot", { action: "restore", snapshot_id, replace: true }),
    ];
    for (const refused of roads)
      expect(refused).toMatchObject({ code: "permission_denied", error: expect.stringContaining(why) });
  }
  expect(await agent.attach(weak).call("session_stop")).toMatchObject({ deleted: true });

  await team.stop();
  team.env = { SESSIONWELL_PROJECT: world.project };
  await team.serve();
  expect(await agent.attach(ofProject).value("1 + 1")).toBe("2");
});
