// What keeping every run costs: a warm call beside the last build without a history, and a page of a long history.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import {
  median,
  openServer,
  options,
  plainRow,
  printTable,
  ratioRow,
  repeat,
  temporaryHome,
  timed,
  withServer,
} from "./support.mjs";

const CHECKOUT = fileURLToPath(new URL("..", import.meta.url));
const BEFORE_HISTORY = "574cab9";
const LONG = Number(options.calls ?? 50_000);
const SHORT = LONG / 10;
const [WARM_UP, ROUNDS, PAGES] = [500, 3000, 301];

/** The median time of each piece of work. They take turns, so that a busy machine slows them alike. */
async function inTurns(rounds, works) {
  const times = await repeat(rounds, (round) => repeat(works.length, (at) => timed(() => works[at](round))));
  return works.map((_, at) => median(times.map((round) => round[at])));
}

function buildEarlier(folder) {
  mkdirSync(folder);
  const source = execFileSync("git", ["archive", BEFORE_HISTORY], { cwd: CHECKOUT, maxBuffer: 2 ** 28 });
  execFileSync("tar", ["-x", "-C", folder], { input: source });
  symlinkSync(join(CHECKOUT, "node_modules"), join(folder, "node_modules"));
  execFileSync(process.execPath, [join(folder, "scripts/build.mjs")], { cwd: folder });
  return join(folder, "dist/main.js");
}

async function warmCall(ours) {
  const home = temporaryHome();
  const earlier = await openServer(home, buildEarlier(join(home.root, "earlier")));
  const servers = [ours, earlier];
  const ids = await Promise.all(servers.map(async ({ call }) => (await call("session_start")).session_id));
  try {
    const works = servers.map((server, at) => () => server.run(ids[at], "1 + 1"));
    await inTurns(WARM_UP, works);
    const [now, before] = await inTurns(ROUNDS, works);
    return ratioRow("a warm call", now, "before the history", before, 1.15);
  } finally {
    await earlier.call("session_stop", { session_id: ids[1] });
    await earlier.close();
    rmSync(home.root, { recursive: true, force: true });
  }
}

async function sessionWith(call, runs) {
  const { session_id } = await call("session_start");
  const run = (n) => call("execute_code", { session_id, code: `total = ${n}\nprint(total * 2)` });
  const { run_id } = await run(0);
  await repeat(runs - 1, (n) => run(n + 1));
  return { session_id, run_id };
}

async function pages({ call }) {
  const sessions = [await sessionWith(call, LONG), await sessionWith(call, SHORT)];
  const reading = (inputOf) =>
    sessions.map(
      (session) => () => call("session_history", { session_id: session.session_id, ...inputOf(session) }),
    );
  const [long, short] = [LONG, SHORT].map((runs) => `${runs.toLocaleString("en-US")} runs`);
  const row = async (what, inputOf) => {
    await inTurns(PAGES, reading(inputOf));
    const [many, few] = await inTurns(PAGES, reading(inputOf));
    return ratioRow(`${what} at ${long}`, many, `at ${short}`, few, 1.5);
  };
  const [search] = await inTurns(
    3,
    reading(() => ({ query: "no run has this" })),
  );
  return [
    await row("a page of history", () => ({})),
    await row("the oldest run, by its id,", ({ run_id }) => ({ run_id })),
    plainRow(`a search through all ${long}`, search, "ms"),
  ];
}

await withServer(async (server) => printTable([await warmCall(server), ...(await pages(server))]));
