import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { allow } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { needs, SHARING_SANDBOX } from "./support/programs.ts";
import { freePort, listening } from "./support/services.ts";
import { newWorld } from "./support/world.ts";

const shell = (session, code) => session.run(code, { language: "bash" });

/** The server, and so its sandboxes, see a machine with these mounts added. */
function withMounts(world, ...mounts) {
  world.command = ["bwrap", "--dev-bind", "/", "/", ...mounts, "--", ...world.command];
}

test("allow shows, asks, lists and revokes, and refuses what cannot be granted", async () => {
  const world = newWorld();
  const data = world.write("user/data/a", "").slice(0, -2);
  const unasked = await world.cli(["allow", "read", "~/data"]);
  expect(unasked).toMatchObject({ status: 1, stdout: expect.stringContaining(`read ${data} and all`) });
  expect(existsSync(world.home)).toBe(false);
  await allow(world, "read", "~/data", "--project", ".");
  await world.cli(["allow", "env", "TOKEN", "--save", "--yes"], { input: "made-up\n" });
  const listed = await world.cli(["allow", "list", "--json"]);
  expect(JSON.parse(listed.stdout).grants).toEqual([
    { kind: "read", value: data, project: world.project, granted_at: expect.any(String) },
    { kind: "env", value: "TOKEN", project: null, saved: true, granted_at: expect.any(String) },
  ]);

  symlinkSync(world.home, join(world.project, "state"));
  const refusals = [
    [["read", "state/grants"], 1, /never be granted/],
    [["write", world.root], 1, /never be granted/],
    [["read", "absent.csv"], 1, /There is no/],
    [["net", "https://me:made-up@example.test"], 2, /^(?!.*made-up).*one host and one port/],
    [["env", "TOKEN=made-up"], 2, /^(?!.*made-up).*name alone/],
    [["raed", "data"], 2, /allow read PATH \| write PATH/],
    [["revoke", "gpu"], 1, /no lasting grant/],
  ];
  for (const [words, status, message] of refusals)
    expect(await world.cli(["allow", ...words, "--yes"])).toMatchObject({
      status,
      stderr: expect.stringMatching(message),
    });

  await allow(world, "revoke", "env", "TOKEN");
  const [name, ...others] = readdirSync(join(world.home, "grants"));
  expect(others).toEqual([]);
  writeFileSync(join(world.home, "grants", name), '{"format": 2}');
  expect((await world.cli(["allow", "list"])).stderr).toMatch(/format version 2/);
});

test.for(["bubblewrap", SHARING_SANDBOX])(
  "under %s a grant and its end reach a live session",
  async (sandbox, context) => {
    needs(context, sandbox);
    const world = newWorld({ SESSIONWELL_SANDBOX: sandbox });
    const file = world.write("disk/file", "one");
    world.write("other/out/inner/file", "");
    symlinkSync(file, join(world.userHome, "link"));
    const session = await world.session();
    await session.value("x = 42");
    await shell(session, "mkdir ~/empty ~/used; echo -n own > ~/used/own");
    await allow(world, "read", "~/link", "--project", join(world.root, "other"));
    expect((await shell(session, "y=7; cat ~/link")).ok).toBe(false);

    await allow(world, "read", "~/link");
    expect((await shell(session, "echo $y; cat ~/link")).stdout).toBe("7\none");
    renameSync(world.write("disk/new", "two"), file);
    expect((await shell(session, "cat ~/link")).stdout).toBe("two");
    expect(await shell(session, `echo > ${file}`)).toMatchObject({ ok: false });
    await allow(world, "revoke", "read", "~/link");
    expect((await shell(session, `cat ${file}`)).ok).toBe(false);

    await allow(world, "read", world.write("user/empty/a", "a"));
    await allow(world, "read", dirname(world.write("user/used/b", "b")));
    expect((await shell(session, "cat ~/empty/a ~/used/*")).stdout).toBe("abown");

    const out = join(world.root, "other/out");
    await allow(world, "write", out);
    await allow(world, "read", `${out}/inner`);
    expect((await shell(session, `rm -r ${out}/inner && ln -s ${world.root}/disk ${out}/inner`)).ok).toBe(
      true,
    );
    expect((await shell(session, `cat ${file}`)).ok).toBe(false);

    await allow(world, "read", world.root);
    expect((await shell(session, `cat ${file}; cat ${world.home}/sessionwell.db`)).stdout).toBe("two");
    expect(await session.run("x")).toMatchObject({ result: "42", recovered: { lost_runs: [] } });
  },
);

test("a granted variable comes from the server, is masked, and is never stored", async () => {
  const secret = 'made-up "wörd"/1';
  const world = newWorld({ SESSIONWELL_ALLOW_ENV: "TOKEN,ABSENT" });
  const session = await world.session({ TOKEN: secret, LATER: "later-value", OTHER: "other" });
  expect(session.started).toMatchObject({
    grants: { env: ["TOKEN", "ABSENT"] },
    note: expect.stringContaining("allow env ABSENT"),
  });
  const run = await session.run(`import json, os, sys, time, urllib.parse
for letter in os.environ["TOKEN"]: print(letter, end=""); time.sleep(0.002)
print("", json.dumps(os.environ["TOKEN"]), urllib.parse.quote(os.environ["TOKEN"], safe=""), "made")
raise ValueError(os.environ["TOKEN"])`);
  expect(run.stdout).toBe('[masked TOKEN] "[masked TOKEN]" [masked TOKEN] made\n');
  expect(run.stderr).toContain("ValueError: [masked TOKEN]");
  await allow(world, "env", "LATER");
  expect((await shell(session, 'echo "$LATER $OTHER"')).stdout).toBe("[masked LATER] \n");
  await session.call("session_snapshot");
  expect(() => execFileSync("grep", ["-rqE", "later-value|made-up", world.home])).toThrow();
  await allow(world, "revoke", "env", "LATER");
  expect((await shell(session, 'echo "$LATER"')).stdout).toBe("\n");
});

describe("a granted service", () => {
  test("is reached by its name over TLS, and nothing else is", async (context) => {
    needs(context, "bubblewrap", "openssl", "curl");
    const world = newWorld();
    const [key, cert] = [join(world.root, "key"), join(world.project, "ca.crt")];
    const subject = ["-subj", "/CN=api.test", "-addext", "subjectAltName=DNS:api.test"];
    const request = [
      "req",
      "-x509",
      "-newkey",
      "ed25519",
      "-nodes",
      "-keyout",
      key,
      "-out",
      cert,
      ...subject,
    ];
    execFileSync("openssl", request, { stdio: "ignore" });
    const tls = { key: readFileSync(key), cert: readFileSync(cert) };
    const serve = () => listening(createHttpsServer(tls, (_, reply) => reply.end("x".repeat(5_000_000))));
    const [port, otherPort, shut] = [await serve(), await serve(), await freePort()];
    withMounts(world, "--ro-bind", world.write("hosts", "127.0.0.1 api.test other.test\n"), "/etc/hosts");
    const session = await world.session({ SESSIONWELL_ALLOW_NET: `API.test:${shut}` });
    await allow(world, "net", `api.test:${port}`);

    const curl = (where, flag = `--cacert ${cert}`) =>
      shell(session, `curl -sS ${flag} https://${where} | wc -c`);
    expect(await curl(`api.test:${port}`)).toMatchObject({ stdout: "5000000\n", stderr: "" });
    for (const where of [`api.test:${otherPort}`, `other.test:${port}`, `127.0.0.1:${port}`]) {
      const run = await curl(where, "-k");
      expect([run.stdout, run.blocked?.what]).toEqual(["0\n", expect.stringContaining(where)]);
    }
    const down = await curl(`api.test:${shut}`);
    expect(down.stderr).toContain("is granted, but this machine cannot reach it: ECONNREFUSED");
    expect(down).not.toHaveProperty("blocked");
    expect(await (await world.agent()).attach(session).run("1")).toMatchObject({ code: "permission_denied" });
    await allow(world, "revoke", "net", `api.test:${port}`);
    expect((await curl(`api.test:${port}`)).stdout).toBe("0\n");
  });

  test("may have a low port or any address, also for an ordinary user", async (context) => {
    needs(context, "bubblewrap", "root");
    const answersLast = createServer({ allowHalfOpen: true }, (socket) =>
      socket.resume().on("end", () => socket.end("bye")),
    );
    const port = await listening(answersLast);
    const world = newWorld({
      SESSIONWELL_ALLOW_NET: `localhost:${port},api.test:443,192.0.2.7:80,[2001:db8::7]:80`,
    });
    asOrdinaryUser(world);
    const session = await world.session();
    expect(session.started).not.toHaveProperty("note");
    const talk = `import socket; s = socket.create_connection(("127.0.0.1", ${port})); s.shutdown(1); s.recv(9)`;
    expect(await session.value(talk)).toBe("b'bye'");
    // Listed, and never connected to: those addresses are not the test's.
    const { stdout } = await shell(session, "cat /proc/net/tcp /proc/net/tcp6");
    for (const listener of [":01BB", "070200C0:0050", "B80D0120000000000000000007000000:0050"])
      expect(stdout).toMatch(new RegExp(`${listener} \\S+ 0A`));
  });

  test("stays closed under Landlock, which says so", async (context) => {
    needs(context, "landlock");
    const port = await listening(createServer((socket) => socket.end()));
    const world = newWorld({ SESSIONWELL_SANDBOX: "landlock" });
    expect(await allow(world, "net", `127.0.0.1:${port}`)).toMatch(/no effect under landlock/);
    const session = await world.session();
    expect(session.started).toMatchObject({ grants: { net: [] }, note: expect.stringMatching(/no effect/) });
    expect((await shell(session, `echo > /dev/tcp/127.0.0.1/${port}`)).ok).toBe(false);
  });
});

test("a GPU's device is hidden and said to be, until it is allowed", async (context) => {
  needs(context, "bubblewrap");
  const world = newWorld();
  // Only a device file with a GPU's name.
  withMounts(world, "--dev", "/dev", "--dev-bind", "/dev/zero", "/dev/nvidiactl");
  const advice = `sessionwell allow gpu --project ${world.project}`;
  expect((await world.cli(["doctor", "--quick"])).stdout).toContain(advice);
  const session = await world.session();
  expect(session.started.note).toContain(advice);
  const use = 'head -c 1 /dev/nvidiactl || { echo "No CUDA GPUs are available"; false; }';
  expect((await shell(session, use)).blocked.remedy).toContain(advice);
  await allow(world, "gpu");
  expect((await shell(session, use)).ok).toBe(true);
});
