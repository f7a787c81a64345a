import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withoutVmSockets } from "../src/runtime/sandbox/back-ends/vm-sockets.ts";
import { mountIgnoringCase, mountShared } from "./support/mounts.ts";
import { needs, python } from "./support/programs.ts";
import { newWorld, ON_SQLITE } from "./support/world.ts";

/** The header's version bytes are 2 in WAL mode. */
const isInWal = (home) => readFileSync(join(home, "sessionwell.db"))[18] === 2;

function named(world, machine) {
  const script = `require("os").hostname = () => "${machine}"; require("module").syncBuiltinESMExports();`;
  return { NODE_OPTIONS: `--require ${world.write(`${machine}.cjs`, script)}` };
}

test("a home that several machines share leaves WAL, and no machine touches another's sessions", async (context) => {
  needs(context, "linux", "fuse", "bubblewrap");
  const world = newWorld(ON_SQLITE);
  const [disk, first, second] = ["disk", "first", "second"].map((name) => join(world.root, name));
  const on = (machine, mount) => ({ ...named(world, machine), SESSIONWELL_HOME: join(mount, "home") });
  const home = join(disk, "home");
  // A machine that is only renamed keeps its local home.
  for (const machine of ["old-name", "login1"]) await world.cli(["gc"], { env: on(machine, disk) });
  expect([isInWal(home), readdirSync(join(home, "machine-v1"))]).toEqual([true, ["local.login1"]]);
  for (const mount of [first, second]) mountShared(world, disk, mount);

  // So does a container that is rebuilt, though its home is a folder of its host.
  const lent = { SESSIONWELL_HOME: join(first, "lent") };
  for (const id of ["0123456789ab", "ba9876543210"])
    await world.cli(["gc"], { env: { ...named(world, id), ...lent } });
  expect(readdirSync(join(disk, "lent/machine-v1"))).toEqual(["shared.container"]);
  expect(existsSync(join(disk, "lent/machines"))).toBe(false);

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

test("in a project that ignores case, no spelling opens a secret", async (context) => {
  needs(context, "linux", "fuse", "bubblewrap");
  const world = newWorld();
  mountIgnoringCase(world, world.project);
  const app = join(world.project, "app");
  for (const name of [".env", "deep/.env", ".ssh/config"]) world.write(`project/app/${name}`, "made-up");
  for (const name of ["notes.txt", "src/main.py"]) world.write(`project/app/${name}`, "plain");
  world.write("project/app/.git/HEAD", "ref: refs/heads/main\n");
  world.write("project/app/.git/config", '[remote "a"]\n\turl = https://me:made-up@example.com/a\n');
  symlinkSync(world.write("outside.txt", "made-up"), join(app, "link"));
  const session = await world.session({
    SESSIONWELL_PROJECT: join(world.project, "APP"),
    SESSIONWELL_ALLOW_READ: join(world.project, "App"),
  });
  await session.run(`
import os
def holding(text, *names):
    paths = {name: os.path.join(os.environ["SESSION_REAL_PROJECT"], name) for name in names}
    return [name for name, path in paths.items() if os.access(path, os.R_OK) and os.path.isfile(path) and text in open(path).read()]`);
  const secrets =
    ".env .ENV DEEP/.env deep/.Env .SSH/config .GIT/config .git/CONFIG link ../App/.env src/.ENV";
  const leaks = `holding("made-up", *"${secrets}".split())`;
  expect(await session.value(leaks)).toBe("[]");
  expect(await session.value('holding("plain", "notes.txt", "src/main.py")')).toBe(
    "['notes.txt', 'src/main.py']",
  );

  world.write("project/app/src/.env", "made-up");
  expect(await session.value(leaks)).toBe("[]");
  world.write("project/app/new.txt", "plain");
  expect(await session.value('open(os.environ["SESSION_REAL_PROJECT"] + "/new.txt").read()')).toBe("'plain'");

  // Applying only the deletion of such a rename would lose the file.
  await session.run('os.rename("src", "SRC"); open("a.txt", "w").write("1"); open("A.txt", "w").write("2")');
  const { stdout } = await world.cli(["apply", session.id, "--yes"]);
  expect(stdout).toMatch(
    /SRC\/main.py: in the project, src is the same name.*a.txt: .* A.txt would be one file/s,
  );
  expect(readdirSync(join(app, "src"))).toContain("main.py");
});

test("the filter for WSL refuses a socket to the host of the virtual machine, and no other", (context) => {
  needs(context, "linux", "bubblewrap");
  const command = withoutVmSockets(["bwrap"], newWorld().root);
  const code = "import socket; socket.socket(); socket.socketpair(); print('others'); socket.socket(40)";
  const ran = spawnSync(command[0], [...command.slice(1), "--ro-bind", "/", "/", python, "-c", code]);
  expect(`${ran.stdout}${ran.stderr}`).toMatch(/^others\n.*PermissionError/s);
});
