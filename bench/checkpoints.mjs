/** What each checkpoint of a large frame writes and computes, on one machine and in a cluster. */
import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { newClusterSettings, startServices } from "../scripts/services/all.mjs";
import { psql } from "../scripts/services/postgres.mjs";
import { proc, sessionProcesses, sum } from "./processes.mjs";
import { Servers } from "./servers.mjs";
import { MAIN, options, plainRow, printTable, ratioRow, temporaryHome, withServer } from "./support.mjs";

const MB = 1e6;
const SIZES_MB = options.megabytes ? [Number(options.megabytes)] : [100, 1000];
const COLUMNS = 10;
const SETTINGS = { SESSIONWELL_MEMORY_MB: "8000" };

/** Both figures include the children that have ended, such as the forks that save. */
function usedBy(pids) {
  const ticks = (pid) => proc(pid, "stat").split(") ").at(-1).split(" ").slice(11, 15).map(Number);
  const written = (pid) => Number(/^write_bytes: (\d+)/m.exec(proc(pid, "io"))?.[1] ?? 0);
  return { cpuMs: 10 * sum(pids.flatMap(ticks)), bytes: sum(pids.map(written)) };
}

function summariesIn(checkpoints) {
  return existsSync(checkpoints)
    ? readdirSync(checkpoints).map((name) => join(checkpoints, name, "summary.json"))
    : [];
}

async function until(isDone) {
  while (!(await isDone())) await sleep(100);
}

/** `s3`, in a cluster, says whether the backup is newer than a time, and how many bytes were ever uploaded. */
async function measure(call, pids, megabytes, s3) {
  const { session_id, workdir } = await call("session_start");
  // Asking the session would add to its CPU time.
  const folder = join(workdir, "../checkpoints");
  const savedAfter = (time) =>
    summariesIn(folder).some(
      (path) => statSync(path, { throwIfNoEntry: false })?.mtime.toISOString() >= time,
    );
  async function costOf(code) {
    const [before, uploaded] = [usedBy(pids()), s3?.bytes()];
    let report = await call("execute_code", { session_id, code });
    while (report.state === "running")
      report = await call("run_inspect", { run_id: report.run_id, wait: 30 });
    const [ranAt, ran] = [new Date().toISOString(), usedBy(pids())];
    await until(() => savedAfter(ranAt));
    const savedAt = new Date(Date.now() - 100).toISOString();
    if (s3) await until(() => s3.hasBackup(session_id, savedAt));
    const after = usedBy(pids());
    return {
      bytes: after.bytes - before.bytes,
      cpuMs: after.cpuMs - ran.cpuMs,
      s3: s3 && s3.bytes() - uploaded,
    };
  }
  const column = megabytes / COLUMNS;
  await costOf("import numpy as np, pandas as pd; rng = np.random.default_rng(1)");
  const steps = [
    [
      "making it",
      `frame = pd.DataFrame({f"c{at}": rng.random(${(column * MB) / 8}) for at in range(${COLUMNS})})`,
      ["the frame", megabytes],
    ],
    ["a run that reads it", "float(frame.c1.sum())", ["the frame", megabytes, 0.02]],
    ["adding a column", 'frame["new"] = frame.c1 * 2', ["the column", column, 2]],
  ];
  const rows = [];
  for (const [what, code, beside] of steps) {
    const cost = await costOf(code);
    const lead = `a frame of ${megabytes} MB, after ${what}`;
    rows.push(ratioRow(`${lead}: written to disk`, cost.bytes / MB, beside[0], beside[1], beside[2], "MB"));
    if (s3) rows.push(ratioRow("sent to S3", cost.s3 / MB, beside[0], beside[1], beside[2], "MB"));
    rows.push(plainRow("CPU time", cost.cpuMs, "ms"));
  }
  await call("session_stop", { session_id });
  return rows;
}

async function onOneMachine() {
  const rows = [];
  await withServer(async ({ call, env, pid }) => {
    const pids = () => [pid, ...sessionProcesses(env.SESSIONWELL_HOME)];
    for (const megabytes of SIZES_MB) rows.push(...(await measure(call, pids, megabytes)));
  }, SETTINGS);
  return rows;
}

async function inCluster() {
  const { root, env: plain } = temporaryHome({ ...SETTINGS, SESSIONWELL_PERSON_MEMORY_MB: "16000" });
  const services = await startServices();
  const servers = new Servers(root);
  try {
    const cluster = newClusterSettings(services.addresses);
    const ask = (query) => String(psql(cluster.SESSIONWELL_DATABASE_URL, query)).trim();
    const envOf = (name) => ({ ...plain, ...cluster, SESSIONWELL_HOME: join(root, name) });
    const front = await servers.start(envOf("front"), MAIN, "serve", "--port", "0");
    const device = await servers.start(envOf("device"), MAIN, "device");
    const call = await servers.member(front, "owner");
    const s3 = {
      // No blob is collected while this runs.
      bytes: () => Number(ask("select coalesce(sum(bytes), 0) from blobs where stored = 1")),
      hasBackup(sessionId, since) {
        const backup = ask(`select checkpoint from placements where session_id = '${sessionId}'`);
        return backup !== "" && JSON.parse(backup).at >= since;
      },
    };
    const pids = () => [front.pid, device.pid, ...sessionProcesses(join(root, "device"))];
    const rows = [];
    for (const megabytes of SIZES_MB) rows.push(...(await measure(call, pids, megabytes, s3)));
    return rows;
  } finally {
    await servers.end();
    await services.dispose();
    rmSync(root, { recursive: true, force: true });
  }
}

console.log("Checkpoints on one machine: all of Sessionwell's processes together\n");
printTable(await onOneMachine());
console.log("Checkpoints in a cluster, with the backup that follows each\n");
printTable(await inCluster());
