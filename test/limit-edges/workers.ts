import { createServer } from "node:net";
import { onTestFinished, vi } from "vitest";
import { GrantStore } from "../../src/runtime/grants/grant-store.ts";
import { Journal } from "../../src/runtime/supervisor/journal.ts";
import { Recovery } from "../../src/runtime/supervisor/recovery.ts";
import { Saver } from "../../src/runtime/supervisor/saver.ts";
import { Worker } from "../../src/runtime/supervisor/worker.ts";
import { scratchFolder } from "../support/folders.ts";
import { listening } from "../support/services.ts";
import { containing, MB, OK, outcomeOf, several, stopTheClock } from "./rig.ts";

const LINE = "| a line from a worker | 32 MB, 64 levels deep, 2,000,000 values |";
const SAVING =
  "| time to save a worker's variables | 30 s for a checkpoint; 10 minutes for hibernation or a snapshot |";
const [TAKEN, KILLED] = [
  { last: "request", isAnswered: true },
  { last: "kill", isAnswered: false },
];

/** These give `fields` a further one, which takes the whole to that bound. */
export const JSON_BOUNDS = [
  [
    "bytes",
    32 * MB,
    (fields, bytes) => ({ ...fields, x: "x".repeat(bytes - JSON.stringify({ ...fields, x: "" }).length) }),
  ],
  [
    "levels",
    64,
    (fields, levels) => ({
      ...fields,
      x: Array(levels - 2)
        .fill()
        .reduce((inner) => [inner], []),
    }),
  ],
  ["values", 2_000_000, (fields, values) => ({ ...fields, x: Array(values - valuesIn(fields) - 1).fill(0) })],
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
  const workers = { names: ["python3"], find: () => ({ ask, nudge() {} }) };
  const checkpoints = {
    withTransfer: (work) => work({}),
    store: () => "new",
    remove() {},
    contents: () => ({}),
  };
  const saver = new Saver({ disk_mb: 1 }, workers, journal, checkpoints, { describe() {} });
  const outcome = outcomeOf(() => saver[how]());
  await vi.advanceTimersByTimeAsync(ms);
  return { ...(await outcome), hasNew: journal.workers.get("python3").checkpoint === "new" };
}

const savingCase = (how, most) => ({
  name: `ms of ${how}`,
  says: SAVING,
  probe: (ms) => saved(ms, how),
  under: [most - 1, { ...OK, hasNew: true }],
  over: [most + 1, { code: "timeout", message: containing(`more than ${most / 1000} s`), hasNew: false }],
});

export const ON_WORKERS = [
  ...JSON_BOUNDS.map(([unit, most, padded]) => ({
    name: `${unit} of a worker's line`,
    says: LINE,
    probe: (amount) => heard(padded({ id: 1 }, amount)),
    under: [most, TAKEN],
    over: [most + 1, KILLED],
  })),
  savingCase("checkpoint", 30_000),
  savingCase("saveInFull", 600_000),
  {
    name: "lost runs",
    says: "| `lost_runs` in `recovered` | the last 20 |",
    async probe(count) {
      const journal = new Journal(scratchFolder());
      journal.setWorker("python3", { sinceRun: 0 });
      for (let number = 1; number <= count; number++)
        journal.runs.set(number, { id: number, number, language: "python3", output: {}, outcome: {} });
      const recovery = new Recovery(journal, { start() {} }, { summaryOf() {} }, { resume() {} });
      await recovery.workerFor("python3", count + 1);
      return recovery.untold("python3");
    },
    under: [20, { lost_runs: several(20, (at) => at + 1), lost_run_count: 20 }],
    over: [21, { lost_runs: several(20, (at) => at + 2), lost_run_count: 21 }],
  },
  {
    name: "connections to a granted service",
    says: "| open connections to one granted service | 256 |",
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
    under: [256, { result: "256" }],
    over: [257, { result: "256" }],
  },
];
