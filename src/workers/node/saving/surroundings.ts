/** The current folder, the environment and the umask, as cells changed them, and what cells have running. */
import { readdirSync, realpathSync } from "node:fs";
import process from "node:process";
import { attempt, messageOf, unless } from "../../../core/errors.ts";
import type { GrantNotice } from "../../protocol.ts";
import { runningKinds } from "./background.ts";
import type { Surroundings } from "./format.ts";

const FIRST_ENVIRONMENT = { ...process.env };
const FIRST_UMASK = process.umask();

const RUNNING: [resource: string, name: string, reason: string][] = [
  ["Timeout", "timers", "a pending timer cannot be saved"],
  ["TCPServerWrap", "servers", "a listening server cannot be saved"],
];

export function takeGrant({ variables, hasNewMounts }: GrantNotice): void {
  for (const environment of [process.env, FIRST_ENVIRONMENT]) Object.assign(environment, variables);
  if (hasNewMounts) attempt(() => process.chdir(realpathSync.native(".")));
}

/** What cells have running. It is reported even if no variable holds it. */
export function workInProgress(): [name: string, reason: string][] {
  const active = runningKinds();
  const running = RUNNING.filter(([resource]) => active.includes(resource));
  return [
    ...running.map(([, name, reason]): [string, string] => [`running ${name}`, reason]),
    ...measuring(),
  ];
}

/** Node keeps these out of a survey's reach, and their times mean nothing to another process. */
function measuring(): [name: string, reason: string][] {
  const found: [string, string][] = [];
  const output = process.getBuiltinModule("console");
  const tables = Reflect.ownKeys(output).filter((key) =>
    /^(_times|Symbol\((counts|kTimes)\))$/.test(String(key)),
  );
  if (tables.some((key) => Reflect.get(output, key)?.size > 0))
    found.push(["module node:console", "what console.time and console.count have noted cannot be saved"]);
  // Asking would load the code for marks, and none exists before that is loaded.
  if (Reflect.get(process, "moduleLoadList").includes("NativeModule internal/perf/usertiming")) {
    const { performance } = process.getBuiltinModule("perf_hooks");
    if (performance.getEntries().some(({ entryType }) => entryType === "mark"))
      found.push(["module node:perf_hooks", "the marks of performance.mark cannot be saved"]);
  }
  return found;
}

export function readSurroundings(workdir: string): Surroundings {
  const changed = Object.entries(process.env).filter(([name, value]) => FIRST_ENVIRONMENT[name] !== value);
  return {
    temp: FIRST_ENVIRONMENT.TMPDIR,
    workdirs: [workdir, unless(["ENOENT", "EACCES"], () => realpathSync(workdir)) ?? workdir],
    folder: unless(["ENOENT"], () => process.cwd()),
    changed: Object.fromEntries(changed) as Record<string, string>,
    unset: Object.keys(FIRST_ENVIRONMENT).filter((name) => process.env[name] === undefined),
    umask: process.umask() === FIRST_UMASK ? undefined : process.umask(),
  };
}

/** Makes paths into the old workdir lead into this one. */
export function mover(saved: Surroundings, workdir: string): (text: string) => string {
  const either = saved.workdirs.map((path) => path.replace(/[^\w/]/g, "\\$&")).join("|");
  const oldWorkdir = new RegExp(`(?<![\\w.-])(?:${either})(?![\\w.-])`, "g");
  const moved = valueMover(saved, workdir);
  return (text) => moved(text).replace(oldWorkdir, () => workdir);
}

/** Like `mover`, for the temp folder too. It leaves alone a path that the sandbox links to its new place. */
export function valueMover(saved: Surroundings, workdir: string): (text: string) => string {
  const temp = FIRST_ENVIRONMENT.TMPDIR;
  const places = saved.workdirs.map((old): [string, string] => [old, workdir]);
  // A text that mentions /tmp need not mean the temp folder, unless that folder has the name.
  if (temp && saved.temp === "/tmp")
    for (const name of readdirSync(temp)) places.push([`/tmp/${name}`, `${temp}/${name}`]);
  else if (temp && saved.temp) places.push([saved.temp, temp]);
  const real = (path: string) => attempt(() => realpathSync(path));
  const moves = new Map(places.filter(([old, now]) => old !== now && real(old) !== real(now)));
  if (moves.size === 0) return (text) => text;
  const either = [...moves.keys()].map((path) => path.replace(/[^\w/]/g, "\\$&")).join("|");
  const oldPlace = new RegExp(`(?<![\\w.-])(?:${either})(?![\\w.-])`, "g");
  return (text) => text.replace(oldPlace, (old) => moves.get(old) ?? old);
}

/** Returns what could not be restored. */
export function restoreSurroundings(
  saved: Surroundings,
  moved: (text: string) => string,
): [name: string, reason: string][] {
  if (saved.umask !== undefined) process.umask(saved.umask);
  for (const [name, value] of Object.entries(saved.changed)) process.env[name] = moved(value);
  for (const name of saved.unset) delete process.env[name];
  try {
    if (saved.folder !== undefined) process.chdir(moved(saved.folder));
    return [];
  } catch (error) {
    return [["the current folder", messageOf(error)]];
  }
}
