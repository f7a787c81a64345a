import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

export const MAIN = fileURLToPath(new URL("../dist/main.js", import.meta.url));

export const { values: options, positionals: chosen } = parseArgs({
  allowPositionals: true,
  options: {
    seconds: { type: "string" },
    calls: { type: "string" },
    megabytes: { type: "string" },
    sandbox: { type: "string" },
    quick: { type: "boolean" },
  },
});

/** The product and its peers use the same interpreter. */
export const python = process.env.SESSIONWELL_TEST_PYTHON;
if (!python) {
  console.error('The benchmarks need their peers. First run: eval "$(.ci/tools --peers)"');
  process.exit(2);
}

export function percentile(values, percent) {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length * percent) / 100)];
}

export const median = (values) => percentile(values, 50);

export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function repeat(times, work) {
  const results = [];
  for (let done = 0; done < times; done++) results.push(await work(done));
  return results;
}

export function temporaryHome(settings = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "sw-bench-")));
  const project = join(root, "project");
  for (const folder of [project, join(root, "user")]) mkdirSync(folder);
  const env = {
    PATH: process.env.PATH,
    HOME: join(root, "user"),
    CLAUDE_CONFIG_DIR: join(root, "claude"),
    SESSIONWELL_HOME: join(root, "state"),
    SESSIONWELL_PYTHON: python,
    SESSIONWELL_SANDBOX: "require",
    ...settings,
  };
  return { root, project, env };
}

/** Starts a server on stdio, and returns a real MCP client that has its list of tools. */
export async function connect(main, { project, env }) {
  const client = new Client({ name: "bench", version: "1" });
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [main, "mcp"], env, cwd: project }),
  );
  await client.listTools();
  return client;
}

/** A new server on that home, with calls that throw when they fail. */
export async function openServer(home, main = MAIN) {
  const client = await connect(main, home);
  async function call(name, input = {}, _meta = undefined) {
    const { structuredContent: result } = await client.callTool({ name, arguments: input, _meta });
    if (!result.ok && !result.success) throw new Error(`${name} failed: ${JSON.stringify(result)}`);
    return result;
  }
  /** The last expression, however long the code takes. */
  async function run(session_id, code) {
    let report = await call("execute_code", { session_id, code });
    while (report.state === "running")
      report = await call("run_inspect", { run_id: report.run_id, wait: 30 });
    return report.result;
  }
  return { call, run, pid: client.transport.pid, close: () => client.close() };
}

/** Runs `work` with a real MCP client on a server in a temporary home, and leaves nothing behind. */
export async function withServer(work, settings = {}) {
  const { root, project, env } = temporaryHome(settings);
  const { call, run, pid, close } = await openServer({ project, env });
  try {
    return await work({ call, run, root, project, env, pid });
  } finally {
    for (const { session_id } of (await call("session_list", { page_size: 200 })).sessions)
      await call("session_stop", { session_id });
    await close();
    rmSync(root, { recursive: true, force: true });
  }
}

/** Taking turns spreads the machine's other load over all sides. Returns each side's times. */
export async function inTurns(rounds, sides) {
  const times = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++)
    for (const [name, side] of Object.entries(sides)) times[name] = times[name].concat(await side());
  return times;
}

export async function print42({ call }, session_id) {
  const result = await call("execute_code", { session_id, code: "print(42)" });
  assert.equal(result.stdout, "42\n");
  return result;
}

export async function newSession(server) {
  const { session_id } = await server.call("session_start");
  await print42(server, session_id);
  return session_id;
}

/** A Python script in this folder that answers each line with a line of JSON. */
export function startPeer(script, env) {
  const child = spawn(python, [fileURLToPath(new URL(script, import.meta.url))], {
    env,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    async ask(line) {
      child.stdin.write(`${line}\n`);
      return JSON.parse((await lines.next()).value);
    },
    close: () => new Promise((resolve) => child.on("close", resolve).stdin.end()),
  };
}

function statusMb(pid, field) {
  return (
    Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024
  );
}

export const peakMb = (pid) => statusMb(pid, "VmHWM");
export const residentMb = (pid) => statusMb(pid, "VmRSS");

export function describeMachine() {
  return `${cpus().length} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GB, Node ${process.version}`;
}

const met = (isMet) => (isMet ? "yes" : "no");
const rounded = (value) => Number(value.toPrecision(3));

/** A row that holds `ours` against `theirs`, with `most` as the target for their ratio. */
export function ratioRow(what, ours, beside, theirs, most, unit = "ms") {
  const ratio = ours / theirs;
  const target = most ? [`at most ${rounded(most)}`, met(ratio <= most)] : ["", ""];
  return [
    what,
    `${rounded(ours)} ${unit}`,
    `${beside}: ${rounded(theirs)} ${unit}`,
    rounded(ratio),
    ...target,
  ];
}

/** The same, where more is better. */
export function floorRow(what, ours, beside, theirs, least, unit) {
  const cells = ratioRow(what, ours, beside, theirs, undefined, unit).slice(0, -2);
  return [...cells, `at least ${rounded(least)}`, met(ours / theirs >= least)];
}

export function boundRow(what, ours, bound, unit) {
  return [what, `${rounded(ours)} ${unit}`, "", "", `under ${bound} ${unit}`, met(ours < bound)];
}

export function countRow(what, count, total, wanted) {
  const target = wanted === undefined ? ["", ""] : [wanted, met(count === wanted)];
  return [what, `${count} of ${total}`, "", "", ...target];
}

export function plainRow(what, ours, unit) {
  return [what, `${rounded(ours)} ${unit}`, "", "", "", ""];
}

export function printTable(rows) {
  const header = ["", "Sessionwell", "beside", "ratio", "target", "met"];
  console.log(
    `${[header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`,
  );
}
