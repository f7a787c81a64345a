import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { removeTree } from "../src/infra/files/trees.ts";
import { newDatabase, Postgres } from "./support/postgres.ts";
import { needs, postgresFolder } from "./support/programs.ts";
import { Team } from "./support/team.ts";
import { newWorld } from "./support/world.ts";

const manual = readFileSync(new URL("../docs/server-backup.md", import.meta.url), "utf8");
const blocks = [...manual.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block);

test.for([
  { database: "sqlite3", save: "sqlite3", load: "cp" },
  { database: "postgres", save: "pg_dump", load: "pg_restore" },
])("the manual's backup of a running server restores whole, with $save", async (how, context) => {
  needs(context, "bubblewrap", how.database);
  const postgres = how.database === "postgres" ? await Postgres.start() : undefined;
  onTestFinished(() => postgres?.dispose());
  const world = newWorld({ SESSIONWELL_DATABASE_URL: postgres ? newDatabase(postgres.url) : "" });
  const BACKUP = join(world.root, "backup");
  mkdirSync(BACKUP);
  const follow = (start) =>
    execFileSync("sh", ["-ec", blocks.find((block) => block.startsWith(start))], {
      env: { ...world.env, BACKUP, PATH: `${postgresFolder}:${world.env.PATH}` },
      stdio: "pipe",
    });

  const team = await Team.start(world);
  const token = await team.token("one", [await team.workspace("Lab")]);
  const session = await (await team.agent(token)).start();
  const { conversation_id } = await session.run("x = 1; open('note', 'w').write('first')");
  const { snapshot_id } = await session.call("session_snapshot");
  await session.run("x = 2");
  const { action_id } = await session.agent.call("get_ai_session_status", { conversation_id });
  const { handoff_id } = await session.agent.call("session_handoff", {
    ai_session_id: conversation_id,
    action_id,
    task_count: 2,
    handoff_prompt: "Carry on with x.",
  });
  follow(how.save);
  follow("tar");

  await team.stop();
  await world.reboot();
  await removeTree(world.home);
  if (postgres) world.env.SESSIONWELL_DATABASE_URL = newDatabase(postgres.url);
  follow("mkdir");
  follow(how.load);
  await team.serve();

  const agent = await team.agent(token);
  expect(await agent.call("session_resume", { handoff_id })).toMatchObject({
    handoff_prompt: "Carry on with x.",
  });
  expect(await agent.attach(session).run("x")).toMatchObject({ result: "2", recovered: { lost_runs: [] } });
  await agent.call("session_snapshot", { action: "restore", snapshot_id, replace: true });
  expect(await agent.attach(session).value("x, open('note').read()")).toBe("(1, 'first')");
});
