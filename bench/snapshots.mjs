import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  boundRow,
  median,
  peakMb,
  printTable,
  python,
  ratioRow,
  repeat,
  timed,
  withServer,
} from "./support.mjs";

const MB = 2 ** 20;
const ROUNDS = 3;

/** 5,000 source files of about 4 KB, 100 MB of random bytes and 100 MB of CSV, for each unit of `scale`. */
const makeTree = (scale) => `
def make_tree():
    import os, random
    rng = random.Random(1)
    words = [f"{verb}_{noun}" for verb in "get set read find make".split() for noun in "user row file page key".split()]
    for n in range(${5000 * scale}):
        os.makedirs(f"src/{n // 50}", exist_ok=True)
        lines = (f"    {a} = {b}({rng.getrandbits(20)})\\n" for a, b in zip(rng.choices(words, k=120), rng.choices(words, k=120)))
        with open(f"src/{n // 50}/m{n}.py", "w") as file: file.write(f"def main_{n}():\\n" + "".join(lines))
    rows = "".join(f"@,{rng.choice(words)},{rng.random():.6f},{rng.getrandbits(24)}\\n" for _ in range(40_000))
    for part in range(${scale}):
        with open(f"random{part}.bin", "wb") as noise, open(f"table{part}.csv", "w") as table:
            for mb in range(100):
                noise.write(rng.randbytes(2**20))
                table.write(rows.replace("@", str(part * 100 + mb))[: 2**20])
    os.sync()
make_tree()
del make_tree`;

// A stop would keep these files as a patch for the project, which takes longer than all that is measured.
const REMOVE_TREE = "!rm -r src random*.bin table*.csv";
const MAKE_ARRAY = "import numpy as np\narray = np.random.default_rng(1).random(200 * 2**20 // 8)";
const PEAK_MB = 'int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024';

function bytesUnder(folder) {
  return readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);
}

/** What a process has had to fetch from the disk, because the page cache lacked it. */
function fetchedMb(pid) {
  return Number(/^read_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]) / MB;
}

function measureFiles(scale) {
  return withServer(async ({ call, run, root, env, pid }) => {
    const { session_id, workdir } = await call("session_start");
    await run(session_id, makeTree(scale));
    const resticEnv = { ...env, RESTIC_REPOSITORY: join(root, "restic"), RESTIC_PASSWORD: "bench" };
    const restic = (...args) => execFileSync("restic", ["--quiet", ...args], { env: resticEnv });
    const stored = () =>
      bytesUnder(join(env.SESSIONWELL_HOME, "blobs")) + bytesUnder(join(env.SESSIONWELL_HOME, "snapshots"));
    const both = async () => ({
      ours: await timed(() => call("session_snapshot", { session_id })),
      restic: await timed(() => restic("backup", workdir)),
    });
    restic("init");
    const first = await both();
    const before = stored();
    await run(session_id, 'with open("src/7/m350.py", "a") as file: file.write("# changed\\n")');
    const fetchedBefore = fetchedMb(pid);
    const again = await both();
    const addedMb = (stored() - before) / MB;
    const round = { first, again, addedMb, fetchedMb: fetchedMb(pid) - fetchedBefore, peakMb: peakMb(pid) };
    await run(session_id, REMOVE_TREE);
    return round;
  });
}

function measureArray() {
  return withServer(async ({ call, run, root, env }) => {
    const { session_id } = await call("session_start");
    await run(session_id, MAKE_ARRAY);
    let fork;
    const ours = await timed(async () => {
      const { snapshot_id } = await call("session_snapshot", { session_id });
      fork = await call("session_snapshot", { action: "restore", snapshot_id });
    });
    const peaks = await repeat(2, async (at) =>
      Number(await run([session_id, fork.session_id][at], PEAK_MB)),
    );
    assert.equal(await run(fork.session_id, "array.sum()"), await run(session_id, "array.sum()"));

    const inPython = (code) =>
      execFileSync(python, ["-c", code, join(root, "array.pickle")], { env, encoding: "utf8" });
    const dumpMs = inPython(`${MAKE_ARRAY}
import os, pickle, sys, time
began = time.perf_counter()
with open(sys.argv[1], "wb") as file: pickle.dump(array, file, 5); file.flush(); os.fsync(file.fileno())
print((time.perf_counter() - began) * 1000)`);
    const loadMs = await timed(() => inPython('import pickle, sys; pickle.load(open(sys.argv[1], "rb"))'));
    return { ours, pickle: Number(dumpMs) + loadMs, peakMb: Math.max(...peaks) };
  });
}

function measureCheckpoints() {
  return withServer(async ({ call, run }) => {
    const [{ session_id: saved }, { session_id: steady }] = await repeat(2, () => call("session_start"));
    const calls = (session_id, count) => repeat(count, () => timed(() => run(session_id, "rows[0]")));
    for (const session_id of [saved, steady])
      await run(session_id, 'rows = [{"n": n} for n in range(100_000)]');
    await repeat(2, (at) => calls([saved, steady][at], 2000));
    // Both sessions pause alike. Only one is left alone for long enough to checkpoint.
    const rounds = await repeat(20, async (round) => {
      await repeat(10, () => sleep(100).then(() => calls(steady, 1)));
      const order = round % 2 ? [saved, steady] : [steady, saved];
      const times = await repeat(2, (at) => calls(order[at], 100));
      return { saved: times[order.indexOf(saved)], steady: times[order.indexOf(steady)] };
    });
    assert.ok((await call("session_inspect", { session_id: saved })).checkpoint_at);
    await call("session_stop", { session_id: steady });

    const { workdir, session_id } = await call("session_start");
    await run(
      session_id,
      "import numpy as np, pandas as pd\nrows = [0]\nframe = pd.DataFrame(np.random.default_rng(1).random((2**24, 8)))",
    );
    const temp = join(workdir, "../tmp");
    // A worker's transfer folder is there for as long as it saves.
    const isSaving = () => readdirSync(temp).some((name) => name.startsWith(".sessionwell-"));
    const during = await repeat(9, async (round) => {
      while (isSaving()) await sleep(1);
      while (!isSaving()) await sleep(1);
      await sleep(round * 30);
      return (await calls(session_id, 1))[0];
    });
    const of = (name) => median(rounds.flatMap((round) => round[name]));
    return { saved: of("saved"), steady: of("steady"), slowestDuring: Math.max(...during) };
  });
}

const files = await repeat(ROUNDS, () => measureFiles(1));
const tenfold = await measureFiles(10);
const arrays = await repeat(ROUNDS, measureArray);
const checkpoints = await measureCheckpoints();
const of = (rounds, pick) => median(rounds.map(pick));
const restic = execFileSync("restic", ["version"], { encoding: "utf8" }).split(" ", 2).join(" ");
const [first, again] = [of(files, (round) => round.first.ours), of(files, (round) => round.again.ours)];
console.log("Snapshots\n");
printTable([
  ratioRow(
    "first snapshot",
    first,
    restic,
    of(files, (round) => round.first.restic),
    1 / 2,
  ),
  ratioRow(
    "after one small change",
    again,
    restic,
    of(files, (round) => round.again.restic),
    1 / 5,
  ),
  boundRow(
    "stored for that change",
    of(files, (round) => round.addedMb),
    1,
    "MB",
  ),
  ratioRow("first snapshot, ten times the size", tenfold.first.ours, "the usual size", first, 10),
  ratioRow("the same", tenfold.first.ours, restic, tenfold.first.restic, 1 / 2),
  ratioRow("after one small change, ten times the size", tenfold.again.ours, "the usual size", again, 10),
  ratioRow(
    "the server's peak memory, ten times the size",
    tenfold.peakMb,
    "the usual size",
    of(files, (round) => round.peakMb),
    10,
    "MB",
  ),
  ratioRow(
    "a 200 MB array saved and forked",
    of(arrays, (round) => round.ours),
    "pickle",
    of(arrays, (round) => round.pickle),
    4,
  ),
  boundRow(
    "a worker's peak memory meanwhile",
    of(arrays, (round) => round.peakMb),
    400,
    "MB",
  ),
  ratioRow("warm call, with checkpoints", checkpoints.saved, "without", checkpoints.steady, 1.1),
  boundRow("slowest of 9 calls during the checkpoint of a 1 GB frame", checkpoints.slowestDuring, 100, "ms"),
]);
const fetched = [of(files, (round) => round.fetchedMb), tenfold.fetchedMb].map(Math.round);
console.log(
  `\nThe save after the change fetched ${fetched[0]} MB from the disk, and ${fetched[1]} MB at ten times the size.`,
);
