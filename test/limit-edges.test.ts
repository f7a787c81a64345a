/**
 * The limits of docs/limits.md, just under and just over. The figures are those that the page is generated from.
 * A case's sides, `under` and `over`, are each `[amount, outcome]`: `probe(amount, rig)` must give that outcome.
 */
import { afterAll, afterEach, describe, expect, test, vi } from "vitest";
import { ON_CALLS } from "./limit-edges/calls.ts";
import { IN_A_CLUSTER } from "./limit-edges/cluster.ts";
import { ON_DISPLAYS } from "./limit-edges/displays.ts";
import { ON_FILES } from "./limit-edges/files.ts";
import { ON_HANDOFFS } from "./limit-edges/handoffs.ts";
import { ON_THE_HISTORY } from "./limit-edges/history.ts";
import { ON_NAMES } from "./limit-edges/names.ts";
import { ON_EACH_PERSON } from "./limit-edges/people.ts";
import { ON_REPORTS } from "./limit-edges/reports.ts";
import { ON_REQUESTS } from "./limit-edges/requests.ts";
import { Rig } from "./limit-edges/rig.ts";
import { ON_RUNNING_CODE } from "./limit-edges/running.ts";
import { ON_SNAPSHOTS } from "./limit-edges/snapshots.ts";
import { ON_TIME } from "./limit-edges/time.ts";
import { ON_TRANSCRIPTS } from "./limit-edges/transcripts.ts";
import { ON_WORKERS } from "./limit-edges/workers.ts";
import { needs } from "./support/programs.ts";

const CASES = [
  ...ON_TIME,
  ...ON_RUNNING_CODE,
  ...ON_CALLS,
  ...ON_DISPLAYS,
  ...ON_THE_HISTORY,
  ...ON_FILES,
  ...ON_REQUESTS,
  ...ON_EACH_PERSON,
  ...IN_A_CLUSTER,
  ...ON_REPORTS,
  ...ON_NAMES,
  ...ON_WORKERS,
  ...ON_SNAPSHOTS,
  ...ON_HANDOFFS,
  ...ON_TRANSCRIPTS,
];

const rig = new Rig();
afterEach(() => void vi.useRealTimers());
afterAll(() => rig.dispose());

for (const { name, probe, requires = [], ...sides } of CASES) {
  describe(name, () => {
    for (const [side, [amount, outcome]] of Object.entries(sides)) {
      test(`${side}: ${amount}`, async (context) => {
        needs(context, ...requires);
        expect(await probe(amount, rig)).toMatchObject(outcome);
      });
    }
  });
}
