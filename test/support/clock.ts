import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { isAlive } from "./processes.ts";

export const DAY_MS = 24 * 3600 * 1000;
const PATIENCE = { timeout: 60_000, interval: 10 };

/** Replaces a file in one step, since another process may be reading it. */
function put(world, path, value) {
  renameSync(world.write(`${path}.next`, JSON.stringify(value)), join(world.root, path));
}

function get(world, path) {
  const file = join(world.root, path);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8") || "null") : undefined;
}

/** A supervisor is started with a clean environment, so a preloaded script must pass itself on. */
const REACHING_SUPERVISORS = `
const processes = require("node:child_process");
const { spawn } = processes;
processes.spawn = (command, args, options) =>
  String(args).includes("supervisor.cjs")
    ? spawn(command, args, { ...options, env: { ...options.env, NODE_OPTIONS: process.env.NODE_OPTIONS } })
    : spawn(command, args, options);
require("node:module").syncBuiltinESMExports();`;

function preload(world, path, script) {
  world.env.NODE_OPTIONS = `--require ${world.write(path, script)}`;
}

/**
 * The clock that is injected into a supervisor. It runs as usual, and jumps as the session's file of orders says.
 * It jumps only between ticks, so that no save under way runs out of time, and answers once the next tick is done.
 */
const STEERED = `
const fs = require("node:fs");
const [session] = /ses_\\w+/.exec(process.argv[1]?.endsWith("supervisor.cjs") ? process.argv.join() : "") ?? [];
if (session) globalThis[Symbol.for("sessionwell.clock")] = (system) => {
  const path = __dirname + "/" + session;
  const orders = () => (fs.existsSync(path) ? JSON.parse(fs.readFileSync(path)) : { number: 0, awake: 0, asleep: 0 });
  const answer = ({ number }) => fs.writeFileSync(path + ".done", JSON.stringify({ number, pid: process.pid }));
  let [obeyed, ticking] = [orders(), 0];
  const real = performance.now.bind(performance);
  performance.now = () => real() + obeyed.asleep;
  answer(obeyed);
  const { readFileSync } = fs;
  fs.readFileSync = (file, ...rest) =>
    file === "/proc/meminfo" ? "MemTotal: 100 kB\\nMemAvailable: " + (fs.existsSync(path + ".short") ? 1 : 99) : readFileSync(file, ...rest);
  return {
    now: () => system.now() + obeyed.awake,
    next: function next(ms, work) {
      system.next(Math.min(ms, 250), async () => {
        if (ms > 250 && orders().number === obeyed.number) return next(ms - 250, work);
        const before = obeyed;
        if (ticking++ === 0) obeyed = orders();
        const taken = obeyed;
        await work();
        ticking--;
        if (taken.number !== before.number) answer(taken);
      });
    },
  };
};`;

/** Steers the clocks of the supervisors that a world's servers start. Make it before those servers. */
export class SupervisorClocks {
  constructor(world) {
    this.world = world;
    preload(world, "clocks/preload.cjs", STEERED + REACHING_SUPERVISORS);
  }

  /** Moves the session's clock on. Returns once its supervisor has done what was due by then, or has exited. */
  advance(session, ms) {
    return this.order(session, "awake", ms);
  }

  /** Lets the machine sleep and wake again, as it seems to the session's supervisor on a Mac. */
  sleep(session, ms) {
    return this.order(session, "asleep", ms);
  }

  /** From now on, Linux seems short of memory to the session's supervisor. Until then it never does. */
  runShortOfMemory(session) {
    this.world.write(`clocks/${session.id}.short`, "");
  }

  async order(session, kind, ms) {
    const path = `clocks/${session.id}`;
    const earlier = get(this.world, path) ?? { number: 0, awake: 0, asleep: 0 };
    const orders = { ...earlier, number: earlier.number + 1, [kind]: earlier[kind] + ms };
    put(this.world, path, orders);
    await vi.waitUntil(() => {
      const done = get(this.world, `${path}.done`);
      return done && (done.number >= orders.number || !isAlive(done.pid));
    }, PATIENCE);
  }
}

/** Shifts Node's wall clock by what a file says at each reading. */
const SHIFTED = `
const { readFileSync } = require("node:fs");
const [Real, { now }] = [Date, Date];
Real.now = () => now() + Number(readFileSync(__dirname + "/shift", "utf8"));
globalThis.Date = new Proxy(Real, { construct: (_, args, target) => Reflect.construct(Real, args.length ? args : [Real.now()], target) });`;

/** For the servers, commands and supervisors that the world starts from now on. Returns what sets the shift. */
export function shiftableClock(world) {
  const shiftBy = (ms) => put(world, "clock/shift", ms);
  shiftBy(0);
  preload(world, "clock/preload.cjs", SHIFTED + REACHING_SUPERVISORS);
  return shiftBy;
}

/** Node's HTTP server has a clock of its own. Taking time off its limits is the same as moving that on. */
const AGEING = `
const { Server } = require("node:http");
const { readFileSync, writeFileSync } = require("node:fs");
let seen;
function age() {
  const ms = readFileSync(__dirname + "/age", "utf8");
  if (ms !== seen) writeFileSync(__dirname + "/seen", (seen = ms));
  return ms;
}
const { listen } = Server.prototype;
Server.prototype.listen = function (...args) {
  const { requestTimeout, headersTimeout } = this;
  const left = () => requestTimeout && Math.max(1, requestTimeout - age());
  Object.defineProperty(this, "requestTimeout", { get: left });
  // Node takes the larger of the two for the whole request's.
  Object.defineProperty(this, "headersTimeout", { get: () => Math.min(headersTimeout, left()) });
  this.connectionsCheckingInterval = 100;
  return listen.apply(this, args);
};`;

/**
 * For the HTTP server that the world starts next. The returned function makes every unfinished request older,
 * and waits until the server has looked at them.
 */
export function ageableRequests(world) {
  put(world, "requests/age", 0);
  preload(world, "requests/preload.cjs", AGEING);
  return async (ms) => {
    put(world, "requests/age", ms);
    await vi.waitUntil(() => get(world, "requests/seen") === ms, PATIENCE);
  };
}
