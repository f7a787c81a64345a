import { sql } from "kysely";
import { afterAll, describe, expect, test } from "vitest";
import { TOOLS } from "../src/dispatch/catalogue.ts";
import { inheritance } from "../src/features/sessions/ownership.ts";
import { migrate } from "../src/infra/db/migrate.ts";
import { openSqlite } from "../src/infra/db/sqlite.ts";
import { Audit } from "../src/team/access/audit.ts";
import { auditEntries } from "../src/team/access/audit-list.ts";
import { Directory } from "../src/team/access/directory.ts";
import { localCaller } from "../src/team/access/local-person.ts";
import { Registries } from "./support/registries.ts";
import { beforeAllWithCode, sharedTeam } from "./support/team.ts";

// It has no package, and its proxy lets nothing out.
const registries = await new Registries().listen();
afterAll(() => registries.close());
const shared = sharedTeam({ ...registries.proxy, PIP_INDEX_URL: registries.index });
const scene = {};

const trail = async (filter) => (await auditEntries(shared.team.db, filter, 1000)).reverse();

beforeAllWithCode(async () => {
  scene.lab = await shared.team.workspace("Lab");
  scene.ada = await shared.team.member("ada", [scene.lab]);
  scene.bob = await shared.team.member("bob", [scene.lab]);
  scene.kept = await scene.bob.start({ name: "kept" });
});

test("every tool that writes leaves an entry, without code or prompts", async () => {
  const called = new Set();
  const as = (agent) => (tool, input) => called.add(tool) && agent.call(tool, input);
  const [ada, bob] = [as(scene.ada), as(scene.bob)];
  const since = new Date().toISOString();
  const { session_id, conversation_id: ai_session_id } = await ada("session_start");
  const keyed = { session_id, code: "private_words = 1", idempotency_key: "once" };
  const { run_id } = await ada("execute_code", keyed);
  await ada("execute_code", keyed);
  await bob("run_cancel", { run_id });
  await ada("session_write_file", { session_id, path: "a.txt", content: "private_words" });
  await ada("session_write_file", { session_id, path: "../b", content: "" });
  expect(await ada("session_export", { session_id })).not.toHaveProperty("copy_command");
  const { snapshot_id, session_id: forkId } = await ada("session_snapshot", { action: "fork", session_id });
  await ada("session_snapshot", { action: "list" });
  await bob("session_snapshot", { action: "restore", snapshot_id, replace: true });
  await ada("session_rules", { conversation_id: ai_session_id, add: ["private_words"] });
  await ada("session_rules", { conversation_id: ai_session_id });
  const { action_id } = await ada("get_ai_session_status", { ai_session_id });
  const { handoff_id } = await ada("session_handoff", {
    ai_session_id,
    action_id,
    task_count: 1,
    handoff_prompt: "private_words",
  });
  await bob("session_resume", { handoff_id, preview: true });
  await bob("session_resume", { handoff_id });
  const link = "https://claude.ai/code/session_01CCCCCCCCCCCCCCCCCCCCCC";
  const { claude_code_session_id } = await ada("well_update_claude_code_session", {
    claude_code_session_id: link,
    watch_state: "watching",
  });
  await ada("well_update_claude_code_session", {
    claude_code_session_id,
    watch_state: "stopped",
    title: "private_words",
  });
  await ada("well_delete_claude_code_session", { claude_code_session_id });
  await ada("install_package", { session_id, language: "python3", package: "six", version: "1.16.0" });
  await shared.world.json("stop", session_id);
  await bob("session_stop", { session_id });

  const entries = await trail({ since });
  expect(entries.map(({ user, action, subject, detail }) => [user, action, subject, detail])).toEqual([
    ["ada", "start", session_id, null],
    ["ada", "run", run_id, session_id],
    ["bob", "cancel", run_id, session_id],
    ["ada", "write", session_id, "a.txt"],
    ["ada", "write", session_id, "../b"],
    ["ada", "failed", session_id, expect.stringMatching(/^write: \w+$/)],
    ["ada", "write", session_id, "session.ipynb"],
    ["ada", "save", snapshot_id, session_id],
    ["ada", "restore", forkId, snapshot_id],
    ["bob", "restore", session_id, snapshot_id],
    ["ada", "rules", ai_session_id, "1 to add, 0 to retire"],
    ["ada", "handoff", handoff_id, null],
    ["bob", "resume", handoff_id, null],
    ["ada", "update", claude_code_session_id, "watching"],
    ["ada", "update", claude_code_session_id, "stopped"],
    ["ada", "delete", claude_code_session_id, null],
    ["ada", "install", session_id, "six 1.16.0"],
    ["local", "stop", session_id, null],
    ["local", "delete", snapshot_id, session_id],
  ]);
  expect(await trail({ subject: session_id, user: "local" })).toMatchObject([
    { action: "stop", via: "command", workspace_id: scene.lab },
    { action: "delete", subject: snapshot_id },
  ]);
  expect(await trail({ user: "bob", action: "stop" })).toEqual([]);
  expect(JSON.stringify(entries)).not.toContain("private_words");
  // An apply needs a dialog, which a team server never opens. asking.test.ts checks its entry.
  const untried = TOOLS.filter(({ name, effect }) => !effect.readOnly && !called.has(name));
  expect(untried.map(({ name }) => name)).toEqual(["session_changes"]);
  await ada("session_stop", { session_id: forkId });
});

test("an entry says that it came through the page", async () => {
  const { run_id } = await scene.kept.run("1");
  await fetch(new URL("/api/tools/run_cancel", shared.team.url), {
    method: "POST",
    headers: {
      authorization: `Bearer ${await shared.team.token("cy", [scene.lab])}`,
      "content-type": "application/json",
    },
    body: JSON.stringify({ run_id }),
  });
  expect(await trail({ subject: run_id })).toMatchObject([
    { user: "bob", action: "run", via: "mcp" },
    { user: "cy", action: "cancel", via: "page" },
  ]);
});

test("the trail is append-only, and an effect that cannot be recorded does not happen", async () => {
  const { db } = shared.team;
  await expect(db.deleteFrom("audit").execute()).rejects.toThrow("append-only");
  await expect(db.updateTable("audit").set({ action: "run" }).execute()).rejects.toThrow("append-only");
  await sql`alter table audit rename to audit_aside`.execute(db);
  const refused = await scene.kept.call("session_stop");
  await sql`alter table audit_aside rename to audit`.execute(db);
  expect(refused).toMatchObject({ ok: false });
  expect(await scene.kept.value("1")).toBe("1");
});

describe("the operator's commands", () => {
  test("audit filters, and shows changes of access", async () => {
    expect(
      await shared.world.json(
        "audit",
        "--workspace",
        "Lab",
        "--action",
        "create_token",
        "--since",
        "1h",
        "--limit",
        "1",
      ),
    ).toMatchObject({
      entries: [{ user: "local", detail: "cy", via: "command", workspace_name: "Lab" }],
      truncated: true,
    });
    expect((await shared.world.cli(["audit", "--user", "bob"])).stdout).toMatch(
      /bob +start +ses_\w+ +Lab +mcp/,
    );
    expect(await shared.world.cli(["audit", "--since", "once"])).toMatchObject({ status: 2 });
  });

  test("reach every workspace, and keep things in theirs", async () => {
    expect((await shared.world.cli(["ls"])).stdout).toMatch(/Lab +ses_\w+ +kept/);
    const { snapshot_id } = await shared.world.json("snapshot", "save", "kept");
    const { path } = await shared.world.json("export", snapshot_id);
    const imported = await shared.world.json("import", path, "--workspace", "Lab");
    await shared.world.json("import", path);
    const input = JSON.stringify({ action: "delete", snapshot_id });
    expect(await shared.world.json("call", "session_snapshot", input)).toMatchObject({ deleted: false });
    expect(await shared.world.json("gc", "--older-than", "1d", "--yes")).toMatchObject({
      removed: { sessions: [], handoffs: [], conversations: 0 },
    });
    expect((await scene.ada.call("session_snapshot", { action: "list" })).snapshots).toMatchObject([
      { snapshot_id: imported.snapshot_id },
      { snapshot_id },
    ]);
  });

  test("rebuild a lost index row for its owner", async () => {
    await shared.team.db.deleteFrom("sessions").execute();
    expect((await shared.world.json("ls")).sessions).toMatchObject([
      { session_id: scene.kept.id, workspace_id: scene.lab },
    ]);
    expect(await scene.kept.run("1")).toMatchObject({ conversation_id: scene.kept.started.conversation_id });
  });
});

describe("a personal home", () => {
  async function open() {
    const db = await openSqlite(":memory:");
    await migrate(db);
    const local = await localCaller(db);
    return { db, local, own: { workspaceId: local.workspaces[0].id, personId: local.personId } };
  }

  test("keeps no trail until it has a team", async () => {
    const { db, own } = await open();
    const run = () => new Audit(db, false).record({ ...own, via: "mcp", action: "run", subject: "run_1" });
    await run();
    await new Directory(db).addMember(own.workspaceId, "ada");
    await run();
    expect(await auditEntries(db, { action: "run" }, 10)).toHaveLength(1);
  });

  test("inherits from unknown owners, and never where a member could see it", async () => {
    const { db, local, own } = await open();
    const inherit = () =>
      inheritance(
        db,
        local,
      )({ workspaceId: "ws_lost", personId: "person_lost", conversationId: "conv_lost" });
    expect(await inherit()).toEqual({ ...own, conversationId: null });
    await new Directory(db).addMember(own.workspaceId, "ada");
    const { workspaceId } = await inherit();
    expect(await new Directory(db).workspaces()).toContainEqual(
      expect.objectContaining({ workspace_id: workspaceId, members: [] }),
    );
  });
});
