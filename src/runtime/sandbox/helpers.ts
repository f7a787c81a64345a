/** Runs our Python programs that act on a bubblewrap sandbox from outside, in the namespaces that it made. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { messageOf } from "../../core/errors.ts";
import { WITHOUT_SITE } from "../python/trusted-pythons.ts";
import type { Helpers } from "./back-ends/back-end.ts";

const HELPER_MS = 60_000;

export interface Target extends Helpers {
  /** Bubblewrap's process, and then the launcher's. */
  pids(): number[];
}

export interface HelperOptions {
  args?: string[];
  input?: string;
  /** Gets each socket that the helper hands over, after its number. */
  onSocket?(index: number, socket: unknown): void;
}

type HelperName = "listen_inside.py" | "mount_inside.py";

export const NO_PYTHON = "it needs a Python outside the project, and none was found";

export function helperCommand(name: HelperName, { pythons, runtime, pids }: Target): string[] | undefined {
  const python = pythons.find()?.program;
  const [wrapper = 0, launcher = 0] = pids();
  return python ? [python, ...WITHOUT_SITE, join(runtime, name), `${wrapper}`, `${launcher}`] : undefined;
}

/** Gives the helper's complaint. Undefined means that it worked. */
export async function runHelper(
  name: HelperName,
  target: Target,
  { args = [], input = "", onSocket }: HelperOptions,
): Promise<string | undefined> {
  const [python, ...first] = helperCommand(name, target) ?? [];
  if (!python) return NO_PYTHON;
  const helper = spawn(python, [...first, ...args], {
    cwd: "/",
    env: {},
    stdio: ["pipe", "ignore", "pipe", onSocket ? "ipc" : "ignore"],
    timeout: HELPER_MS,
  });
  helper.on("message", (index, socket) => onSocket?.(Number(index), socket));
  helper.stdin?.on("error", () => {}).end(input);
  return complaintOf(helper).catch(messageOf);
}

async function complaintOf(helper: ChildProcess): Promise<string | undefined> {
  const [parts = [], [status]] = await Promise.all([helper.stderr?.toArray(), once(helper, "close")]);
  const said = Buffer.concat(parts).toString();
  return status === 0 ? undefined : said.trim().split("\n").at(-1) || "it gave no reason";
}
