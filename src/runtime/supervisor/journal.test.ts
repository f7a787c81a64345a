import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { Journal } from "./journal.ts";

function record(journal, number) {
  const run = { id: `run${number}`, number, language: "python3", code: "", submittedAt: "" };
  journal.addRun(run);
  journal.updateRun({ ...run, output: { start: number - 1, end: number }, outcome: { verdict: "OK" } });
}

test("a torn last line costs only itself", () => {
  const folder = scratchFolder();
  record(new Journal(folder), 1);
  appendFileSync(join(folder, "journal.jsonl"), '{"run":{"id":"ru');
  record(new Journal(folder), 2);
  const journal = new Journal(folder);
  expect([[...journal.runs.keys()], journal.lastNumber, journal.taken.text]).toEqual([
    ["run1", "run2"],
    2,
    2,
  ]);
});

test("old runs are dropped, and the newest and the workers are kept", () => {
  const folder = scratchFolder();
  const writer = new Journal(folder, 5);
  writer.setWorker("python3", { sinceRun: 0 });
  for (let number = 1; number <= 100; number++) record(writer, number);
  const { runs, workers } = new Journal(folder, 5);
  expect([...runs.keys()].slice(-5)).toEqual(["run96", "run97", "run98", "run99", "run100"]);
  expect(runs.size).toBeLessThan(20);
  expect(workers.get("python3")).toEqual({ sinceRun: 0 });
});
