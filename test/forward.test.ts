import { once } from "node:events";
import { createServer as createHttpServer, get } from "node:http";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { DAY_MS, SupervisorClocks } from "./support/clock.ts";
import { allow } from "./support/grants.ts";
import { asOrdinaryUser } from "./support/ordinary-user.ts";
import { launchBrowser, openTab } from "./support/page.ts";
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

test("under bubblewrap a server gets a link, whose page reaches nothing but that server", async (context) => {
  needs(context, "linux", "bubblewrap", "chromium");
  const world = newWorld();
  const asked = [];
  const outside = await listening(createHttpServer(({ url }, reply) => asked.push(url) && reply.end()));
  const other = `http://127.0.0.1:${outside}`;
  await allow(world, "net", `localhost:${outside}`);
  const session = await world.session();
  // A granted service listens in the sandbox too.
  expect(await session.run(`print(${outside})`)).not.toHaveProperty("note");

  const passing = `import socket; socket.create_server(("", 8123)).close()
picked = socket.create_server(("", 0)); print(f"0.{picked.getsockname()[1]}")`;
  expect(await session.run(passing)).not.toHaveProperty("note");

  const { note } = await serve(session, 5173, "localhost", '"<!doctype html><h1>mine</h1>"');
  const [, link, host, port] = /open port 5173 only at (http:\/\/(\w{16}\.localhost:(\d+))\/)$/.exec(note);
  expect(await session.run("1")).not.toHaveProperty("note");
  expect((await session.call("session_inspect")).note).toContain(link);
  const statusFor = (headers) =>
    once(get({ host: "127.0.0.1", port, headers, agent: false }), "response").then(
      ([reply]) => reply.resume().statusCode,
      () => "closed",
    );
  const strangers = [`localhost:${port}`, `${"a".repeat(16)}.localhost:${port}`].map((host) => ({ host }));
  const requests = [{ host }, ...strangers, { host: `app.${host}`, "service-worker": "script" }];
  expect(await Promise.all(requests.map(statusFor))).toEqual([200, 404, 404, 403]);

  const browser = await launchBrowser(world.root);
  onTestFinished(() => browser.close());
  // The page's own address leads back into the frame.
  const tab = await openTab(browser, link.replace("//", "//app."));
  await tab.frameLocator("iframe").getByText("mine").waitFor();
  const tries = async (to) => {
    const outcome = (attempt) => Promise.try(attempt).then(Boolean, () => false);
    const attempts = [
      () => fetch("/"),
      () => fetch(`${to}/fetch`, { mode: "no-cors" }),
      () => Object.assign(new Image(), { src: `${to}/image` }).decode(),
      () => window.open(`${to}/window`),
      () => top.document,
    ];
    return Promise.all(attempts.map(outcome));
  };
  expect(await tab.frames()[1].evaluate(tries, other)).toEqual([true, false, false, false, false]);
  const refused = tab.waitForEvent("console", (message) => message.text().includes("frame-src"));
  await tab.frames()[1].evaluate((to) => void setTimeout(() => location.assign(`${to}/leave`)), other);
  await refused;
  expect([tab.url(), asked]).toEqual([link, []]);

  const leading = `server.removeAllListeners("request").on("request", ({ headers }, reply) =>
    reply.writeHead(302, { location: headers.to }).end()); 0`;
  await session.run(leading, { language: "node" });
  const targets = ["/next", `${link}next`, other, other.slice("http:".length), `/\\127.0.0.1:${outside}`];
  expect(await Promise.all(targets.map((to) => statusFor({ host, to })))).toEqual([302, 302, 502, 502, 502]);

  await session.run("server.closeAllConnections(); server.close()", { language: "node" });
  expect(await statusFor({ host })).toBe(502);
  expect((await serve(session, 5173, "0.0.0.0", '"again"')).note).toBe(note);
  const byHand = "python3 -m http.server 8000 & until (: </dev/tcp/127.0.0.1/8000) 2>&-; do sleep 0.1; done";
  expect((await world.cli(["exec", "-s", session.id, "-l", "bash", byHand])).stderr).toContain(
    "port 8000 only at",
  );
  await session.call("session_stop");
  await expect.poll(() => statusFor({ host }), PATIENCE).toBe("closed");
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
