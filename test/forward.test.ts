import { once } from "node:events";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { DAY_MS, SupervisorClocks } from "./support/clock.ts";
import { allow } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { kill } from "./support/processes.ts";
import { needs, SHARING_SANDBOX } from "./support/programs.ts";
import { freePort, listening } from "./support/services.ts";
import { newWorld } from "./support/world.ts";

const PATIENCE = { timeout: 60_000, interval: 50 };

async function forward(world, ...words) {
  const child = world.spawn(["forward", ...words.map(String), "--json"]);
  onTestFinished(() => void child.kill());
  const exited = once(child, "close");
  const [line] = await once(createInterface(child.stdout), "line");
  return { ...JSON.parse(line), child, exited };
}

const page = (url) =>
  fetch(url, { headers: { connection: "close" } }).then(
    (reply) => reply.text(),
    () => "nothing",
  );

/** Answers with `body`, in the place of the session's last server. */
async function serve(session, port, host, body) {
  const code = `if (globalThis.server?.listening) await new Promise((done) => server.close(done));
    globalThis.server = require("http").createServer((_, reply) => reply.end(${body}));
    await require("events").once(server.listen(${port}, ${JSON.stringify(host)}), "listening"); server.address().address`;
  return session.run(code, { language: "node" });
}

test("under bubblewrap a forward follows the session's servers, sandboxes and supervisors", async (context) => {
  needs(context, "linux", "bubblewrap");
  const world = newWorld();
  const clocks = new SupervisorClocks(world);
  const session = await world.session();
  const taken = await listening(createServer());
  expect((await world.cli(["forward", session.id, `${taken}`])).stderr).toMatch(
    /EADDRINUSE.*another --port/s,
  );
  const { url, local_port, child, exited } = await forward(world, session.id, taken, "--port", 0);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
  await clocks.advance(session, 30 * DAY_MS);
  expect((await session.call("session_inspect")).state).toBe("idle");
  expect(await page(url)).toBe("nothing");
  for (const host of ["127.0.0.1", "0.0.0.0", "localhost"]) {
    await serve(session, taken, host, `"${host}".repeat(100000)`);
    expect(await page(url)).toBe(host.repeat(100_000));
  }

  const speaksFirst = `server.close(); globalThis.server = require("net").createServer({ allowHalfOpen: true }, (socket) => {
    socket.write("hello "); socket.pipe(socket) }); await require("events").once(server.listen(${taken}), "listening")`;
  await session.run(speaksFirst, { language: "node" });
  const talks = Array.from({ length: 30 }, () => text(connect(local_port, "127.0.0.1").end("you")));
  expect(new Set(await Promise.all(talks))).toEqual(new Set(["hello you"]));

  await allow(world, "gpu");
  await session.value("1");
  await allow(world, "revoke", "gpu");
  await serve(session, taken, "localhost", '"replaced"');
  expect(await page(url)).toBe("replaced");
  kill(world.supervisorOf(session));
  await serve(session, taken, "localhost", '"revived"');
  await vi.waitFor(async () => expect(await page(url)).toBe("revived"), PATIENCE);
  child.kill("SIGINT");
  expect([(await exited)[0], await page(url)]).toEqual([0, "nothing"]);

  const again = await forward(world, session.id, taken, "--port", 0);
  await session.call("session_stop");
  expect((await again.exited)[0]).toBe(0);
  expect(await world.json("forward", session.id, "80")).toMatchObject({ code: "not_found" });
});

const TRIES = `
import errno, socket
def outcome(attempt):
    with socket.socket() as one:
        try: attempt(one)
        except OSError as error: return errno.errorcode[error.errno]
[outcome(attempt) for attempt in (
    lambda one: one.connect(("127.0.0.1", PORT)),
    lambda one: one.sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", PORT)),
    lambda one: one.listen(),
    lambda one: one.bind(("127.0.0.1", 0)),
    lambda one: one.bind(("192.0.2.7", PORT)),
    lambda one: socket.socket(type=socket.SOCK_DGRAM),
)]`;

test("under Landlock a forward lets code listen on one port of the loopback, and never connect", async (context) => {
  needs(context, "landlock");
  const world = newWorld({ SESSIONWELL_SANDBOX: SHARING_SANDBOX });
  asOrdinaryUser(world);
  const session = await world.session();
  const [port, taken] = [await freePort(), await listening(createServer())];
  const line = `sessionwell forward ${session.id} ${port}\n`;
  expect((await serve(session, port, "localhost", "''")).blocked.remedy).toContain(line);
  const quietly = `python3 -m http.server ${port} &> /dev/null & wait`;
  expect((await session.run(quietly, { language: "bash" })).blocked.remedy).toContain(line);
  expect((await world.json("forward", session.id, `${taken}`)).error).toMatch(/in use on this machine/);

  const { url, child } = await forward(world, session.id, port);
  const other = await forward(world, session.id, port, "--port", 0);
  const served = await serve(session, port, "0.0.0.0", '"served"');
  expect([served.result, served.blocked]).toEqual(["'127.0.0.1'", undefined]);
  expect([await page(url), await page(other.url)]).toEqual(["served", "served"]);
  expect(await session.value(TRIES.replaceAll("PORT", port))).toBe(
    `[${Array(6).fill("'EACCES'").join(", ")}]`,
  );

  for (const one of [child, other.child]) one.kill("SIGINT");
  await vi.waitFor(async () => expect(await page(url)).toBe("nothing"), PATIENCE);
  expect(await session.value("errno.EACCES")).toBe("13");
});
