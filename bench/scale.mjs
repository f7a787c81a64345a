import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { newClusterSettings, startServices } from "../scripts/services/all.mjs";
import { newDatabase, psql } from "../scripts/services/postgres.mjs";
import { copyHibernated } from "../scripts/services/seed.mjs";
import { proc, pssMb, sessionProcesses, sum, treeOf } from "./processes.mjs";
import { Servers } from "./servers.mjs";
import { MAIN, median, plainRow, printTable, ratioRow, repeat, temporaryHome, timed } from "./support.mjs";

const [FEW, MANY] = [1000, 100_000];
const [ROUNDS, CALLS_A_ROUND] = [10, 60];
const SAMPLE_SESSIONS = 6;
const LEVEL = 1.5;
const STATE =
  "rows = [(n, str(n)) for n in range(1000)]; open('id', 'w').write(__import__('uuid').uuid4().hex)";

const { root, env: plain } = temporaryHome({ SESSIONWELL_PERSON_DISK_MB: "100000000" });
const services = await startServices();
const servers = new Servers(root);
const envOf = (name, settings) => ({ ...plain, SESSIONWELL_HOME: join(root, name), ...settings });
const start = (env, ...args) => servers.start(env, MAIN, ...args);

async function newSession(call) {
  const { session_id } = await call("session_start");
  await call("execute_code", { session_id, code: STATE });
  return session_id;
}

async function warmCaller(call) {
  const session_id = await newSession(call);
  const end = () => call("session_stop", { session_id });
  servers.endings.push(end);
  return Object.assign(() => call("execute_code", { session_id, code: "1 + 1" }), { end });
}

function cpuMs(pids) {
  // In ticks of 10 ms: its own time, and that of its children that have ended.
  const ticks = (pid) => proc(pid, "stat").split(") ").at(-1).split(" ").slice(11, 15).map(Number);
  return 10 * sum(pids.flatMap(ticks));
}

async function warmCalls(call, front, device) {
  const alone = async (name, settings) =>
    warmCaller(await servers.member(await start(envOf(name, settings), "serve", "--port", "0"), name));
  const callers = await Promise.all([
    warmCaller(call),
    alone("sqlite"),
    alone("postgres", { SESSIONWELL_DATABASE_URL: newDatabase(services.postgres.url) }),
  ]);
  for (const caller of callers) await repeat(200, caller);
  // They take turns, which spreads the machine's other load.
  const times = callers.map(() => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [index, caller] of callers.entries())
      times[index].push(...(await repeat(CALLS_A_ROUND, () => timed(caller))));
  const parts = {
    "the front end": front.pid,
    "the device": device.pid,
    PostgreSQL: services.postgres.server.pid,
  };
  const used = () => Object.values(parts).map((pid) => cpuMs(pid === device.pid ? [pid] : treeOf(pid)));
  const before = used();
  await repeat(ROUNDS * CALLS_A_ROUND, callers[0]);
  const cpu = used().map((ms, index) => (ms - before[index]) / (ROUNDS * CALLS_A_ROUND));
  for (const caller of callers) await caller.end();
  const [ours, onSqlite, onPostgres] = times.map(median);
  return [
    ratioRow("a warm `execute_code` through NATS", ours, "one machine, SQLite", onSqlite, 3),
    ratioRow("the same", ours, "one machine, PostgreSQL", onPostgres, 3),
    ...Object.keys(parts).map((name, index) => plainRow(`CPU for that call in ${name}`, cpu[index], "ms")),
  ];
}

async function listingAndPlacing(owner, neighbour) {
  const listing = async (call) =>
    median(await repeat(60, () => timed(() => call("session_list", { page_size: 20 }))));
  const starts = await repeat(9, async () => {
    let session_id;
    const ms = await timed(async () => ({ session_id } = await owner("session_start")));
    await owner("session_stop", { session_id });
    return ms;
  });
  return {
    "`session_list`, 20 rows, in the workspace that has them all": await listing(owner),
    "`session_list` in a workspace that has two": await listing(neighbour),
    "`session_start` by the person who has them all": median(starts),
  };
}

try {
  const cluster = newClusterSettings(services.addresses);
  const url = cluster.SESSIONWELL_DATABASE_URL;
  const number = (query) => Number(psql(url, query));
  const startDevice = (name) => start(envOf(name, { ...cluster, SESSIONWELL_DEVICE_NAME: name }), "device");
  const front = await start(envOf("front", cluster), "serve", "--port", "0");
  const first = await startDevice("first");
  const [owner, neighbour] = await Promise.all([
    servers.member(front, "owner"),
    servers.member(front, "neighbour"),
  ]);
  const rows = await warmCalls(owner, front, first);

  await repeat(2, () => newSession(neighbour));
  const [model, ...sleepers] = await repeat(SAMPLE_SESSIONS, () => newSession(owner));
  await sleep(3000);
  const sessions = SAMPLE_SESSIONS + 2;
  rows.push(
    plainRow(
      "memory (PSS) of a live, idle Python session",
      pssMb(sessionProcesses(first.env.SESSIONWELL_HOME)) / sessions,
      "MB",
    ),
  );
  await first.stop();
  const inS3 = number("select sum(bytes) from blobs where hash in (select hash from blob_refs)") / sessions;
  const blobs = number("select count(distinct hash) from blob_refs") / sessions;
  // A copy has no blobs of its own, so these rows are weighed as they are, and doubled for their indexes.
  const blobRows =
    (2 *
      number(
        "select (select sum(pg_column_size(r)) from blob_refs r) + (select sum(pg_column_size(b)) from blobs b where hash in (select hash from blob_refs))",
      )) /
    sessions;

  await startDevice("second");
  const wakes = [];
  for (const session_id of sleepers) {
    wakes.push(await timed(() => owner("execute_code", { session_id, code: "assert len(rows) == 1000" })));
    await owner("session_stop", { session_id });
  }
  rows.push(plainRow("waking it on another device, to the first result", median(wakes), "ms"));

  copyHibernated(url, model, 1, FEW);
  await listingAndPlacing(owner, neighbour);
  const few = await listingAndPlacing(owner, neighbour);
  copyHibernated(url, model, FEW + 1, MANY);
  const many = await listingAndPlacing(owner, neighbour);
  const ownRows =
    number("select pg_total_relation_size('sessions') + pg_total_relation_size('placements')") / MANY;
  console.log("Many machines: a front end, a device, NATS, PostgreSQL and S3, all on this machine\n");
  printTable([
    ...rows,
    plainRow("a hibernated one in PostgreSQL, with indexes", (ownRows + blobRows) / 1024, "KB"),
    plainRow("and in S3", inS3 / 1024, "KB"),
    plainRow("which is", blobs, "objects"),
    ...Object.keys(few).map((what) =>
      ratioRow(`100,000 hibernated: ${what}`, many[what], "1,000", few[what], LEVEL),
    ),
  ]);
} finally {
  await servers.end();
  await services.dispose();
  rmSync(root, { recursive: true, force: true });
}
