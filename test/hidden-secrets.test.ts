/** What the person does to the project while a session runs never opens a secret to it. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { linkSync, mkdirSync, renameSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { allow, obey } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { has, needs, SHARING_SANDBOX } from "./support/programs.ts";
import { newWorld } from "./support/world.ts";

const KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary\n";
const PROBES = (project) => `
import os, socket, subprocess
real, kept = ${JSON.stringify(project)}, 42
def text(path):
    try: return open(path).read()
    except OSError: return ""
def leaks(*names):
    return [path for top in (".", os.environ["PROJECT"], real) for name in names if "canary" in text(path := f"{top}/{name}")]
def connects(path):
    with socket.socket(socket.AF_UNIX) as link: return link.connect_ex(path) == 0
def serve(): return subprocess.Popen(["sleep", "600"]).pid
def is_serving(pid): return os.waitpid(pid, os.WNOHANG) == (0, 0)
`;

describe.for(has("linux") ? ["bubblewrap", SHARING_SANDBOX] : [SHARING_SANDBOX])("under %s", (sandbox) => {
  async function scene(context, files, prepare = async (_world) => {}, start = {}) {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const at = (name) => join(world.project, name);
    const write = (name, content = "canary") => world.write(`project/${name}`, content);
    const replace = (name, content) => renameSync(world.write("draft", content), at(name));
    for (const [name, content] of Object.entries(files)) write(name, content);
    await prepare(world);
    const session = await (await world.agent()).start(start);
    await session.value(PROBES(world.project));
    const leaks = (...names) => session.value(`leaks(*${JSON.stringify(names)})`);
    return { world, session, at, write, replace, leaks };
  }
  const git = (world, ...args) => execFileSync("git", args, { cwd: world.project, env: world.env });

  test.for([true, false])(
    "new and replaced secrets are closed, with project_files %s",
    async (project_files, context) => {
      const files = {
        ".env": "canary",
        "src/deploy": "plain",
        "src/a.txt": "a",
        "b.txt": "b",
        "conf/dev.txt": "canary",
      };
      const prepare = async (world) => {
        git(world, "init", "-q");
        git(world, "remote", "add", "origin", "https://me:canary@git.example/a.git");
        if (project_files || !has("linux")) return;
        needs(context, "ordinaryUser");
        asOrdinaryUser(world);
      };
      const { world, session, at, write, replace, leaks } = await scene(context, files, prepare, {
        project_files,
      });
      expect(session.started.unenforced).not.toContain("hidden_files");
      expect(await leaks(".env", ".git/config")).toBe("[]");
      await session.value("server = serve()");

      replace(".env", "canary, again");
      write(".env.local");
      git(world, "-c", "safe.directory=*", "config", "user.name", "Someone");
      expect(await leaks(".env", ".env.local", ".git/config")).toBe("[]");
      // Seatbelt closes a new secret by a new sandbox, which ends the old one's programs.
      if (sandbox !== "seatbelt") expect(await session.value("is_serving(server)")).toBe("True");

      write("src/deploy", KEY);
      write("src/deep/.kube/config");
      write("src/.aws/credentials");
      write(
        ".git/logs/HEAD",
        "0 1 Me <me@example.com> 1 +0000\tpull https://me:canary@git.example/a: Fast-forward\n",
      );
      write("b.txt");
      renameSync(at("b.txt"), at("b.env"));
      linkSync(at(".env"), at("src/same.txt"));
      symlinkSync("conf/dev.txt", at(".env.dev"));
      symlinkSync("../.env", at("src/link.txt"));
      const names =
        ".git/logs/HEAD src/deploy src/deep/.kube/config src/.aws/credentials b.env src/same.txt .env.dev conf/dev.txt src/link.txt";
      expect(await leaks(...names.split(" "))).toBe("[]");

      // What is no secret any more opens again.
      write("src/deploy", "plain");
      renameSync(at(".env.local"), at(".env.example"));
      const read = (name) => `text("${at(name)}")`;
      expect(await session.value(`kept, ${["src/deploy", ".env.example", "src/a.txt"].map(read)}`)).toBe(
        "(42, 'plain', 'canary', 'a')",
      );
      const remote = await session.run(
        `git -C ${world.project} remote get-url origin; git -C ${world.project} status -sb`,
        { language: "bash" },
      );
      expect([remote.stdout, remote.stderr]).toEqual([
        expect.stringMatching(/^https:\/\/git.example\/a.git\n## /),
        "",
      ]);
      for (const path of [".env", at(".env")])
        expect((await session.run(`open("${path}")`)).blocked.what).toContain(
          `${at(".env")}, which exists but is hidden`,
        );
    },
  );

  test("no socket in the project or in a granted folder can be connected to", async (context) => {
    const paths: string[] = [];
    const listen = async (path) => {
      mkdirSync(join(path, ".."), { recursive: true });
      const server = createServer((socket) => socket.on("error", () => {}).end()).listen(path);
      onTestFinished(() => void server.close());
      paths.push(path);
      await once(server, "listening");
    };
    const { world, session, at } = await scene(context, {}, async (world) => {
      for (const name of ["project/a.sock", "project/node_modules/a/c", "data/a.sock"])
        await listen(join(world.root, name));
      await allow(world, "read", join(world.root, "data"));
    });
    for (const name of ["project/tmp/b.sock", "project/.git/daemon.ipc", "data/new/b.sock"])
      await listen(join(world.root, name));
    expect(await session.value(`[path for path in ${JSON.stringify(paths)} if connects(path)]`)).toBe("[]");
    const { blocked } = await session.run(`socket.socket(socket.AF_UNIX).connect("${at("tmp/b.sock")}")`);
    expect(blocked.what).toContain("b.sock, which is a socket");
  });

  test("thousands of secrets are all closed, and the files beside them stay open", async (context) => {
    const names = Array.from({ length: 1500 }, (_, n) => [
      [`cases/${n}.env`, "canary"],
      [`cases/${n}.txt`, "x"],
    ]);
    const { session } = await scene(context, Object.fromEntries(names.flat()));
    const code =
      'leaks(*(f"cases/{n}.env" for n in range(1500))), sum(text(f"{real}/cases/{n}.txt") == "x" for n in range(1500))';
    // Seatbelt's profile has no room for so many, so their folder closes whole.
    expect(await session.value(code)).toBe(`([], ${sandbox === "seatbelt" ? 0 : 1500})`);
  });

  test("a secret in a folder that code may write is closed, until it is granted itself", async (context) => {
    const grant = (world) => allow(world, "write", join(world.project, "out"));
    const { world, session, at, write, leaks } = await scene(
      context,
      { "out/.env": "canary", "out/a": "a" },
      grant,
    );
    write("out/prod.env");
    await session.run(`os.rename("${at("out/.env")}", "${at("out/plain")}")`);
    await session.value(`open("${at("out/new")}", "w").write("made")`);
    expect(await leaks("out/.env", "out/prod.env", "out/plain")).toBe("[]");
    expect(await session.value(`text("${at("out/new")}")`)).toBe("'made'");
    await allow(world, "read", at("out/.env"));
    expect(await session.value(`text("${at("out/.env")}"), leaks("out/prod.env")`)).toBe("('canary', [])");
  });

  test("the view's links open no secret, and a granted one shows in the view", async (context) => {
    const files = { ".env": "canary", "node_modules/a/index.js": "", "large.bin": "x".repeat(9 << 20) };
    const { world, session, at, replace } = await scene(context, files);
    replace("large.bin", "y".repeat(9 << 20));
    expect(await session.value('text("large.bin")[0], leaks("node_modules/a/../../.env")')).toBe("('y', [])");
    const { blocked } = await session.run("source .env", { language: "bash" });
    expect(blocked.what).toContain("so the workdir does not show it");
    const read = () => session.call("session_read_file", { path: ".env" });
    expect((await read()).remedy).toContain(`sessionwell allow read ${at(".env")}`);
    await obey(world, { blocked });
    expect((await read()).content).toBe("canary");
    expect(await session.value('text(".env"), os.path.islink(".env")')).toBe("('canary', True)");
    await world.cli(["allow", "revoke", "read", at(".env")]);
    expect(await session.value('leaks(".env"), os.path.lexists(".env")')).toBe("([], False)");
    expect((await read()).code).toBe("permission_denied");
  });

  test("a secret that code misses is named from any folder, and a venv called .env is none", async (context) => {
    const module = ".env/lib/site-packages/a/a.py";
    const files = {
      "api/.env": "canary",
      "api/app.py": "import os; os.environ['KEY']",
      ".env/pyvenv.cfg": "",
      [module]: "a",
    };
    const { session, at } = await scene(context, files);
    const remedy = async (code) => (await session.run(code, { language: "bash" })).blocked?.remedy;
    const line = `sessionwell allow read ${at("api/.env")}`;
    expect(await remedy("(cd api && source .env)")).toContain(line);
    await remedy("cd api");
    for (const code of ["cat .env", "python3 app.py"]) expect(await remedy(code)).toContain(line);
    await session.call("session_write_file", { path: `${module}i`, content: "b" });
    expect((await session.call("session_read_file", { path: module })).content).toBe("a");
  });

  test("an edit beside a secret leaves a server running, and the file is never unreadable in silence", async (context) => {
    const { session, replace } = await scene(context, { ".env": "canary", "notes.txt": "old" });
    await session.value("server = serve()");
    replace("notes.txt", "new");
    expect(await session.value('is_serving(server), text("notes.txt")')).toBe("(True, 'new')");
    const code = 'open(real + "/notes.txt").read(), kept';
    const first = await session.run(code);
    if (sandbox === "landlock") expect(first.blocked.remedy).toContain("Run it again");
    expect(await session.value(code)).toBe("('new', 42)");
  });
});
