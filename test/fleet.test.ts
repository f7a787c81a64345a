import { randomBytes } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { psql } from "../scripts/services/postgres.mjs";
import { copyHibernated } from "../scripts/services/seed.mjs";
import { Cluster, sharedServices } from "./support/cluster.ts";
import { launchBrowser, openTab } from "./support/page.ts";
import { has, needs } from "./support/programs.ts";

const LIMITS = { SESSIONWELL_PERSON_SESSIONS: "2", SESSIONWELL_PERSON_DISK_MB: "100" };
const services = sharedServices();
let [cluster, world, front, device, early, session] = [];

beforeAll(async () => {
  if (!has("cluster")) return;
  cluster = new Cluster(services, { ...LIMITS, SESSIONWELL_LEASE_SECONDS: "10" });
  world = cluster.world;
  front = await cluster.frontEnd();
  early = [await front.workspace("One"), await front.workspace("Two")];
  device = await cluster.device("alpha");
  session = await (await front.member("ann", [early[0]])).start({ name: "work" });
});
beforeEach((context) => needs(context, "cluster"));
afterAll(() => cluster?.dispose());

const sql = (text) => psql(world.env.SESSIONWELL_DATABASE_URL, text);
const health = async () => (await fetch(`${front.url}/healthz`)).json();

test("each workspace that was there hears of a device once", async () => {
  const news = async (agent) => (await agent.call("well_list_workspaces")).newly_connected ?? [];
  for (const workspace of early) {
    const agent = await front.member("ann", [workspace]);
    expect((await Promise.all([news(agent), news(agent), news(agent)])).flat()).toEqual([{ name: "alpha" }]);
  }
  expect(await news(await front.member("bob", [await front.workspace("Later")]))).toEqual([]);
});

test("the commands, health and metrics show the devices", async () => {
  const [listed, text, ls, doctor] = await Promise.all([
    world.json("device", "list"),
    world.cli(["device", "list"]),
    world.cli(["ls"]),
    world.json("doctor"),
  ]);
  expect(listed.devices).toMatchObject([{ device_id: device.id, name: "alpha", state: "ready" }]);
  expect(text.stdout).toMatch(/^alpha +ready +\d+\/\d+ .*python3/m);
  expect(ls.stdout).toMatch(/DEVICE[\s\S]*work +python3 +idle +alpha/);
  const statuses = Object.fromEntries(doctor.checks.map(({ name, status }) => [name, status]));
  expect(statuses).toMatchObject({ nats: "ok", s3: "ok", devices: "ok", session: "ok" });
  await expect.poll(health).toEqual({ ok: true, nats: true, s3: true, devices_ready: 1 });
  const headers = { authorization: `Bearer ${await front.token("ann", early)}` };
  const metrics = await (await fetch(`${front.url}/metrics`, { headers })).text();
  expect(metrics).toContain('sessionwell_devices{state="ready"} 1');
  expect(metrics).toContain('sessionwell_device_sessions{device="alpha"');
});

test("the page lists them", async (context) => {
  needs(context, "chromium");
  sql(`insert into devices (device_id, name, lease_until_ms, lease_ms, draining, status, first_seen_at)
    select 'dev_gone', 'beta', lease_until_ms - 600000, lease_ms, 0, status, first_seen_at from devices`);
  const browser = await launchBrowser(world.userHome);
  context.onTestFinished(() => browser.close());
  const tab = await openTab(browser, front.url);
  await tab.getByLabel("Your token").fill(await front.token("ann", early));
  await tab.keyboard.press("Enter");
  await tab.getByRole("link", { name: "Code sessions" }).click();
  await tab.locator(".row", { hasText: "alpha" }).waitFor();
  await tab.getByRole("link", { name: "Devices" }).click();
  expect(await tab.locator("li", { hasText: "alpha" }).textContent()).toMatch(/ready.*Sessions1 of \d+/i);
  expect(await tab.locator("li", { hasText: "beta" }).textContent()).toMatch(/down.*Last seen/i);
  const folder = process.env.SESSIONWELL_TEST_SCREENSHOTS;
  for (const width of folder ? [390, 1280] : []) {
    await tab.setViewportSize({ width, height: 500 });
    await tab.screenshot({ path: join(folder, `devices-${width}.png`) });
  }
  expect(tab.faults).toEqual([]);
});

test("code reaches no service, and finds no credential", async () => {
  const ports = [services.nats.port, services.postgres.port, services.s3.port];
  const { env } = world;
  const passwords = [env.SESSIONWELL_NATS_URL, env.SESSIONWELL_DATABASE_URL].map(
    (url) => new URL(url).password,
  );
  const { stdout, stderr } = await session.run(
    `
import glob, os, socket
print([socket.socket().connect_ex(("127.0.0.1", port)) != 0 for port in ${JSON.stringify(ports)}])
print(dict(os.environ))
for path in glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline") + glob.glob("${device.home}/*") + glob.glob("../*"):
    try: print(open(path, "rb").read(3000))
    except OSError: pass`,
    { max_output_kb: 200 },
  );
  expect([stderr, stdout.split("\n")[0]]).toEqual(["", "[True, True, True]"]);
  for (const secret of [...passwords, env.AWS_SECRET_ACCESS_KEY, "AWS_"])
    expect(stdout).not.toContain(secret);
  expect(await world.json("allow", "net", `localhost:${services.nats.port}`, "--yes")).toMatchObject({
    code: "permission_denied",
    error: expect.stringContaining("own NATS"),
  });
});

test("cp carries a large folder both ways, by the rules of one machine", async () => {
  const [data, back] = ["data", "back"].map((name) => join(world.root, name));
  const large = randomBytes(9 * 2 ** 20 + 1);
  mkdirSync(join(data, "many"), { recursive: true });
  writeFileSync(join(data, "large"), large, { mode: 0o750 });
  for (let index = 0; index < 1100; index++) writeFileSync(join(data, "many", `é${index}`), `${index}`);
  symlinkSync("../large", join(data, "many", "inner"));
  symlinkSync(world.root, join(data, "outer"));
  const counts = { files: 1101, folders: 2, links: 1 };
  expect(await world.json("cp", data, "work:")).toMatchObject({
    ...counts,
    skipped: [{ path: join(data, "outer") }],
  });
  expect(await session.value("import os; os.path.getsize('data/many/inner')")).toBe(`${large.length}`);
  expect(await world.json("cp", "work:data", back)).toMatchObject({ ...counts, destination: back });
  expect(readFileSync(join(back, "large")).equals(large)).toBe(true);
  expect(statSync(join(back, "large")).mode & 0o777).toBe(0o750);
  expect(readlinkSync(join(back, "many", "inner"))).toBe("../large");
  expect([readdirSync(join(back, "many")).length, readFileSync(join(back, "many", "é1099"), "utf8")]).toEqual(
    [1101, "1099"],
  );
  const refusals = await Promise.all([
    world.json("cp", data, "work:"),
    world.json("cp", "work:data/.", back),
    world.json("cp", "work:none", `${back}2`),
  ]);
  expect(refusals.map(({ code }) => code)).toEqual(["conflict", "conflict", "not_found"]);
  expect(existsSync(`${back}2`)).toBe(false);
});

test("a person's limits hold over two front ends, and count hibernated sessions without waking one", async () => {
  const other = await cluster.frontEnd("other");
  const token = await front.token("cat", [early[1]]);
  const [here, there] = await Promise.all([front.agent(token), other.agent(token)]);
  const [kept, stopped] = [await here.start(), await there.start()];
  expect((await here.call("session_start")).error).toContain("2 live sessions");
  await stopped.call("session_stop");
  await kept.run("open('file', 'wb').write(b'x' * 2**20)");
  expect(await device.stop()).toBe(0);
  copyHibernated(world.env.SESSIONWELL_DATABASE_URL, kept.id, 1, 150);
  await device.start();
  await other.stop();
  await other.serve();
  const again = await other.agent(token);
  expect((await again.call("session_start")).error).toMatch(/may take 100 MB of disk.*The largest: /);
  const { sessions } = await again.call("session_list", { page_size: 3 });
  expect(sessions).toMatchObject(Array(3).fill({ state: "hibernated", device: null }));
  expect(sql("select count(*) from placements where device_id is not null")).toBe("0");
});

test("health and doctor say when NATS is away", async () => {
  await services.nats.stop();
  const doctor = world.json("doctor");
  await expect.poll(async () => (await health()).error, { timeout: 10_000 }).toBe("NATS is not answering.");
  expect((await doctor).checks).toContainEqual(expect.objectContaining({ name: "nats", status: "fail" }));
  await services.nats.resume();
  await expect.poll(health, { timeout: 10_000 }).toMatchObject({ ok: true, nats: true });
});
