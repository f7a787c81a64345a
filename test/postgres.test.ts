import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { chatsOn } from "./support/chats.ts";
import { filesHolding } from "./support/folders.ts";
import { send, toolCall } from "./support/http.ts";
import { newDatabase, PASSWORD, psql } from "./support/postgres.ts";
import { needs } from "./support/programs.ts";
import { postgresOnDemand } from "./support/stores.ts";
import { Team } from "./support/team.ts";
import { idsOf, Transcript, toolsOf } from "./support/transcripts.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

const postgres = postgresOnDemand();
const at = (url) => ({ SESSIONWELL_DATABASE_URL: url });
const tableCount = (url) => psql(url, "select count(*) from pg_tables where schemaname = 'public'");

async function command(world, url, ...args) {
  const { stdout, stderr } = await world.cli([...args, "--json"], { env: at(url) });
  expect(stdout + stderr).not.toContain(PASSWORD);
  return stdout ? JSON.parse(stdout) : { error: stderr };
}

test("a home moves whole or not at all, and then works with that database only", async (context) => {
  const server = await postgres(context);
  const [world, url] = [newWorld(ON_SQLITE), newDatabase(server.url)];
  const move = (target = url) => command(world, target, "database", "move");
  const before = await world.agent();
  const session = await before.start();
  await session.value("x = 41");
  const keyed = { idempotency_key: "k" };
  const { snapshot_id } = await session.call("session_snapshot", keyed);
  const transcript = new Transcript(world).user("Feed the walrus").reply("Done");
  const { totals } = await toolsOf(before).list();
  const handoff = await chatsOn(before, 1)[0].handOff();
  expect((await move()).error).toMatch(/Another process has this home's database open/);
  await before.client.close();
  expect((await command(world, url, "ls")).remedy).toMatch(/database move/);

  // It fails late, at the audit trail's trigger.
  psql(url, "create function audit_is_append_only() returns int language sql as 'select 1'");
  expect([(await move()).ok, tableCount(url)]).toEqual([false, "0"]);
  psql(url, "drop function audit_is_append_only; create table theirs ()");
  expect((await move()).error).toMatch(/has tables already/);
  psql(url, "drop table theirs");
  const file = readFileSync(join(world.home, "sessionwell.db"));
  expect(await move()).toMatchObject({
    ok: true,
    tables: { sessions: 1, snapshots: 1, handoffs: 1, watched_items: 2 },
  });
  expect(readFileSync(join(world.home, "sessionwell.db")).equals(file)).toBe(true);

  const [after, second] = await Promise.all([world.agent(at(url)), world.agent(at(url))]);
  const { list } = toolsOf(after);
  expect(await after.attach(session).call("session_snapshot", keyed)).toMatchObject({ snapshot_id });
  expect(await after.attach(session).value("x + 1")).toBe("42");
  expect((await list()).totals).toEqual(totals);
  const later = new Transcript(world).user("Wash the walrus");
  expect(idsOf(await list({ query: "walrus" })).sort()).toEqual([transcript.id, later.id].sort());
  const resumes = await Promise.all(
    [...chatsOn(after, 3), ...chatsOn(second, 3)].map((chat) => chat.resume(handoff)),
  );
  expect(resumes.map(({ code = "ok" }) => code).sort()).toEqual([...Array(5).fill("conflict"), "ok"]);
  expect((await after.attach(session).run("import os; print(os.environ)")).stdout).not.toContain(PASSWORD);

  const empty = newDatabase(server.url);
  const refusals = await Promise.all([command(world, "", "ls"), command(world, empty, "ls"), move(empty)]);
  expect(refusals.map(({ error }) => error)).toEqual(
    [/is not set/, /is not the one/, /already in PostgreSQL/].map((words) => expect.stringMatching(words)),
  );
  expect([tableCount(empty), filesHolding(world.home, PASSWORD)]).toEqual(["0", []]);
  const purge = await command(world, "", "setup", "--remove", "--purge", "--yes");
  expect([purge.database_left, existsSync(world.home)]).toEqual([url.split("@")[1], false]);
});

test("a wrong URL is explained without its password, and the command ends", {
  timeout: 50_000,
}, async (context) => {
  const { url, port } = await postgres(context);
  const latin = newDatabase(url, "template template0 encoding 'LATIN1'");
  const cases = [
    [url.replace(PASSWORD, `${PASSWORD}x`), /password authentication failed/],
    [url.replace(`:${PASSWORD}`, ""), /wants a password/],
    [`${url}_absent`, /does not exist/],
    [latin, /needs UTF8/],
    [`${url}?sslmode=verify-full`, /No secure connection.*does not support SSL/],
    [`${url}?sslrootcert=absent.pem`, /No secure connection.*absent.pem/],
    [`postgres://127.0.0.1:${port}/${PASSWORD}@127.0.0.1/db`, /percent-encoded/],
    ["", /Every process can read/, "--database-url", url],
  ];
  for (const [wrong, words, ...flags] of cases)
    expect((await command(newWorld(), wrong, "ls", ...flags)).error).toMatch(words);
  const granted = await command(newWorld(), "", "allow", "env", "SESSIONWELL_DATABASE_URL", "--yes");
  expect(granted.error).toMatch(/never gets/);
  const world = newWorld();
  world.write("state/config.json", `{"database_url": ${PASSWORD}}`);
  expect((await command(world, "", "ls")).error).not.toContain(PASSWORD.slice(0, 6));
});

test("an owner who is no superuser will do, with the password in ~/.pgpass", async (context) => {
  const { url, port } = await postgres(context);
  psql(url, `create role plain login password '${PASSWORD}'`);
  const name = newDatabase(url, "owner plain").split("/").at(-1);
  const world = newWorld(at(`postgres://plain@127.0.0.1:${port}/${name}`));
  chmodSync(world.write("user/.pgpass", `*:*:*:plain:${PASSWORD}\n`), 0o600);
  expect(await world.cli(["ls", "--json"])).toMatchObject({ status: 0, stderr: "" });
});

test("a database that crashes or freezes under load gives clear errors, and loses no acknowledged write", async (context) => {
  needs(context, "bubblewrap");
  const server = await postgres(context);
  const url = newDatabase(server.url);
  const team = await Team.start(newWorld(at(url)));
  const workspace = await team.workspace("Shop");
  const tokens = await Promise.all(["ada", "bo", "cy"].map((user) => team.token(user, [workspace])));
  const session = await (await team.agent(tokens[0])).start();
  await session.value("x = 41");

  const [acknowledged, refusals] = [[], []];
  let [isLoading, count] = [true, 0];
  const load = [...tokens, ...tokens].map(async (token) => {
    while (isLoading) {
      const id = `session_${String(count++).padStart(24, "0")}`;
      const input = {
        claude_code_session_id: `https://claude.ai/code/${id}`,
        watch_state: "watching",
        title: id,
        idempotency_key: id,
      };
      const began = performance.now();
      const { json } = await send(`${team.url}/mcp`, {
        token,
        body: toolCall("well_update_claude_code_session", input),
      });
      const result = json.result?.structuredContent ?? json;
      if (result.success) acknowledged.push(id);
      else refusals.push({ said: JSON.stringify(result), ms: performance.now() - began });
      await sleep(result.success ? 10 : 100);
    }
  });
  onTestFinished(() => {
    isLoading = false;
  });
  const more = (list, least) =>
    expect.poll(() => list.length, { timeout: 30_000 }).toBeGreaterThan(list.length + least);
  await more(acknowledged, 12);
  for (const signal of ["SIGQUIT", "SIGINT"]) {
    await server.stop(signal);
    await more(refusals, 6);
    await server.resume();
    await more(acknowledged, 12);
  }
  const thaw = server.freeze();
  const direct = expect(team.workspace("Late")).rejects.toMatchObject({ code: "dependency_missing" });
  await Promise.all([more(refusals, 5), direct]).finally(thaw);
  await more(acknowledged, 12);
  isLoading = false;
  await Promise.all(load);

  expect(
    refusals.filter(
      ({ said, ms }) => !/The database .*is not (available|answering)/.test(said) || ms > 20_000,
    ),
  ).toEqual([]);
  const stored = psql(url, "select title from watched_sessions").split("\n");
  expect(acknowledged.filter((id) => !stored.includes(id))).toEqual([]);
  expect(await session.value("x + 1")).toBe("42");
  expect(team.log + JSON.stringify(refusals)).not.toContain(PASSWORD);
});
