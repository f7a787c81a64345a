import { renameSync } from "node:fs";

export const DAY_MS = 24 * 3600 * 1000;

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
