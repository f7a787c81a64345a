/** These moments last microseconds, so the workers are scripted. `test/kills.test.ts` kills real ones. */
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { Journal } from "./journal.ts";
import { Recovery, startFromCheckpoint } from "./recovery.ts";

const LOADED = { reply: { variables: ["x"] } };
const checkpoints = {
  summaryOf: () => ({ variables: ["x"], skipped_variables: [] }),
  damageOf: async () => undefined,
  lend: (_, load) => load("data"),
};

test.for([
  ["before it reaches a variable", { death: { why: "was ended by SIGKILL", exitCode: 137 } }],
  ["as its reply arrives", LOADED],
])("a loading worker that is killed %s gives way to one that loads everything", async ([, answer]) => {
  const survivor = { ask: async () => LOADED };
  const unstarted = [{ ask: async () => answer }, survivor];
  const workers = { start: async () => unstarted.shift(), find: () => (unstarted[0] ? undefined : survivor) };
  const loaded = await startFromCheckpoint(workers, checkpoints, "python3", "checkpoint");
  expect([loaded, unstarted]).toEqual([{ variables: ["x"], skipped_variables: [] }, []]);
});

test("a snapshot hears of each worker's loss that a killed supervisor had not told yet", () => {
  const journal = new Journal(scratchFolder());
  const recovered = { lost_runs: ["run1", "run2"], lost_run_count: 2 };
  for (const workerName of ["python3", "node"])
    journal.setWorker(workerName, { sinceRun: 2, untold: { firstRun: 3, recovered } });
  expect(new Recovery(journal, {}, checkpoints, { resume() {} }, { catchUp() {} }).unsavedLoss()).toMatch(
    /^The python3 worker .* lack the last 2 runs\. The node worker .* lack the last 2 runs\.$/,
  );
});
