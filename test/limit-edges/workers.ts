import { createServer } from "node:net";
import { onTestFinished, vi } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { GrantStore } from "../../src/runtime/grants/grant-store.ts";
import { Journal } from "../../src/runtime/supervisor/journal.ts";
import { Recovery } from "../../src/runtime/supervisor/recovery.ts";
import { Saver } from "../../src/runtime/supervisor/saver.ts";
import { Worker } from "../../src/runtime/supervisor/worker.ts";
import { scratchFolder } from "../support/folders.ts";
import { listening } from "../support/services.ts";
import { containing, OK, outcomeOf, several, stopTheClock } from "./rig.ts";

const [TAKEN, KILLED] = [
  { last: "request", isAnswered: true },
  { last: "kill", isAnswered: false },
];

/** Each bound on untrusted JSON, with a function that pads `fields` to an amount of its unit. */
export const jsonBounds = (mostBytes) => [
  [
    "bytes",
    mostBytes,
    (fields, bytes) => ({ ...fields, x: "x".repeat(bytes - JSON.stringify({ ...fields, x: "" }).length) }),
  ],
  [
    "levels",
    LIMITS.jsonLevels,
    (fields, levels) => ({
      ...fields,
      x: Array(levels - 2)
        .fill()
        .reduce((inner) => [inner], []),
    }),
  ],
  [
    "values",
    LIMITS.jsonValues,
    (fields, values) => ({ ...fields, x: Array(values - valuesIn(fields) - 1).fill(0) }),
  ],
];

/** An empty list counts as one with a value in it. */
function valuesIn(fields) {
  return JSON.stringify(fields).match(/[[{,]/g).length;
}

async function heard(reply) {
  const sent = [];
  const worker = new Worker({ send: (verb) => sent.push(verb) }, "python3");
  const answer = worker.ask({ op: "run" });
  for (const piece of [JSON.stringify(reply), "\n"]) worker.receive(Buffer.from(piece));
  worker.exited(0, undefined);
  return { last: sent.at(-1), isAnswered: (await answer).reply !== undefined };
}

/** The real saver, with a worker that answers after `ms`. */
async function saved(ms, how) {
  const journal = new Journal(scratchFolder());
  journal.setWorker("python3", { sinceRun: 0 });
  stopTheClock();
  const ask = () => new Promise((resolve) => setTimeout(resolve, ms, { reply: { variables: [] } }));
  const workers = { names: ["python3"], find: () => ({ ask, interruptGently() {} }) };
  const checkpoints = {
    withTransfer: (work) => work({}),
    store: () => "new",
    remove() {},
    contents: () => ({}),
  };
  const saver = new Saver({ disk_mb: 1 }, workers, journal, checkpoints, { describe() {} }, { sync() {} });
  const outcome = outcomeOf(() => saver[how]());
  await vi.advanceTimersByTimeAsync(ms);
  return { ...(await outcome), hasNew: journal.workers.get("python3").checkpoint === "new" };
}

const savingCase = (how, most) => ({
  name: `ms of ${how}`,
  probe: (ms) => saved(ms, how),
  under: [most - 1, { ...OK, hasNew: true }],
  over: [most + 1, { code: "timeout", message: containing(`more than ${most / 1000} s`), hasNew: false }],
});

export const ON_WORKERS = [
  ...jsonBounds(LIMITS.workerLineBytes).map(([unit, most, padded]) => ({
    name: `${unit} of a worker's line`,
    probe: (amount) => heard(padded({ id: 1 }, amount)),
    under: [most, TAKEN],
    over: [most + 1, KILLED],
  })),
  savingCase("checkpoint", LIMITS.checkpoint.mostMs),
  savingCase("saveInFull", LIMITS.fullSave.mostMs),
  {
    name: "lost runs",
    async probe(count) {
      const journal = new Journal(scratchFolder());
      journal.setWorker("python3", { sinceRun: 0 });
      for (let number = 1; number <= count; number++)
        journal.runs.set(number, { id: number, number, language: "python3", output: {}, outcome: {} });
      const recovery = new Recovery(
        journal,
        { start() {} },
        { summaryOf() {} },
        { resume() {} },
        { catchUp() {}, markLost() {} },
      );
      await recovery.workerFor("python3", count + 1);
      return recovery.untold("python3");
    },
    under: [
      LIMITS.lostRuns,
      { lost_runs: several(LIMITS.lostRuns, (at) => at + 1), lost_run_count: LIMITS.lostRuns },
    ],
    over: [
      LIMITS.lostRuns + 1,
      { lost_runs: several(LIMITS.lostRuns, (at) => at + 2), lost_run_count: LIMITS.lostRuns + 1 },
    ],
  },
  {
    name: "connections to a granted service",
    requires: ["bubblewrap"],
    async probe(count, rig) {
      const port = await listening(createServer((socket) => socket.on("error", () => {}).write("!")));
      const grant = { kind: "net", value: `127.0.0.1:${port}`, project: null };
      const grants = new GrantStore((await rig.home()).home);
      await grants.add(grant);
      onTestFinished(() => grants.remove(grant));
      const session = await rig.newSession();
      return session.run(`import socket
def greetings(lines):
    while len(lines) < ${count}:
        lines.append(socket.create_connection(("127.0.0.1", ${port})))
        yield len(lines[-1].recv(1))
sum(greetings([]))`);
    },
    under: [LIMITS.serviceConnections, { result: String(LIMITS.serviceConnections) }],
    over: [LIMITS.serviceConnections + 1, { result: String(LIMITS.serviceConnections) }],
  },
];
