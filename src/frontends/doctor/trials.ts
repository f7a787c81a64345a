/** The checks that run in a trial: all of them for `doctor`, and the quick ones for `setup`. */
import type { Settings } from "../../core/settings/settings.ts";
import { PROMISES } from "../../device/device.ts";
import { BrokenPromises } from "../../infra/home/broken-promises.ts";
import { prepareHome } from "../../infra/home/home.ts";
import { BACK_ENDS } from "../../runtime/sandbox/back-ends/registry.ts";
import { type Check, check, failedCheck, hasFailed, notChecked } from "./finding.ts";
import { checkNode, checkPython } from "./programs.ts";
import { checkPromises } from "./promises.ts";
import { checkFirstRun, checkState, STATE_CHECKS } from "./state.ts";
import { Trial } from "./trial.ts";

export function fullTrial(settings: Settings): Promise<Check[]> {
  return orUnchecked([...STATE_CHECKS, ...PROMISES], () =>
    Trial.during(settings, async (trial) => {
      await trial.startServer();
      const both = await Promise.all([
        orUnchecked(STATE_CHECKS, () => checkState(trial)),
        orUnchecked(PROMISES, () => checkAndStorePromises(trial, settings)),
      ]);
      // Where no session starts, both halves fail alike.
      const isRepeat = (one: Check) => both[0].some(({ name }) => name === one.name);
      return [...both[0], ...both[1].filter((one) => !isRepeat(one))];
    }),
  );
}

/** A back end that has never been tested is not taken at its word, so its promises are tried too. */
export async function quickChecks(settings: Settings): Promise<Check[]> {
  const tried = await orUnchecked([], () =>
    Trial.during(settings, async (trial) => {
      const python = await check("python", () => checkPython(trial.sessions.python));
      if (hasFailed(python)) return [python, ...notChecked(["session"], "No code can run yet.")];
      await trial.startServer();
      const first = await check("session", () => checkFirstRun(trial));
      const { isTested } = BACK_ENDS[await trial.sessions.sandbox()];
      if (isTested || first.status !== "ok") return [python, first];
      return [python, first, ...(await orUnchecked(PROMISES, () => checkAndStorePromises(trial, settings)))];
    }),
  );
  return [await check("node", checkNode), ...tried];
}

async function orUnchecked(names: readonly string[], examine: () => Promise<Check[]>): Promise<Check[]> {
  return examine().catch((error: unknown) => [
    failedCheck("trial", error),
    ...notChecked(names, "The trial did not get that far."),
  ]);
}

async function checkAndStorePromises(trial: Trial, settings: Settings): Promise<Check[]> {
  const { sandbox, checks } = await checkPromises(trial);
  const namesOf = (some: Check[]) => some.map(({ name }) => name);
  const broken = namesOf(checks.filter(({ status }) => status === "fail"));
  try {
    if (broken.length > 0) prepareHome(settings);
    await new BrokenPromises(settings.home, sandbox).update(
      broken,
      namesOf(checks.filter(({ holds }) => holds)),
    );
    return checks;
  } catch (error) {
    return [...checks, failedCheck("findings", error)];
  }
}
