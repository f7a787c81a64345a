import { renameSync } from "node:fs";

export const DAY_MS = 24 * 3600 * 1000;
/** How often a server with ageable requests looks at them. */
export const LOOK_MS = 100;

/** Shifts Node's wall clock by what a file says at each reading, and passes itself on to supervisors. */
const PRELOAD = `
const processes = require("node:child_process");
const { readFileSync } = require("node:fs");
const [Real, { now }, { spawn }] = [Date, Date, processes];
Real.now = () => now() + Number(readFileSync(__dirname + "/shift", "utf8"));
globalThis.Date = new Proxy(Real, { construct: (_, args, target) => Reflect.construct(Real, args.length ? args : [Real.now()], target) });
processes.spawn = (command, args, options) =>
  String(args).includes("supervisor.cjs")
    ? spawn(command, args, { ...options, env: { ...options.env, NODE_OPTIONS: process.env.NODE_OPTIONS } })
    : spawn(command, args, options);
require("node:module").syncBuiltinESMExports();`;

/** For the servers, commands and supervisors that the world starts from now on. Returns what sets the shift. */
export function shiftableClock(world) {
  const shiftBy = (ms) => renameSync(world.write("clock/next", String(ms)), `${world.root}/clock/shift`);
  shiftBy(0);
  world.env.NODE_OPTIONS = `--require ${world.write("clock/preload.cjs", PRELOAD)}`;
  return shiftBy;
}

/** Node's HTTP server has a clock of its own. Taking time off its limits is the same as moving that on. */
const AGEING = `
const { Server } = require("node:http");
const { readFileSync } = require("node:fs");
const { listen } = Server.prototype;
Server.prototype.listen = function (...args) {
  const { requestTimeout, headersTimeout } = this;
  const left = () => requestTimeout && Math.max(1, requestTimeout - readFileSync(__dirname + "/age", "utf8"));
  Object.defineProperty(this, "requestTimeout", { get: left });
  // Node takes the larger of the two for the whole request's.
  Object.defineProperty(this, "headersTimeout", { get: () => Math.min(headersTimeout, left()) });
  this.connectionsCheckingInterval = ${LOOK_MS};
  return listen.apply(this, args);
};`;

/** For the HTTP servers that the world starts from now on. Returns what makes every unfinished request older. */
export function ageableRequests(world) {
  const ageBy = (ms) => renameSync(world.write("requests/next", String(ms)), `${world.root}/requests/age`);
  ageBy(0);
  world.env.NODE_OPTIONS = `--require ${world.write("requests/preload.cjs", AGEING)}`;
  return ageBy;
}
