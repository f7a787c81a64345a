/** One suite for every sandbox back end. What it expects follows from what the back end says of itself. */

import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { confines, type SandboxName } from "../src/core/settings/settings.ts";
import { lazy } from "../src/core/timing.ts";
import { BACK_ENDS } from "../src/runtime/sandbox/back-ends/registry.ts";
import { isStandIn } from "./support/macos/stand-in.ts";
import { asOrdinaryUser, ordinaryUid } from "./support/ordinary-user.ts";
import { kill, processesMentioning, treeOf } from "./support/processes.ts";
import { has, hasModule, needs, ordinaryPython, python, skipFor } from "./support/programs.ts";
import { newWorld, World } from "./support/world.ts";

const IS_MAC = process.platform === "darwin";
/** The error of a sandbox that shares the host's file system: Seatbelt's, or Landlock's. */
const REFUSED = IS_MAC ? "EPERM" : "EACCES";
const KEY = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----\n";
const SECRETS = [".env", "app/.env.production", "app/id_ed25519", "app/server.pem", ".ssh/config"];

const PROBES = `
import ctypes, errno, json, os, socket, subprocess, sys
def read(path):
    with open(path, "rb") as file: file.read()
def write(path):
    with open(path, "a") as file: file.write("x")
def tcp(port): socket.create_connection(("127.0.0.1", port), 10).close()
def unix(path): socket.socket(socket.AF_UNIX).connect(path)
def udp(port):
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(10); link.connect(("127.0.0.1", port)); link.send(b"?"); link.recv(1)
def environ(pid):
    if sys.platform == "linux": return open(f"/proc/{pid}/environ", "rb").read()
    CTL_KERN, KERN_PROCARGS2 = 1, 49
    name, size = (ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid), ctypes.c_size_t(os.sysconf("SC_ARG_MAX"))
    found = ctypes.create_string_buffer(size.value)
    if ctypes.CDLL(None, use_errno=True).sysctl(name, 3, found, ctypes.byref(size), None, ctypes.c_size_t(0)):
        raise OSError(ctypes.get_errno(), "sysctl")
    return found.raw
def outcome(probe, target):
    try: probe(target)
    except OSError as error: return errno.errorcode[error.errno]
    return "ok"
def chmod(path): os.chmod(path, 0o600)
stat, listdir = os.stat, os.listdir
`;

/** Tries each `[probe, target]` in the session, and gives "ok" or the error's name. */
async function outcomes(session, attempts) {
  const { stdout, stderr } = await session.run(
    `${PROBES}\nprint(json.dumps({name: outcome(globals()[probe], target) for name, (probe, target) in ${JSON.stringify(attempts)}.items()}))`,
  );
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

const each = (attempts, outcome) => Object.fromEntries(Object.keys(attempts).map((name) => [name, outcome]));

/** A world full of canaries, with listeners of its own for code to try. */
async function furnishedWorld(sandbox, user) {
  const world = new World({ SESSIONWELL_SANDBOX: sandbox, CANARY_TOKEN: "canary" });
  // Inside the project, only being an agent's keeps a folder closed.
  Object.assign(world.env, { CODEX_HOME: join(world.project, "codex"), GEMINI_CLI_HOME: world.project });
  for (const folder of ["project/codex", "project/.gemini"]) world.write(`${folder}/file`, "canary");
  for (const folder of ["user", "claude", "outside", "readable", "writable", "project"])
    world.write(`${folder}/file`, "canary");
  for (const name of SECRETS) world.write(`project/${name}`, KEY);
  world.write("project/.env.example", "TOKEN=");
  symlinkSync(join(world.userHome, "file"), join(world.project, "link-to-home"));
  const base = user === "an ordinary user" ? ordinaryPython() : python;
  execFileSync(base, ["-m", "venv", "--without-pip", join(world.project, ".venv")]);
  const [version] = readdirSync(join(world.project, ".venv/lib"));
  world.write(`project/.venv/lib/${version}/site-packages/in_venv.py`, "answer = 42");

  const sockets = {
    path: ["unix", join(world.root, "outside/socket")],
    ...(has("linux") && { abstract: ["unix", `\0${basename(world.root)}`.padEnd(108, "-")] }),
  };
  const listen = (...address) =>
    createServer((socket) => socket.on("error", () => {}).end()).listen(...address);
  const echo = createSocket("udp4", (bytes, { port }) => echo.send(bytes, port, "127.0.0.1"));
  const listeners = [
    listen(0, "127.0.0.1"),
    ...Object.values(sockets).map(([, address]) => listen(address)),
    echo.bind(0, "127.0.0.1"),
  ];
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  if (user === "an ordinary user") asOrdinaryUser(world);

  const agent = await world.agent();
  const [session, other] = await Promise.all([agent.start(), agent.start()]);
  await other.value('open("file", "w").close()');
  const at = (relative) => join(world.root, relative);
  return {
    world,
    agent,
    session,
    at,
    privateFiles: {
      home: ["read", at("user/file")],
      homeByLink: ["read", at("project/link-to-home")],
      claude: ["read", at("claude/file")],
      codex: ["read", at("project/codex/file")],
      gemini: ["read", at("project/.gemini/file")],
      state: ["read", join(dirname(other.workdir), "session.json")],
      otherSession: ["read", join(other.workdir, "file")],
    },
    network: { tcp: ["tcp", listeners[0].address().port], udp: ["udp", echo.address().port] },
    sockets,
    secrets: Object.fromEntries(SECRETS.map((name) => [name, ["read", at(`project/${name}`)]])),
    writes: {
      project: ["write", at("project/file")],
      newInProject: ["write", at("project/new")],
      venv: ["write", at("project/.venv/pyvenv.cfg.new")],
      besideWorkdir: ["write", join(dirname(session.workdir), "new")],
      besideProject: ["write", at("new")],
    },
    async dispose() {
      for (const listener of listeners) listener.close();
      await world.dispose();
    },
  };
}

/** What each back end is known to leave open. The suite goes by its claims, so none may be dropped unnoticed. */
const UNENFORCED: Record<SandboxName, (user: string) => string[]> = {
  bubblewrap: (user) => (user === "root" ? ["processes"] : []),
  landlock: () => ["hidden_host", "descendants", "processes"],
  seatbelt: () => ["hidden_host", "descendants", "processes", "memory_total"],
  none: () => [
    "files",
    "network",
    "unix_sockets",
    "hidden_files",
    "hidden_host",
    "descendants",
    "processes",
    ...(has("linux") ? [] : ["memory_total"]),
    "disk",
    "environment",
  ],
};

// Only Linux's confinement depends on the user.
const MATRIX = Object.entries(BACK_ENDS)
  .filter(([, { system }]) => !system || system.platform === (isStandIn ? "darwin" : process.platform))
  .flatMap(([name, { system }]) =>
    (system?.platform === "linux" ? ["root", "an ordinary user"] : ["any user"]).map((user) => [name, user]),
  );

describe.for(MATRIX)("%s as %s", ([sandbox, user]) => {
  const { enforces, hasOwnFileSystem, hasOwnNetwork, hasOwnProcesses } = BACK_ENDS[sandbox];
  /** Where a promise is not made, the attempt must succeed, which also shows that the probe is sound. */
  const ifEnforced = (promise, refusal) => (enforces.includes(promise) ? refusal : "ok");
  const unreadable = ifEnforced("files", hasOwnFileSystem ? "ENOENT" : REFUSED);
  const unwritable = ifEnforced("files", hasOwnFileSystem ? "EROFS" : REFUSED);
  const furnish = lazy(() => furnishedWorld(sandbox, user));
  let scene: Awaited<ReturnType<typeof furnishedWorld>>;
  beforeEach(async (context) => {
    if (confines(sandbox)) needs(context, sandbox);
    if (user !== "any user") needs(context, user === "root" ? "root" : "ordinaryUser");
    scene = await furnish();
  });
  afterAll(() => scene?.dispose());

  test("session_start names the back end and what it misses", () => {
    expect(scene.session.started).toMatchObject({
      sandbox,
      confined: enforces.includes("files"),
      unenforced: UNENFORCED[sandbox](user),
      grants: { read: [scene.world.project], write: [], network: false, net: [], env: [], gpu: false },
    });
  });

  test("code reads the project, and with `files` writes only its workdir and temp folder", async () => {
    const allowed = {
      project: ["read", scene.at("project/file")],
      template: ["read", scene.at("project/.env.example")],
      workdir: ["write", "mine"],
      devNull: ["write", "/dev/null"],
    };
    expect(await outcomes(scene.session, allowed)).toEqual(each(allowed, "ok"));
    expect(await outcomes(scene.session, scene.writes)).toEqual(each(scene.writes, unwritable));
    await scene.session.value('import tempfile; write(tempfile.gettempdir() + "/private")');
    expect(readFileSync(join(dirname(scene.session.workdir), "tmp/private"), "utf8")).toBe("x");
  });

  test("with `files`, the home folder, the state and other sessions cannot be read", async () => {
    const attempts = { ...scene.privateFiles, outside: ["read", scene.at("outside/file")] };
    expect(await outcomes(scene.session, attempts)).toEqual(each(attempts, unreadable));
  });

  test("with `files`, the mode of a file outside cannot be changed; an own file system also hides it", async () => {
    const attempts = { stat: ["stat", scene.at("user/file")], chmod: ["chmod", scene.at("user/file")] };
    expect(await outcomes(scene.session, attempts)).toEqual({
      stat: hasOwnFileSystem ? "ENOENT" : "ok",
      chmod: unreadable,
    });
  });

  test("with `hidden_files`, .env files and keys cannot be read", async () => {
    expect(await outcomes(scene.session, scene.secrets)).toEqual({
      ...each(scene.secrets, ifEnforced("hidden_files", REFUSED)),
      ".ssh/config": ifEnforced("hidden_files", unreadable),
    });
  });

  test("with `network` and `unix_sockets`, the host's listeners are out of reach", async () => {
    expect(await outcomes(scene.session, { ...scene.network, ...scene.sockets })).toEqual({
      ...each(scene.network, ifEnforced("network", hasOwnNetwork ? "ECONNREFUSED" : REFUSED)),
      path: ifEnforced("unix_sockets", unreadable),
      abstract:
        scene.sockets.abstract && ifEnforced("unix_sockets", hasOwnNetwork ? "ECONNREFUSED" : "EPERM"),
    });
  });

  test("code sees the server's process unless it has processes of its own", async (context) => {
    needs(context, "linux");
    expect(await outcomes(scene.session, { server: ["stat", `/proc/${scene.agent.pid}/environ`] })).toEqual({
      server: hasOwnProcesses ? "ENOENT" : "ok",
    });
  });

  test("code inherits none of the server's environment, and with `files` cannot read it", async () => {
    expect(await outcomes(scene.session, { environ: ["environ", scene.agent.pid] })).toEqual({
      environ: unreadable,
    });
    const leaks = `[name for name in ("CANARY_TOKEN", "SESSIONWELL_HOME") if name in os.environ or
      name.encode() in environ(os.getppid())]`;
    expect(await scene.session.value(leaks)).toBe("[]");
  });

  test("an idle session hibernates, since neither the wrapper nor the launcher counts as its child", async () => {
    const agent = await scene.world.agent({ SESSIONWELL_IDLE_SECONDS: "1" });
    const session = await agent.start();
    await session.value("x = 1");
    const state = async () =>
      (await agent.call("session_list")).sessions.find(({ session_id }) => session_id === session.id).state;
    await expect.poll(state, { interval: 200, timeout: 30_000 }).toBe("hibernated");
  });

  // The rest show that confinement neither leaks nor gets in the way.
  if (!confines(sandbox)) return;

  test("neither the machine's devices nor the kernel's settings can be changed", async (context) => {
    needs(context, "linux");
    const code = `import errno, os
def outcome(call, *args):
    try: call(*args)
    except OSError as error: return errno.errorcode[error.errno]
[outcome(os.chmod, "/dev/null", os.stat("/dev/null").st_mode), outcome(os.open, "/proc/sys/kernel/core_pattern", os.O_WRONLY)]`;
    expect(await scene.session.value(code)).toMatch(/^\['E(ROFS|PERM|ACCES)', 'E(ROFS|PERM|ACCES)'\]$/);
  });

  test("a project in an agent's folder has its environment, and the rest of that folder stays closed", async () => {
    const project = scene.at("project/codex/worktrees/shop");
    cpSync(scene.at("project/.venv"), join(project, ".venv"), { recursive: true, verbatimSymlinks: true });
    const session = await scene.world.session({ SESSIONWELL_PROJECT: project, SESSIONWELL_PYTHON: "" });
    expect(await session.value("import in_venv; in_venv.answer")).toBe("42");
    expect(await outcomes(session, { codex: scene.privateFiles.codex })).toEqual({ codex: unreadable });
  });

  test("the home folder and the state stay closed when they lie under the project", async () => {
    const session = await scene.world.session({ SESSIONWELL_PROJECT: scene.world.root });
    const allowed = { project: ["read", scene.at("outside/file")], workdir: ["write", "mine"] };
    expect(await outcomes(session, { ...scene.privateFiles, ...allowed })).toEqual({
      ...each(scene.privateFiles, unreadable),
      ...each(allowed, "ok"),
    });
    const home = JSON.stringify(scene.world.userHome);
    if (IS_MAC) expect(await session.value(`outcome(listdir, ${home})`)).toBe(`'${REFUSED}'`);
    else expect(await session.value(`listdir(${home})`)).toBe(hasOwnFileSystem ? "[]" : "['file']");
  });

  test("code keeps the uid and has no capabilities, nor has a program that it starts", async (context) => {
    needs(context, "linux");
    const { stdout } = await scene.session.run(`import os, re, subprocess
for status in open("/proc/self/status").read(), subprocess.getoutput("cat /proc/self/status"):
    print(os.getuid(), *(int(n, 16) for n in re.findall(r"(?:CapPrm|CapEff|CapAmb|NoNewPrivs):\\s+(\\w+)", status)))`);
    expect(stdout).toBe(`${user === "root" ? 0 : ordinaryUid} 0 0 0 1\n`.repeat(2));
  });

  const MULTIPROCESSING = `import multiprocessing as mp
with mp.Pool(2) as pool, mp.Manager() as manager:
    shared = list(manager.list(pool.map(abs, [-1, -2])))
shared`;

  test("pandas reads a project file", async (context) => {
    if (!hasModule("pandas", scene.session.started.interpreter)) skipFor(context, "pandas");
    const run = await scene.session.run(
      'import os, pandas; list(pandas.read_csv(os.environ["PROJECT"] + "/file"))',
    );
    expect(run).toMatchObject({ stderr: "", result: "['canary']" });
  });

  test("multiprocessing works", async () => {
    expect(await scene.session.value(MULTIPROCESSING)).toBe("[1, 2]");
  });

  test("the project's venv is the interpreter, also with a very long state folder", async () => {
    const home = scene.at(`${"long-".repeat(30)}/state`);
    const session = await scene.world.session({ SESSIONWELL_PYTHON: "", SESSIONWELL_HOME: home });
    expect(session.started.interpreter).toBe(scene.at("project/.venv/bin/python"));
    expect(await session.value("import in_venv; in_venv.answer")).toBe("42");
    expect(await session.value(MULTIPROCESSING)).toBe("[1, 2]");
    expect(await session.call("session_stop")).toMatchObject({ deleted: true });
  });

  test("grants open what they name and no more, and only to a server that has them", async () => {
    const session = await scene.world.session({
      SESSIONWELL_ALLOW_READ: scene.at("readable"),
      SESSIONWELL_ALLOW_WRITE: scene.at("writable"),
      SESSIONWELL_NETWORK: "on",
    });
    const granted = {
      ...scene.network,
      read: ["read", scene.at("readable/file")],
      write: ["write", scene.at("writable/new")],
    };
    const others = { writeReadable: ["write", scene.at("readable/file")], home: scene.privateFiles.home };
    expect(await outcomes(session, { ...granted, ...others })).toEqual({
      ...each(granted, "ok"),
      writeReadable: unwritable,
      home: unreadable,
    });
    expect(readFileSync(scene.at("writable/new"), "utf8")).toBe("x");
    expect(await scene.agent.attach(session).run("1")).toMatchObject({
      ok: false,
      code: "permission_denied",
    });
  });

  test("session_stop finds a daemon after the supervisor and the launcher were killed", async () => {
    const session = await scene.agent.start();
    const mark = `${scene.world.root}/daemon`;
    await session.value(
      `import subprocess, sys
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(50)", "${mark}"], start_new_session=True)`,
    );
    await expect.poll(() => processesMentioning(mark).length).toBe(1);
    const [supervisor, launcher] = treeOf(scene.world.supervisorOf(session));
    kill(supervisor, "SIGSTOP");
    for (const pid of [launcher, supervisor]) kill(pid);
    expect(await session.call("session_stop")).toMatchObject({ ok: true, deleted: true });
    expect(processesMentioning(mark)).toEqual([]);
  });

  test("session_stop leaves no process and no file", async () => {
    const session = await scene.agent.start();
    const mark = `${scene.world.root}/stray`;
    await session.value(`import os, subprocess
sleeper = ["sh", "-c", "echo; while sleep 1; do :; done", "${mark}"]
def start(**options): subprocess.Popen(sleeper, stdout=subprocess.PIPE, **options).stdout.readline()
start()
start(start_new_session=True)
if (child := os.fork()) == 0:
    os.setsid(); start(start_new_session=True); os._exit(0)
os.waitpid(child, 0)
os.symlink("${scene.at("outside")}", "link")
for top in os.getcwd(), os.environ["TMPDIR"]:
    os.chdir(top); os.makedirs("locked/shut"); open("locked/shut/file", "w").close()
    os.chmod("locked/shut", 0); os.chmod("locked", 0o500)
for _ in range(600):
    os.mkdir("a-deep-folder"); os.chdir("a-deep-folder")
os.chmod("${session.workdir}", 0o500)`);
    await expect.poll(() => processesMentioning(mark).length).toBe(3);
    expect(await session.call("session_stop")).toMatchObject({ ok: true, deleted: true });
    expect([...processesMentioning(mark), ...processesMentioning(session.id)]).toEqual([]);
    expect(existsSync(dirname(session.workdir))).toBe(false);
    expect(readdirSync(join(scene.world.home, "trash"))).toEqual([]);
    expect(readFileSync(scene.at("outside/file"), "utf8")).toBe("canary");
  });
});

test("session_stop removes a tree that is deeper than the limit on open files", async () => {
  const world = newWorld();
  world.command = ["sh", "-c", 'ulimit -n 400 && exec "$@"', "sh", ...world.command];
  const session = await world.session();
  await session.value('import os\nfor _ in range(1000): os.mkdir("d"); os.chdir("d")');
  expect(await session.call("session_inspect")).toMatchObject({ ok: true });
  expect(await session.call("session_stop")).toMatchObject({ ok: true, deleted: true });
  expect(readdirSync(join(world.home, "trash"))).toEqual([]);
});

test("a plainer server refuses every tool on a more privileged session", async (context) => {
  needs(context, has("linux") ? "bubblewrap" : "seatbelt");
  const world = newWorld();
  const plain = await world.agent();
  for (const [env, privilege] of [
    [{ SESSIONWELL_SANDBOX: "none" }, "no sandbox"],
    [{ SESSIONWELL_ALLOW_WRITE: world.project }, `write access to ${world.project}`],
  ]) {
    const session = await world.session(env);
    const { run_id } = await session.run("1");
    const through = plain.attach(session);
    const refusals = await Promise.all([
      through.run("1"),
      ...["session_inspect", "session_files", "session_stop"].map((tool) => through.call(tool)),
      through.call("session_read_file", { path: "a" }),
      through.call("session_write_file", { path: "a", content: "" }),
      ...["run_inspect", "run_cancel"].map((tool) => plain.call(tool, { run_id })),
    ]);
    expect(refusals.map(({ code, error }) => [code, error])).toEqual(
      Array(8).fill([
        "permission_denied",
        `That session has ${privilege}, which this server does not allow.`,
      ]),
    );
  }
});

describe("choosing a back end", () => {
  function worldWhereBubblewrapFails() {
    const world = newWorld();
    const script = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n";
    chmodSync(world.write("bin/bwrap", script), 0o755);
    world.env.PATH = `${join(world.root, "bin")}:${world.env.PATH}`;
    return world;
  }

  test("auto takes bubblewrap where it works", async (context) => {
    needs(context, "linux", "bubblewrap");
    expect((await newWorld().session()).started.sandbox).toBe("bubblewrap");
  });

  test("auto and require fall back to Landlock, a name does not, and doctor has the remedy", async (context) => {
    needs(context, "linux", "landlock");
    const world = worldWhereBubblewrapFails();
    for (const wanted of ["auto", "require"])
      expect((await world.session({ SESSIONWELL_SANDBOX: wanted })).started.sandbox).toBe("landlock");
    expect(
      await (await world.agent({ SESSIONWELL_SANDBOX: "bubblewrap" })).call("session_start"),
    ).toMatchObject({
      code: "dependency_missing",
      error: "The sandbox bubblewrap does not work here. bwrap: setting up uid map: Permission denied",
    });
    expect((await world.cli(["doctor", "--quick"])).stdout).toContain("bwrap-userns-restrict");
  });
});
