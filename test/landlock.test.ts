import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { chmodSync, cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { findPaths } from "../src/runtime/programs/programs.ts";
import { landlockLaunch } from "../src/runtime/sandbox/back-ends/landlock.ts";
import { asOrdinaryUser, installInto } from "./support/ordinary-user.ts";
import { kill, processesMentioning, treeOf } from "./support/processes.ts";
import { AS_ORDINARY_USER, needs, ordinaryPython, python } from "./support/programs.ts";
import { MAIN, newWorld } from "./support/world.ts";

beforeEach((context) => needs(context, "landlock"));

const runtimeIn = (dist) => findPaths(dist, "runtime-*")[0];

/** The cap is an edit of the world's own copy of the package: the product has no setting for it. */
function worldAtAbi(abi, env = {}) {
  const world = newWorld({ SESSIONWELL_SANDBOX: "landlock", ...env });
  const runtime = runtimeIn(installInto(world));
  const source = join(runtime, "_confine/landlock.py");
  writeFileSync(source, readFileSync(source, "utf8").replace(/^NEWEST_ABI = \d+/m, `NEWEST_ABI = ${abi}`));
  rmSync(join(runtime, "_confine/__pycache__"), { recursive: true, force: true });
  const support = JSON.parse(execFileSync(python, ["-I", "-S", join(runtime, "confine.py"), "support"]));
  expect(support.abi).toBeLessThanOrEqual(abi);
  return world;
}

/** The person's own things, made by the person's user. It says what reached them when its input ends. */
const HOST = `
import ctypes, json, os, select, socket, sys
folder, abstract, key = sys.argv[1], "\\0" + sys.argv[2], int(sys.argv[3])
libc = ctypes.CDLL(None)
sockets = {}
for address, kind in (folder + "/socket", 1), (abstract, 1), (folder + "/log", 2):
    sockets[address] = socket.socket(socket.AF_UNIX, kind)
    sockets[address].bind(address)
    kind == 1 and sockets[address].listen()
segment = libc.shmget(key, 4096, 0o3600)
print(json.dumps({"socket": folder + "/socket", "log": folder + "/log", "abstract": abstract,
                  "key": key, "segment": segment, "process": os.getpid()}), flush=True)
sys.stdin.read()
print(json.dumps({"reached": [name for name, one in sockets.items() if select.select([one], [], [], 0)[0]],
                  "hadSegment": libc.shmctl(segment, 0, None) == 0, "sessionsSegment": libc.shmget(key + 1, 0, 0)}))
`;

async function startHost(world, prefix) {
  const key = String(randomInt(2 ** 20, 2 ** 30));
  const [program, ...args] = [...prefix, "-c", HOST, world.project, basename(world.root), key];
  const host = spawn(program, args, { detached: true, env: {}, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void host.stdin.end());
  const lines = createInterface(host.stdout)[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  return { things: await next(), end: () => host.stdin.end() && next() };
}

const namesWith = (outcomes, wanted) => Object.keys(outcomes).filter((name) => wanted(outcomes[name]));

test.for([
  [8, "root", "off"],
  [8, "an ordinary user", "on"],
  [5, "an ordinary user", "off"],
  [2, "root", "on"],
])(
  "at ABI %i at most, as %s, with the network %s, nothing of the person's is reached",
  async ([abi, user, network], context) => {
    needs(context, user === "root" ? "root" : "ordinaryUser");
    const world = worldAtAbi(abi, { SESSIONWELL_NETWORK: network });
    const file = world.write("project/private", "canary");
    chmodSync(file, 0o600);
    cpSync(new URL("support/landlock-probes.py", import.meta.url), join(world.project, "probes.py"));
    if (user !== "root") asOrdinaryUser(world);
    const host = await startHost(world, user === "root" ? [python] : [...AS_ORDINARY_USER, ordinaryPython()]);
    const service = createServer((socket) => socket.on("error", () => {}).end()).listen(0, "127.0.0.1");
    onTestFinished(() => void service.close());
    const before = statSync(file);

    const session = await world.session();
    expect(session.started.unenforced).toEqual(["hidden_host", "descendants", "processes"]);
    await session.value("1");
    const [, broker] = treeOf(world.supervisorOf(session));
    const given = JSON.stringify({ ...host.things, file, broker, port: service.address().port });
    const { stdout, stderr } = await session.run(
      `import subprocess, sys; _ = subprocess.run([sys.executable, "${world.project}/probes.py", ${JSON.stringify(given)}])`,
    );
    expect(stderr).toBe("");
    const tried = JSON.parse(stdout);

    expect(namesWith(tried.outside, (outcome) => outcome !== "EACCES")).toEqual([]);
    expect(statSync(file)).toMatchObject({ mode: before.mode, size: 6, ctimeMs: before.ctimeMs });
    expect(namesWith(tried.closed, (outcome) => outcome === "ok")).toEqual([]);
    // Not every file system has attributes and flags.
    expect(namesWith(tried.inside, (outcome) => !/^(ok|ENOTSUP|ENOTTY)$/.test(outcome))).toEqual([]);
    expect(statSync(join(session.workdir, "own"))).toMatchObject({ mode: 0o100666, size: 3, mtimeMs: 4000 });
    expect(namesWith(tried.works, (outcome) => outcome !== "ok")).toEqual([]);
    expect(tried["true errors"]).toEqual({
      "missing file": "ENOENT",
      "missing socket": "ENOENT",
      "closed socket": "ECONNREFUSED",
      loop: "ELOOP",
      "bad address": "EFAULT",
      "bad descriptor": "EBADF",
      "another owner": "EPERM",
    });
    expect(tried.network.tcp).toBe(network === "on" ? "ok" : "EACCES");
    await session.call("session_stop");
    expect(await host.end()).toEqual({ reached: [], hadSegment: true, sessionsSegment: -1 });
  },
);

test("git, npm and pip work in the workdir, and a run can be cut short, before ABI 6", async (context) => {
  needs(context, "git", "npm", "pip");
  const session = await worldAtAbi(5).session();
  const script = `set -e
    git init -q lib && cd lib
    echo '{"name": "lib", "version": "1.0.0", "bin": "tool"}' > package.json
    printf '#!/bin/sh\\necho npm\\n' > tool
    git add . && git -c user.name=a -c user.email=a@example.com commit -qm git && git gc -q
    cd .. && git clone -q lib clone && git -C clone log --format=%s
    npm pack --silent ./clone > /dev/null && npm install --silent --offline --no-audit ./lib-1.0.0.tgz
    node_modules/.bin/lib
    mkdir -p wheel/w-1.dist-info && cd wheel && echo 'def main(): print("pip")' > w.py && cd w-1.dist-info
    printf 'Metadata-Version: 2.1\\nName: w\\nVersion: 1\\n' > METADATA
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL
    printf '[console_scripts]\\nw = w:main\\n' > entry_points.txt && touch RECORD && cd ..
    "$1" -m zipfile -c ../w-1-py3-none-any.whl * && cd ..
    "$1" -m pip install -q --no-index --target got w-1-py3-none-any.whl && PYTHONPATH=got got/bin/w`;
  const run = `import subprocess, sys; subprocess.run(["sh", "-c", ${JSON.stringify(script)}, "sh", sys.executable]).returncode`;
  const ran = await session.run(run);
  expect(ran.stdout, ran.stderr).toBe("git\nnpm\npip\n");
  for (const language of ["python3", "bash"]) {
    const code = language === "bash" ? "sleep 60" : 'subprocess.run(["sleep", "60"])';
    expect(await session.run(code, { language, timeout: 1 })).toMatchObject({ verdict: "TLE" });
  }
  expect(await session.value("sys.platform")).toBe("'linux'");
});

test("where the broker cannot run, unenforced says what is open", async () => {
  const world = newWorld({ SESSIONWELL_SANDBOX: "landlock" });
  // The kernel allows one listener over a process, and some container runtimes have taken it.
  const takeListener = `import ctypes, os, struct, sys
libc = ctypes.CDLL(None)
code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc.prctl(38, 1, 0, 0, 0)
seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
assert libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(code))) > 0
os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:])`;
  const capped = worldAtAbi(8).command;
  world.command = [python, "-c", takeListener, ...capped];
  const session = await world.session();
  expect(session.started.unenforced).toEqual([
    ...["files", "unix_sockets"],
    ...["hidden_host", "descendants", "processes"],
  ]);
  expect(await session.run("import socket; socket.socket()")).toMatchObject({ ok: false });
});

describe("the wrapper", () => {
  function wrapped(world, ...command) {
    const rules = [
      { path: "/", access: "read" },
      { path: world.project, access: "write" },
    ];
    const policy = { rules, links: [], temp: world.project, network: false, devices: [] };
    const [program, ...args] = landlockLaunch(policy, python, runtimeIn(dirname(MAIN))).wrapper;
    return [program, [...args, ...command], { cwd: world.project, env: { PATH: "/usr/bin:/bin" } }];
  }
  const DAEMON = `setsid sh -c 'echo; while sleep 1; do :; done' "$0" &`;

  test("passes on the input, the output and the exit code, and names a command that is missing", () => {
    const world = newWorld();
    const [program, args, options] = wrapped(world, "sh", "-c", "cat; exit 7");
    expect(spawnSync(program, args, { ...options, input: "hello", encoding: "utf8" })).toMatchObject({
      stdout: "hello",
      status: 7,
    });
    expect(String(spawnSync(...wrapped(world, "/absent")).stderr)).toMatch(/did not start.*No such file/);
  });

  test.for(["ends", "is killed", "is told to end"])("leaves no process when the command %s", async (how) => {
    const world = newWorld();
    const child = spawn(...wrapped(world, "sh", "-c", `${DAEMON} read line`, `${world.root}/daemon`));
    await once(child.stdout, "data");
    if (how === "ends") child.stdin.end();
    else if (how === "is killed") kill(treeOf(child.pid)[1]);
    else child.kill();
    await once(child, "exit");
    expect(processesMentioning(`${world.root}/daemon`)).toEqual([]);
  });

  test("once the broker is killed, its calls fail", async () => {
    const world = newWorld();
    const file = world.write("project/file", "");
    const orphan = `(echo; while [ ! -e go ]; do sleep 0.05; done; chmod 777 file 2>&1) & wait`;
    const child = spawn(...wrapped(world, "sh", "-c", orphan, `${world.root}/orphan`));
    await once(child.stdout, "data");
    child.kill("SIGKILL");
    await once(child, "exit");
    world.write("project/go", "");
    await expect.poll(() => processesMentioning(`${world.root}/orphan`)).toEqual([]);
    expect(statSync(file).mode & 0o111).toBe(0);
  });
});

test("a program that asks to be undumpable, as gpg-agent does, can still listen", async () => {
  const session = await newWorld({ SESSIONWELL_SANDBOX: "landlock", SESSIONWELL_NETWORK: "on" }).session();
  const code = `import ctypes, socket
refused = ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
server = socket.socket(socket.AF_UNIX); server.bind("agent"); server.listen()
socket.socket(socket.AF_UNIX).connect("agent")
refused`;
  expect(await session.value(code)).toBe("-1");
});
