import { existsSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { blocked, containing, KB, MB } from "./rig.ts";

const FINE = { verdict: "OK" };
const MOST_PROCESSES = Math.max(LIMITS.processes.least, LIMITS.processes.perCore * availableParallelism());

/** A sampled limit needs time: two samples to show that nothing happens, or as long as it takes. */
const linger = (isOver) => `time.sleep(${isOver ? 30 : 0.6})`;

/** Takes the interpreter to `mb`, by that figure of its status. */
const growTo = (mb, figure) => `import re
used = int(re.search(r"${figure}:\\s+(\\d+)", open("/proc/self/status").read())[1]) * ${KB}
len(bytes(${mb * MB} - used))`;

const print = (bytes) => `import sys
for _ in range(${Math.floor(bytes / (64 * KB))}): print("x" * 65535)
n = sys.stdout.write("x" * ${bytes % (64 * KB)})`;

export const ON_RUNNING_CODE = [
  {
    name: "CPU seconds, of 0.5",
    requires: ["linux"],
    probe: async (seconds, rig) =>
      (await rig.newSession()).run(
        `import time
end = time.process_time() + ${seconds}
while time.process_time() < end: pass
${linger(seconds > 0.5)}`,
        { max_cpu: 0.5 },
      ),
    under: [0.38, FINE],
    over: [0.55, blocked("TLE", "0.5 CPU seconds")],
  },
  {
    name: "MB of memory, of a session's 200",
    requires: ["linux"],
    probe: (mb, rig) => rig.run(growTo(mb, "VmData")),
    under: [198, FINE],
    over: [202, blocked("MLE", "200 MB")],
  },
  {
    name: "MB of memory, of a run's 100",
    requires: ["linux"],
    probe: (mb, rig) => rig.run(growTo(mb, "RssAnon"), { max_memory_mb: 100 }),
    under: [98, FINE],
    over: [102, blocked("MLE", "100 MB")],
  },
  {
    name: "MB by which all processes together pass the memory limit",
    requires: ["linux"],
    async probe(mb, rig) {
      const session = await rig.newSession();
      // The first look waits for the worker. A run in its place would bring a checkpoint, whose fork counts.
      await session.call("session_inspect");
      const { memory_mb: used } = await session.call("session_inspect");
      const size = Math.round(40 + mb - used);
      const code = `import mmap, time
with mmap.mmap(-1, ${size * MB}) as shared:
    for _ in range(${size}): shared.write(b"x" * ${MB})
    ${linger(mb > LIMITS.memoryHeadroomBytes / MB)}`;
      return session.run(code, { max_memory_mb: 40 });
    },
    under: [LIMITS.memoryHeadroomBytes / MB - 6, FINE],
    over: [LIMITS.memoryHeadroomBytes / MB + 6, blocked("MLE", "40 MB")],
  },
  {
    name: "bytes in the workdir and the temp folder, of 16 MB",
    probe: async (bytes, rig) =>
      (await rig.newSession()).run(`import os
for folder in ".", os.environ["TMPDIR"]:
    with open(folder + "/half", "wb") as file: file.write(b"x" * ${bytes / 2})`),
    // Folders take some blocks too.
    under: [16 * MB - 64 * KB, FINE],
    over: [16 * MB + 64 * KB, blocked("OLE", "16 MB")],
  },
  {
    name: "bytes of a run's output",
    async probe(bytes, rig) {
      const session = await rig.newSession();
      const run = await session.run(
        `import time\nkept = 42\n${print(bytes)}\ntime.sleep(${bytes > LIMITS.outputMb * MB ? 30 : 0})`,
      );
      return { ...run, kept: await session.value("kept") };
    },
    under: [LIMITS.outputMb * MB, FINE],
    over: [
      LIMITS.outputMb * MB + 1,
      { ...blocked("OLE", `the output limit of ${LIMITS.outputMb} MB`), output_truncated: true, kept: "42" },
    ],
  },
  {
    name: "bytes of output between two runs",
    async probe(bytes, rig) {
      const session = await rig.newSession();
      const child = `import os, time
while not os.path.exists("go"): time.sleep(0.01)
${print(bytes)}
open("done", "w")`;
      await session.value(
        `import subprocess, sys; subprocess.Popen([sys.executable, "-c", ${JSON.stringify(child)}]).pid`,
      );
      writeFileSync(join(session.workdir, "go"), "");
      await expect.poll(() => existsSync(join(session.workdir, "done")), { timeout: 60_000 }).toBe(true);
      return session.run("pass");
    },
    under: [LIMITS.outputMb * MB, { ...FINE, stderr: "" }],
    // What is still in the pipes counts as the next run's.
    over: [(LIMITS.outputMb + 4) * MB, { ...FINE, stderr: containing("between runs was dropped") }],
  },
  {
    name: "processes and threads",
    requires: ["bubblewrap"],
    // The launcher and the worker are two of them.
    probe: async (count, rig) =>
      (await rig.newSession()).run(`import threading, time
threading.stack_size(${64 * KB})
for _ in range(${count - 2}): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
${linger(count > MOST_PROCESSES)}`),
    under: [MOST_PROCESSES, FINE],
    over: [MOST_PROCESSES + 1, blocked("RTE", `${MOST_PROCESSES} processes and threads`)],
  },
];
