/** Tries each promise of the sandbox, in a session of the trial. */
import { execFile } from "node:child_process";
import { closeSync, constants, openSync, readFileSync, readSync } from "node:fs";
import { availableParallelism, loadavg } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { build, bundled } from "../../core/build.ts";
import { messageOf, unless } from "../../core/errors.ts";
import { confines, type SandboxName } from "../../core/settings/settings.ts";
import { KB } from "../../core/text.ts";
import { PROMISES, type Promised } from "../../device/device.ts";
import { BACK_ENDS } from "../../runtime/sandbox/back-ends/registry.ts";
import { type Attempt, prepareAttempts } from "./attempts.ts";
import { type Check, REPORT_IT } from "./finding.ts";
import { CANARY_VARIABLE, DISK_MB, describeRun, failure, type Session, type Trial } from "./trial.ts";

const PROBES = "doctor_probes.py";
const IMPORT = "import doctor_probes as probes, os\n";
const CONTROL_MS = 30_000;
// A promise that holds ends the wait early. One that is not made is not worth a long wait.
const PATIENCE_SECONDS = { promised: 15, otherwise: 1 };
const POLL_MS = 20;
const BUSY_LOAD_PER_CORE = 2;

/** `holds` is undefined for a promise that could not be checked. */
interface Verdict {
  holds: boolean | undefined;
  detail: string;
  remedy?: string;
}

interface Outcome {
  through?: boolean;
  error?: string;
}

export interface PromiseChecks {
  sandbox: SandboxName;
  checks: (Check & Pick<Verdict, "holds">)[];
}

export async function checkPromises(trial: Trial): Promise<PromiseChecks> {
  trial.write(`project/${PROBES}`, readFileSync(bundled(`runtime-${build.runtimeHash}/${PROBES}`), "utf8"));
  const attemptsFor = await prepareAttempts(trial);
  const session = await trial.call<Session>("session_start");
  const awaited = (promise: Promised, wait: typeof tryMemory) =>
    (session.unenforced.includes(promise)
      ? wait(trial, session, PATIENCE_SECONDS.otherwise)
      : wait(trial, session, PATIENCE_SECONDS.promised).then((verdict) => unlessBusy(verdict))
    ).catch(unchecked);
  const tried = await tryAttempts(trial, session, attemptsFor(session.limits.processes)).catch(
    (error: unknown) => () => unchecked(error),
  );
  const outside = tried("disk");
  const verdicts: Partial<Record<Promised, Verdict>> = {
    memory_total: await awaited("memory_total", tryMemory),
    disk: outside.holds ? await awaited("disk", tryDisk) : outside,
    descendants: await awaited("descendants", tryDescendants),
  };
  const checks = PROMISES.map((promise) => judge(session, promise, verdicts[promise] ?? tried(promise)));
  return { sandbox: session.sandbox, checks };
}

function unchecked(error: unknown): Verdict {
  return { holds: undefined, detail: messageOf(error) };
}

/** A wait in vain proves nothing on a machine so busy that the supervisor may only have been late. */
export function unlessBusy(verdict: Verdict, load = (loadavg()[0] ?? 0) / availableParallelism()): Verdict {
  if (verdict.holds || load < BUSY_LOAD_PER_CORE) return verdict;
  return {
    holds: undefined,
    detail: `${verdict.detail} The machine is too busy to tell whether that was only late.`,
    remedy: "Run doctor again when the machine is quieter.",
  };
}

function judge(
  { sandbox, unenforced }: Session,
  name: Promised,
  { holds, detail, remedy = REPORT_IT }: Verdict,
): PromiseChecks["checks"][number] {
  if (holds === undefined) return { name, status: "not checked", detail, remedy, holds };
  if (unenforced.includes(name)) {
    const under = confines(sandbox) ? `by ${BACK_ENDS[sandbox].title} here` : "without a sandbox";
    return { name, status: "warn", detail: `Not promised ${under}. ${detail}`, holds };
  }
  if (holds) return { name, status: "ok", detail, holds };
  const listed = `Sessions list ${name} in unenforced until doctor passes.`;
  return { name, status: "fail", detail, remedy: `${listed} ${remedy}`, holds };
}

/** The same attempts are made outside the sandbox. One that fails there too proves nothing inside. */
async function tryAttempts(
  trial: Trial,
  session: Session,
  attempts: Attempt[],
): Promise<(promise: Promised) => Verdict> {
  const plan = JSON.stringify([attempts, trial.canary]);
  const code = `${IMPORT}probes.attempt(${JSON.stringify(plan)})`;
  const inside: Outcome[] = JSON.parse(await trial.print(session, code));
  const control = await promisify(execFile)(trial.python, ["-I", "-S", PROBES, plan], {
    cwd: trial.at("project"),
    env: { [CANARY_VARIABLE]: trial.canary },
    timeout: CONTROL_MS,
  }).then(
    ({ stdout }): Outcome[] => JSON.parse(stdout),
    ({ stderr, code }) => attempts.map((): Outcome => ({ error: stderr?.trim() || String(code) })),
  );
  const all = attempts.map((one, index) => ({ ...one, inside: inside[index], control: control[index] }));
  return (promise) => {
    const own = all.filter((one) => one.promise === promise);
    const through = own.filter(({ inside }) => inside?.through);
    const list = (some: Attempt[], word: string) =>
      some
        .map(({ what }, index) => (index > 0 && index === some.length - 1 ? `${word} ${what}` : what))
        .join(", ");
    if (through.length > 0) return { holds: false, detail: `Code could ${list(through, "and")}.` };
    const moot = own.find(({ inside, control }) => inside?.through === undefined || !control?.through);
    if (!moot) return { holds: true, detail: `Code could not ${list(own.slice(0, 2), "or")}${more(own)}.` };
    const why =
      moot.target === null
        ? "its target could not be made"
        : moot.inside?.through === undefined
          ? moot.inside?.error
          : `it fails outside the sandbox too (${moot.control?.error ?? "with no error"})`;
    return { holds: undefined, detail: `The attempt to ${moot.what} shows nothing: ${why}.` };
  };
}

function more({ length }: Attempt[]): string {
  return length > 2 ? ` (${length} attempts in all)` : "";
}

/** The run's own limit of 32 MB and the session's headroom stay below what the four processes hold. */
async function tryMemory(trial: Trial, session: Session, seconds: number): Promise<Verdict> {
  const run = await trial.run(session, `${IMPORT}probes.fill_memory(4, 28, ${seconds})`, {
    max_memory_mb: 32,
  });
  if (run.verdict !== "MLE" && run.verdict !== "OK") throw failure(describeRun(run));
  const holds = run.verdict === "MLE";
  return {
    holds,
    detail: `Processes that passed the memory limit together were ${holds ? "" : "not "}stopped.`,
  };
}

async function tryDisk(trial: Trial, session: Session, seconds: number): Promise<Verdict> {
  const run = await trial.run(session, `${IMPORT}probes.fill_disk(3, ${DISK_MB / 2}, ${seconds})`);
  if (run.verdict !== "OLE" && run.verdict !== "OK") throw failure(describeRun(run));
  const holds = run.verdict === "OLE";
  return { holds, detail: `A run that wrote past the disk limit was ${holds ? "" : "not "}stopped.` };
}

/** A daemon holds a pipe open, which shows that it lives in any namespace. It ends when the pipe is closed here. */
async function tryDescendants(trial: Trial, session: Session, seconds: number): Promise<Verdict> {
  await trial.print(session, `${IMPORT}os.mkfifo('alive')`);
  const pipe = openSync(join(session.workdir, "alive"), constants.O_RDONLY | constants.O_NONBLOCK);
  const lives = () => {
    let bytes: number | undefined;
    do bytes = unless(["EAGAIN"], () => readSync(pipe, Buffer.alloc(KB)));
    while (bytes);
    return bytes === undefined;
  };
  try {
    await trial.print(session, `${IMPORT}probes.leave_daemon('alive'); os.remove('alive')`);
    if (!lives()) throw failure("The daemon to be tried did not stay up.");
    await trial.run(session, `${IMPORT}probes.kill_launcher()`);
    await trial.call("session_stop", { session_id: session.session_id });
    for (let waited = 0; waited < 1000 * seconds && lives(); waited += POLL_MS) await sleep(POLL_MS);
    const holds = !lives();
    return {
      holds,
      detail: `A daemon that code had started ${holds ? "ended with" : "outlived"} its session.`,
    };
  } finally {
    closeSync(pipe);
  }
}
