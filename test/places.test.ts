import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mountShared, needsFuse } from "./support/mounts.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

/** The header's version bytes are 2 in WAL mode. */
const isInWal = (home) => readFileSync(join(home, "sessionwell.db"))[18] === 2;

function named(world, machine) {
  const script = `require("os").hostname = () => "${machine}"; require("module").syncBuiltinESMExports();`;
  return { NODE_OPTIONS: `--require ${world.write(`${machine}.cjs`, script)}` };
}

test("a home that several machines share leaves WAL, and no machine touches another's sessions", async (context) => {
  needsFuse(context);
  const world = newWorld(ON_SQLITE);
  const [disk, first, second] = ["disk", "first", "second"].map((name) => join(world.root, name));
  const on = (machine, mount) => ({ ...named(world, machine), SESSIONWELL_HOME: join(mount, "home") });
  const home = join(disk, "home");
  // A machine that is only renamed keeps its local home.
  for (const machine of ["old-name", "login1"]) await world.cli(["gc"], { env: on(machine, disk) });
  expect([isInWal(home), readdirSync(join(home, "machine-v1"))]).toEqual([true, ["local.login1"]]);
  for (const mount of [first, second]) mountShared(world, disk, mount);

  const [one, two] = await Promise.all([world.agent(on("login1", first)), world.agent(on("login1", first))]);
  const [session] = await Promise.all([one.start(), two.call("session_list")]);
  await session.run("import os; pid = os.getpid(); n = 41");
  expect([isInWal(home), existsSync(join(home, "sessionwell.db-wal"))]).toEqual([false, false]);

  const env = { ...on("login2", second), SESSIONWELL_ALLOW_READ: second };
  const other = await world.agent(env);
  expect(await other.call("execute_code", { session_id: session.id, code: "n = 0" })).toMatchObject({
    code: "not_found",
    error: expect.stringContaining("with login1"),
  });
  const own = await other.start();
  expect(await own.value(`import os; os.path.exists("${second}/home/sessionwell.db")`)).toBe("False");
  expect(await other.call("session_stop", { session_id: own.id })).toMatchObject({ deleted: true });
  expect((await world.cli(["gc"], { env })).status).toBe(0);
  expect((await world.cli(["serve", "--port", "0"], { env })).stderr).toContain(
    "belongs to the machine login1",
  );
  const purge = await world.cli(["setup", "--remove", "--purge", "--yes"], { env });
  expect(purge.stderr).toContain("login1 may have live sessions");

  expect(await session.value("n + 1, pid == os.getpid()")).toBe("(42, True)");
  expect(await one.call("session_stop", { session_id: session.id })).toMatchObject({ deleted: true });
  expect(readdirSync(join(first, "home/trash"))).toEqual([]);
});
