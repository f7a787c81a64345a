import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { join } from "node:path";
import { nkeys } from "@nats-io/transport-node";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { NotOwner } from "../src/cluster/wire/outcome.ts";
import { CallLost, remoteHost } from "../src/cluster/wire/remote-host.ts";
import { serveHost } from "../src/cluster/wire/serve-host.ts";
import { Refusal } from "../src/core/errors.ts";
import { deferred } from "../src/core/timing.ts";
import { needs } from "./support/programs.ts";
import { across, server, wireTo } from "./support/wires.ts";
import { newWorld } from "./support/world.ts";

beforeEach((context) => needs(context, "cluster"));

function refusalOf(settings) {
  return wireTo(settings)
    .check()
    .catch(({ code, message, remedy }) => `${code}: ${message} ${remedy}`);
}

test("values, errors, progress and cancellation cross as themselves, whatever their size", async () => {
  const remote = await across(
    { urls: [(await server()).url] },
    {
      writeFile: async (...args) => args,
      startSession: () => Promise.reject(new NotOwner("moved")),
      inspectSession: () => Promise.reject(new Refusal("conflict", "No.", "Wait.", { seconds: 1 })),
      snapshots: {
        save: ({ progress, cancelled }) =>
          new Promise((resolve) => {
            cancelled.addEventListener("abort", () => resolve("cancelled"));
            progress("half way");
          }),
      },
    },
  );
  const odd = ["a\n\ud800", undefined, null, Number.POSITIVE_INFINITY, { bytes: randomBytes(9) }];
  expect(await remote.writeFile(...odd)).toEqual(odd);
  const large = randomBytes(32 * 2 ** 20).toString("base64");
  expect((await remote.writeFile(large))[0] === large).toBe(true);
  await expect(remote.startSession()).rejects.toBeInstanceOf(NotOwner);
  await expect(remote.inspectSession()).rejects.toEqual(
    new Refusal("conflict", "No.", "Wait.", { seconds: 1 }),
  );
  const cancel = new AbortController();
  const progress = (message) => message === "half way" && cancel.abort();
  expect(await remote.snapshots.save({ progress, cancelled: cancel.signal })).toBe("cancelled");
});

test("a reply that a restart of NATS loses is fetched again, and the work is done once", async () => {
  const [nats, begun, finish] = [await server(), deferred(), deferred()];
  let runs = 0;
  const run = () => {
    runs += 1;
    begun.resolve();
    return finish.promise;
  };
  const answer = (await across({ urls: [nats.url] }, { run })).run();
  await begun.promise;
  await nats.stop();
  finish.resolve("done");
  await nats.resume();
  expect([await answer, runs]).toEqual(["done", 1]);
});

test("a call to a device that comes back without it is reported as lost", async () => {
  const settings = { urls: [(await server()).url] };
  const comeBack = async () => onTestFinished((await serveHost(wireTo(settings), "late", {})).stop);
  let coming: Promise<void> | undefined;
  const remote = remoteHost(wireTo(settings), "late", () => (coming ??= comeBack()));
  await expect(remote.run()).rejects.toBeInstanceOf(CallLost);
});

test("of several servers, any one that answers is enough", async () => {
  const [gone, frozen, other, well] = await Promise.all([1, 2, 3, 4].map(() => server()));
  await gone.stop();
  frozen.freeze();
  const thaw = other.freeze();
  const urls = [gone, frozen, other, well].map(({ url }) => url);
  const remote = await across({ urls }, { run: async () => 1 });
  expect(await remote.run()).toBe(1);
  await well.stop();
  thaw();
  expect(await remote.run().catch((error) => (error instanceof CallLost ? remote.run() : error))).toBe(1);
});

test("a password, a token and an NKey sign in, and a wrong one is refused without being shown", async () => {
  const [world, user, stranger] = [newWorld(), nkeys.createUser(), nkeys.createUser()];
  const config = world.write("nats.conf", `authorization { users = [{ nkey: ${user.getPublicKey()} }] }`);
  const [byPassword, byToken, byKey] = await Promise.all(
    [
      ["--user", "me", "--pass", "p@ss/word"],
      ["--auth", "t0ken"],
      ["-c", config],
    ].map(server),
  );
  const at = ({ port }, secret = "") => ({ urls: [`nats://${secret}127.0.0.1:${port}`] });
  const seeded = (text) => ({ ...at(byKey), creds: world.write(randomUUID(), text) });
  for (const right of [at(byPassword, "me:p%40ss%2Fword@"), at(byToken, "t0ken@"), seeded(user.getSeed())])
    expect(await refusalOf(right)).toBeUndefined();
  for (const wrong of [at(byPassword, "me:hunter2@"), at(byToken, "hunter2@"), seeded(stranger.getSeed())])
    expect(await refusalOf(wrong)).toMatch(
      /^permission_denied: NATS at [\d.:]+ refused the credentials(?!.*hunter2)/,
    );
  expect(await refusalOf(seeded("hunter2"))).toMatch(/nor an NKey seed(?!.*hunter2)/);
});

test("a credentials file signs in to an operator's NATS", async () => {
  const [world, operator, account, user] = [
    newWorld(),
    nkeys.createOperator(),
    nkeys.createAccount(),
    nkeys.createUser(),
  ];
  const jwt = (issuer, subject, nats) => {
    const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { version: 2, ...nats } };
    const parts = [{ typ: "JWT", alg: "ed25519-nkey" }, claims];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
  };
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const accountJwt = jwt(operator, account, { type: "account", limits: { ...unlimited, conn: -1 } });
  const config = `operator: "${jwt(operator, operator, { type: "operator" })}"
    resolver: MEMORY
    resolver_preload: { ${account.getPublicKey()}: "${accountJwt}" }`;
  const { port } = await server(["-c", world.write("nats.conf", config)]);
  const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
  const creds = world.write(
    "user.creds",
    block("NATS USER JWT", jwt(account, user, { type: "user", ...unlimited })) +
      block("USER NKEY SEED", Buffer.from(user.getSeed())),
  );
  const urls = [`nats://127.0.0.1:${port}`];
  expect(await (await across({ urls, creds }, { run: async () => 1 })).run()).toBe(1);
  expect(await refusalOf({ urls })).toMatch(/refused the credentials/);
});

test("TLS checks the server, shows a client certificate, and is never skipped", async (context) => {
  needs(context, "openssl");
  const { root } = newWorld();
  const [cert, key] = [join(root, "cert.pem"), join(root, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nats";
  const names = ["-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", [...request.split(" "), ...names, "-out", cert, "-keyout", key], {
    stdio: "ignore",
  });
  const secure = await server(["--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert]);
  const urls = [`tls://127.0.0.1:${secure.port}`];
  expect(await (await across({ urls, ca: cert, cert, key }, { run: async () => 1 })).run()).toBe(1);
  for (const wrong of [
    { urls, cert, key },
    { urls, ca: cert },
    { urls: [(await server()).url.replace("nats:", "tls:")] },
  ])
    expect(await refusalOf(wrong)).toMatch(/No secure connection/);
});
